"""Registers the ops with onnx, so that its checker and its shape inference know them."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import inspect
from collections.abc import Iterator

import onnx

# This fails to import once two domains have an op of one name, as with Squeeze. So it goes first.
import onnx.reference.op_run
import onnx_ir as ir
from onnx.defs import OpSchema

from ortops._graph.shapes import declared_dims, type_name
from ortops._ops import OPS
from ortops._ops.attribute import Attribute
from ortops._ops.operand import Operand
from ortops._ops.spec import DOMAIN, Op, Port

IS_ONNX_BEFORE_1_24 = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)

_lenient = contextvars.ContextVar("lenient", default=False)


def register() -> None:
    _deregister()  # In case this package is imported anew.
    for op in OPS.values():
        onnx.defs.register_schema(_schema(op))
    # onnx 1.19 to 1.22 hang or crash at exit while a schema holds a Python function.
    atexit.register(_deregister)


def _deregister() -> None:
    for op in OPS.values():
        if onnx.defs.has(op.name, DOMAIN):
            onnx.defs.deregister_schema(op.name, op.since_version, DOMAIN)


@contextlib.contextmanager
def lenient() -> Iterator[None]:
    """Within this, inference skips a bad node.

    Otherwise it stops onnx, even outside strict mode.
    """
    token = _lenient.set(True)
    try:
        yield
    finally:
        _lenient.reset(token)


def _schema(op: Op) -> OpSchema:
    constraints = [(name, list(map(_tensor_type, dtypes)), "") for name, dtypes in op.types.items()]
    schema = OpSchema(
        op.name,
        DOMAIN,
        op.since_version,
        inspect.cleandoc(op.doc or ""),
        inputs=[_parameter(port) for port in op.inputs],
        outputs=[_parameter(port) for port in op.outputs],
        type_constraints=constraints,
        attributes=[_attribute(attribute) for attribute in op.attributes],
    )
    schema.set_type_and_shape_inference_function(functools.partial(_infer, op))
    return schema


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
    if attribute.default is None or attribute.default == ():
        kind = getattr(OpSchema.AttrType, attribute.type.name)
        return OpSchema.Attribute(
            attribute.name, kind, attribute.doc, required=attribute.default is None
        )
    default = onnx.helper.make_attribute(attribute.name, attribute.default)
    return OpSchema.Attribute(attribute.name, default, attribute.doc)


def _infer(op: Op, context: onnx.shape_inference.InferenceContext) -> None:
    try:
        outputs = _outputs(op, context)
    except ValueError as error:
        if _lenient.get():
            return
        raise onnx.shape_inference.InferenceError(
            f"{context.get_display_name()}: {error}"
        ) from None
    for index, output in enumerate(outputs[: context.get_num_outputs()]):
        if output.dtype is not None:
            dims = None if output.shape is None else declared_dims(output.shape)
            context.set_output_type(index, onnx.helper.make_tensor_type_proto(output.dtype, dims))


def _outputs(op: Op, context: onnx.shape_inference.InferenceContext) -> list[Operand]:
    attributes = {
        attribute.name: onnx.helper.get_attribute_value(given)
        for attribute in op.attributes
        if (given := context.get_attribute(attribute.name)) is not None
    }
    operands = [_operand(context, index, port) for index, port in enumerate(op.inputs)]
    outputs = op.infer(operands, attributes)

    data = operands[0]
    may_be_packed = data is not None and len(data.shape or ()) == 2
    # Those report an input of unknown type as left out. Believing that of offsets makes B 1.
    if IS_ONNX_BEFORE_1_24 and may_be_packed:
        for index, port in enumerate(op.inputs[: context.get_num_inputs()]):
            if port.name == "offsets" and operands[index] is None:
                operands[index] = Operand(port.name, None, None)
                with contextlib.suppress(ValueError):  # Then they really are left out.
                    return op.infer(operands, attributes)
    return outputs


def _operand(
    context: onnx.shape_inference.InferenceContext, index: int, port: Port
) -> Operand | None:
    is_given = index < context.get_num_inputs() and context.has_input(index)
    if not is_given and port.optional:
        return None
    type_proto = context.get_input_type(index) if is_given else None
    if type_proto is None:
        return Operand(port.name, None, None)
    value = ir.Value(
        type=ir.serde.deserialize_type_proto_for_type(type_proto),
        shape=ir.serde.deserialize_type_proto_for_shape(type_proto),
    )
    data = context.get_input_data(index)
    if data is not None and data.data_location != onnx.TensorProto.EXTERNAL:
        value.const_value = ir.serde.deserialize_tensor(data)
    return Operand.of_value(port.name, value)
