"""Writes what some tools spell in their own way as the plain nodes that the rules know."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.walk import replace_node
from ortops._graph.writer import Fragment, as_value
from ortops._passes.padding.ops import given, made_by, op_of
from ortops._passes.padding.shapes import Shapes


def _cast_like(node: ir.Node, g: Fragment, shapes: Shapes) -> ir.Value | None:
    data, like = given(node)
    return None if like.dtype is None else cast(g, data, like.dtype)


def _assignment(node: ir.Node, g: Fragment, shapes: Shapes) -> ir.Value | None:
    """torch writes `x[flags] = number` as ScatterND."""
    data, places, updates = given(node)
    turn = made_by(places, "Transpose")
    search = turn and made_by(turn.inputs[0], "NonZero")
    if not turn or not search or turn.attributes.get_ints("perm") == (0, 1):
        return None
    while repeat := made_by(updates, "Reshape", "Expand"):
        updates = given(repeat)[0]
    flags = given(search)[0]
    fill = shapes.number(updates)
    is_by_element = shapes(data) is not None and shapes(flags) == shapes(data)
    replaces = node.attributes.get_string("reduction", "none") == "none"
    if fill is None or not (is_by_element and replaces):
        return None
    return g.op("Where", cast(g, flags, ir.DataType.BOOL), as_value(g, fill, data.dtype), data)


def _flattened_softmax(node: ir.Node, g: Fragment, shapes: Shapes) -> ir.Value | None:
    """onnx's converter puts a Softmax of before opset 13 between a Flatten and a Reshape."""
    inner = made_by(node.inputs[0], "Softmax", "LogSoftmax")
    flatten = inner and made_by(inner.inputs[0], "Flatten")
    if not inner or not flatten or shapes.axes(inner) != [1]:
        return None
    shape = shapes(flatten.inputs[0]) or ()
    is_last_axis = flatten.attributes.get_int("axis", 1) in (-1, len(shape) - 1)
    if not is_last_axis or shapes.listed(node.inputs[1]) != list(shape):
        return None
    return g.op(inner.op_type, flatten.inputs[0], axis=-1)


def _fused_product(node: ir.Node, g: Fragment, shapes: Shapes) -> ir.Value | None:
    """Of two stacks of matrices, as in attention."""
    operands = []
    for value, letter in zip(given(node), "AB", strict=True):
        order = list(range(len(shapes(value) or ())))
        if len(order) < 3:
            return None
        if node.attributes.get_int(f"transBatch{letter}"):
            order = [*order[1:-1], order[0], order[-1]]
        if node.attributes.get_int(f"trans{letter}"):
            order[-2:] = order[:-3:-1]
        operands.append(value if order == sorted(order) else g.op("Transpose", value, perm=order))
    alpha = np.array(node.attributes.get_float("alpha", 1.0))
    return g.op("Mul", g.op("MatMul", *operands), as_value(g, alpha, given(node)[0].dtype))


def _product_of_quantised(node: ir.Node, g: Fragment, shapes: Shapes) -> ir.Value | None:
    """Older quantisers round attention's own matrices too. Here they stay float."""
    sums = made_by(node.inputs[0], "Cast")
    product = sums and made_by(sums.inputs[0], "MatMulInteger")
    scales = made_by(node.inputs[1], "Mul")
    if not product or not scales:
        return None
    left, right = (made_by(value, "DynamicQuantizeLinear") for value in product.inputs[:2])
    if not left or not right or set(scales.inputs) != {left.outputs[1], right.outputs[1]}:
        return None
    has_own_zeros = product.inputs[2:] == (left.outputs[2], right.outputs[2])
    return g.op("MatMul", left.inputs[0], right.inputs[0]) if has_own_zeros else None


def _band(node: ir.Node, g: Fragment, shapes: Shapes) -> ir.Value | None:
    """|a - b| <= reach, without two integers for each pair of steps."""
    size = made_by(node.inputs[0], "Abs")
    distance = size and made_by(size.inputs[0], "Sub")
    reach = shapes.number(node.inputs[1])
    if not distance or distance.outputs[0].dtype != ir.DataType.INT64:
        return None
    if reach is None or abs(reach) > 2**32:  # It might overflow.
        return None
    a, b = given(distance)
    lowest, highest = (g.op(kind, a, node.inputs[1]) for kind in ("Sub", "Add"))
    return g.op("And", g.op("LessOrEqual", lowest, b), g.op("LessOrEqual", b, highest))


_SPELLINGS: dict[str, Callable[[ir.Node, Fragment, Shapes], ir.Value | None]] = {
    "CastLike": _cast_like,
    "LessOrEqual": _band,
    "ScatterND": _assignment,
    "Reshape": _flattened_softmax,
    "FusedMatMul": _fused_product,
    "Mul": _product_of_quantised,
}


def respell(node: ir.Node, g: Fragment, shapes: Shapes) -> list[ir.Node]:
    """Returns the nodes that have taken this one's place, if any have."""
    result = _SPELLINGS[op_of(node)](node, g, shapes) if op_of(node) in _SPELLINGS else None
    if result is None:
        return []
    replace_node(node, g.nodes, [result])
    return g.nodes
