"""A feed seen as sequences. Every batch that ortops tries a model on is made here."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ortops._signature.inputs import BATCH, FLAGS, STEPS, Input, Role, Signature
from ortops._signature.reading import Arrays


@dataclasses.dataclass(frozen=True)
class Batch:
    signature: Signature
    arrays: Arrays
    # With offsets, these hold lengths. The arrays with steps are then packed only for the feed.
    offsets: tuple[str, ...] = ()

    @property
    def main(self) -> Input:
        assert self.signature.main is not None
        return self.signature.main

    def sizes(self, axis: str) -> set[int]:
        """One, unless the signature does not fit the arrays."""
        return {self.arrays[x.name].shape[at] for x in self.signature for at in x.axes_of(axis)}

    def size(self, axis: str) -> int:
        return max(self.sizes(axis), default=1)

    @property
    def rows(self) -> int:
        return self.size(BATCH)

    @property
    def steps(self) -> int:
        return self.size(STEPS)

    def kept_by(self, each: Input) -> np.ndarray:
        kept = each.kept(self.arrays[each.name], self.steps)
        return np.broadcast_to(kept, (self.rows, self.steps))

    @property
    def lengths(self) -> np.ndarray:
        """For each row, a step from which there is only padding."""
        kept = self.signature.kept(self.arrays, self.rows, self.steps)
        return (kept * np.arange(1, self.steps + 1)).max(1)

    def feed(self) -> dict[str, np.ndarray]:
        feed = {name: array.copy() for name, array in self.arrays.items()}
        if self.offsets:
            lengths = self.lengths
            for each in self._along(STEPS):
                feed[each.name] = feed[each.name][np.arange(self.steps) < lengths[:, None]]
            for name in self.offsets:
                feed[name] = np.append(0, lengths.cumsum()).astype(feed[name].dtype)
        return feed

    def take(self, axis: str, places: Sequence[int] | np.ndarray) -> Batch:
        """Those rows, steps or the like. Lengths are cut to the steps that are left."""
        changed = {x.name: _taken(self.arrays[x.name], x, axis, places) for x in self._along(axis)}
        if axis == STEPS:
            for each in self.signature.having(Role.LENGTHS):
                array = self.arrays[each.name]
                changed[each.name] = array.clip(max=min(len(places), array.max()))
        return self._with(changed)

    def join(self, other: Batch) -> Batch:
        joined = {}
        for each in self._along(BATCH):
            both = [self.arrays[each.name], other.arrays[each.name]]
            joined[each.name] = np.concatenate(both, each.axes.index(BATCH))
        return self._with(joined)

    def resized(self, lengths: np.ndarray, steps: int) -> Batch:
        """Repeats or skips each row's steps evenly, and pads it again at the end."""
        sources = [_spread(old, new, steps) for old, new in zip(self.lengths, lengths, strict=True)]
        kept = np.arange(steps) < lengths[:, None]
        changed = {each.name: each.marking(kept) for each in self.signature.having(Role.LENGTHS)}
        for each in self._along(STEPS):
            array = self.arrays[each.name]
            if BATCH not in each.axes:
                changed[each.name] = _taken(array, each, STEPS, sources[lengths.argmax()])
                continue
            axis = each.axes.index(BATCH)
            rows = np.split(array, self.rows, axis)
            rows = [_taken(x, each, STEPS, at) for x, at in zip(rows, sources, strict=True)]
            array = np.concatenate(rows, axis)
            if (filler := self._filler(each)) is not None:
                np.copyto(array, filler, "unsafe", where=each.laid_out(~kept))
            changed[each.name] = array
        return self._with(changed)

    def stretched(self, steps: int) -> Batch:
        """Each row keeps its share of the steps."""
        return self.resized(-(-self.lengths * steps // self.steps), steps)

    def reordered(self, source: np.ndarray, rows: np.ndarray) -> Batch:
        """Gives the flagged rows the tokens at the `source` steps, under the same masks."""
        changed = {}
        for each in self._along(STEPS):
            is_shared = BATCH not in each.axes and self.rows > 1
            if each.role not in FLAGS and not is_shared:
                array = self.arrays[each.name]
                is_flagged = each.laid_out(rows[:, None])
                changed[each.name] = np.where(is_flagged, _taken(array, each, STEPS, source), array)
        return self._with(changed)

    def variants(self) -> Batch:
        """For each row another sequence, with other tokens and fewer."""
        other = self.reordered(np.arange(self.steps) // 2, np.ones(self.rows, bool))
        return other.resized((self.lengths * 2 + 1) // 3, self.steps)

    def with_small_integers(self) -> Batch:
        """Valid even if some inputs hold positions, as the starts of words do."""
        changed = {}
        for each in self.signature.having(Role.IDS, Role.OTHER):
            if each.kind in ("i", "u"):
                array = self.arrays[each.name]
                changed[each.name] = np.minimum(array, np.int64(self.steps - 1)).astype(array.dtype)
        return self._with(changed)

    def _filler(self, each: Input) -> int | np.generic | None:
        """What its role demands, or what this batch has there. None repeats the last step."""
        if each.filler is not None:
            return each.filler
        lengths = self.lengths
        if lengths.min() < self.steps:
            row = self.arrays[each.name].take([lengths.argmin()], each.axes.index(BATCH))
            return row.take(-1, each.axes.index(STEPS)).flat[0]
        return 0 if each.role is Role.IDS else None

    def _along(self, axis: str) -> list[Input]:
        return [each for each in self.signature if axis in each.axes]

    def _with(self, changed: Arrays) -> Batch:
        return dataclasses.replace(self, arrays={**self.arrays, **changed})


def _taken(
    array: np.ndarray, each: Input, axis: str, places: Sequence[int] | np.ndarray
) -> np.ndarray:
    for at in each.axes_of(axis):
        array = array.take(places, at)
    return array


def _spread(old: int, new: int, steps: int) -> np.ndarray:
    """The first and the last step are often special tokens, so those are taken once."""
    last = max(old - 1, 0)
    source = np.full(steps, last)
    if new > 2:
        source[1 : new - 1] = np.linspace(
            min(1, last), max(last - 1, min(1, last)), new - 2
        ).round()
    source[0] = 0
    return source


def of_sample(signature: Signature, sample: Arrays) -> list[Batch]:
    """Two if nothing tells the rows from the steps, the likelier first. None if it has neither."""
    if offsets := [each.name for each in signature.having(Role.OFFSETS)]:
        return _of_packed(signature, offsets, sample)
    if signature.main is None or not sample[signature.main.name].size:
        return []
    readings = [with_likely_lengths(each, sample) for each in signature.possible_orders()]
    batches = [Batch(each, sample) for each in readings]
    return [batch for batch in batches if len(batch.sizes(BATCH)) <= 1]


def with_likely_lengths(signature: Signature, sample: Arrays) -> Signature:
    """A number for each row that goes up to the steps has to change with them, whatever it is."""
    steps = Batch(signature, sample).steps
    for each in signature.having(Role.OTHER):
        array = sample[each.name]
        is_column = each.axes[:1] == (BATCH,) and array.shape[1:] in ((), (1,))
        if is_column and each.kind in ("i", "u") and array.max() == steps > 1:
            signature = signature.replacing(each.but(role=Role.LENGTHS))
    return signature


def _of_packed(signature: Signature, names: list[str], sample: Arrays) -> list[Batch]:
    offsets = sample[names[0]].astype(np.int64)
    has_one_level = all(np.array_equal(sample[name], offsets) for name in names)
    if not has_one_level or len(offsets) < 2 or offsets[-1] == 0:
        return []
    lengths = np.diff(offsets)
    source = np.minimum(offsets[:-1, None] + np.arange(lengths.max()), offsets[-1] - 1)
    arrays = dict(sample)
    inputs = []
    for each in signature:
        array = sample[each.name]
        rest = (None,) * (array.ndim - 1)
        if each.name in names:
            arrays[each.name] = lengths.astype(array.dtype)
            each = each.but(role=Role.LENGTHS, axes=(BATCH,))
        elif array.shape[:1] == (offsets[-1],) and each.role is not Role.WEIGHT:
            arrays[each.name] = array[source]
            each = each.but(axes=(BATCH, STEPS, *rest), shape=(None, None, *rest), pad_id=None)
        elif array.shape[:1] == lengths.shape and not isinstance(each.shape[0], int):
            each = each.but(axes=(BATCH, *rest))
        else:
            each = each.but(axes=())
        inputs.append(each)
    padded = Signature(tuple(inputs))
    return [] if padded.main is None else [Batch(padded, arrays, tuple(names))]


def made_up(signature: Signature, kept: np.ndarray) -> Batch:
    """Random data at the kept steps [B,T], and padding at the others."""
    random = np.random.default_rng(kept.shape)
    return Batch(signature, {each.name: made_up_input(each, kept, random) for each in signature})


def made_up_input(each: Input, kept: np.ndarray, random: np.random.Generator) -> np.ndarray:
    batch, steps = kept.shape
    # Any other size changes with the batch too, or it would be taken for a constant.
    sizes: dict[str | None, int] = {BATCH: batch, STEPS: steps}
    shape = [
        dim if isinstance(dim, int) else sizes.get(axis, 4 + batch // 4 * 2)
        for axis, dim in zip(each.axes, each.shape, strict=True)
    ]
    has_grid = BATCH in each.axes and STEPS in each.axes
    if each.role is Role.LENGTHS or (has_grid and each.role in (*FLAGS, Role.POSITIONS)):
        return np.broadcast_to(each.marking(kept), shape).copy()
    if each.kind == "b" or each.role in FLAGS:
        array = np.ones(shape, each.dtype)
    elif each.kind == "f":
        array = random.standard_normal(shape).astype(each.dtype)
    elif each.kind in ("i", "u"):
        # Not 0 or 1 if there are others, since those often stand for padding.
        count = each.table_rows or 2
        array = random.integers(2 if count > 3 else 0, count, shape).astype(each.dtype)
        if each.pad_id is not None:
            array[array == each.pad_id] = each.pad_id - 1 if each.pad_id else 1
    else:
        raise ValueError(f"no data can be made up for the input {each.name!r}")
    if has_grid:
        np.copyto(array, each.filler or 0, "unsafe", where=each.laid_out(~kept))
    return array
