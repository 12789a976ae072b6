"""What every reader gives, and the readers of plain text."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ortops._corpus.lines import Lines
from ortops._tagger.pieces import Text
from ortops._tagger.pipeline import MAX_CHARACTERS, size_of


@dataclasses.dataclass(frozen=True)
class Record:
    """In its file, it is `before + spell(text) + after`."""

    line: int
    text: Text
    before: str = ""
    after: str = ""
    spell: Callable[[str], str] = str
    fields: Mapping[str, Any] | None = None
    as_json: str | None = None  # The fields, with numbers and escapes as the file has them.
    is_aside: bool = (
        False  # Such as a title, a header or an empty row. It has no result of its own.
    )

    @property
    def size(self) -> int:
        return len(self.before) + size_of(self.text) + len(self.after)


def passed_on(line: int, content: str) -> Record:
    """What holds no text to tag."""
    return Record(line, "", before=content, is_aside=True)


def checked(record: Record, lines: Lines) -> Record:
    if size_of(record.text) > MAX_CHARACTERS:
        raise lines.too_long(record.line)
    return record


def line_records(lines: Lines) -> Iterator[Record]:
    for line in lines:
        text = line.rstrip("\r\n")
        yield checked(Record(lines.number, text, after=line[len(text) :]), lines)


def whole_record(lines: Lines) -> Record:
    parts = []
    size = 0
    for line in lines:
        parts.append(line)
        size += len(line)
        if size > MAX_CHARACTERS:
            raise ValueError(f"{lines.name} has more than {MAX_CHARACTERS:,} characters; split it")
    return Record(1, "".join(parts))


def places_of(wanted: str, names: Sequence[str]) -> list[int]:
    """Those spelt exactly so, or else those in another letter case."""
    exact = [at for at, name in enumerate(names) if name == wanted]
    folded = wanted.strip().casefold()
    return exact or [at for at, name in enumerate(names) if name.strip().casefold() == folded]


def place_of(choices: Sequence[str], names: Sequence[str]) -> int:
    """Of the first choice that is there. The error is to follow the name of a record."""
    places = next(filter(None, (places_of(wanted, names) for wanted in choices)), [])
    if len(places) > 1:
        raise ValueError(f"has several fields like {names[places[0]]!r}; rename all but one")
    if not places:
        raise ValueError(
            f"has no field {choices[0]!r}; name one of {listed(names)} with --field"
            if names
            else "has no fields"
        )
    return places[0]


def listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names)
