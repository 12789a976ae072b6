"""Asks ONNX Runtime whether it has a kernel for a node. Many ops have one for float32 alone."""

from __future__ import annotations

import functools

import onnx
import onnx_ir as ir
import onnxruntime

from ortops._passes.extend import new_model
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
    model = ir.serde.serialize_model(new_model())
    node = model.graph.node.add(op_type=op_type)
    node.attribute.extend(map(onnx.AttributeProto.FromString, attributes))
    for at, dtype in enumerate(types):
        node.input.append("" if dtype is None else f"in{at}")
        if dtype is not None:
            model.graph.input.append(onnx.helper.make_tensor_value_info(f"in{at}", dtype, None))
    node.output.extend(f"out{at}" for at in range(output_count))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output)
    options = quiet_options(threads=1)
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # Its errors have no narrower base class.
        return False
    return True
