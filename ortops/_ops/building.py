"""What the ops' builders share: they bring inputs to the right type, and then apply the op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

import onnx_ir as ir

from ortops._graph.idioms import cast, guarded
from ortops._graph.shapes import declared_dims, type_name
from ortops._graph.writer import Tensor, Writer, as_array, as_tuple, as_value
from ortops._ops.operand import Operand
from ortops._ops.spec import BOOL, DOMAIN, INT64, Op


@overload
def as_integers(g: Writer, tensor: None, name: str) -> None: ...
@overload
def as_integers(g: Writer, tensor: Tensor, name: str) -> ir.Value: ...
def as_integers(g: Writer, tensor: Tensor | None, name: str) -> ir.Value | None:
    """In int64."""
    if tensor is None:
        return None
    if not isinstance(tensor, ir.Value | str) and as_array(tensor).dtype.kind in "iu":
        return as_value(g, tensor, INT64)
    value = as_value(g, tensor)
    if value.dtype == INT64:
        return value
    if value.dtype is not None and not value.dtype.is_integer():
        raise ValueError(f"{name} has type {type_name(value.dtype)}, but must hold integers")
    return cast(g, value, INT64)


def as_flags(g: Writer, tensor: Tensor | None, name: str) -> ir.Value | None:
    """True where `tensor` is not 0."""
    if tensor is None:
        return None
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


def as_bounds(
    g: Writer, lengths: Tensor | None, offsets: Tensor | None, mask: Tensor | None
) -> list[ir.Value | None]:
    return [
        as_integers(g, lengths, "lengths"),
        as_integers(g, offsets, "offsets"),
        as_flags(g, mask, "mask"),
    ]


def apply(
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
