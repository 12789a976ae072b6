"""Shape inference over a whole model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import onnx
import onnx_ir as ir

from ortops._graph.walk import graphs_of
from ortops._ops import schemas

_MOST_ELEMENTS_OF_SHAPE_DATA = 1024


@contextlib.contextmanager
def onnx_errors_as_value_errors() -> Iterator[None]:
    try:
        yield
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(" ".join(str(error).split())) from None


def _is_weight(tensor: ir.TensorProtocol) -> bool:
    """Whether inference has no use for its contents."""
    if tensor.dtype == ir.DataType.STRING:
        return False
    if isinstance(tensor, ir.ExternalTensor):
        return True
    may_be_lengths = tensor.dtype.is_integer() and len(tensor.shape) == 1
    return tensor.size > _MOST_ELEMENTS_OF_SHAPE_DATA and not may_be_lengths


def without_weights(model: ir.Model) -> onnx.ModelProto:
    """A copy for onnx's inference and checker, small enough to serialise for any model."""
    hidden = {
        value: value.const_value
        for graph in graphs_of(model)
        for value in graph.initializers.values()
        if value.const_value is not None and _is_weight(value.const_value)
    }
    try:
        for value, tensor in hidden.items():
            # onnx looks for no file whose name starts with #.
            shape = ir.Shape(tensor.shape.numpy())
            value.const_value = ir.ExternalTensor(
                "#", None, None, tensor.dtype, shape=shape, name=value.name or ""
            )
        proto = ir.serde.serialize_model(model)
    finally:
        for value, tensor in hidden.items():
            value.const_value = tensor

    # From IR version 4, an initializer that is also an input is only a default, and gives no shape.
    if proto.ir_version > 3:
        inputs = {value.name for value in proto.graph.input}
        for index in reversed(range(len(proto.graph.initializer))):
            if proto.graph.initializer[index].name in inputs:
                del proto.graph.initializer[index]
    return proto


def _typed_values(root: ir.Graph) -> Iterator[ir.Value]:
    for graph in (root, *root.subgraphs()):
        yield from graph.inputs
        for node in graph:
            yield from (value for value in node.outputs if value.name)


def annotate(model: ir.Model) -> None:
    """Gives values the types and shapes that onnx can infer."""
    with onnx_errors_as_value_errors(), schemas.lenient():
        inferred = onnx.shape_inference.infer_shapes(without_weights(model), data_prop=True)
    twin = ir.serde.deserialize_graph(inferred.graph)
    for value, found in zip(_typed_values(model.graph), _typed_values(twin), strict=True):
        if found.type is not None:
            value.type = found.type
        if found.shape is not None:
            value.shape = found.shape
