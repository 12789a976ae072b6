"""Turns some columns of an integer product back into float.

An element is `sum * step * scale + lowest * total + bias`. The step and the lowest value are its
row's, from QuantizeRows. A column's scale is that of its integer weights, and its total is their
sum times that scale.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import not_below, outside, part
from ortops._graph.shapes import Shape, show
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.int8._rows import REAL, SUMS, Rows, check_sums, scaled, with_width
from ortops._ops.operand import Operand
from ortops._ops.spec import INT64, Op, Port


def _shapes(
    sums: Operand, ranges: Operand, columns: Operand, span: Operand
) -> Sequence[Shape | None]:
    width = check_sums(sums, ranges, columns)
    span.require_shape((2,))
    if span.value is None:
        return [with_width(sums, None)]
    begin, end = span.value.tolist()
    if not 0 <= begin < end <= (width if isinstance(width, int) else end):
        raise ValueError(f"span is {show((begin, end))}, but must rise within 0 to {width or 'C'}")
    return [with_width(sums, end - begin)]


def _reference(
    sums: np.ndarray, ranges: np.ndarray, columns: np.ndarray, span: np.ndarray
) -> Sequence[np.ndarray]:
    return [scaled(sums, ranges, columns)[..., span[0] : span[1]]]


def _portable(
    body: Body, sums: ir.Value, ranges: ir.Value, columns: ir.Value, span: ir.Value
) -> Sequence[ir.Value]:
    g = body.g
    rows = Rows(body, sums, "sums")
    rows.require_sums(ranges, columns)
    body.require_shape(span, "span", [2], "[2]")
    span = body.checked(span)
    is_empty = not_below(g, part(g, span, 0, 1), part(g, span, 1))
    body.refuse(
        g.op("Or", is_empty, outside(g, span, 0, rows.width)), "span must rise within 0 to C"
    )
    span = body.checked(span)
    begin, end = part(g, span, 0, 1), part(g, span, 1)
    sums, columns = (g.op("Slice", x, begin, end, [-1]) for x in (sums, columns))
    return [rows.scaled(sums, ranges, columns)]


OP = Op(
    name="DequantizeRows",
    since_version=3,
    doc=__doc__,
    inputs=(*SUMS, Port("span", INT64, "[2]. The first column to take, and one past the last.")),
    outputs=(Port("y", REAL, "[...,span[1]-span[0]]."),),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def dequantize_rows(
    g: Writer, sums: Tensor, ranges: Tensor, columns: Tensor, span: Tensor
) -> ir.Value:
    """Returns `y`."""
    (y,) = apply(g, OP, [sums, ranges, columns, span])
    return y
