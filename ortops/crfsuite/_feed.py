"""Flattens python-crfsuite's item sequences into a converted model's inputs."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

ATTRIBUTES = "attributes"
VALUES = "values"
ITEM_OFFSETS = "item_offsets"
OFFSETS = "offsets"

_NESTED = (dict, list, set)  # Not a tuple, which python-crfsuite refuses too.
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_text(name: bytes) -> str:
    """ONNX's strings are UTF-8, and CRFsuite's any bytes. The others are spelt with escapes."""
    return name.decode(errors="backslashreplace")


def feed(sequences: Iterable[Iterable[Any]]) -> dict[str, np.ndarray]:
    """The inputs of a converted model, for `session.run`.

    Each sequence is a list of items, as `pycrfsuite.Tagger.tag` takes it. An item is a list of
    attribute names, or a dict of numbers, booleans, strings, lists, sets and more dicts.
    """
    names: list[str] = []
    values: list[float] = []
    item_offsets = [0]
    offsets = [0]
    for number, sequence in enumerate(sequences):
        for index, item in enumerate(_items_of(sequence, number)):
            try:
                if isinstance(item, str | bytes):
                    raise TypeError(
                        f"it is the string {item!r}, not a list or a dict of attributes. "
                        "For one sequence, call feed([sequence]); to take its characters for "
                        "attributes, as python-crfsuite does, pass list(item)"
                    )
                _add_item(item, "", names, values)
            except (TypeError, OverflowError, RecursionError) as error:
                raise TypeError(
                    f"item {index} of sequence {number} is not valid: {error}"
                ) from None
            item_offsets.append(len(names))
        offsets.append(len(item_offsets) - 1)

    all_names = "".join(names)
    if "\0" in all_names:  # CRFsuite takes a name up to its first zero byte.
        names = [name.partition("\0")[0] for name in names]
    inputs = {
        ATTRIBUTES: np.fromiter(names, object, len(names)),
        VALUES: np.fromiter(values, np.float64, len(values)),
        ITEM_OFFSETS: np.array(item_offsets, np.int64),
        OFFSETS: np.array(offsets, np.int64),
    }
    is_finite = np.isfinite(inputs[VALUES])
    if not is_finite.all():
        at = int(is_finite.argmin())
        raise _refusal(inputs, at, f"is {inputs[VALUES][at]}, but must be finite")
    if not all_names.isascii() and _SURROGATE.search(all_names):
        for at, name in enumerate(names):
            if _SURROGATE.search(name):
                raise _refusal(inputs, at, "holds half of a character, which UTF-8 cannot spell")
    return inputs


def _items_of(sequence: Any, number: int) -> Iterable[Any]:
    if type(sequence).__name__ == "ItemSequence":
        raise ValueError(
            f"sequence {number} is an ItemSequence, which shows an attribute once however often it "
            "was given. Pass the items that it was made from or, if none repeats, its items()"
        )
    if isinstance(sequence, str | bytes | dict) or not isinstance(sequence, Iterable):
        raise TypeError(
            f"sequence {number} is a {type(sequence).__name__}, not a list of items. "
            "For one sequence, call feed([sequence])"
        )
    return sequence


def _add_item(item: Any, prefix: str, names: list[str], values: list[float]) -> None:
    """Most of a batch's time goes here, so the usual types are tried first, and by identity."""
    if not isinstance(item, dict):
        count_before = len(names)
        names += [prefix + (name if type(name) is str else _name(name)) for name in item]
        values += [1.0] * (len(names) - count_before)
        return

    for key, value in item.items():
        if type(key) is not str:
            key = _name(key)
        kind = type(value)
        if kind is str:
            names.append(f"{prefix}{key}:{value}")
            values.append(1.0)
        elif kind is bool or kind is float:
            names.append(prefix + key)
            values.append(value)
        elif isinstance(value, _NESTED):
            _add_item(value, f"{prefix}{key}:", names, values)
        elif isinstance(value, str | bytes):
            names.append(f"{prefix}{key}:{_name(value)}")
            values.append(1.0)
        else:
            names.append(prefix + key)
            values.append(_number(prefix + key, value))


def _name(name: object) -> str:
    if isinstance(name, bytes | bytearray):
        return as_text(bytes(name))
    if isinstance(name, str):
        return str.__str__(name)  # A subclass, such as an Enum, may print as something else.
    raise TypeError(f"an attribute's name must be a string, but one is {name!r}")


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(
            f"{name!r} is {value!r}, but must be a number, a string, a list, a set or a dict"
        ) from None


def _refusal(inputs: dict[str, np.ndarray], at: int, fault: str) -> ValueError:
    """Of the attribute at that place."""
    item = np.searchsorted(inputs[ITEM_OFFSETS], at, "right") - 1
    sequence = np.searchsorted(inputs[OFFSETS], item, "right") - 1
    return ValueError(
        f"item {item - inputs[OFFSETS][sequence]} of sequence {sequence} is not valid: "
        f"{inputs[ATTRIBUTES][at]!r} {fault}"
    )
