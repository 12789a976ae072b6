"""Lengths, offsets and masks: their checks, and which rows they give to each sequence."""

from __future__ import annotations

import itertools

import numpy as np

from ortops._graph.shapes import Dim, Shape, plus
from ortops._ops.common.limits import MAX_SEQUENCES
from ortops._ops.operand import Operand, first_true
from ortops._ops.spec import Bounds

# Picks one sequence's steps out of an array whose shape starts with [B,T] or [N].
StepIndex = tuple[int | np.ndarray, ...]


def check_lengths(lengths: Operand, data: str, batch: Dim, steps: Dim) -> Dim:
    """Returns the batch size."""
    (batch,) = lengths.require_shape((batch,))
    values = lengths.value
    if values is None:
        return batch
    bad = values < 0
    if isinstance(steps, int):
        bad |= values > steps
    if (index := first_true(bad)) is not None:
        reason = "must not be negative" if values[index] < 0 else f"{data} has {steps} steps"
        lengths.fail_at(index, reason)
    return batch


def check_offsets(offsets: Operand, data: str, rows: Dim) -> Dim:
    """Returns the batch size."""
    (size,) = offsets.require_rank(1)
    if size == 0:
        offsets.fail_shape("hold at least the leading 0")
    if (values := offsets.value) is not None:
        if values[0] != 0:
            offsets.fail_at(0, "must be 0")
        if (index := first_true(values[1:] < values[:-1])) is not None:
            offsets.fail_at(index + 1, f"must not fall below {values[index]}")
        if isinstance(rows, int) and values[-1] != rows:
            offsets.fail_at(len(values) - 1, f"{data} has {rows} rows")
    return plus(size, -1)


def check_longest(offsets: Operand, limit: Dim, reason: str) -> None:
    """No sequence is longer than `limit`, as far as both are known."""
    if offsets.value is None or not isinstance(limit, int):
        return
    lengths = np.diff(offsets.value)
    if (index := first_true(lengths > limit)) is not None:
        raise ValueError(
            f"offsets give sequence {index} a length of {lengths[index]}, but {reason}"
        )


def check_bounds(
    data: Operand, steps: Shape | None, bounds: Bounds[Operand]
) -> tuple[Dim, Shape | None]:
    """Takes the step shape of `data`, (B, T) or (N,).

    Returns B, and what is now known of that shape.
    """
    if len(bounds.given) > 1:
        raise ValueError("at most one of lengths, offsets and mask may be given")
    if steps is None:
        if not bounds.given:
            return None, None
        steps = (None, None) if bounds.are_for_padding else (None,)
    check_layout = _check_packed if len(steps) == 1 else _check_padded
    batch, steps = check_layout(data, steps, bounds)
    if isinstance(batch, int) and batch > MAX_SEQUENCES:
        raise ValueError(f"{data.name} has {batch} sequences, but the limit is {MAX_SEQUENCES}")
    return batch, steps


def _check_packed(data: Operand, steps: Shape, bounds: Bounds[Operand]) -> tuple[Dim, Shape]:
    if bounds.are_for_padding:
        data.fail_shape(f"be padded to go with {bounds.given[0].name}")
    if bounds.offsets is None:
        return 1, steps
    batch = check_offsets(bounds.offsets, data.name, steps[0])
    if bounds.offsets.value is None:
        return batch, steps
    return batch, (int(bounds.offsets.value[-1]),)


def _check_padded(data: Operand, steps: Shape, bounds: Bounds[Operand]) -> tuple[Dim, Shape]:
    if bounds.offsets is not None:
        data.fail_shape("be packed to go with offsets")
    if bounds.lengths is not None:
        steps = (check_lengths(bounds.lengths, data.name, *steps), steps[1])
    if bounds.mask is not None:
        steps = bounds.mask.require_shape(steps)
    return steps[0], steps


def step_indexes(steps: tuple[int, ...], bounds: Bounds[np.ndarray]) -> list[StepIndex]:
    """One for each sequence. `steps` is (B, T) or (N,)."""
    if len(steps) == 1:
        edges = [0, steps[0]] if bounds.offsets is None else list(bounds.offsets)
        return [(np.arange(begin, end),) for begin, end in itertools.pairwise(edges)]
    if bounds.mask is not None:
        return [(row, np.flatnonzero(keep)) for row, keep in enumerate(bounds.mask)]
    batch, width = steps
    lengths = [width] * batch if bounds.lengths is None else bounds.lengths
    return [(row, np.arange(length)) for row, length in enumerate(lengths)]
