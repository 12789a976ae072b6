"""Drops dimensions of size 1. MindSpore's `Squeeze`.

Unlike ONNX's, its axes are an attribute and may repeat. An axis whose size is not 1 is an error.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    cast,
    differs,
    outside,
)
from ortops._graph.shapes import Shape, Traced
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import INTS, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.operand import Operand
from ortops._ops.spec import ANY_TYPE, INT64, Op, Port


def _shapes(x: Operand, axis: Sequence[int]) -> Sequence[Shape | None]:
    if x.shape is None:
        return [None]
    if not axis:
        return [_without_ones(x.shape)]
    rank = len(x.shape)
    for index, at in enumerate(axis):
        if not -rank <= at < rank:
            raise ValueError(f"axis[{index}] is {at}, but x has rank {rank}")
        size = x.shape[at]
        if isinstance(size, int) and size != 1:
            raise ValueError(
                f"axis[{index}] is {at}, but that dimension of x has size {size}, not 1"
            )
    dropped = {at % rank for at in axis}
    return [tuple(dim for at, dim in enumerate(x.shape) if at not in dropped)]


def _without_ones(shape: Shape) -> Shape | None:
    """None if a size is unknown, since the rank then is too."""
    kept = []
    for dim in shape:
        if not isinstance(dim, int | Traced):
            return None
        # A tracer must know the rank, so it is asked, and holds its program to the answer.
        size = dim.size if isinstance(dim, Traced) else dim
        if size != 1:
            kept.append(dim)
    return tuple(kept)


def _reference(x: np.ndarray, axis: Sequence[int]) -> Sequence[np.ndarray]:
    if not axis:
        return [x.squeeze()]
    return [x.squeeze(tuple({at % x.ndim for at in axis}))]


def _portable(body: Body, x: ir.Value, axis: Sequence[int]) -> Sequence[ir.Value]:
    g = body.g
    if not axis:
        return [g.op("Squeeze", x)]
    shape = g.op("Shape", x)
    rank = g.op("Size", shape)
    axes = g.constant(list(axis))
    body.refuse(
        outside(g, axes, g.op("Neg", rank), g.op("Sub", rank, 1)),
        "axis must be from -rank to rank-1",
    )
    is_negative = cast(g, g.op("Less", axes, 0), INT64)
    axes = body.checked(g.op("Add", axes, g.op("Mul", is_negative, rank)))
    body.refuse(differs(g, g.op("Gather", shape, axes), 1), "each axis must have size 1")
    return [g.op("Squeeze", x, g.op("Unique", body.checked(axes)))]


OP = Op(
    name="Squeeze",
    since_version=1,
    doc=__doc__,
    inputs=(Port("x", "T", "Any shape."),),
    outputs=(Port("y", "T", "The same elements."),),
    attributes=(
        Attribute(
            "axis", INTS, "From -rank to rank-1. If empty, every dimension of size 1.", default=()
        ),
    ),
    types={"T": ANY_TYPE},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def squeeze(g: Writer, x: Tensor, axis: int | Sequence[int] = ()) -> ir.Value:
    """Returns `y`."""
    axes = [axis] if isinstance(axis, int | np.integer) else axis
    (y,) = apply(g, OP, [x], axis=axes)
    return y
