"""A feed seen as sequences, from which other valid feeds are made."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ortops._verify.samples import Arrays


@dataclasses.dataclass(frozen=True)
class Layout:
    """The part that each input plays."""

    main: str  # The input that messages name.
    row_axes: dict[str, int]
    step_axes: dict[str, tuple[int, ...]]
    lengths: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    # With offsets, the arrays that have steps are held padded, and packed only for the feed.
    offsets: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Batch:
    layout: Layout
    arrays: Arrays

    @property
    def rows(self) -> int:
        axis = self.layout.row_axes.get(self.layout.main)
        return 1 if axis is None else self.arrays[self.layout.main].shape[axis]

    @property
    def steps(self) -> int:
        main = self.layout.main
        return self.arrays[main].shape[self.layout.step_axes[main][0]]

    @property
    def lengths(self) -> np.ndarray:
        """For each row, a step from which there is only padding."""
        ends = [self.arrays[name].ravel() for name in self.layout.lengths]
        for kept in self.kept_steps():
            ends.append((kept * np.arange(1, self.steps + 1)).max(1))
        if not ends:
            return np.full(self.rows, self.steps)
        return np.max(ends, 0).astype(np.int64)

    def kept_steps(self) -> list[np.ndarray]:
        """[B,T] flags, for each mask that clearly marks the steps to keep."""
        found = []
        for name in self.layout.masks:
            mask = np.moveaxis(self.arrays[name], self.layout.row_axes[name], 0)
            kept = mask == 0 if "pad" in name.lower() else mask > 0
            if kept[:, 0].any():
                found.append(kept)
        return found

    def feed(self) -> dict[str, np.ndarray]:
        feed = {name: array.copy() for name, array in self.arrays.items()}
        if self.layout.offsets:
            lengths = self.lengths
            for name in self.layout.step_axes:
                feed[name] = feed[name][np.arange(self.steps) < lengths[:, None]]
            for name in self.layout.offsets:
                feed[name] = np.append(0, lengths.cumsum()).astype(feed[name].dtype)
        return feed

    def take_rows(self, rows: Sequence[int]) -> Batch:
        axes = self.layout.row_axes
        return self._with({name: self.arrays[name].take(rows, axes[name]) for name in axes})

    def join(self, other: Batch) -> Batch:
        joined = {}
        for name, axis in self.layout.row_axes.items():
            joined[name] = np.concatenate([self.arrays[name], other.arrays[name]], axis)
        return self._with(joined)

    def stretch(self, steps: int, *, source_steps: int | None = None) -> Batch:
        """Repeats or skips steps evenly, which leaves the padding on its side."""
        source = np.arange(steps) * (source_steps or self.steps) // steps
        changed = {name: self._take_steps(name, source) for name in self.layout.step_axes}
        for name in self.layout.lengths:
            lengths = self.arrays[name]
            changed[name] = np.searchsorted(source, lengths).astype(lengths.dtype)
        return self._with(changed)

    def reorder(self, source: np.ndarray, rows: np.ndarray) -> Batch:
        """Gives the flagged rows the tokens at the `source` steps, under the same masks."""
        changed = {}
        for name in self.layout.step_axes.keys() - set(self.layout.masks):
            array = self.arrays[name]
            shape = [1] * array.ndim
            if name in self.layout.row_axes:
                shape[self.layout.row_axes[name]] = -1
            elif self.rows > 1:
                continue  # All rows share it.
            changed[name] = np.where(rows.reshape(shape), self._take_steps(name, source), array)
        return self._with(changed)

    def variants(self) -> Batch:
        """For each row another sequence: other tokens and, where that can be said, fewer."""
        other = self.reorder(np.arange(self.steps) // 2, np.ones(self.rows, bool))
        lengths = (self.lengths * 2 + 1) // 3
        changed = {}
        for name in self.layout.lengths:
            array = self.arrays[name]
            changed[name] = np.minimum(array, lengths.reshape(array.shape)).astype(array.dtype)
        if len(self.kept_steps()) == len(self.layout.masks):
            is_cut = np.arange(self.steps) >= lengths[:, None]
            for name in self.layout.masks:
                mask = self.arrays[name].copy()
                np.moveaxis(mask, self.layout.row_axes[name], 0)[is_cut] = "pad" in name.lower()
                changed[name] = mask
        return self._with({**other.arrays, **changed})

    def with_small_integers(self) -> Batch:
        """Valid even if some inputs hold positions, as the starts of words do."""
        changed = {}
        for name in self.layout.row_axes.keys() - {*self.layout.lengths, *self.layout.masks}:
            array = self.arrays[name]
            if array.dtype.kind in "iu":
                changed[name] = np.minimum(array, np.int64(self.steps - 1)).astype(array.dtype)
        return self._with(changed)

    def _take_steps(self, name: str, source: np.ndarray) -> np.ndarray:
        array = self.arrays[name]
        for axis in self.layout.step_axes[name]:
            array = array.take(source, axis)
        return array

    def _with(self, changed: Arrays) -> Batch:
        return Batch(self.layout, {**self.arrays, **changed})
