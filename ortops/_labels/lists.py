"""Rewrites a list on one line, or in YAML's style, with a label on each line."""

from __future__ import annotations

import re

from ortops._labels.ids import as_id
from ortops._labels.schemes import misfits

_YAML_ITEM = re.compile(r"-\s+(?P<label>\S.*?)(?:\s+#.*)?")
_YAML_KEY = re.compile(r"[\w -]+:")
_BRACKETED_LIST = re.compile(r"(?:\w+\s*[:=]\s*)?\[(?P<items>[^\],]*,.*)\]")
_HEADINGS = {"id", "label", "tag"}


def one_label_a_line(text: str, source: str) -> str:
    """Any other text stays as it is."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    labels = _from_one_line(lines[0]) if len(lines) == 1 else _from_yaml(lines, source)
    if labels is None:
        return text
    return "\n".join(map(_unquoted, labels))


def _from_one_line(line: str) -> list[str] | None:
    if match := _BRACKETED_LIST.fullmatch(line):
        line = match["items"]
    separator = next((each for each in "\t,;|" if each in line), None)
    parts = [part.strip() for part in line.split(separator) if part.strip()]
    is_table_row = any(as_id(part) is not None or part.lower() in _HEADINGS for part in parts)
    if len(parts) < 2 or is_table_row:
        return None
    is_one_label = not misfits([line]) and len(misfits(parts)) == len(parts) - 1
    return None if is_one_label else parts  # As "B-creative work" is.


def _from_yaml(lines: list[str], source: str) -> list[str] | None:
    lines = [line for line in lines if line != "---" and not line.startswith("#")]
    if lines and _YAML_KEY.fullmatch(lines[0]):
        lines = lines[1:]
    items = [match["label"] for match in map(_YAML_ITEM.fullmatch, lines) if match]
    if len(items) < 2:
        return None
    if len(items) < len(lines):
        raise ValueError(
            f"{source} looks like YAML that holds more than one list of labels; "
            "copy the labels to a file of their own, one on each line"
        )
    return items


def _unquoted(label: str) -> str:
    is_quoted = len(label) > 2 and label[0] == label[-1] and label[0] in "'\""
    return label[1:-1] if is_quoted else label
