"""Asks ONNX Runtime whether it has a kernel for a node. Many ops have one for float32 alone."""

from __future__ import annotations

import functools

import onnx
import onnx_ir as ir
import onnxruntime

from ortops._graph.writer import DEFAULT_IR_VERSION, DEFAULT_OPSET
from ortops._runtime.hosting import quiet_options


def type_without_kernel(node: ir.Node) -> ir.DataType | None:
    """The type for which the node cannot run, if there is one."""
    types = [None if value is None else value.dtype for value in node.inputs]
    unusual = [dtype for dtype in types if dtype not in (None, ir.DataType.FLOAT)]
    if node.domain != "" or not unusual:
        return None
    attributes = [ir.serde.serialize_attribute(each) for each in node.attributes.values()]
    encoded = tuple(attribute.SerializeToString() for attribute in attributes)
    if _loads(node.op_type, tuple(types), len(node.outputs), encoded):
        return None
    return node.outputs[0].dtype if node.op_type == "Where" else unusual[0]


@functools.lru_cache(maxsize=1024)
def _loads(
    op_type: str,
    types: tuple[ir.DataType | None, ...],
    output_count: int,
    attributes: tuple[bytes, ...],
) -> bool:
    inputs = {f"in{at}": dtype for at, dtype in enumerate(types) if dtype is not None}
    node = onnx.helper.make_node(
        op_type,
        ["" if dtype is None else f"in{at}" for at, dtype in enumerate(types)],
        [f"out{at}" for at in range(output_count)],
    )
    node.attribute.extend(map(onnx.AttributeProto.FromString, attributes))
    graph = onnx.helper.make_graph(
        [node],
        "one node",
        [onnx.helper.make_tensor_value_info(name, dtype, None) for name, dtype in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output],
    )
    model = onnx.helper.make_model(
        graph,
        ir_version=DEFAULT_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", DEFAULT_OPSET)],
    )
    options = quiet_options(threads=1)
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # Its errors have no narrower base class.
        return False
    return True
