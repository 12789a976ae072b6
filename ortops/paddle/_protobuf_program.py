"""Reads the programs of Paddle 1 and 2: `__model__` and `.pdmodel` files."""

from __future__ import annotations

from collections.abc import Iterable

from google.protobuf.message import DecodeError

from ortops.paddle import _messages
from ortops.paddle._messages import Message
from ortops.paddle._program import (
    MOST_OPS,
    AttributeValue,
    Declaration,
    Operation,
    Program,
    Release,
)


def read_protobuf(data: bytes) -> Program:
    """An error's text goes on from the file's name."""
    try:
        message = _messages.ProgramMessage.FromString(data)
    except DecodeError:
        message = None
    if message is None or not message.blocks:
        raise ValueError("is not a Paddle program, or is truncated")

    # Further blocks belong to control-flow ops, which are reported as unsupported themselves.
    main = message.blocks[0]
    if len(main.ops) > MOST_OPS:
        raise ValueError(f"has {len(main.ops)} ops, but at most {MOST_OPS} are converted")
    variables = {
        _text(variable.name): _declaration(variable)
        for variable in main.vars
        if variable.type.kind == _messages.DENSE_TENSOR
    }
    operations = [_operation(op) for op in main.ops]
    return Program(variables, operations, _release(message.version.number), variables)


def _release(number: int) -> Release | None:
    """2.6.2 is written as 2006002."""
    major, minor = divmod(number // 1000, 1000)
    return (major, minor, number % 1000) if major > 0 else None


def _declaration(variable: Message) -> Declaration:
    dense = variable.type.dense
    return Declaration(
        dtype=_messages.DTYPES.get(dense.tensor.data_type),
        shape=tuple(dense.tensor.dims),
        lod_level=dense.lod_level,
        is_weight=variable.persistable,
    )


def _operation(op: Message) -> Operation:
    return Operation(
        type=_text(op.type),
        inputs=_slots(op.inputs),
        outputs=_slots(op.outputs),
        attributes={_text(attribute.name): _value(attribute) for attribute in op.attrs},
        tensor_attributes={
            _text(attribute.name): _variables_of(attribute)
            for attribute in op.attrs
            if attribute.type in _messages.TENSOR_ATTRIBUTES
        },
    )


def _variables_of(attribute: Message) -> list[str]:
    return [_text(name) for name in attribute.var_names or [attribute.var_name]]


def _slots(slots: Iterable[Message]) -> dict[str, list[str]]:
    """An empty slot is the same as none."""
    return {
        _text(slot.parameter): [_text(name) for name in slot.arguments]
        for slot in slots
        if slot.arguments
    }


def _value(attribute: Message) -> AttributeValue | None:
    if attribute.type == _messages.SCALAR_ATTRIBUTE:
        holder = attribute.scalar
        field = _messages.SCALAR_FIELDS.get(holder.type)
    else:
        holder = attribute
        field = _messages.ATTRIBUTE_FIELDS.get(holder.type)
    if field is None:
        return None

    value = getattr(holder, field)
    if isinstance(value, bytes):
        return _text(value)
    if isinstance(value, int | float):
        return value
    return list(value)


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
