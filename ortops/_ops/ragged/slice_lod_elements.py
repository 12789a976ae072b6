"""Keeps sequences [begin, end) of one level of a LoD, and the finer levels under them.

Paddle's other `SliceLOD`.

Paddle finds boundaries by value and so loses empty sequences. Here `level` is cut by index and
always yields `end - begin` sequences. In a finer level a boundary maps to the first entry of equal
offset, except that the last boundary of `level` maps to the last entry. So slices [0,k) and [k,n)
together hold every sequence exactly once.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    differences,
    guarded,
    join,
    not_below,
    outside,
    part,
    running_total,
    where_true,
)
from ortops._graph.shapes import Shape, plus
from ortops._graph.writer import Tensor, Writer, as_value
from ortops._ops.attribute import INT, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.operand import Operand
from ortops._ops.ragged._lod import INPUTS, OUTPUTS, PortableLod, check_lod, from_levels, to_levels
from ortops._ops.spec import INT64, Op, Port


def _shapes(
    lod: Operand, splits: Operand, begin: Operand, end: Operand, level: int, tensor_shared: int
) -> Sequence[Shape | None]:
    if level < 0:
        raise ValueError(f"level is {level}, but must not be negative")
    if tensor_shared not in (0, 1):
        raise ValueError(f"tensor_shared is {tensor_shared}, but must be 0 or 1")
    begin.require_rank(0)
    end.require_rank(0)
    depth = check_lod(lod, splits)
    if isinstance(depth, int) and level >= depth:
        raise ValueError(f"level is {level}, but lod has {depth} levels")
    _check_range(begin.value, end.value, splits.value, level)

    size = None
    if begin.value is not None and end.value is not None:
        if lod.value is not None and splits.value is not None:
            sliced, _, _ = _reference(
                lod.value, splits.value, begin.value, end.value, level, tensor_shared
            )
            size = len(sliced)
        elif depth == level + 1:  # No finer level comes along.
            size = min(int(end.value) - int(begin.value) + 1, 2**63 - 1)
    return [(size,), (plus(depth, 1 - level),), (2,)]


def _check_range(
    begin: np.ndarray | None, end: np.ndarray | None, splits: np.ndarray | None, level: int
) -> None:
    """As far as the values are known."""
    if begin is not None and begin < 0:
        raise ValueError(f"begin is {begin}, but must not be negative")
    if end is None:
        return
    if begin is not None and end < begin:
        raise ValueError(f"end is {end}, but must not fall below begin, which is {begin}")
    if splits is not None:
        count = np.diff(splits)[level] - 1
        if end > count:
            raise ValueError(f"end is {end}, but level {level} has {count} sequences")


def _reference(
    lod: np.ndarray,
    splits: np.ndarray,
    begin: np.ndarray,
    end: np.ndarray,
    level: int,
    tensor_shared: int,
) -> Sequence[np.ndarray]:
    cut, *finer = to_levels(lod, splits)[level:]

    def entry_in(fine: np.ndarray, boundary: np.ndarray) -> int:
        if boundary == len(cut) - 1:
            return len(fine) - 1
        return int(np.searchsorted(fine, cut[boundary]))

    levels = [cut[begin : end + 1]]
    levels += [fine[entry_in(fine, begin) : entry_in(fine, end) + 1] for fine in finer]
    sliced, sliced_splits = from_levels(levels)
    if not tensor_shared:
        sliced = sliced - cut[begin]
    return sliced, sliced_splits, cut[[begin, end]]


def _portable(
    body: Body,
    lod: ir.Value,
    splits: ir.Value,
    begin: ir.Value,
    end: ir.Value,
    level: int,
    tensor_shared: int,
) -> Sequence[ir.Value]:
    g = body.g
    body.require_rank(begin, "begin", 0)
    body.require_rank(end, "end", 0)
    given = PortableLod(body, lod, splits)
    body.refuse(not_below(g, level, given.depth), "level must be below the number of levels")
    last_entry = g.op("Sub", part(g, body.checked(given.splits), 1), 1)
    start = g.op("Gather", given.starts, body.checked(g.constant(level)))
    count = g.op("Sub", g.op("Gather", last_entry, level), start)
    bad_range = g.op("Or", outside(g, begin, 0, end), g.op("Greater", end, count))
    body.refuse(bad_range, "0 <= begin <= end <= sequences must hold")
    boundaries = body.checked(join(g, begin, end))
    rows = g.op("Gather", given.lod, g.op("Add", start, boundaries))

    def entry_in_own_level(side: int) -> ir.Value:
        """For each entry of lod, the one in its level that the begin (0) or the end (1) maps to."""
        boundary = g.op("Gather", boundaries, side)
        below = running_total(g, g.op("Less", given.lod, g.op("Gather", rows, side)))
        by_value = g.op("Add", given.starts, differences(g, g.op("Gather", below, given.splits)))
        in_each_level = g.op("Where", g.op("Equal", boundary, count), last_entry, by_value)
        in_finer_level = g.op("Gather", in_each_level, given.level)
        by_index = g.op("Add", start, boundary)
        return g.op("Where", g.op("Equal", given.level, level), by_index, in_finer_level)

    is_coarser = g.op("Less", given.level, level)
    is_cut_off = outside(g, given.entry, entry_in_own_level(0), entry_in_own_level(1))
    is_kept = g.op("Not", g.op("Or", is_coarser, is_cut_off))
    sliced = g.op("Gather", given.lod, where_true(g, is_kept))
    if not tensor_shared:
        sliced = g.op("Sub", sliced, g.op("Gather", rows, 0))
    sliced_splits = g.op("Gather", running_total(g, is_kept), part(g, given.splits, level))
    return sliced, sliced_splits, rows


OP = Op(
    name="SliceLodElements",
    since_version=1,
    doc=__doc__,
    inputs=(
        *INPUTS,
        Port("begin", INT64, "A scalar: the first sequence to keep."),
        Port("end", INT64, "A scalar: one past the last. It may equal `begin`."),
    ),
    outputs=(*OUTPUTS, Port("rows", INT64, "[2]. The range of data rows that the slice covers.")),
    attributes=(
        Attribute("level", INT, "The level to cut. Coarser levels are dropped.", default=0),
        Attribute(
            "tensor_shared",
            INT,
            "1 keeps the offsets as they are; 0 rebases them to start at 0.",
            default=0,
        ),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def slice_lod_elements(
    g: Writer,
    lod: Tensor,
    splits: Tensor,
    begin: Tensor,
    end: Tensor,
    *,
    level: int = 0,
    tensor_shared: bool = False,
    data: Tensor | None = None,
) -> tuple[ir.Value, ...]:
    """Returns `lod, splits, rows`. Given `data`, also returns those rows of it."""
    inputs = [lod, splits, begin, end]
    sliced_lod, sliced_splits, rows = apply(g, OP, inputs, level=level, tensor_shared=tensor_shared)
    if data is None:
        return sliced_lod, sliced_splits, rows
    return sliced_lod, sliced_splits, rows, _take_rows(g, as_value(g, data), rows)


def _take_rows(g: Writer, data: ir.Value, rows: ir.Value) -> ir.Value:
    # Slice alone would quietly stop at the end of data that is too short.
    is_missing = g.op("Greater", rows, g.op("Gather", g.op("Shape", data), 0))
    rows = guarded(
        g, rows, is_missing, "SliceLodElements: data must have the rows that lod describes"
    )
    sliced = g.op("Slice", data, part(g, rows, 0, 1), part(g, rows, 1, 2), [0])
    if data.shape is not None:
        sliced.shape = ir.Shape([None, *data.shape[1:]])
    return sliced
