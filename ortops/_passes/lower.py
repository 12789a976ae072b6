"""Replaces our nodes by their portable bodies, or keeps them and adds those bodies as functions."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from ortops._emitter import OLDEST_OPSET, Names, replace_node
from ortops._ops import OPS
from ortops._ops.body import Body
from ortops._ops.spec import DOMAIN, INT64, Op, node_attributes, to_ir_attributes
from ortops._passes.infer import describe
from ortops._passes.opset import raise_opset
from ortops._passes.prepare import find_missing_types, prepare

_IR_VERSION_WITH_OVERLOADS = 10


def _typed_nodes(model: ir.Model) -> list[ir.Node]:
    nodes = prepare(model)
    if nodes and model.opset_imports.setdefault("", 17) < OLDEST_OPSET:
        raise_opset(model)
        nodes = prepare(model)
    find_missing_types(model, (node.inputs[0] for node in nodes))
    return nodes


def _main_type(node: ir.Node) -> ir.DataType:
    op = OPS[node.op_type]
    dtype = op.bind_types([None if x is None else x.dtype for x in node.inputs]).get("T") if "T" in op.types else INT64
    if dtype is None:
        raise ValueError(f"{describe(node)}: the type of {op.inputs[0].name} cannot be inferred; give it a value_info")
    return dtype


def _write(g: Body, op: Op, inputs: Sequence[ir.Value | None], attributes: dict[str, Any]) -> list[ir.Value]:
    return [g.checked(output) for output in op.portable(g, *op.all_inputs(inputs), **attributes)]


def lower(model: ir.Model) -> None:
    nodes = _typed_nodes(model)
    names = Names(model)
    for node in nodes:
        op = OPS[node.op_type]
        g = Body(names, model.opset_imports[""], op.name, _main_type(node))
        replace_node(node, g.nodes, _write(g, op, node.inputs, op.all_attributes(node_attributes(node))))
    model.opset_imports.pop(DOMAIN, None)


def embed_fallback(model: ir.Model) -> None:
    nodes = _typed_nodes(model)
    names = Names(model)
    for node in nodes:
        op, dtype, opset = OPS[node.op_type], _main_type(node), model.opset_imports[""]
        attributes = op.all_attributes(node_attributes(node))
        present = [x is not None for x in node.inputs]
        # A function call fills in no defaults, and must bind every output.
        node.attributes.clear()
        node.attributes.update(to_ir_attributes(attributes))
        node.resize_outputs(len(op.outputs))
        for port, output in zip(op.outputs, node.outputs, strict=True):
            output.name = output.name or names.fresh(f"unused_{port.name}")

        # A body suits one type, one set of inputs and one set of attributes.
        node.overload = hashlib.sha256(repr((int(dtype), present, attributes)).encode()).hexdigest()[:16]
        if node.op_identifier() not in model.functions:
            g = Body(names, opset, op.name, dtype)
            inputs = [ir.Value(name=names.fresh(port.name)) for port in op.inputs[: len(present)]]
            outputs = _write(
                g, op, [x if there else None for x, there in zip(inputs, present, strict=True)], attributes
            )
            graph = ir.Graph(inputs, outputs, nodes=g.nodes, opset_imports={"": opset})
            declared = [ir.Attr(name, given.type, None) for name, given in node.attributes.items()]
            model.functions[node.op_identifier()] = ir.Function(
                DOMAIN, op.name, node.overload, graph=graph, attributes=declared
            )
        model.ir_version = max(model.ir_version, _IR_VERSION_WITH_OVERLOADS)
