"""Users' files of texts, read a record at a time: plain text, JSON Lines, CSV, TSV and CoNLL."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ortops._corpus import conll, tables
from ortops._corpus.json_lines import json_records
from ortops._corpus.lines import Lines, opened
from ortops._corpus.records import Record, line_records, whole_record

FORMATS = ("text", "jsonl", "csv", "tsv", "conll")
BY_EXTENSION = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    ".csv": "csv",
}
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def plain_format(lines: Lines, field: str) -> str | None:
    """The format that a file's first lines leave no doubt of."""
    if _JSON.match("".join(lines.head)):
        return "jsonl"
    if conll.is_conll(lines.head):
        return "conll"
    return "csv" if tables.has_header(lines.head, field) else None


def named_format(path: Path, lines: Lines) -> str | None:
    named = BY_EXTENSION.get(path.suffix.lower())
    return "conll" if named == "tsv" and conll.is_conll(lines.head) else named


@dataclasses.dataclass(frozen=True)
class Reader:
    format: str | None = None  # Left out, each file's extension says.
    field: str = "text"
    encoding: str | None = None
    is_whole: bool = False  # Whether a file of plain text is one text, or each of its lines is.
    warn: Callable[[str], object] = print

    def records(self, path: Path) -> Iterator[Record]:
        with contextlib.closing(opened(path, self.encoding)) as lines:
            kind = self.format or self._format_of(path, lines)
            if kind == "text":
                yield from [whole_record(lines)] if self.is_whole else line_records(lines)
            elif kind == "jsonl":
                yield from json_records(lines, [self.field])
            elif kind == "conll":
                yield from conll.sentence_records(lines)
            else:
                yield from tables.row_records(lines, self.field)

    def _format_of(self, path: Path, lines: Lines) -> str:
        named = named_format(path, lines)
        plain = plain_format(lines, self.field)
        advice = "Pass --input-format {}, or --input-format text to take it as it is"
        if named and not self.is_whole:
            return named
        if plain and not self.is_whole:
            raise ValueError(f"{lines.name} is not plain text. {advice.format(plain)}")
        if likely := named or plain or (tables.seems_table(lines.head) and "csv"):
            message = f"{lines.name} is read as plain text, but may be {likely}. "
            self.warn(message + advice.format(likely))
        return "text"
