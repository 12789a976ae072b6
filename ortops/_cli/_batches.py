"""Gathers a file's records for the Tagger: many at once, but never waiting for a pipe."""

from __future__ import annotations

import itertools
import queue
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from ortops._corpus import BY_EXTENSION, Reader
from ortops._corpus.lines import STANDARD_INPUT
from ortops._corpus.records import Record

_CHARACTERS_IN_A_BATCH = 2**16
_LEAST_SIZE = 16  # That an empty record counts for.
_LINES_READ_AHEAD = 256
_MOST_TEXTS_OF_A_SAMPLE = 1000


def batches(reader: Reader, path: Path) -> Iterator[list[Record]]:
    if path != STANDARD_INPUT and path.is_file():
        return _full_batches(reader.records(path))
    return _as_they_come(reader.records(path))


def _full_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch = []
    characters = 0
    try:
        for record in records:
            batch.append(record)
            characters += record.size + _LEAST_SIZE
            if characters >= _CHARACTERS_IN_A_BATCH:
                yield batch
                batch = []
                characters = 0
    except ValueError:
        yield batch  # What came before a bad line is still tagged.
        raise
    yield batch


def _as_they_come(records: Iterable[Record]) -> Iterator[list[Record]]:
    """A person or a program may wait for each answer, so a batch is whatever has arrived."""
    arrived: queue.Queue[Record | Exception | None] = queue.Queue(_LINES_READ_AHEAD)

    def read() -> None:
        try:
            for record in records:
                arrived.put(record)
        except Exception as error:  # It is raised in the other thread.
            arrived.put(error)
        else:
            arrived.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get()]
        items += [arrived.get() for _ in range(arrived.qsize())]
        yield [item for item in items if isinstance(item, Record)]
        last = items[-1]
        if isinstance(last, Exception):
            raise last
        if last is None:
            return


def read_sample(path: Path, encoding: str | None) -> list[str]:
    """Texts to try a model on. The first ones are enough."""
    if path.suffix == ".npz":
        raise ValueError(f"{path} holds arrays, but --sample takes texts")
    named = BY_EXTENSION.get(path.suffix.lower())
    records = Reader(named or "text", encoding=encoding).records(path)
    found = (record.text for record in records if not record.is_aside)
    texts = (text if isinstance(text, str) else " ".join(text) for text in found)
    return list(itertools.islice(filter(str.strip, texts), _MOST_TEXTS_OF_A_SAMPLE))
