"""What the ops' builders share: they bring inputs to the right type, and then apply the op."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.idioms import cast, guarded
from ortops._graph.shapes import declared_dims, type_name
from ortops._graph.writer import Tensor, Writer, as_array, as_tuple, as_value
from ortops._ops.operand import Operand
from ortops._ops.spec import BOOL, DOMAIN, INT64, Op, Port


def as_integers(g: Writer, tensor: Tensor, name: str) -> ir.Value:
    """In int64."""
    if not isinstance(tensor, ir.Value | str) and as_array(tensor).dtype.kind in "iu":
        return as_value(g, tensor, INT64)
    value = as_value(g, tensor)
    if value.dtype == INT64:
        return value
    if value.dtype is not None and not value.dtype.is_integer():
        raise ValueError(f"{name} has type {type_name(value.dtype)}, but must hold integers")
    return cast(g, value, INT64)


def as_flags(g: Writer, tensor: Tensor, name: str) -> ir.Value:
    """True where `tensor` is not 0."""
    value = as_value(g, tensor)
    if value.dtype == BOOL:
        return value
    flags = cast(g, value, BOOL)
    if value.dtype is None or value.dtype.is_integer():
        return flags
    # An additive attention mask, 0 to keep and -10000 to drop, would be read inside out.
    bad = g.op("Not", g.op("GreaterOrEqual", cast(g, value, ir.DataType.FLOAT), 0.0))
    message = f"ortops: {name} must be 1 to keep and 0 to drop, but holds a negative number or NaN"
    return guarded(g, flags, bad, message)


def as_input(g: Writer, port: Port, tensor: Tensor | None) -> ir.Value | None:
    """In the port's type, where that is fixed."""
    if tensor is None:
        return None
    if port.type == INT64:
        return as_integers(g, tensor, port.name)
    if port.type == BOOL:
        return as_flags(g, tensor, port.name)
    return as_value(g, tensor, port.type_under({}))


def apply(
    g: Writer, op: Op, inputs: Sequence[Tensor | None], **attributes: object
) -> tuple[ir.Value, ...]:
    pairs = zip(op.inputs, inputs, strict=True)
    return write_op(g, op, [as_input(g, port, tensor) for port, tensor in pairs], **attributes)


def write_op(
    g: Writer, op: Op, inputs: Sequence[ir.Value | None], **attributes: object
) -> tuple[ir.Value, ...]:
    """Checks what it can, writes the node, and gives its outputs their types and shapes."""
    inferred = op.infer(op.operands(inputs, Operand.of_value), attributes)
    written = op.ir_attributes(attributes)
    made = g.op(
        op.name, *inputs, outputs=len(inferred), domain=DOMAIN, node_name=op.name, **written
    )
    outputs = as_tuple(made)
    for value, known in zip(outputs, inferred, strict=True):
        if known.dtype is not None:
            value.type = ir.TensorType(known.dtype)
        if known.shape is not None:
            value.shape = ir.Shape(declared_dims(known.shape))
    return outputs
