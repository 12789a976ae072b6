"""Finds START and STOP in a matrix that has them as tags."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ortops._labels.schemes import misfits

_START_LABEL = re.compile(r"[<\[_]*(start|bos|sos)[>\]_]*|<s>", re.IGNORECASE)
_STOP_LABEL = re.compile(r"[<\[_]*(stop|eos|end)[>\]_]*|</s>", re.IGNORECASE)
_NEVER = -1000  # flair writes -10000 for a move that cannot happen, and training wears it down.


class EndTags(NamedTuple):
    start: int
    stop: int
    reason: str | None  # None if they are assumed, since neither matrix nor labels show them.


def named_end_tags(labels: Sequence[str] | None) -> tuple[int, int] | None:
    starts = [tag for tag, label in enumerate(labels or ()) if _START_LABEL.fullmatch(label)]
    stops = [tag for tag, label in enumerate(labels or ()) if _STOP_LABEL.fullmatch(label)]
    if len(starts) == len(stops) == 1:
        return starts[0], stops[0]
    return None


def closed_tags(from_to: np.ndarray) -> tuple[set[int], set[int]]:
    """The tags that nothing leads to, and those that nothing leaves."""
    never = from_to < _NEVER
    unreached = np.flatnonzero(never.all(axis=0))
    unleft = np.flatnonzero(never.all(axis=1))
    return set(unreached.tolist()), set(unleft.tolist())


def find_end_tags(from_to: np.ndarray, labels: Sequence[str] | None) -> EndTags:
    """Where the labels or the matrix show them, or else the last two tags."""
    size = len(from_to)
    unreached, unleft = closed_tags(from_to)
    # A tag that is closed both ways is padding.
    starts = unreached - unleft
    stops = unleft - unreached
    is_shown = bool(starts and stops)
    shown = f"the matrix shows START at tag {_either(starts)} and STOP at tag {_either(stops)}"

    if named := named_end_tags(labels):
        start, stop = named
        if is_shown and not (start in unreached and stop in unleft):
            raise _contradiction(shown, f"the labels have them at {start} and {stop}")
        return EndTags(start, stop, "by their labels")
    if not is_shown:
        return EndTags(size - 2, size - 1, None)

    if size - 2 in starts and size - 1 in stops:
        starts = {size - 2}
        stops = {size - 1}
    if len(starts) > 1 or len(stops) > 1:
        raise ValueError(f"{shown}; give labels that name them <START> and <STOP>")
    (start,) = starts
    (stop,) = stops
    if labels is not None and len(labels) == size:
        for tag in (start, stop):
            if is_real(labels[tag]):
                raise _contradiction(shown, f"the label of tag {tag} is {labels[tag]!r}")
    return EndTags(start, stop, "since no move leads to the one or leaves the other")


def _either(tags: set[int]) -> str:
    return " or ".join(map(str, sorted(tags)))


def is_real(label: str) -> bool:
    """O, or a letter with a type."""
    if label == "O":
        return True
    return len(label) > 2 and label[0] not in "<[" and not misfits([label])


def _contradiction(shown: str, labelled: str) -> ValueError:
    return ValueError(
        f"{shown}, but {labelled}. Give the labels in the order that the model was trained with, "
        "and check the layout: flair is [to, from], and from-to-tags is [from, to]"
    )
