"""Puts labels in the order of their ids."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import TypeVar

Label = TypeVar("Label")

# Spreadsheets may write an id as 3.0, 3,00 or 1.2E+01, or put an apostrophe in front.
ID = r"'?\+?[0-9]{1,9}(?:\.[0-9]*|,0+)?(?:[eE]\+?0?[0-9])?"


def as_id(written: object) -> int | None:
    """None unless it is a whole number, as text or not."""
    text = str(written).strip()
    if not re.fullmatch(ID, text):
        return None
    number = float(text.lstrip("'").replace(",", "."))
    return int(number) if number.is_integer() else None


def are_tag_numbers(ids: Iterable[int | None]) -> bool:
    """Whether they run from 0 with no gap."""
    distinct = set(ids)
    return distinct == set(range(len(distinct)))


def _remedy(ids: Collection[int]) -> str:
    if set(ids) == set(range(1, len(ids) + 1)):
        return (
            "If the model keeps tag 0 for padding, add the label [PAD] with the id 0; "
            "if its first tag is the one numbered 1 here, subtract 1 from each id"
        )
    return (
        "Give a label for each id; or, if the numbers are counts, remove them and list the labels "
        "in the order of the model's tags"
    )


def in_id_order(pairs: Iterable[tuple[object, Label]], source: str) -> list[Label]:
    by_id: dict[int, Label] = {}
    for written, label in pairs:
        number = as_id(written)
        if number is None:
            raise ValueError(
                f"{source}: {label!r} has the id {written!r}, which is not a whole number"
            )
        if by_id.get(number, label) != label:
            raise ValueError(
                f"{source} gives the id {number} to both {by_id[number]!r} and {label!r}; "
                "keep only the label that the model was trained with"
            )
        by_id[number] = label
    if missing := set(range(len(by_id))) - by_id.keys():
        raise ValueError(
            f"{source}: ids must run from 0 to {len(by_id) - 1}, each once, "
            f"but {min(missing)} is missing. {_remedy(by_id.keys())}"
        )
    return [by_id[number] for number in range(len(by_id))]
