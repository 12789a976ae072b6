"""Reads CSV and TSV, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Sequence

from ortops._corpus.lines import Lines
from ortops._corpus.records import Record, checked, passed_on, place_of, places_of
from ortops._tagger.pipeline import MAX_CHARACTERS

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # For a single column, whose commas are text.
_MOST_LINES_OF_A_TITLE = 20
_NAME = re.compile(r"(\w[\w .#()/-]{0,30})?")


@dataclasses.dataclass(frozen=True)
class _Header:
    number: int  # Of its line, from 0.
    cells: list[str]
    delimiter: str
    has_spaces: bool  # After each delimiter.


def _header(number: int, line: str, delimiter: str) -> _Header:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        cells = []
    has_spaces = line.count(f"{delimiter} ") >= len(cells) - 1 > 0
    return _Header(number, cells, delimiter if cells[1:] else _NO_DELIMITER, has_spaces)


def _width(header: _Header) -> int:
    return sum(bool(cell.strip()) for cell in header.cells)


def _find_header(head: Sequence[str], field: str) -> _Header:
    """The first line that names the field, under any title. Or else the likeliest line."""
    widest = _Header(0, [], _NO_DELIMITER, False)
    for number, line in enumerate(head[:_MOST_LINES_OF_A_TITLE]):
        readings = sorted((_header(number, line, x) for x in _DELIMITERS), key=_width, reverse=True)
        for reading in readings:
            # Under a line that is as wide, it is a row that happens to hold that word.
            is_row = _width(widest) >= max(_width(reading), 2) and not widest.has_spaces
            if places_of(field, reading.cells) and not is_row:
                return reading
        widest = max(widest, readings[0], key=_width)
    return widest


def has_header(head: Sequence[str], field: str) -> bool:
    header = _find_header(head, field)
    is_table = len(header.cells) > 1 and not header.has_spaces
    return is_table and bool(places_of(field, header.cells)) and _are_names(header.cells)


def _are_names(cells: Sequence[str]) -> bool:
    return all(map(_NAME.fullmatch, cells))


def seems_table(head: Sequence[str]) -> bool:
    """Short names on the first line, and as many cells in the rows below."""
    for delimiter in _DELIMITERS:
        try:
            rows = list(itertools.islice(filter(None, csv.reader(head, delimiter=delimiter)), 5))
        except csv.Error:
            continue
        is_even = len(rows) > 1 and len({len(row) for row in rows}) == 1
        if is_even and len(rows[0]) > 1 and _are_names(rows[0]):
            return True
    return False


def row_records(lines: Lines, field: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    header = _find_header(lines.head, field)
    source = iter(lines)
    for title in itertools.islice(source, header.number if header.cells else None):
        yield Record(lines.number, title, is_aside=True)  # It may name someone too.
    if not header.cells:
        return
    yield passed_on(lines.number + 1, next(source))
    if header.cells[0].strip().isdigit():
        raise lines.error(
            "starts with a number, so it is no header; add one that names the columns"
        )
    try:
        column = place_of([field], header.cells)
    except ValueError as error:
        raise lines.error(f"which is taken for the header, {error}") from None
    names = _field_names(header.cells)

    for number, raw, cells, has_quotes in _rows(lines, source, header):
        if not any(map(str.strip, cells)):
            yield passed_on(number, raw)
            continue
        if len(cells) <= column or any(map(str.strip, cells[len(names) :])):
            problem = f"has {len(cells)} fields, but the header has {len(names)}"
            raise lines.error(f"{problem}; is a quote missing?", number)
        fields = dict(zip(names, itertools.chain(cells, itertools.repeat("")), strict=False))
        begin, end = _stretch(raw, cells[: column + 1], header.has_spaces, has_quotes)
        spell = str if end - begin == len(cells[column]) else _quoted
        as_json = json.dumps(fields, ensure_ascii=False)
        record = Record(number, cells[column], raw[:begin], raw[end:], spell, fields, as_json)
        yield checked(record, lines)


def _field_names(cells: Sequence[str]) -> list[str]:
    """No two are the same. Those that spreadsheets leave empty at the end are dropped."""
    last = max(at for at, cell in enumerate(cells) if cell.strip())
    names: list[str] = []
    for cell in map(str.strip, cells[: last + 1]):
        numbered = (f"{cell}_{count}" for count in itertools.count(2))
        names.append(cell if cell not in names else next(x for x in numbered if x not in names))
    return names


def _rows(
    lines: Lines, source: Iterator[str], header: _Header
) -> Iterator[tuple[int, str, list[str], bool]]:
    """Each one's first line number, its text in the file, its cells, and if quotes are marks."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for line in source:
            taken.append(line)
            yield line

    reader = csv.reader(
        noted(), delimiter=header.delimiter, skipinitialspace=header.has_spaces, strict=True
    )
    while True:
        number = lines.number + 1
        taken.clear()
        try:
            cells = next(reader)
            yield number, "".join(taken), cells, True
        except StopIteration:
            return
        except csv.Error as error:
            # Many programs write TSV with no quoting, so a text may just start with a quotation.
            if header.delimiter not in ("\t", _NO_DELIMITER) or len(taken) > 1:
                raise lines.error(f"is not valid CSV ({error}); check its quotes", number) from None
            yield number, taken[0], taken[0].rstrip("\r\n").split(header.delimiter), False


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _stretch(raw: str, cells: Sequence[str], has_spaces: bool, has_quotes: bool) -> tuple[int, int]:
    """Where the last of a row's first cells begins and ends."""
    begin = end = -1
    for cell in cells:
        begin = end + 1
        while has_spaces and has_quotes and raw.startswith(" ", begin):
            begin += 1
        is_quoted = has_quotes and raw.startswith('"', begin)
        end = begin + len(_quoted(cell) if is_quoted else cell)
    return begin, end
