"""Keeps sequences [begin, end) of one level of a LoD, and the finer levels under them. Paddle's other `SliceLOD`.

Paddle finds boundaries by value and so loses empty sequences. Here `level` is cut by index and always yields
`end - begin` sequences. In a finer level a boundary maps to the first entry of equal offset, except that the last
boundary of `level` maps to the last entry. So slices [0,k) and [k,n) together hold every sequence exactly once.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.lod import INPUTS, OUTPUTS, PortableLod, check_lod, from_levels, to_levels
from ortops._ops.operand import Operand, Shape
from ortops._ops.spec import INT64, Attribute, Op, Port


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
    if begin.value is not None and begin.value < 0:
        raise ValueError(f"begin is {begin.value}, but must not be negative")
    if begin.value is not None and end.value is not None and end.value < begin.value:
        raise ValueError(f"end is {end.value}, but must not fall below begin, which is {begin.value}")
    if end.value is not None and splits.value is not None and end.value > (count := np.diff(splits.value)[level] - 1):
        raise ValueError(f"end is {end.value}, but level {level} has {count} sequences")
    size = None
    if begin.value is not None and end.value is not None:
        if lod.value is not None and splits.value is not None:
            size = len(_reference(lod.value, splits.value, begin.value, end.value, level, 1)[0])
        elif depth == level + 1:
            size = min(int(end.value) - int(begin.value) + 1, 2**63 - 1)
    return [(size,), (depth - level + 1 if isinstance(depth, int) else None,), (2,)]


def _reference(
    lod: np.ndarray, splits: np.ndarray, begin: np.ndarray, end: np.ndarray, level: int, tensor_shared: int
) -> Sequence[np.ndarray]:
    cut, *finer = to_levels(lod, splits)[level:]
    levels = [cut[begin : end + 1]]
    for fine in finer:
        first, last = (len(fine) - 1 if at == len(cut) - 1 else np.searchsorted(fine, cut[at]) for at in (begin, end))
        levels.append(fine[first : last + 1])
    sliced, sliced_splits = from_levels(levels)
    return sliced if tensor_shared else sliced - cut[begin], sliced_splits, cut[[begin, end]]


def _portable(
    g: Body, lod: ir.Value, splits: ir.Value, begin: ir.Value, end: ir.Value, level: int, tensor_shared: int
) -> Sequence[ir.Value]:
    g.dims(begin, "begin", 0, 0)
    g.dims(end, "end", 0, 0)
    given = PortableLod(g, lod, splits)
    g.refuse(g.Not(g.Greater(given.depth, level)), "level must be below the number of levels")
    last_entry = g.Sub(g.part(g.checked(given.splits), 1), 1)
    start = g.Gather(given.starts, g.checked(g.constant(level)))
    count = g.Sub(g.Gather(last_entry, level), start)
    g.refuse(g.Or(g.outside(begin, 0, end), g.Greater(end, count)), "0 <= begin <= end <= sequences must hold")
    edges = g.checked(g.join(begin, end))
    rows = g.Gather(given.lod, g.Add(start, edges))

    def entry_in_own_level(side: int) -> ir.Value:
        boundary = g.Gather(edges, side)
        below = g.running_total(g.Less(given.lod, g.Gather(rows, side)))
        by_value = g.Add(given.starts, g.differences(g.Gather(below, given.splits)))
        finer = g.Gather(g.Where(g.Equal(boundary, count), last_entry, by_value), given.level)
        return g.Where(g.Equal(given.level, level), g.Add(start, boundary), finer)

    dropped = g.Or(g.Less(given.level, level), g.outside(given.entry, entry_in_own_level(0), entry_in_own_level(1)))
    sliced = g.Gather(given.lod, g.where_true(g.Not(dropped)))
    sliced_splits = g.Gather(g.running_total(g.Not(dropped)), g.part(given.splits, level))
    return sliced if tensor_shared else g.Sub(sliced, g.Gather(rows, 0)), sliced_splits, rows


OP = Op(
    name="SliceLodElements",
    doc=__doc__,
    inputs=(
        *INPUTS,
        Port("begin", INT64, "A scalar: the first sequence to keep."),
        Port("end", INT64, "A scalar: one past the last. It may equal `begin`."),
    ),
    outputs=(*OUTPUTS, Port("rows", INT64, "[2]. The range of data rows that the slice covers.")),
    attributes=(
        Attribute("level", "The level to cut. Coarser levels are dropped.", default=0),
        Attribute("tensor_shared", "1 keeps the offsets as they are; 0 rebases them to start at 0.", default=0),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def slice_lod_elements(
    g: Builder,
    lod: Tensor,
    splits: Tensor,
    begin: Tensor,
    end: Tensor,
    *,
    level: int = 0,
    tensor_shared: bool = False,
    data: Tensor = None,
) -> tuple[ir.Value, ...]:
    """Returns `lod, splits, rows`. Given `data`, also returns those rows of it."""
    inputs = [g._integers(x, port.name) for x, port in zip((lod, splits, begin, end), OP.inputs, strict=True)]
    outputs = tuple(g._apply(OP, inputs, level=level, tensor_shared=tensor_shared))
    if data is None:
        return outputs
    emit, whole, rows = g._emit, g._value(data), outputs[2]
    # Slice alone would quietly stop at the end of data that is too short.
    missing = emit.count_true(emit.Greater(rows, emit.Gather(emit.Shape(whole), 0)))
    rows = emit.Add(rows, emit.assert_zero(missing, "SliceLodElements: data must have the rows that lod describes"))
    sliced = emit.Slice(whole, emit.part(rows, 0, 1), emit.part(rows, 1, 2), [0])
    sliced.shape = whole.shape and ir.Shape([None, *whole.shape[1:]])
    return (*outputs, sliced)
