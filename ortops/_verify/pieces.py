"""Splits an output into the piece that belongs to each sequence."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ortops._signature.inputs import FLAGS, STEPS
from ortops._verify.batch import Batch
from ortops._verify.trials import Trial

Parts = list[np.ndarray]
# Gives None for an array that cannot be laid out in its way.
PieceFinder = Callable[[np.ndarray, Trial], Parts | None]


def piece_finders(name: str, trials: Sequence[Trial]) -> list[PieceFinder]:
    """The ways to split an output that fit every trial. Sizes may coincide, so several can."""
    axes = range(trials[0].outputs[name].ndim)
    if any(trial.outputs[name].ndim != len(axes) for trial in trials):
        return []
    step_axes = [axis for axis in axes if _is_steps(name, axis, trials)]
    ways: list[PieceFinder] = [functools.partial(_by_axis, axis, step_axes) for axis in axes]
    ways += [_packed, _flattened, _flattened_time_major, _offsets, _spans]
    return [
        way for way in ways if all(way(trial.outputs[name], trial) is not None for trial in trials)
    ]


def _is_steps(name: str, axis: int, trials: Sequence[Trial]) -> bool:
    return all(trial.outputs[name].shape[axis] in widths(trial.batch) for trial in trials)


def widths(batch: Batch) -> tuple[int, int]:
    """The sizes that an axis of steps may have."""
    return batch.steps, int(batch.lengths.max())


def _by_axis(axis: int, step_axes: list[int], array: np.ndarray, trial: Trial) -> Parts | None:
    if array.shape[axis] != trial.batch.rows:
        return None
    pieces = []
    for row, length in enumerate(trial.batch.lengths):
        index: list[slice | int] = [slice(None)] * array.ndim
        for step_axis in step_axes:
            index[step_axis] = slice(length)  # What padding holds means nothing.
        index[axis] = row
        pieces.append(np.asarray(array[tuple(index)]))
    return pieces


def _packed(array: np.ndarray, trial: Trial) -> Parts | None:
    counts = [np.diff(x) for x in trial.outputs.values() if _is_offsets(x, trial.batch)]
    masks = [each for each in trial.batch.signature.having(*FLAGS) if STEPS in each.axes]
    counts += [trial.batch.kept_by(each).sum(1) for each in masks]
    for count in [*counts, trial.batch.lengths]:
        if array.shape[:1] == (count.sum(),):
            return np.split(array, count.cumsum()[:-1])
    return None


def _flattened(array: np.ndarray, trial: Trial) -> Parts | None:
    if array.shape[:1] != (trial.batch.rows * trial.batch.steps,):
        return None
    rows = np.split(array, trial.batch.rows)
    return [row[:length] for row, length in zip(rows, trial.batch.lengths, strict=True)]


def _flattened_time_major(array: np.ndarray, trial: Trial) -> Parts | None:
    rows = trial.batch.rows
    if not trial.batch.signature.is_time_major or array.shape[:1] != (rows * trial.batch.steps,):
        return None
    return [array[row::rows][:length] for row, length in enumerate(trial.batch.lengths)]


def _is_offsets(array: np.ndarray, batch: Batch) -> bool:
    if array.dtype.kind not in "iu" or array.shape != (batch.rows + 1,):
        return False
    return bool(array[0] == 0 and (array[1:] >= array[:-1]).all())


def _offsets(array: np.ndarray, trial: Trial) -> Parts | None:
    if not _is_offsets(array, trial.batch):
        return None
    return np.split(np.diff(array), trial.batch.rows)


def is_like_spans(array: np.ndarray, batch: Batch) -> bool:
    """Rows of (sequence, begin, end, ...), in order."""
    if array.dtype.kind not in "iu" or array.ndim != 2 or array.shape[1] not in (3, 4, 5):
        return False
    rows = array[:, 0]
    is_sorted = (rows[1:] >= rows[:-1]).all()
    return bool(is_sorted and ((rows >= 0) & (rows < batch.rows)).all())


def _spans(array: np.ndarray, trial: Trial) -> Parts | None:
    if not is_like_spans(array, trial.batch):
        return None
    return [array[array[:, 0] == row, 1:] for row in range(trial.batch.rows)]
