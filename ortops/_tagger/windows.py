"""Cuts a text into sections that fit in memory, and those into windows that the model can take."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ortops._tagger.pieces import Pieces

_USUAL_WINDOW = 128
# Fewer pieces leave the matrix products waiting for weights, and more fall out of the cache.
_PIECES_IN_A_BATCH = 1024
_OVERLAP = 1 / 4  # Of a window.

_PIECES_IN_A_SECTION = 2**14
_MARGIN = 256  # Pieces. A tag does not depend on a choice that is made so far away.


def usual_window(limit: int | None) -> int:
    return min(_USUAL_WINDOW, limit or _USUAL_WINDOW)


def checked_window(window: int, frame: int, limit: int | None) -> int:
    """`frame` is the number of special tokens, and `limit` the most that the model takes."""
    if operator.index(window) <= frame:
        raise ValueError(f"window is {window}, but must be at least {frame + 1}")
    if limit is not None and window > limit:
        raise ValueError(f"window is {window}, but the model takes at most {limit} pieces")
    return window


class Section(NamedTuple):
    """Encoded and decoded as a text of its own, of which the words `own` count."""

    pieces: Pieces
    own: slice
    is_last: bool


def sections_of(parts: Iterable[Pieces], capacity: int) -> Iterator[Section]:
    """At least one. `capacity` is that of a window."""
    margin = max(_MARGIN, int(capacity * _OVERLAP))
    longest = max(_PIECES_IN_A_SECTION, 16 * margin)
    held = None
    first_own = 0
    for part in parts:
        held = part if held is None else held.joined(part)
        if len(held.ids) > longest:
            firsts = held.words[:, 0]
            end_own = int(np.searchsorted(firsts, len(held.ids) - margin))
            yield Section(held, slice(first_own, end_own), is_last=False)
            first_kept = min(int(np.searchsorted(firsts, len(held.ids) - 2 * margin)), end_own)
            held = held.between(first_kept, len(firsts))
            first_own = end_own - first_kept
    yield Section(held or Pieces.of([], []), slice(first_own, None), is_last=True)


class Window(NamedTuple):
    section: int  # Its number.
    start: int  # Of the section's pieces, it takes those from here,
    stop: int  # to before here.
    # Its scores count for these. The rest are only context.
    own_start: int
    own_stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def windows_of(section: int, pieces: int, capacity: int) -> Iterator[Window]:
    """As few as will do, all of one size. Neighbours each own half of their overlap."""
    if pieces == 0:
        return
    overlap = int(capacity * _OVERLAP)
    count = max(1, math.ceil((pieces - overlap) / (capacity - overlap)))
    size = math.ceil((pieces + (count - 1) * overlap) / count)
    starts = [at * (pieces - size) // max(1, count - 1) for at in range(count)]
    own_start = 0
    for at, start in enumerate(starts):
        is_last = at == count - 1
        own_stop = pieces if is_last else (starts[at + 1] + start + size) // 2
        yield Window(section, start, start + size, own_start, own_stop)
        own_start = own_stop


def batches_of(
    windows: Sequence[Window], frame: int, *, may_pad: bool, pieces: int | None = None
) -> Iterator[list[Window]]:
    """Longest first. `frame` is the number of special tokens around each window.

    `pieces` is the most in a batch, with its padding, if not the usual number.
    """
    batch: list[Window] = []
    for window in sorted(windows, key=lambda each: each.size, reverse=True):
        if batch:
            width = batch[0].size
            is_full = (len(batch) + 1) * (width + frame) > (pieces or _PIECES_IN_A_BATCH)
            if is_full or (window.size != width and not may_pad):
                yield batch
                batch = []
        batch.append(window)
    if batch:
        yield batch
