"""What the ops' builders need of a graph: inputs of the right type, and types and shapes as nodes are added."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ortops._emitter import Emitter, Names, as_array
from ortops._ops.operand import Operand
from ortops._ops.spec import BOOL, DOMAIN, INT64, OPSET_VERSION, Op, to_ir_attributes, type_name

# An onnx_ir.Value, the name of a tensor in the graph, or data for a constant.
Tensor = Any

_SMALL = 64  # Elements of a constant that a shape can depend on.


class Builder:
    """Appends nodes to a model's main graph."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._emit = _GraphEmitter(model)

    def __getitem__(self, name: str) -> ir.Value:
        """The tensor of that name."""
        graph = self._model.graph
        for value in (*graph.inputs, *graph.initializers.values(), *(out for node in graph for out in node.outputs)):
            if value.name == name:
                return value
        raise KeyError(f"the graph has no tensor named {name!r}")

    def _value(self, tensor: Tensor, dtype: ir.DataType | None = None) -> ir.Value:
        """`dtype` applies only to data."""
        if isinstance(tensor, ir.Value):
            return tensor
        if isinstance(tensor, str):
            return self[tensor]
        return self._emit.constant(tensor if dtype is None else np.asarray(tensor).astype(dtype.numpy()))

    def _integers(self, tensor: Tensor, name: str) -> ir.Value | None:
        if tensor is None:
            return None
        if not isinstance(tensor, ir.Value | str):
            tensor = as_array(tensor)
        value = self._value(tensor, INT64 if isinstance(tensor, np.ndarray) and tensor.dtype.kind in "iu" else None)
        if value.dtype is not None and not value.dtype.is_integer():
            raise ValueError(f"{name} has type {type_name(value.dtype)}, but must hold integers")
        return value if value.dtype == INT64 else self._emit.cast(value, INT64)

    def _flags(self, tensor: Tensor, name: str) -> ir.Value | None:
        """True where `tensor` is not 0."""
        if tensor is None:
            return None
        g, value = self._emit, self._value(tensor)
        if value.dtype == BOOL:
            return value
        flags = g.cast(value, BOOL)
        if value.dtype is None or value.dtype.is_integer():
            return flags
        # An additive attention mask, 0 to keep and -10000 to drop, would be read inside out.
        bad = g.Not(g.GreaterOrEqual(g.cast(value, ir.DataType.FLOAT), 0.0))
        message = f"ortops: {name} must be 1 to keep and 0 to drop, but holds a negative number or NaN"
        checked = g.after(g.assert_zero(g.count_true(bad), message), flags)
        checked.shape = value.shape
        return checked

    def _bounds(self, lengths: Tensor, offsets: Tensor, mask: Tensor) -> list[ir.Value | None]:
        return [self._integers(lengths, "lengths"), self._integers(offsets, "offsets"), self._flags(mask, "mask")]

    def _apply(self, op: Op, inputs: Sequence[ir.Value | None], **attributes: Any) -> Sequence[ir.Value]:
        inferred = op.infer(op.operands(inputs, Operand.of_value), attributes)
        self._model.opset_imports.setdefault(DOMAIN, OPSET_VERSION)
        written = to_ir_attributes(op.all_attributes(attributes))
        outputs = self._emit.node(op.name, inputs, written, outputs=len(inferred), domain=DOMAIN, name=op.name)
        for value, known in zip(outputs, inferred, strict=True):
            value.type = None if known.dtype is None else ir.TensorType(known.dtype)
            value.shape = None if known.shape is None else ir.Shape(known.shape)
        return outputs


class _GraphEmitter(Emitter):
    def __init__(self, model: ir.Model) -> None:
        super().__init__(Names(model), model.opset_imports[""])
        self._model = model

    def constant(self, value: Any) -> ir.Value:
        tensor = ir.tensor(np.array(as_array(value), order="C"), name=self.names.fresh("constant"))
        constant = ir.Value(
            name=tensor.name, type=ir.TensorType(tensor.dtype), shape=ir.Shape(tensor.shape.numpy()), const_value=tensor
        )
        self._model.graph.register_initializer(constant)
        return constant

    def added(self, node: ir.Node) -> None:
        inputs = {value.name or "": value for value in node.inputs if value is not None}
        if node.domain == "" and all(value.type for value in inputs.values()):
            self._infer(node, inputs)
        self._model.graph.append(node)

    def _infer(self, node: ir.Node, inputs: dict[str, ir.Value]) -> None:
        if any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values()):
            return  # It may use any tensor; inference over the whole model covers it.
        types = {name: ir.serde.serialize_value(value).type for name, value in inputs.items()}
        data = {
            name: ir.serde.serialize_tensor(value.const_value)
            for name, value in inputs.items()
            if value.const_value is not None and value.const_value.size <= _SMALL and not value.is_graph_input()
        }
        try:
            found = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, self.opset),
                ir.serde.serialize_node(node),
                {**types, "": onnx.TypeProto()},
                data,
                opset_imports=[onnx.helper.make_opsetid("", self.opset)],
            )
        except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise ValueError(f"{node.op_type}: {error}") from None
        for value in node.outputs:
            if value.name in found:
                value.type = ir.serde.deserialize_type_proto_for_type(found[value.name])
                value.shape = ir.serde.deserialize_type_proto_for_shape(found[value.name])
