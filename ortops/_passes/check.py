"""Checks our nodes, and names the one at fault."""

from __future__ import annotations

import difflib

import onnx
import onnx_ir as ir

from ortops._graph.shapes import fits, show, type_name
from ortops._graph.walk import blaming, describe, graphs_of, roots_of
from ortops._ops import OPS, newest_version, our_nodes
from ortops._ops.attribute import node_attributes
from ortops._ops.operand import Operand
from ortops._ops.spec import DOMAIN, Op, Port
from ortops._passes.infer import annotate, onnx_errors_as_value_errors

_AFTER_FLOAT16 = (
    "A float16 converter does this. Convert the encoder and then attach the CRF, or give the "
    "converter our ops in op_block_list, with force_fp16_initializers=True"
)


def infer_and_check(model: ir.Model) -> None:
    check_versions(model)
    _check_weight_types(model)
    annotate(model)
    for node in our_nodes(*roots_of(model)):
        with blaming(describe(node)):
            _check_node(node)


def _check_weight_types(model: ir.Model) -> None:
    for graph in graphs_of(model):
        for name, value in graph.initializers.items():
            stored = None if value.const_value is None else value.const_value.dtype
            if (value.dtype, stored) == (ir.DataType.FLOAT16, ir.DataType.FLOAT):
                raise ValueError(
                    f"the weight {name!r} is declared as float16, but is float. {_AFTER_FLOAT16}"
                )


def check_versions(model: ir.Model) -> None:
    for root in roots_of(model):
        version = root.opset_imports.get(DOMAIN)
        for node in our_nodes(root):
            if problem := _version_problem(node, version):
                raise ValueError(f"{describe(node)}: its graph {problem}")


def _version_problem(node: ir.Node, version: int | None) -> str | None:
    release = f"this release has versions up to {newest_version()}"
    if version is None:
        return f"does not import {DOMAIN}; {release}"
    imported = f"imports version {version} of {DOMAIN}"
    if not 1 <= version <= newest_version():
        return f"{imported}, but {release}"
    op = OPS.get(node.op_type)
    if op is not None and op.since_version > version:
        return f"{imported}, but {op.name} needs version {op.since_version}"
    return None


def _find_op(name: str) -> Op:
    if name in OPS:
        return OPS[name]
    close = difflib.get_close_matches(name, OPS, 1)
    advice = f"did you mean {close[0]}?" if close else f"it has {', '.join(OPS)}"
    raise ValueError(f"{DOMAIN} has no op {name!r}; {advice}")


def _check_node(node: ir.Node) -> None:
    op = _find_op(node.op_type)
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return  # Known only where the function is called.
    inferred = op.infer(op.operands(node.inputs, Operand.of_value), node_attributes(node))
    if len(node.outputs) > len(inferred):
        raise ValueError(
            f"{op.name}: {len(node.outputs)} outputs are given, but the op has {len(inferred)}"
        )
    for index, port in enumerate(op.outputs):
        if index < len(node.outputs) and node.outputs[index].name:
            _check_output(op, port, node.outputs[index], inferred[index])
        elif not port.optional:
            raise ValueError(f"{op.name}: output {port.name} is required")


def _check_output(op: Op, port: Port, value: ir.Value, inferred: Operand) -> None:
    declared = Operand.of_value(port.name, value)
    blamed = f"{op.name}: {port.name} is declared as"
    if declared.dtype and inferred.dtype and declared.dtype != inferred.dtype:
        problem = f"{blamed} {type_name(declared.dtype)}, but is {type_name(inferred.dtype)}"
        was_halved = (declared.dtype, inferred.dtype) == (ir.DataType.FLOAT16, ir.DataType.FLOAT)
        raise ValueError(f"{problem}. {_AFTER_FLOAT16}" if was_halved else problem)
    if inferred.shape is not None and not fits(declared.shape, inferred.shape):
        raise ValueError(f"{blamed} {show(declared.shape or ())}, but is {show(inferred.shape)}")


def check_with_onnx(proto: onnx.ModelProto) -> None:
    """onnx's full check, on what `without_weights` gives."""
    with onnx_errors_as_value_errors():
        proto = onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
        # The checker wants a rank for every input and output. ONNX Runtime does not, and Squeeze
        # may have none.
        for value in (*proto.graph.input, *proto.graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.shape.SetInParent()
        onnx.checker.check_model(proto)
