"""Finds the labels in a text file: a plain list, or a table as people and spreadsheets write it.

A label may itself hold spaces, digits and separators. Where that leaves two readings, the one whose
labels fit a tagging scheme wins, and if that does not decide, the file is refused.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ortops._labels.ids import ID, are_tag_numbers, as_id, in_id_order
from ortops._labels.schemes import misfits

_SEPARATORS = "\t;,|"
_GAP = r"(?:\s*[,;:=|]\s*|\s+)"
_ID_FIRST = re.compile(rf'"?(?P<id>{ID})"?{_GAP}(?P<label>.+)')
_ID_LAST = re.compile(rf'(?P<label>.+?){_GAP}"?(?P<id>{ID})"?')
_EDGES = re.compile(r"^[\s\ufeff\u200b]+|[\s\ufeff\u200b\x1a]+$")
# Headings, the likeliest first.
_LABEL_HEADINGS = [
    re.compile(rf"(.*[ _])?{word}s?([ _]?name)?") for word in ("label", "tag", "class", "name")
]
_PLAIN_HEADING = re.compile(r"((ner|bio)[ _]?)?(label|tag|class)(s|es|[ _]?names?)?", re.IGNORECASE)
_NAMES_THE_LIST = re.compile(r"labels|tags|classes|(label|tag)[ _]?(list|set)", re.IGNORECASE)
_AFTER_A_LABEL = re.compile(r"(?<=\w)(\s+# .*|[,;])$")
_ID_HEADING = re.compile(r"(.*[ _]|label|tag|class)?(id|idx|index)")


class _Line(NamedTuple):
    number: int  # Of its line.
    text: str
    cells: Sequence[str] = ()

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def _trimmed(text: str) -> str:
    return _EDGES.sub("", text)


def labels_in_text(text: str, source: str) -> list[str]:
    rows = [
        _Line(number, line) for number, line in enumerate(text.split("\n"), 1) if _trimmed(line)
    ]
    for separator in _SEPARATORS:
        if 2 * sum(separator in _trimmed(row.text) for row in rows) > len(rows):
            table = [row._replace(cells=_split(row.text, separator)) for row in rows]
            if (labels := _from_table(table, separator, source)) is not None:
                return labels
    return _from_lines([_Line(row.number, _trimmed(row.text)) for row in rows], source)


def _split(line: str, separator: str) -> list[str]:
    # A lone quotation mark is a part-of-speech tag, and quotes nothing.
    quoting: Any = csv.QUOTE_NONE if line.count('"') % 2 else csv.QUOTE_MINIMAL
    try:
        (cells,) = csv.reader([line], delimiter=separator, quoting=quoting, skipinitialspace=True)
    except csv.Error:
        cells = [line]
    return [_trimmed(cell) for cell in cells]


def _label_heading(cells: Sequence[str]) -> int | None:
    for heading in _LABEL_HEADINGS:
        for column, cell in enumerate(cells):
            if heading.fullmatch(cell.lower()):
                return column
    return None


def _has_id(row: _Line) -> bool:
    return any(as_id(cell) is not None for cell in row.cells)


def _from_table(table: list[_Line], separator: str, source: str) -> list[str] | None:
    """None if the separator turns out to be part of the labels."""
    table = [row for row in table if row.filled]
    if not table:
        return None
    from_first_id = list(itertools.dropwhile(lambda row: not _has_id(row), table))
    has_ids = 2 * sum(map(_has_id, table)) > len(from_first_id) and len(from_first_id) > 1
    if not has_ids and not all(map(_has_id, table)):
        return _from_table_without_ids(table, source)

    has_two_columns = any(len(row.cells) == 2 for row in table)
    if has_two_columns:
        table = [_mended(row, separator) for row in table]
    first = next(at for at, row in enumerate(table) if _has_id(row))
    above = table[:first]
    heading = above[-1].cells if above else ()
    rows = [row for row in table[first:] if row.cells != heading]  # Joined files repeat it.
    _refuse_lost_labels(above, source)

    id_column = _id_column(rows, heading, source)
    label_column = _label_heading(heading)
    if label_column is None or label_column == id_column:
        label_column = _label_column(rows, id_column, source)
    for row in rows:
        if not row.cell(label_column):
            raise _odd_line(row, source)
    return in_id_order(((row.cell(id_column), row.cell(label_column)) for row in rows), source)


def _mended(row: _Line, separator: str) -> _Line:
    """A line that was typed with another gap, or whose label is the separator."""
    if len(row.filled) > 1:
        return row
    line = _trimmed(row.text)
    if match := _ID_FIRST.fullmatch(line):
        is_only_separators = not match["label"].strip(separator)
        if not is_only_separators or match["label"] == separator:
            return row._replace(cells=[match["id"], match["label"]])
    if (match := _ID_LAST.fullmatch(line)) and (
        match["label"] == separator or not misfits([match["label"]])
    ):
        return row._replace(cells=[match["label"], match["id"]])
    return row


def _refuse_lost_labels(above: Sequence[_Line], source: str) -> None:
    """What stands above the first id is a title or a header, unless it is a label with no id."""
    for row in above:
        if len(row.filled) == 1 and not misfits(row.filled):
            raise _odd_line(row, source)


def _id_column(rows: Sequence[_Line], heading: Sequence[str], source: str) -> int:
    width = max(len(row.cells) for row in rows)
    ids = [[as_id(row.cell(column)) for row in rows] for column in range(width)]

    def merit(column: int) -> tuple[int, bool, bool, bool]:
        is_named = column < len(heading) and bool(_ID_HEADING.fullmatch(heading[column].lower()))
        count = sum(number is not None for number in ids[column])
        are_distinct = len(set(ids[column])) == len(rows)
        return count, is_named, are_tag_numbers(ids[column]), are_distinct

    best = max(range(width), key=merit)
    for row, number in zip(rows, ids[best], strict=True):
        if number is None:
            raise _odd_line(row, source)
    rivals = [
        column
        for column in range(width)
        if merit(column) == merit(best) and ids[column] != ids[best]
    ]
    if rivals and width > 2:
        raise _ambiguous(source, "ids", [best, *rivals], "id")
    return best


def _label_column(rows: Sequence[_Line], id_column: int, source: str) -> int:
    width = max(len(row.cells) for row in rows)
    columns = {
        column: [row.cell(column) for row in rows] for column in range(width) if column != id_column
    }
    filled = [column for column, cells in columns.items() if any(cells)]
    if not filled:
        raise _odd_line(rows[0], source)
    if len(filled) == 1:
        return filled[0]
    if len({len(row.cells) for row in rows}) > 1:
        wide = max(rows, key=lambda row: len(row.cells))
        raise ValueError(
            f"{source}, line {wide.number}: "
            f"{_trimmed(wide.text)!r} has more cells than other lines; "
            "quote a label that holds the separator, or add a header that names the label column"
        )
    words = [
        column for column in filled if any(cell and as_id(cell) is None for cell in columns[column])
    ]
    complete = [column for column in words if all(columns[column])] or words
    fitting = [column for column in complete if not misfits(columns[column])]
    for candidates in (complete, fitting):
        if len(candidates) == 1:
            return candidates[0]
    raise _ambiguous(source, "labels", complete or filled, "label")


def _from_table_without_ids(table: list[_Line], source: str) -> list[str] | None:
    for at, row in enumerate(table):
        column = _label_heading(row.cells)
        if column is not None and len(row.cells) > 1 and misfits(row.cells[:1]):
            return [cell for below in table[at + 1 :] if (cell := below.cell(column))]
    if all(len(row.filled) == 1 for row in table):  # Separators with nothing after them.
        return _from_lines([_Line(row.number, "".join(row.cells)) for row in table], source)
    if not misfits(_trimmed(row.text) for row in table):
        return None
    first_cells = [row.cell(0) for row in table]
    return None if misfits(first_cells) else first_cells


def _from_lines(rows: list[_Line], source: str) -> list[str]:
    """With no column separator but spaces, a colon or an equals sign."""
    lines = _unquoted([row.text for row in rows])
    for pattern in (_ID_FIRST, _ID_LAST):
        matches = [pattern.fullmatch(row.text) for row in rows]
        numbered = [match for match in matches if match]
        if 2 * len(numbered) <= len(rows):
            continue
        ids = [as_id(match["id"]) for match in numbered]
        is_pure_table = len(numbered) == len(rows) and len(set(ids)) == len(ids)
        if pattern is _ID_LAST and not is_pure_table and _is_plain_list(lines):
            break  # The numbers are part of the types, as in "B-Type 1".
        return _from_numbered_lines(rows, matches, source)
    bare = [_AFTER_A_LABEL.sub("", line) for line in lines]
    lines = [old if misfits([new]) else new for old, new in zip(lines, bare, strict=True)]
    return _without_heading(lines, [row.number for row in rows], source)


def _is_plain_list(lines: list[str]) -> bool:
    below_heading = list(itertools.dropwhile(lambda line: bool(misfits([line])), lines))
    heading = lines[: len(lines) - len(below_heading)]
    has_numbered_heading = any(_ID_LAST.fullmatch(line) for line in heading)  # As "O 0" would be.
    return bool(below_heading) and not has_numbered_heading and not misfits(below_heading)


def _from_numbered_lines(
    rows: list[_Line], matches: list[re.Match[str] | None], source: str
) -> list[str]:
    first = next(at for at, match in enumerate(matches) if match)
    _refuse_lost_labels([row._replace(cells=[row.text]) for row in rows[:first]], source)
    numbered = []
    for row, match in zip(rows[first:], matches[first:], strict=True):
        if match is None:
            raise _odd_line(row, source)
        numbered.append(match)
    labels = _unquoted([match["label"] for match in numbered])
    if all(len(label.split()) > 1 for label in labels) and misfits(labels):
        # Either labels with spaces, or further columns.
        first_words = [label.split()[0] for label in labels]
        if not misfits(first_words):
            labels = first_words
        elif all(as_id(label.split()[-1]) is not None for label in labels):
            raise _ambiguous(source, "labels", range(len(rows[-1].text.split())), "label")
    if numbered[0].re is _ID_LAST and len(labels) > 1 and len(set(labels)) == 1:
        raise ValueError(
            f"{source}: the number in {rows[first].text!r} may be an id or part of the label; "
            "put an id and a tab in front of each label"
        )
    return in_id_order(zip((match["id"] for match in numbered), labels, strict=True), source)


def _without_heading(lines: list[str], numbers: list[int], source: str) -> list[str]:
    """A plain list. Only labels that fit a scheme show that the lines above them are no labels."""

    def may_be_heading(line: str) -> bool:
        is_prose = len(line.split()) > 1 or line.startswith("#") or line.endswith(":")
        return bool(misfits([line])) and (is_prose or _label_heading([line]) is not None)

    labels = list(itertools.dropwhile(may_be_heading, lines))
    count = len(lines) - len(labels)
    if labels and not misfits(labels):
        if count and not _is_heading(lines[count - 1], numbers[count] - numbers[count - 1], labels):
            raise ValueError(
                f"{source}, line {numbers[count - 1]}: {lines[count - 1]!r} may be a title or a "
                "label; start a title with #, or put an id in front of each label"
            )
        return labels
    if lines and lines[0].lower() in ("label", "labels", "tags"):
        raise ValueError(
            f"{source}: the first line, {lines[0]!r}, may be a header or a label; "
            "remove it, or put an id in front of each label"
        )
    return lines


def _is_heading(line: str, distance: int, labels: list[str]) -> bool:
    """A line such as "no entity" or "PAD_TAG" could as well be the first label."""
    is_set_apart = distance > 1 or line.startswith("#") or line.endswith(":")
    if is_set_apart or _PLAIN_HEADING.fullmatch(line):
        return True
    has_outside = any(label.upper() == "O" for label in labels)
    return has_outside and bool(_NAMES_THE_LIST.search(line))


def _unquoted(labels: list[str]) -> list[str]:
    """Only if all are quoted: a quotation mark is itself a part-of-speech tag."""
    if all(len(label) > 2 and label[0] == label[-1] == '"' for label in labels):
        return [label[1:-1] for label in labels]
    return labels


def _odd_line(row: _Line, source: str) -> ValueError:
    return ValueError(
        f"{source}, line {row.number}: {_trimmed(row.text)!r} is not an id and a label, "
        "as the other lines are"
    )


def _ambiguous(source: str, what: str, columns: Sequence[int], heading: str) -> ValueError:
    numbers = " or ".join(str(column + 1) for column in columns)
    return ValueError(
        f"{source}: the {what} may be in column {numbers}; "
        f"separate the columns by commas or tabs, under a header that names one of them {heading!r}"
    )
