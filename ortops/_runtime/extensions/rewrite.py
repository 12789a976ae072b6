"""Points a prepared model's nodes at the `@onnx_op` kernels."""

from __future__ import annotations

import json
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.idioms import after, arange, assert_zero, cast, flat, join, part, reshape
from ortops._graph.walk import replace_node
from ortops._graph.writer import DEFAULT_OPSET, OLDEST_OPSET, Fragment, Names, Writer
from ortops._ops import OPS, our_nodes
from ortops._ops.attribute import node_attributes
from ortops._ops.ragged import sequence_unpad
from ortops._runtime.extensions.kernels import HALVES, PRIVATE_DOMAIN, STATUS_NODE, kernel_name


def point_at_kernels(model: ir.Model) -> None:
    names = Names(model)
    model.opset_imports[PRIVATE_DOMAIN] = 1
    opset = model.opset_imports.setdefault("", DEFAULT_OPSET)
    for node in our_nodes(model.graph):
        g = Fragment(names, opset)
        if node.op_type == sequence_unpad.OP.name and opset >= OLDEST_OPSET:
            outputs = _unpad_row_numbers(g, node)
        else:
            outputs = _call_on_data(g, node)
        replace_node(node, g.nodes, outputs)


def _call(
    g: Writer, node: ir.Node, inputs: Sequence[ir.Value | None]
) -> tuple[list[ir.Value], ir.Value]:
    """Returns the kernel's outputs, and a 0 that exists only if it succeeded."""
    op = OPS[node.op_type]
    *outputs, ticket = g.op(
        kernel_name(op, [value is not None for value in inputs]),
        *(value for value in inputs if value is not None),
        outputs=len(op.outputs) + 1,
        domain=PRIVATE_DOMAIN,
        settings=json.dumps([node.name or "", op.all_attributes(node_attributes(node))]),
    )
    # Nothing may see the empty outputs of a failed kernel: they could abort a later op, or miss a
    # bound buffer.
    zero = assert_zero(g, ticket, STATUS_NODE)
    return [after(g, zero, output) for output in outputs], zero


def _call_on_data(g: Writer, node: ir.Node) -> Sequence[ir.Value]:
    op = OPS[node.op_type]
    inputs = op.all_inputs(node.inputs)
    half = next((x.dtype for x in inputs if x is not None and x.dtype in HALVES), None)
    if half is None:
        outputs, _ = _call(g, node, inputs)
        return outputs

    for index, (port, value) in enumerate(zip(op.inputs, inputs, strict=True)):
        if port.type == "T" and value is not None:
            inputs[index] = cast(g, value, ir.DataType.FLOAT)
    outputs, _ = _call(g, node, inputs)
    pairs = zip(op.outputs, outputs, strict=True)
    return [cast(g, value, half) if port.type == "T" else value for port, value in pairs]


def _unpad_row_numbers(g: Writer, node: ir.Node) -> Sequence[ir.Value]:
    """A kernel's data is copied three times over, so it unpads row numbers and Gather moves the
    rows.
    """
    x, lengths = node.inputs
    assert x is not None
    shape = g.op("Shape", x)
    leading = part(g, shape, 0, 2)
    # The ones let an input of too low a rank get as far as the kernel, which has the message.
    sizes = join(g, leading, 1, 1)
    count = g.op("Mul", g.op("Gather", sizes, 0), g.op("Gather", sizes, 1))
    row_numbers = reshape(g, arange(g, count), leading)
    (kept, offsets), zero = _call(g, node, [row_numbers, lengths])
    rows = sequence_unpad.as_rows(g, x, shape, g.op("Add", count, zero))
    return g.op("Gather", rows, flat(g, kept)), offsets
