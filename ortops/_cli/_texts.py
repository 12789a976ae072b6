"""Reads the texts for `ortops tag`, in batches."""

from __future__ import annotations

import dataclasses
import itertools
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from ortops._tagger.pipeline import MAX_CHARACTERS
from ortops._text import as_text

STANDARD_INPUT = Path("-")
_CHARACTERS_IN_A_BATCH = 2**14
_LINES_READ_AHEAD = 256
_MOST_LINES_OF_A_SAMPLE = 1000


@dataclasses.dataclass(frozen=True)
class TextReader:
    is_whole: bool  # Whether a file is one text, or each of its lines is.
    encoding: str | None

    def batches(self, path: Path) -> Iterator[list[str]]:
        if path != STANDARD_INPUT and path.is_file():
            return _full_batches(self._texts(path))
        return _as_they_come(self._texts(path))

    def _texts(self, path: Path) -> Iterator[str]:
        is_standard = path == STANDARD_INPUT
        name = "standard input" if is_standard else str(path)
        source = sys.stdin.fileno() if is_standard else path
        with open(source, "rb", closefd=not is_standard) as file:
            stream = as_text(file, self.encoding)
            try:
                if self.is_whole:
                    yield _checked(stream.read(MAX_CHARACTERS + 1), name)
                    return
                lines = iter(lambda: stream.readline(MAX_CHARACTERS + 1), "")
                for number, line in enumerate(lines, 1):
                    yield _checked(line.removesuffix("\n"), f"{name}, line {number},")
            except UnicodeError as error:
                raise ValueError(
                    f"{name} is not {self.encoding or 'UTF-8'} text ({error}); "
                    "name its encoding, as in --encoding cp1252"
                ) from None


def _checked(text: str, name: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{name} has more than {MAX_CHARACTERS:,} characters; split it")
    return text


def _full_batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch = []
    characters = 0
    try:
        for text in texts:
            batch.append(text)
            characters += len(text) + 1
            if characters >= _CHARACTERS_IN_A_BATCH:
                yield batch
                batch = []
                characters = 0
    except ValueError:
        yield batch  # What came before a bad line is still tagged.
        raise
    yield batch


def _as_they_come(texts: Iterable[str]) -> Iterator[list[str]]:
    """A person or a program may wait for each answer, so a batch is whatever has arrived."""
    arrived: queue.Queue[str | Exception | None] = queue.Queue(_LINES_READ_AHEAD)

    def read() -> None:
        try:
            for text in texts:
                arrived.put(text)
        except Exception as error:  # It is raised in the other thread.
            arrived.put(error)
        else:
            arrived.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get()]
        items += [arrived.get() for _ in range(arrived.qsize())]
        yield [item for item in items if isinstance(item, str)]
        last = items[-1]
        if isinstance(last, Exception):
            raise last
        if last is None:
            return


def read_sample(path: Path) -> list[str]:
    """Texts to try a model on. The first lines are enough."""
    lines = itertools.chain.from_iterable(TextReader(False, None).batches(path))
    return list(itertools.islice(filter(str.strip, lines), _MOST_LINES_OF_A_SAMPLE))
