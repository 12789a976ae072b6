"""Keeps levels [level_begin, level_end) of a LoD, at least one. One overload of Paddle's `SliceLOD`.

A LoD ("level of detail") describes nested sequences as levels of absolute row offsets, coarsest first. Offsets never
fall, every offset of a level also occurs in the next, and all levels cover the same rows, which need not start at 0.
`[[0,5,9],[0,2,5,9]]` travels as `lod=[0,5,9,0,2,5,9]` and `splits=[0,3,7]`; `ortops.lod` converts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.limits import MAX_LOD_LEVELS
from ortops._ops.lod import INPUTS, OUTPUTS, PortableLod, check_lod, from_levels, to_levels
from ortops._ops.operand import Operand, Shape
from ortops._ops.spec import Attribute, Op


def _shapes(lod: Operand, splits: Operand, level_begin: int, level_end: int) -> Sequence[Shape | None]:
    if level_begin < 0:
        raise ValueError(f"level_begin is {level_begin}, but must not be negative")
    if level_end <= level_begin:
        raise ValueError(f"level_end is {level_end}, but must exceed level_begin, which is {level_begin}")
    depth = check_lod(lod, splits)
    if isinstance(depth, int) and level_end > depth:
        raise ValueError(f"level_end is {level_end}, but lod has {depth} levels")
    size = None if splits.value is None else int(splits.value[level_end] - splits.value[level_begin])
    if (level_begin, level_end) == (0, depth) and size is None:
        return [lod.require_rank(1), (level_end + 1,)]
    return [(size,), (level_end - level_begin + 1 if level_end <= MAX_LOD_LEVELS else None,)]


def _reference(lod: np.ndarray, splits: np.ndarray, level_begin: int, level_end: int) -> Sequence[np.ndarray]:
    return from_levels(to_levels(lod, splits)[level_begin:level_end])


def _portable(g: Body, lod: ir.Value, splits: ir.Value, level_begin: int, level_end: int) -> Sequence[ir.Value]:
    given = PortableLod(g, lod, splits)
    g.refuse(g.Less(given.depth, level_end), "level_end must not exceed the number of levels")
    kept = g.part(g.checked(given.splits), level_begin, min(level_end, MAX_LOD_LEVELS) + 1)
    first = g.Gather(kept, [0])
    return g.Slice(given.lod, first, g.Gather(kept, [-1])), g.Sub(kept, first)


OP = Op(
    name="SliceLodLevels",
    doc=__doc__,
    inputs=INPUTS,
    outputs=OUTPUTS,
    attributes=(Attribute("level_begin", "The first level to keep."), Attribute("level_end", "One past the last.")),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def slice_lod_levels(g: Builder, lod: Tensor, splits: Tensor, begin: int, end: int) -> tuple[ir.Value, ir.Value]:
    """Returns `lod, splits`."""
    inputs = [g._integers(lod, "lod"), g._integers(splits, "splits")]
    sliced_lod, sliced_splits = g._apply(OP, inputs, level_begin=begin, level_end=end)
    return sliced_lod, sliced_splits
