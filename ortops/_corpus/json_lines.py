"""Reads JSON Lines, and notes where in each line the text lies."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Sequence

from ortops._corpus.lines import Lines
from ortops._corpus.records import Record, checked, passed_on, place_of

_BEFORE_AN_ITEM = re.compile(r"\s*[{,:]\s*")
_DECODER = json.JSONDecoder()
_ARRAY_ADVICE = "Each line must be one; `jq -c '.[]'` writes an array so"


def json_records(lines: Lines, choices: Sequence[str]) -> Iterator[Record]:
    """The text is in the first of the `choices` that a record has."""
    for line in lines:
        try:
            record = _record(line, lines.number, choices)
        except json.JSONDecodeError as error:
            cause = f"{error.msg}, at column {error.pos + 1}"
            raise lines.error(f"is not a JSON object ({cause}). {_ARRAY_ADVICE}") from None
        except RecursionError:
            raise lines.error("is nested too deeply") from None
        except ValueError as error:
            raise lines.error(str(error)) from None
        yield checked(record, lines)


def _record(line: str, number: int, choices: Sequence[str]) -> Record:
    if not line.strip():
        return passed_on(number, line)
    fields = json.loads(line)
    if not isinstance(fields, dict):
        raise ValueError(f"is not a JSON object. {_ARRAY_ADVICE}")
    names, stretches = _members(line) if fields else ([], [])
    place = place_of(choices, names)
    text = fields[names[place]]
    is_words = isinstance(text, list) and all(isinstance(word, str) for word in text)
    if text is None:
        return Record(number, "", before=line, fields=fields, as_json=line.strip())
    if not isinstance(text, str) and not is_words:
        raise ValueError(f"has no string and no list of words in {names[place]!r}")
    begin, end = stretches[place]
    spell = functools.partial(json.dumps, ensure_ascii=line[begin:end].isascii())
    return Record(number, text, line[:begin], line[end:], spell, fields, line.strip())


def _members(line: str) -> tuple[list[str], list[tuple[int, int]]]:
    """Of a valid object: the names, and where each one's value begins and ends."""
    items = []
    stretches = []
    end = 0
    while gap := _BEFORE_AN_ITEM.match(line, end):
        item, end = _DECODER.raw_decode(line, gap.end())
        items.append(item)
        stretches.append((gap.end(), end))
    return items[::2], stretches[1::2]
