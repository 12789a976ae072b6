"""Shape inference and checking."""

from __future__ import annotations

import difflib

import onnx
import onnx_ir as ir

from ortops import _schemas
from ortops._emitter import graphs_of
from ortops._ops import OPS
from ortops._ops.operand import Operand, show
from ortops._ops.spec import DOMAIN, OPSET_VERSION, node_attributes, type_name

_WEIGHT_ELEMENTS = 1024


def our_nodes(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph.all_nodes() if node.domain == DOMAIN]


def describe(node: ir.Node) -> str:
    if node.name:
        return f"node {node.name!r}"
    return f"the node that makes {next((value.name for value in node.outputs if value.name), '')!r}"


def _without_weights(model: ir.Model) -> onnx.ModelProto:
    """Small enough to serialise whatever the model's size. onnx looks for no file whose name starts with #."""
    hidden = []
    for graph in graphs_of(model):
        for value in graph.initializers.values():
            tensor = value.const_value
            if tensor is None or tensor.dtype == ir.DataType.STRING:
                continue
            may_be_read = tensor.size <= _WEIGHT_ELEMENTS or (tensor.dtype.is_integer() and len(tensor.shape) == 1)
            if not may_be_read or isinstance(tensor, ir.ExternalTensor):
                hidden.append((value, tensor))
                shape = ir.Shape(tensor.shape.numpy())
                value.const_value = ir.ExternalTensor("#", None, None, tensor.dtype, shape=shape, name=value.name or "")
    try:
        proto = ir.serde.serialize_model(model)
    finally:
        for value, tensor in hidden:
            value.const_value = tensor
    # An initializer that is also an input is only a default, so no shape may be taken from it.
    inputs = {value.name for value in proto.graph.input}
    for index in reversed(range(len(proto.graph.initializer))):
        if proto.graph.initializer[index].name in inputs and proto.ir_version > 3:
            del proto.graph.initializer[index]
    return proto


def annotate(model: ir.Model) -> None:
    """Gives values the types and shapes that onnx can infer."""
    try:
        with _schemas.lenient():
            inferred = onnx.shape_inference.infer_shapes(_without_weights(model), data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(" ".join(str(error).split())) from None
    twin = ir.serde.deserialize_graph(inferred.graph)
    for graph, known in zip((model.graph, *model.graph.subgraphs()), (twin, *twin.subgraphs()), strict=True):
        values = [[*g.inputs, *(value for node in g for value in node.outputs if value.name)] for g in (graph, known)]
        for value, found in zip(*values, strict=True):
            value.type = found.type or value.type
            if found.shape is not None:
                value.shape = found.shape


def _check_node(node: ir.Node) -> None:
    if node.op_type not in OPS:
        close = difflib.get_close_matches(node.op_type, OPS, 1)
        advice = f"did you mean {close[0]}?" if close else f"it has {', '.join(OPS)}"
        raise ValueError(f"{DOMAIN} has no op {node.op_type!r}; {advice}")
    op = OPS[node.op_type]
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return  # Known only where the function is called.
    outputs = op.infer(op.operands(node.inputs, Operand.of_value), node_attributes(node))
    if len(node.outputs) > len(outputs):
        raise ValueError(f"{op.name}: {len(node.outputs)} outputs are given, but the op has {len(outputs)}")
    for index, (port, output) in enumerate(zip(op.outputs, outputs, strict=True)):
        if index >= len(node.outputs) or not node.outputs[index].name:
            if not port.optional:
                raise ValueError(f"{op.name}: output {port.name} is required")
            continue
        declared = Operand.of_value(port.name, node.outputs[index])
        if declared.dtype and output.dtype and declared.dtype != output.dtype:
            wrong, right = type_name(declared.dtype), type_name(output.dtype)
            raise ValueError(f"{op.name}: {port.name} is declared as {wrong}, but is {right}")
        if output.shape is not None and not declared.fits(output.shape):
            raise ValueError(
                f"{op.name}: {port.name} is declared as {show(declared.shape or ())}, but is {show(output.shape)}"
            )


def check_nodes(model: ir.Model) -> None:
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        for node in our_nodes(root):
            try:
                _check_node(node)
            except ValueError as error:
                raise ValueError(f"{describe(node)}: {error}") from None


def check_opset(model: ir.Model) -> None:
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        version = root.opset_imports.get(DOMAIN)
        if version != OPSET_VERSION and (nodes := our_nodes(root)):
            found = f"does not import {DOMAIN}" if version is None else f"imports version {version} of {DOMAIN}"
            raise ValueError(f"{describe(nodes[0])}: its graph {found}, but this release has version {OPSET_VERSION}")


def infer(model: ir.Model) -> None:
    check_opset(model)
    annotate(model)
    check_nodes(model)


def check_with_onnx(model: ir.Model) -> None:
    try:
        proto = onnx.shape_inference.infer_shapes(_without_weights(model), check_type=True, strict_mode=True)
        # The checker wants a rank for every input and output. ONNX Runtime does not, and Squeeze may have none.
        for value in (*proto.graph.input, *proto.graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.shape.SetInParent()
        onnx.checker.check_model(proto)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(" ".join(str(error).split())) from None
