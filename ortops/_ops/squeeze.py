"""Drops dimensions of size 1. MindSpore's `Squeeze`.

Unlike ONNX's, its axes are an attribute and may repeat. An axis whose size is not 1 is an error.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.operand import Operand, Shape
from ortops._ops.spec import ANY_TYPE, INT64, Attribute, Op, Port


def _shapes(x: Operand, axis: Sequence[int]) -> Sequence[Shape | None]:
    if x.shape is None:
        return [None]
    if not axis:
        return [tuple(dim for dim in x.shape if dim != 1) if all(isinstance(dim, int) for dim in x.shape) else None]
    rank = len(x.shape)
    for index, at in enumerate(axis):
        if not -rank <= at < rank:
            raise ValueError(f"axis[{index}] is {at}, but x has rank {rank}")
        if isinstance(x.shape[at], int) and x.shape[at] != 1:
            raise ValueError(f"axis[{index}] is {at}, but that dimension of x has size {x.shape[at]}, not 1")
    return [tuple(dim for at, dim in enumerate(x.shape) if at not in axis and at - rank not in axis)]


def _reference(x: np.ndarray, axis: Sequence[int]) -> Sequence[np.ndarray]:
    return [x.squeeze(tuple({at % x.ndim for at in axis}) or None)]


def _portable(g: Body, x: ir.Value, axis: Sequence[int]) -> Sequence[ir.Value]:
    if not axis:
        return [g.Squeeze(x)]
    shape, axes = g.Shape(x), g.constant(list(axis))
    rank = g.Size(shape)
    g.refuse(g.outside(axes, g.Neg(rank), g.Sub(rank, 1)), "axis must be from -rank to rank-1")
    axes = g.checked(g.Add(axes, g.Mul(g.cast(g.Less(axes, 0), INT64), rank)))
    g.refuse(g.differs(g.Gather(shape, axes), 1), "each axis must have size 1")
    return [g.Squeeze(x, g.Unique(g.checked(axes)))]


OP = Op(
    name="Squeeze",
    doc=__doc__,
    inputs=(Port("x", "T", "Any shape."),),
    outputs=(Port("y", "T", "The same elements."),),
    attributes=(
        Attribute("axis", "From -rank to rank-1. If empty, every dimension of size 1.", default=(), is_list=True),
    ),
    types={"T": ANY_TYPE},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def squeeze(g: Builder, x: Tensor, axis: int | Sequence[int] = ()) -> ir.Value:
    """Returns `y`."""
    return g._apply(OP, [g._value(x)], axis=[axis] if isinstance(axis, int | np.integer) else axis)[0]
