"""Gives one standard node's outputs their types and shapes, as soon as it is written."""

from __future__ import annotations

import onnx
import onnx_ir as ir

_LARGEST_SHAPE_DATA = 64  # Elements of a constant that a shape can depend on.
INFERENCE_ERRORS = (
    onnx.defs.SchemaError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
)


def infer_node(node: ir.Node, opset: int) -> None:
    """Raises ValueError if the node is wrong. Does nothing if too little is known."""
    inputs = {value.name or "": value for value in node.inputs if value is not None}
    if not all(value.type for value in inputs.values()):
        return
    if any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values()):
        return  # It may use any tensor; inference over the whole model covers it.

    types = {name: ir.serde.serialize_value(value).type for name, value in inputs.items()}
    types[""] = onnx.TypeProto()  # For an input that is skipped.
    data = {}
    for name, value in inputs.items():
        tensor = None if value.is_graph_input() else value.const_value
        if tensor is not None and tensor.size <= _LARGEST_SHAPE_DATA:
            data[name] = ir.serde.serialize_tensor(tensor)
    try:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset),
            ir.serde.serialize_node(node),
            types,
            data,
            opset_imports=[onnx.helper.make_opsetid("", opset)],
        )
    except INFERENCE_ERRORS as error:
        raise ValueError(f"{node.op_type}: {error}") from None
    for value in node.outputs:
        if value.name in found:
            value.type = ir.serde.deserialize_type_proto_for_type(found[value.name])
            value.shape = ir.serde.deserialize_type_proto_for_shape(found[value.name])
