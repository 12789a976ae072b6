"""Reads tag labels from a list, a mapping, a JSON file such as config.json, or a text file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ortops._tagging.label_ids import as_id, in_id_order
from ortops._tagging.label_tables import labels_in_text
from ortops._text import as_text

Labels = Iterable[str] | Mapping[Any, Any] | str | os.PathLike

_LIKE_JSON = re.compile(r'\s*[{\[]\s*"')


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
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None
    if "\0" in text:
        raise ValueError(f"{path} holds a NUL character, so it is not UTF-8 text; save it as that")
    if path.suffix.lower() != ".json" and not _LIKE_JSON.match(text):
        return labels_in_text(text, str(path))
    try:
        parsed = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if isinstance(parsed, dict):
        return _from_mapping(parsed, str(path))
    return parsed if isinstance(parsed, list) else []


def _from_mapping(mapping: Mapping[Any, Any], source: str) -> list[Any]:
    """Ids to labels or labels to ids, or a config that holds either."""
    if inner := mapping.get("id2label"):
        if isinstance(inner, Mapping):
            return in_id_order(inner.items(), source)
        return list(inner) if isinstance(inner, list | tuple) else []
    if isinstance(inner := mapping.get("label2id"), Mapping) and inner:
        return in_id_order(((number, label) for label, number in inner.items()), source)

    values = mapping.values()
    has_labels_as_values = all(isinstance(value, str) for value in values)
    if has_labels_as_values and all(as_id(key) is not None for key in mapping):
        return in_id_order(mapping.items(), source)
    if all(as_id(value) is not None for value in values):
        return in_id_order(((number, label) for label, number in mapping.items()), source)
    if has_labels_as_values and any(as_id(key) is not None for key in mapping):
        return in_id_order(mapping.items(), source)  # It names the key that is no id.
    raise ValueError(f"{source} has no id2label")
