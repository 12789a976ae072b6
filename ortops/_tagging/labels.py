"""Reads tag labels from a list, a Hugging Face config.json, or a text file."""

from __future__ import annotations

import codecs
import collections
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

Labels = Iterable[str] | Mapping[Any, Any] | str | os.PathLike

_GAP = r"(?:\s*[,;:=|]\s*|\s+)"
# Spreadsheets may quote an id, or write it as 3.0 or 1.2E+01.
_ID = r'"?(?P<id>[0-9]{1,9}(?:\.[0-9]*)?(?:[eE]\+?0?[0-9])?)"?'
_ID_FIRST = re.compile(rf"{_ID}{_GAP}(?P<label>.+)")
_ID_LAST = re.compile(rf"(?P<label>.+?){_GAP}{_ID}")
_EDGES = re.compile(r"^[\s\ufeff\u200b]+|[\s\ufeff\u200b\x1a]+$")


def _in_id_order(pairs: Iterable[tuple[Any, Any]], source: str) -> list[Any]:
    numbered = list(pairs)
    for number, label in numbered:
        if not str(number).isdecimal():
            raise ValueError(
                f"{source}: {label!r} has the id {number!r}, which is not a whole number"
            )
    by_id = {int(number): label for number, label in numbered}
    for missing in sorted(set(range(len(numbered))) - by_id.keys())[:1]:
        raise ValueError(
            f"{source}: ids must run from 0 to {len(numbered) - 1}, each once, "
            f"but {missing} is missing"
        )
    return [by_id[number] for number in range(len(numbered))]


def _from_mapping(mapping: Mapping[Any, Any], source: str) -> list[Any]:
    mapping = mapping.get("id2label") or mapping.get("label2id") or mapping
    if all(isinstance(number, int) for number in mapping.values()):
        return _in_id_order(((number, label) for label, number in mapping.items()), source)
    if not all(isinstance(label, str) for label in mapping.values()):
        raise ValueError(f"{source} has no id2label")
    return _in_id_order(mapping.items(), source)


def _unquoted(labels: list[str]) -> list[str]:
    """Only if all are quoted: a quotation mark is itself a part-of-speech tag."""
    return (
        [x[1:-1] for x in labels]
        if all(len(x) > 2 and x[0] == x[-1] == '"' for x in labels)
        else labels
    )


def _from_text(text: str, source: str) -> list[str]:
    stripped = (_EDGES.sub("", line) for line in re.split(r"\r\n?|\n", text))
    lines = {number: line for number, line in enumerate(stripped, 1) if line}
    for pattern in (_ID_FIRST, _ID_LAST):
        matches = {
            number: match for number, line in lines.items() if (match := pattern.fullmatch(line))
        }
        if len(matches) == len(lines):
            pairs = [(f"{float(match['id']):.12g}", match["label"]) for match in matches.values()]
            return _unquoted(_in_id_order(pairs, source))
        if 2 * len(matches) > len(lines):
            odd = min(lines.keys() - matches.keys())
            raise ValueError(
                f"{source}, line {odd}: {lines[odd]!r} is not an id and a label, "
                "as the other lines are"
            )
    return _unquoted(list(lines.values()))


def _from_file(path: Path) -> list[Any]:
    path = path / "config.json" if path.is_dir() else path
    data = path.read_bytes()
    try:
        text = data.decode(
            "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        )
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as that")
    if path.suffix.lower() != ".json" and not re.match(r'\s*[{\[]\s*"', text):
        return _from_text(text, str(path))
    try:
        parsed = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    return (
        _from_mapping(parsed, str(path))
        if isinstance(parsed, dict)
        else parsed
        if isinstance(parsed, list)
        else []
    )


def read_labels(labels: Labels) -> list[str]:
    """The label of each tag, from a list, an id-to-label mapping, a JSON file such as config.json,
    or a text file.

    A text file has one label on each line, or an id and a label in either order.
    """
    source = "labels"
    if isinstance(labels, str | os.PathLike):
        source, found = os.fspath(labels), _from_file(Path(labels))
    else:
        found = _from_mapping(labels, source) if isinstance(labels, Mapping) else list(labels)
    if not found or not all(isinstance(label, str) for label in found):
        raise ValueError(f"{source} must hold one or more labels, as strings")
    if repeated := [label for label, count in collections.Counter(found).items() if count > 1]:
        raise ValueError(
            f"{source} must not repeat a label, but repeats {', '.join(map(repr, repeated))}"
        )
    return [str(label) for label in found]
