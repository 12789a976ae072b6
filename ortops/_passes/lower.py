"""Replaces our nodes by their portable bodies.

The model has been prepared, in opset 13 or newer.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.walk import describe, replace_node
from ortops._graph.writer import Fragment, Names
from ortops._ops import OPS, our_nodes
from ortops._ops.attribute import node_attributes
from ortops._ops.body import Body
from ortops._ops.spec import DOMAIN, INT64, SCORE, score_type
from ortops._passes.prepare import data_input


def lower(model: ir.Model) -> None:
    names = Names(model)
    for node in our_nodes(model.graph):
        g = Fragment(names, model.opset_imports[""])
        outputs = write_body(Body(g, node.op_type, data_type(node)), node, node.inputs)
        replace_node(node, g.nodes, outputs)
    model.opset_imports.pop(DOMAIN, None)


def data_type(node: ir.Node) -> ir.DataType:
    """The node's type T, or int64 if its op has none."""
    op = OPS[node.op_type]
    if data_input(node) is None:
        return INT64
    bound = op.bind_types([None if value is None else value.dtype for value in node.inputs])
    if "T" not in bound:
        raise ValueError(
            f"{describe(node)}: the type of {op.inputs[0].name} cannot be inferred; "
            "give it a value_info"
        )
    return bound["T"]


def write_body(body: Body, node: ir.Node, inputs: Sequence[ir.Value | None]) -> list[ir.Value]:
    """Writes what `node` does, on `inputs`. No output exists before all the checks have passed."""
    op = OPS[node.op_type]
    outputs = op.portable(body, *op.arguments(inputs), **op.all_attributes(node_attributes(node)))
    checked = []
    for port, output in zip(op.outputs, outputs, strict=True):
        if port.type == INT64:
            output = body.checked(output)
        elif port.type == SCORE:
            output = body.checked(output, score_type(body.dtype))
        # Not every type T can be added to, so a body makes those outputs wait itself.
        checked.append(output)
    return checked
