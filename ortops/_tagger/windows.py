"""Cuts texts into windows that the model can take, and puts windows into batches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Fewer pieces leave the matrix products waiting for weights, and more fall out of the cache.
_PIECES_IN_A_BATCH = 1024
_OVERLAP = 1 / 4  # Of a window.


class Window(NamedTuple):
    text: int  # Its number.
    start: int  # Of the text's pieces, it takes those from here,
    stop: int  # to before here.
    # Its scores count for these. The rest are only context.
    own_start: int
    own_stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def windows_of(text: int, pieces: int, capacity: int) -> Iterator[Window]:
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
        yield Window(text, start, start + size, own_start, own_stop)
        own_start = own_stop


def batches_of(windows: Sequence[Window], frame: int, *, may_pad: bool) -> Iterator[list[Window]]:
    """Longest first. `frame` is the number of special tokens around each window."""
    batch: list[Window] = []
    for window in sorted(windows, key=lambda each: each.size, reverse=True):
        if batch:
            width = batch[0].size
            is_full = (len(batch) + 1) * (width + frame) > _PIECES_IN_A_BATCH
            if is_full or (window.size != width and not may_pad):
                yield batch
                batch = []
        batch.append(window)
    if batch:
        yield batch
