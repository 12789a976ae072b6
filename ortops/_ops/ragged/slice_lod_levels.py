"""Keeps levels [level_begin, level_end) of a LoD, at least one.

One overload of Paddle's `SliceLOD`.

A LoD ("level of detail") describes nested sequences as levels of absolute row offsets, coarsest
first. Offsets never fall, every offset of a level also occurs in the next, and all levels cover the
same rows, which need not start at 0. `[[0,5,9],[0,2,5,9]]` travels as `lod=[0,5,9,0,2,5,9]` and
`splits=[0,3,7]`; `ortops.lod` converts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    part,
)
from ortops._graph.shapes import Dim, Shape
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import INT, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.common.limits import MAX_LOD_LEVELS
from ortops._ops.operand import Operand
from ortops._ops.ragged._lod import INPUTS, OUTPUTS, PortableLod, check_lod, from_levels, to_levels
from ortops._ops.spec import Op


def _shapes(
    lod: Operand, splits: Operand, level_begin: int, level_end: int
) -> Sequence[Shape | None]:
    if level_begin < 0:
        raise ValueError(f"level_begin is {level_begin}, but must not be negative")
    if level_end <= level_begin:
        raise ValueError(
            f"level_end is {level_end}, but must exceed level_begin, which is {level_begin}"
        )
    depth = check_lod(lod, splits)
    if isinstance(depth, int) and level_end > depth:
        raise ValueError(f"level_end is {level_end}, but lod has {depth} levels")

    size: Dim = None
    if splits.value is not None:
        size = int(splits.value[level_end] - splits.value[level_begin])
    elif level_begin == 0 and level_end == depth:
        (size,) = lod.require_rank(1)
    # With more levels than any LoD has, every run fails, and the size might not fit 64 bits.
    split_count = level_end - level_begin + 1 if level_end <= MAX_LOD_LEVELS else None
    return [(size,), (split_count,)]


def _reference(
    lod: np.ndarray, splits: np.ndarray, level_begin: int, level_end: int
) -> Sequence[np.ndarray]:
    return from_levels(to_levels(lod, splits)[level_begin:level_end])


def _portable(
    body: Body, lod: ir.Value, splits: ir.Value, level_begin: int, level_end: int
) -> Sequence[ir.Value]:
    g = body.g
    given = PortableLod(body, lod, splits)
    body.refuse(
        g.op("Less", given.depth, level_end), "level_end must not exceed the number of levels"
    )
    kept = part(g, body.checked(given.splits), level_begin, min(level_end, MAX_LOD_LEVELS) + 1)
    first = g.op("Gather", kept, [0])
    last = g.op("Gather", kept, [-1])
    return g.op("Slice", given.lod, first, last), g.op("Sub", kept, first)


OP = Op(
    name="SliceLodLevels",
    since_version=1,
    doc=__doc__,
    inputs=INPUTS,
    outputs=OUTPUTS,
    attributes=(
        Attribute("level_begin", INT, "The first level to keep."),
        Attribute("level_end", INT, "One past the last."),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def slice_lod_levels(
    g: Writer, lod: Tensor, splits: Tensor, begin: int, end: int
) -> tuple[ir.Value, ir.Value]:
    """Returns `lod, splits`."""
    sliced_lod, sliced_splits = apply(g, OP, [lod, splits], level_begin=begin, level_end=end)
    return sliced_lod, sliced_splits
