"""Follows the shapes, and on the way brings the graph to one spelling of each thing.

Afterwards no node reads a tensor just for a size that B and T settle, so masks and positions do not
seem to depend on activations.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import onnx_ir as ir

from ortops._passes.padding import ops
from ortops._passes.padding.grid import Grid, attributes_key
from ortops._passes.padding.ops import given, input_of, op_of
from ortops._passes.padding.respelling import respell
from ortops._passes.padding.shapes import Shapes
from ortops._passes.padding.sizes import Product, Size, is_of_grid, parts

_MERGED = {*ops.ELEMENTWISE, *ops.RESHAPES, *ops.REDUCTIONS, *ops.DEFAULT_AXIS} | set(
    "ConstantOfShape CumSum Expand GatherND Range Shape Slice Tile Transpose Trilu".split()
)
_MISFIT = "ortops: a size is neither 1 nor that of the batch or the steps that it meets"


def simplify(g: Grid, shapes: Shapes, nodes: list[ir.Node], spared: ir.Value | None) -> None:
    """`nodes` are sorted. The value `spared` stays in the graph."""
    seen: dict[Hashable, ir.Node] = {}
    waiting = nodes[::-1]
    while waiting:
        node = waiting.pop()
        if op_of(node) == "If" and (condition := shapes.number(node.inputs[0])) is not None:
            waiting += _inline(node, "then_branch" if condition else "else_branch")[::-1]
            continue
        if plainer := respell(node, g.fragment(), shapes):
            waiting += plainer[::-1]
            continue
        _fit_operands(g, shapes, node)
        shapes.follow(node)
        if any(value.is_graph_output() or value is spared for value in node.outputs):
            continue
        results = [plain] if (plain := _plainer(g, shapes, node)) else list(node.outputs)
        if not plain and op_of(node) in _MERGED:
            key = node.op_type, node.inputs, len(node.outputs), attributes_key(node.attributes)
            results = list(seen.setdefault(key, node).outputs)
        if results != list(node.outputs) and node.graph is not None:
            ir.convenience.replace_all_uses_with(node.outputs[: len(results)], results)
            node.graph.remove(node, safe=True)


def _inline(node: ir.Node, branch_name: str) -> list[ir.Node]:
    """Puts a branch of an If in its place, and returns the nodes."""
    graph = node.graph
    assert graph is not None
    branch = node.attributes[branch_name].as_graph()
    inner = list(branch)
    results = list(branch.outputs)
    branch.outputs.clear()
    branch.remove(inner)
    for name in list(branch.initializers):
        graph.register_initializer(branch.initializers.pop(name))
    copies = [ir.node("Identity", [result]) for result in results]
    outputs = [copy.outputs[0] for copy in copies]
    ir.convenience.replace_nodes_and_values(
        graph, node, [node], [*inner, *copies], node.outputs, outputs
    )
    return [*inner, *copies]


def _plainer(g: Grid, shapes: Shapes, node: ir.Node) -> ir.Value | None:
    """A value that holds the same as the node's only output."""
    kind = op_of(node)
    if not node.outputs or any(map(ops.is_used, node.outputs[1:])):
        return None
    result = node.outputs[0]
    content = shapes.content(result)
    if content is not None and content.dtype != object:
        return g.constant(content)
    if kind in ("Shape", "Size") and content is not None and all(map(is_of_grid, content.flat)):
        sizes = g.sizes(content.flat)
        sizes = sizes if content.ndim else g.op("Squeeze", sizes)
        sizes.type = result.type
        shapes.record(sizes, content.shape, content)
        return sizes
    if kind == "Concat" and (axes := shapes.axes(node)):
        filled = [x for x in given(node) if (shapes(x) or ())[axes[0] :][:1] != (0,)]
        return filled[0] if len(filled) == 1 else None
    data = input_of(node, 0)
    is_same_type = kind == "Cast" and data is not None and data.dtype == result.dtype
    is_training = input_of(node, 2) is not None and shapes.number(node.inputs[2]) != 0
    return (
        data
        if kind == "Identity" or is_same_type or (kind == "Dropout" and not is_training)
        else None
    )


def _fit_operands(g: Grid, shapes: Shapes, node: ir.Node) -> None:
    """Settles an unknown size that is broadcast with B or T, such as that of a table cut to T.

    It can only be 1 or the same, so Expand makes it the same. If instead B or T is the 1 that is
    stretched, the run fails.
    """
    kind = op_of(node)
    operands = [shapes(value) or () for value in node.inputs]
    if kind == "Expand":
        operands[1] = tuple(shapes.listed(node.inputs[1]) or ())
    elif kind not in ops.ELEMENTWISE:
        return

    def fitted(size: Size, from_end: int) -> Size:
        met = [shape[from_end] for shape in operands if len(shape) >= -from_end]
        known = [other for other in met if isinstance(other, Product) and is_of_grid(other)]
        is_anonymous = all(symbol.startswith("?") for symbol in parts(size)[1])
        return known[0] if known and isinstance(size, Product) and is_anonymous else size

    for index, value in enumerate(node.inputs[: 1 if kind == "Expand" else None]):
        own = operands[index]
        wanted = tuple(map(fitted, own, range(-len(own), 0)))
        if value is None or wanted == own:
            continue
        is_settled = np.array(list(map(is_of_grid, wanted)))
        known_sizes = g.sizes(size if is_of_grid(size) else 1 for size in wanted)
        stretched = g.op("Expand", value, known_sizes, node_name=_MISFIT)
        exact = known_sizes
        if not is_settled.all():
            exact = g.op("Where", is_settled, known_sizes, g.op("Shape", value))
        result = g.op("Reshape", stretched, exact, node_name=_MISFIT)
        result.type = value.type
        shapes.record(result, wanted)
        node.replace_input_with(index, result)
