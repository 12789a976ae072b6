"""Replaces our nodes by their portable bodies, or keeps them and adds those bodies as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from ortops._emitter import OLDEST_OPSET, Names, replace_node
from ortops._ops import OPS
from ortops._ops.body import Body
from ortops._ops.spec import DOMAIN, INT64, VARIANT, Op, node_attributes, score_type, to_ir_attributes
from ortops._passes.infer import describe
from ortops._passes.opset import raise_opset
from ortops._passes.prepare import find_missing_types, prepare

_IR_WITH_FUNCTIONS, _IR_WITH_OVERLOADS = 8, 10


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
    outputs = op.portable(g, *op.all_inputs(inputs), **attributes)
    # Outputs of type T come from a Gather or a Squeeze that has already waited for the checks.
    return [
        output if port.type == "T" else g.checked(output, INT64 if port.type == INT64 else score_type(g.dtype))
        for port, output in zip(op.outputs, outputs, strict=True)
    ]


def lower(model: ir.Model) -> None:
    nodes = _typed_nodes(model)
    names = Names(model)
    for node in nodes:
        op = OPS[node.op_type]
        g = Body(names, model.opset_imports[""], op.name, _main_type(node))
        replace_node(node, g.nodes, _write(g, op, node.inputs, op.all_attributes(node_attributes(node))))
    model.opset_imports.pop(DOMAIN, None)


def _function(node: ir.Node, names: Names, opset: int) -> ir.Function:
    op = OPS[node.op_type]
    g = Body(names, opset, op.name, _main_type(node))
    inputs = [ir.Value(name=names.fresh(port.name)) for port in op.inputs[: len(node.inputs)]]
    if VARIANT in node.attributes:
        given = g.node("Constant", [], {"value_int": ir.RefAttr("value_int", VARIANT, ir.AttributeType.INT)})[0]
        advice = "this runtime ignores function overloads; load the library, upgrade, or use ortops.lower"
        # True, but not constant: a check that fails while constants are folded loses its message.
        at_run_time = g.Greater(g.join(g.Shape(inputs[0]), 0), -1)
        g.refuse(g.And(g.differs(given, node.attributes.get_int(VARIANT)), at_run_time), advice)
    used = [None if actual is None else formal for formal, actual in zip(inputs, node.inputs, strict=True)]
    outputs = _write(g, op, used, op.all_attributes(node_attributes(node)))
    graph = ir.Graph(inputs, outputs, nodes=g.nodes, opset_imports={"": opset})
    declared = [ir.Attr(name, attribute.type, None) for name, attribute in node.attributes.items()]
    return ir.Function(DOMAIN, op.name, node.overload, graph=graph, attributes=declared)


def embed_fallback(model: ir.Model) -> None:
    nodes = _typed_nodes(model)
    names = Names(model)
    # A body suits one type, one set of inputs and one set of attributes.
    variants: dict[str, dict[tuple[Any, ...], list[ir.Node]]] = {}
    for node in nodes:
        op = OPS[node.op_type]
        attributes = op.all_attributes(node_attributes(node))
        key = (_main_type(node), *(x is None for x in node.inputs), tuple(attributes.items()))
        variants.setdefault(op.name, {}).setdefault(key, []).append(node)
        # A function call fills in no defaults, and must bind every output.
        node.attributes.clear()
        node.attributes.update(to_ir_attributes(attributes))
        node.resize_outputs(len(op.outputs))
        for port, output in zip(op.outputs, node.outputs, strict=True):
            output.name = output.name or names.fresh(f"unused_{port.name}")

    for groups in variants.values():
        for number, group in enumerate(groups.values()):
            for node in group if len(groups) > 1 else ():
                # Older ONNX Runtimes run one body for all overloads, so each body checks who calls it.
                node.overload = f"variant{number}"
                node.attributes.add(ir.AttrInt64(VARIANT, number))
            model.functions[group[0].op_identifier()] = _function(group[0], names, model.opset_imports[""])
        model.ir_version = max(model.ir_version, _IR_WITH_OVERLOADS if len(groups) > 1 else _IR_WITH_FUNCTIONS)
