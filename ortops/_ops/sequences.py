"""Lengths, offsets and masks: their checks, and which rows they give to each sequence."""

from __future__ import annotations

import itertools

import numpy as np

from ortops._ops.limits import MAX_SEQUENCES
from ortops._ops.operand import Dim, Operand, Shape, first_true, plus
from ortops._ops.spec import BOOL, INT64, Port

BOUNDS = (
    Port("lengths", INT64, "[B]. The steps of each padded sequence, each from 0 to T.", optional=True),
    Port("offsets", INT64, "[B+1]. Where each packed sequence starts: from 0, never falling, to N.", optional=True),
    Port("mask", BOOL, "[B,T]. The steps to keep. It may have holes or leading padding.", optional=True),
)


def check_lengths(lengths: Operand, data: str, batch: Dim, steps: Dim) -> Dim:
    """Returns the batch size."""
    (batch,) = lengths.require_shape((batch,))
    if (values := lengths.value) is not None:
        index = first_true((values < 0) | (values > steps if isinstance(steps, int) else False))
        if index is not None:
            reason = "must not be negative" if values[index] < 0 else f"{data} has {steps} steps"
            raise ValueError(f"lengths[{index}] is {values[index]}, but {reason}")
    return batch


def check_offsets(offsets: Operand, data: str, rows: Dim) -> Dim:
    """Returns the batch size."""
    (size,) = offsets.require_rank(1)
    if size == 0:
        offsets.fail_shape("hold at least the leading 0")
    if (values := offsets.value) is not None:
        if values[0] != 0:
            raise ValueError(f"offsets[0] is {values[0]}, but must be 0")
        if (index := first_true(values[1:] < values[:-1])) is not None:
            raise ValueError(f"offsets[{index + 1}] is {values[index + 1]}, but must not fall below {values[index]}")
        if isinstance(rows, int) and values[-1] != rows:
            raise ValueError(f"offsets[{len(values) - 1}] is {values[-1]}, but {data} has {rows} rows")
    return plus(size, -1)


def check_bounds(
    data: Operand, steps: Shape | None, lengths: Operand | None, offsets: Operand | None, mask: Operand | None
) -> tuple[Dim, Shape | None]:
    """Takes the step shape of `data`, (B, T) or (N,), and returns B and what is now known of that shape."""
    if sum(bound is not None for bound in (lengths, offsets, mask)) > 1:
        raise ValueError("at most one of lengths, offsets and mask may be given")
    if steps is None:
        if not (lengths or offsets or mask):
            return None, None
        steps = (None,) if offsets else (None, None)
    if len(steps) == 1:
        if padded_only := lengths or mask:
            data.fail_shape(f"be padded to go with {padded_only.name}")
        batch = check_offsets(offsets, data.name, steps[0]) if offsets else 1
        if offsets and offsets.value is not None:
            steps = (int(offsets.value[-1]),)
    else:
        if offsets:
            data.fail_shape("be packed to go with offsets")
        if lengths:
            steps = (check_lengths(lengths, data.name, *steps), steps[1])
        if mask:
            steps = mask.require_shape(steps)
        batch = steps[0]
    if isinstance(batch, int) and batch > MAX_SEQUENCES:
        raise ValueError(f"{data.name} has {batch} sequences, but the limit is {MAX_SEQUENCES}")
    return batch, steps


def kept_steps(
    steps: tuple[int, ...], lengths: np.ndarray | None, offsets: np.ndarray | None, mask: np.ndarray | None
) -> list[tuple[int | np.ndarray, ...]]:
    """For each sequence, the index that picks its steps out of an array whose shape starts with `steps`."""
    if len(steps) == 1:
        edges = [0, steps[0]] if offsets is None else list(offsets)
        return [(np.arange(begin, end),) for begin, end in itertools.pairwise(edges)]
    if mask is not None:
        return [(index, np.flatnonzero(keep)) for index, keep in enumerate(mask)]
    return [(index, np.arange(steps[1] if lengths is None else lengths[index])) for index in range(steps[0])]
