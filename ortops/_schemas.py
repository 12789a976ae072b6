"""Registers the ops with the onnx package, so that its checker and its shape inference know them."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import onnx

# This fails to import once two domains have an op of one name, as with Squeeze. So it goes first.
import onnx.reference.op_run
import onnx_ir as ir
from onnx.defs import OpSchema

from ortops._ops import OPS
from ortops._ops.operand import Operand
from ortops._ops.spec import DOMAIN, OPSET_VERSION, Attribute, Op, Port, type_name

_lenient = contextvars.ContextVar("lenient", default=False)
# Older versions report an input of unknown type as left out. Believing that of offsets would make B 1.
_HIDES_UNTYPED_INPUTS = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)


def _tensor_type(dtype: ir.DataType) -> str:
    return f"tensor({type_name(dtype)})"


def _parameter(port: Port) -> OpSchema.FormalParameter:
    options = OpSchema.FormalParameterOption
    return OpSchema.FormalParameter(
        port.name,
        port.type if isinstance(port.type, str) else _tensor_type(port.type),
        port.doc,
        param_option=options.Optional if port.optional else options.Single,
    )


def _attribute(attribute: Attribute) -> OpSchema.Attribute:
    if isinstance(attribute.default, int):
        return OpSchema.Attribute(
            attribute.name, onnx.helper.make_attribute(attribute.name, attribute.default), attribute.doc
        )
    kind = OpSchema.AttrType.INTS if attribute.is_list else OpSchema.AttrType.INT
    return OpSchema.Attribute(attribute.name, kind, attribute.doc, required=attribute.default is None)


def _operand(context: Any, index: int, port: Port) -> Operand | None:
    is_given = index < context.get_num_inputs() and context.has_input(index)
    type_proto = context.get_input_type(index) if is_given else None
    if type_proto is None:
        return Operand(port.name, None, None) if is_given or not port.optional else None
    data = context.get_input_data(index)
    is_inline = data is not None and data.data_location != onnx.TensorProto.EXTERNAL
    value = ir.Value(
        type=ir.serde.deserialize_type_proto_for_type(type_proto),
        shape=ir.serde.deserialize_type_proto_for_shape(type_proto),
        const_value=ir.serde.deserialize_tensor(data) if is_inline else None,
    )
    return Operand.of_value(port.name, value)


def _outputs(op: Op, context: Any) -> list[Operand]:
    attributes = {
        attribute.name: onnx.helper.get_attribute_value(given)
        for attribute in op.attributes
        if (given := context.get_attribute(attribute.name)) is not None
    }
    operands = [_operand(context, index, port) for index, port in enumerate(op.inputs)]
    outputs = op.infer(operands, attributes)
    first = operands[0]
    for index, port in enumerate(op.inputs[: context.get_num_inputs()]):
        may_be_hidden = _HIDES_UNTYPED_INPUTS and port.name == "offsets" and operands[index] is None
        if may_be_hidden and first and len(first.shape or ()) == 2:
            operands[index] = Operand(port.name, None, None)
            with contextlib.suppress(ValueError):
                return op.infer(operands, attributes)
    return outputs


def _infer(op: Op, context: Any) -> None:
    try:
        outputs = _outputs(op, context)
    except ValueError as error:
        if _lenient.get():
            return
        raise onnx.shape_inference.InferenceError(f"{context.get_display_name()}: {error}") from None
    for index, output in enumerate(outputs[: context.get_num_outputs()]):
        if output.dtype is not None:
            context.set_output_type(index, onnx.helper.make_tensor_type_proto(output.dtype, output.shape))


@contextlib.contextmanager
def lenient() -> Iterator[None]:
    """Within this, inference skips a bad node. Otherwise its error stops onnx, even outside strict mode."""
    token = _lenient.set(True)
    try:
        yield
    finally:
        _lenient.reset(token)


def _schema(op: Op) -> OpSchema:
    schema = OpSchema(
        op.name,
        DOMAIN,
        OPSET_VERSION,
        inspect.cleandoc(op.doc or ""),
        inputs=[_parameter(port) for port in op.inputs],
        outputs=[_parameter(port) for port in op.outputs],
        type_constraints=[(name, [_tensor_type(dtype) for dtype in types], "") for name, types in op.types.items()],
        attributes=[_attribute(attribute) for attribute in op.attributes],
    )
    schema.set_type_and_shape_inference_function(functools.partial(_infer, op))
    return schema


def _deregister() -> None:
    for name in OPS:
        if onnx.defs.has(name, DOMAIN):
            onnx.defs.deregister_schema(name, OPSET_VERSION, DOMAIN)


def register() -> None:
    _deregister()  # In case this package is imported anew.
    for op in OPS.values():
        onnx.defs.register_schema(_schema(op))
    # onnx 1.19 to 1.22 hang or crash at exit while a schema holds a Python function.
    atexit.register(_deregister)
