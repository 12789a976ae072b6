"""Reads tag labels from a list, a mapping, a JSON file such as config.json, or a text file."""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ortops._labels.ids import as_id, in_id_order
from ortops._labels.lists import one_label_a_line
from ortops._labels.tables import labels_in_text
from ortops._text import as_text

Labels = Iterable[str] | Mapping[Any, Any] | str | os.PathLike

# JSON, or what Python prints, perhaps after a variable's name.
_LITERAL = re.compile(r"""\s*(?:\w+\s*[:=]\s*)?(?P<value>(?:[{\[]\s*["'{]|\{\s*\d+\s*:).*)""", re.S)
_PRINTED_ARRAY = re.compile(r"\s*\[('[^']*'\s*)+\]\s*")
_ID = "(id|idx|ix|index|i)s?"
_LABEL = "(label|tag)s?"
_LABELS_KEY = re.compile(
    rf"{_ID}(2|_?to_?){_LABEL}|{_LABEL}(2|_?to_?){_ID}|{_LABEL}(_?(list|names|map|dict|vocab))?",
    re.IGNORECASE,
)


def read_labels(labels: Labels) -> list[str]:
    """The label of each tag, from a list, a mapping, a JSON file such as config.json, or text.

    A text file has one label on each line, or is a table with a column of ids.
    """
    source = "labels"
    if isinstance(labels, str | os.PathLike):
        source = os.fspath(labels)
        found = _from_file(labels_file(labels))
    elif isinstance(labels, Mapping):
        found = _from_mapping(labels, source)
    else:
        found = list(labels)
    if not found or not all(isinstance(label, str) for label in found):
        raise ValueError(f"{source} must hold one or more labels, as strings")
    return [str(label) for label in found]  # NumPy's strings become Python's.


def labels_file(path: str | os.PathLike) -> Path:
    """A folder stands for its config.json."""
    return Path(path, "config.json") if os.path.isdir(path) else Path(path)


def _from_file(path: Path) -> list[Any]:
    try:
        with as_text(path.open("rb")) as file:
            text = file.read()
    except UnicodeError:
        if path.suffix.lower() in (".pkl", ".pickle"):
            problem = f"{path} is a pickle, which is never loaded; save the labels as JSON"
            raise ValueError(problem) from None
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None
    if "\0" in text:
        raise ValueError(f"{path} holds a NUL character, so it is not UTF-8 text; save it as that")
    source = str(path)
    if _PRINTED_ARRAY.fullmatch(text):  # Python would join its strings.
        text = re.sub(r"'\s+'", "', '", text)
    literal = _LITERAL.fullmatch(text)
    if path.suffix.lower() != ".json" and not literal:
        return labels_in_text(one_label_a_line(text, source), source)
    return _from_parsed(_parse(literal["value"] if literal else text, source), source)


def _parse(text: str, source: str) -> object:
    def unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        """Both parsers would let the later value count."""
        mapping = dict(pairs)
        for key, value in pairs:
            if mapping[key] != value:
                raise ValueError(f"{source} gives {key!r} twice; keep only the one that counts")
        return mapping

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        problem = f"{source} is not valid JSON, nor a Python literal: {error}"
    try:
        tree = ast.parse(text, mode="eval")
        parsed = ast.literal_eval(tree)
    except (ValueError, SyntaxError, TypeError):
        raise ValueError(problem) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            pairs: Any = zip(node.keys, node.values, strict=True)
            unique([(ast.literal_eval(key), ast.literal_eval(value)) for key, value in pairs])
    return parsed


def _from_parsed(parsed: object, source: str) -> list[Any]:
    if isinstance(parsed, Mapping):
        return _from_mapping(parsed, source)
    if isinstance(parsed, set):
        raise ValueError(f"{source} holds a set, which has no order; list the labels by their ids")
    if not isinstance(parsed, list | tuple):
        return []
    if parsed and all(isinstance(each, Mapping) for each in parsed):  # id2label and label2id.
        return _agreed(parsed, source)
    return list(parsed)


def _agreed(tables: Iterable[object], source: str) -> list[Any]:
    first, *others = (_from_parsed(table, source) for table in tables)
    if any(other != first for other in others):
        raise ValueError(f"{source} holds several sets of labels that differ; keep only one")
    return first


def _from_mapping(mapping: Mapping[Any, Any], source: str) -> list[Any]:
    """Ids to labels or labels to ids, or a config that holds either."""
    if inner := mapping.get("id2label"):
        if isinstance(inner, Mapping):
            return in_id_order(inner.items(), source)
        return list(inner) if isinstance(inner, list | tuple) else []
    if isinstance(inner := mapping.get("label2id"), Mapping) and inner:
        return in_id_order(((number, label) for label, number in inner.items()), source)

    tables = [
        value
        for key, value in mapping.items()
        if _LABELS_KEY.fullmatch(str(key)) and isinstance(value, Mapping | list | tuple) and value
    ]
    if tables:
        return _agreed(tables, source)

    values = mapping.values()
    has_labels_as_values = all(isinstance(value, str) for value in values)
    if has_labels_as_values and all(as_id(key) is not None for key in mapping):
        return in_id_order(mapping.items(), source)
    if all(as_id(value) is not None for value in values):
        return in_id_order(((number, label) for label, number in mapping.items()), source)
    if has_labels_as_values and any(as_id(key) is not None for key in mapping):
        return in_id_order(mapping.items(), source)  # It names the key that is no id.
    raise ValueError(
        f"{source} has no id2label, tag2id or the like; give the labels alone, "
        "as a list or as a mapping between labels and ids"
    )
