"""Shape inference over a whole model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import onnx
import onnx_ir as ir

from ortops._graph.maps import restore_maps, without_maps
from ortops._graph.optimized import disguise_fused_ops
from ortops._graph.stored import replace_tensors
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


class HiddenWeights:
    """Stands references in for weights, while onnx's own tools work on a model."""

    def __init__(self) -> None:
        self._by_location: dict[str, ir.TensorProtocol] = {}

    def hide(self, model: ir.Model) -> onnx.ModelProto:
        """A copy that is small enough to serialise for any model."""
        try:
            replace_tensors(model, self._reference)
            proto = restore_maps(ir.serde.serialize_model(model))
        finally:
            self.restore(model)
        disguise_fused_ops(proto)
        return proto

    def restore(self, model: ir.Model) -> None:
        replace_tensors(model, self._weight)

    def _reference(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not _is_weight(tensor):
            return tensor
        location = f"#{len(self._by_location)}"  # onnx looks for no file whose name starts with #.
        self._by_location[location] = tensor
        shape = ir.Shape(tensor.shape.numpy())
        name = tensor.name or ""
        return ir.ExternalTensor(location, None, None, tensor.dtype, shape=shape, name=name)

    def _weight(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if isinstance(tensor, ir.ExternalTensor):
            return self._by_location.get(str(tensor.location), tensor)
        return tensor


def without_weights(model: ir.Model) -> onnx.ModelProto:
    """A copy for onnx's inference and checker."""
    proto = HiddenWeights().hide(model)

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
    twin = ir.serde.deserialize_graph(without_maps(inferred).graph)
    for value, found in zip(_typed_values(model.graph), _typed_values(twin), strict=True):
        if found.type is not None:
            value.type = found.type
        if found.shape is not None:
            value.shape = found.shape
