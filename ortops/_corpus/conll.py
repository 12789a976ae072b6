"""Reads CoNLL: a word on each line, among other columns, and an empty line after each sentence."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ortops._corpus.lines import Lines
from ortops._corpus.records import Record, checked

COLUMNS = "columns"  # The field of a record that holds each word's line, in cells.
_LABEL = re.compile(r"[Oo]|[BIESLUMbieslum][-_]\S+|\S+[-_][BIESLUM]")
_INDEX = re.compile(r"\d+([-.]\d+)?")
_SPACES = re.compile(" +")
_HEADERS = {"form", "text", "token", "tokens", "word", "words"}
_NEW_DOCUMENT = "-DOCSTART-"

Sentence = list[tuple[int, list[str]]]  # Each line's number and cells.


def _sentences(lines: Iterable[str]) -> Iterator[Sentence]:
    sentence: Sentence = []
    is_first = True
    for number, line in enumerate(lines, 1):
        line = line.strip(" \t\r\n")
        cells = [x.strip(" ") for x in line.split("\t")] if "\t" in line else _SPACES.split(line)
        has_label = any(map(_LABEL.fullmatch, cells))
        is_remark = line.startswith("# ") and "\t" not in line and ("=" in line or not has_label)
        is_header = is_first and len(cells) > 1 and not has_label
        is_header = is_header and not _HEADERS.isdisjoint(map(str.lower, cells[:2]))
        if not line or _NEW_DOCUMENT in cells[:2]:
            yield from [sentence] if sentence else []
            sentence = []
        elif sentence or not (is_remark or is_header):
            sentence.append((number, cells))
            is_first = False
    yield from [sentence] if sentence else []


def label_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Those that hold labels in nearly every row. A slip in one is then reported there."""
    width = min(max(map(len, rows), default=0), 32)
    counts = [sum(bool(_LABEL.fullmatch(x[at])) for x in rows if x[at:]) for at in range(width)]
    return [at for at, count in enumerate(counts) if count > 0.8 * len(rows)]


def is_conll(head: Sequence[str]) -> bool:
    rows = [cells for sentence in _sentences(head) for _, cells in sentence]
    if any(line.startswith(_NEW_DOCUMENT) for line in head[:1]):
        return True
    has_columns = len(rows) > 1 and len({len(row) for row in rows[1:]}) == 1 and len(rows[-1]) > 1
    is_conll_u = has_columns and len(rows[0]) == 10 and rows[0][0] == "1"
    return is_conll_u or (has_columns and bool(label_columns(rows)))


def _word_column(head: Sequence[str]) -> tuple[int, bool]:
    """And whether the first column numbers the words."""
    sentences = list(_sentences(head))
    rows = [cells for sentence in sentences for _, cells in sentence]
    labels = label_columns(rows)
    others = [at for at in range(min(map(len, rows), default=1)) if at not in labels] or [0]
    is_numbered = len(others) > 1 and all(_INDEX.fullmatch(row[0]) for row in rows)
    others = others[is_numbered:]

    def holds_words(at: int) -> bool:
        """Not numbers, parts of speech in capitals, or a document's name."""
        is_spelt = any(row[at] != row[at].upper() or not row[at].isascii() for row in rows)
        return is_spelt and any(len({cells[at] for _, cells in each}) > 1 for each in sentences)

    return next(filter(holds_words, others), others[0]), is_numbered


def sentence_records(lines: Lines) -> Iterator[Record]:
    column, is_numbered = _word_column(lines.head)
    width = None
    for sentence in _sentences(lines):
        if is_numbered:  # CoNLL-U lists a contraction, such as 3-4, beside its words.
            sentence = [(number, cells) for number, cells in sentence if cells[0].isdigit()]
        for number, cells in sentence:
            width = width or len(cells)
            if len(cells) != width:
                raise lines.error(
                    f"has {len(cells)} column(s), but the first word's line has {width}. "
                    "Start a title with '# ', and part the columns by tabs if words have spaces",
                    number,
                )
        if sentence:
            numbers, rows = zip(*sentence, strict=True)
            fields = {COLUMNS: rows}
            yield checked(Record(numbers[0], [x[column] for x in rows], fields=fields), lines)
