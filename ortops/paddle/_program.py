"""Finds a saved model's files and reads its program."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ortops.paddle import _messages
from ortops.paddle._messages import Message

AttributeValue = int | float | str | list[int] | list[float]


@dataclasses.dataclass(frozen=True)
class Declaration:
    dtype: np.dtype | None  # None for one that NumPy lacks.
    shape: tuple[int, ...]
    lod_level: int
    is_weight: bool


@dataclasses.dataclass(frozen=True)
class Operation:
    type: str
    # For each slot, the names of its variables.
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, AttributeValue | None]  # None for a type that no translator reads.
    tensor_attributes: list[str]  # Those whose value is computed at run time.

    @property
    def reads(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]

    @property
    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]


@dataclasses.dataclass(frozen=True)
class Program:
    variables: dict[str, Declaration]
    operations: list[Operation]

    def fed(self) -> list[str]:
        return self._in_column_order("feed")

    def fetched(self) -> list[str]:
        return self._in_column_order("fetch")

    def _in_column_order(self, kind: str) -> list[str]:
        found = []
        for operation in self.operations:
            if operation.type != kind:
                continue
            names = operation.outputs.get("Out") if kind == "feed" else operation.inputs.get("X")
            column = operation.attributes.get("col", 0)
            if not names or not isinstance(column, int):
                raise ValueError(f"a {kind} op of the program is malformed")
            found.append((column, names[0]))
        return [name for _, name in sorted(found)]


def locate(path: str | os.PathLike) -> tuple[Path, Path | None]:
    """Takes a folder, a program file or a prefix.

    Returns the program, and the file of all weights if there is one.
    """
    given = Path(path)
    found = _programs_in(given) if given.is_dir() else _program_at(given)
    if not found:
        raise FileNotFoundError(
            f"there is no Paddle inference model at {given}: no __model__ and no .pdmodel file"
        )
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise ValueError(f"{given} holds several models; name one of {names}")

    program = found[0]
    if program.suffix == ".pdmodel":
        return program, program.with_suffix(".pdiparams")
    combined = program.with_name("__params__")
    if combined.exists():
        return program, combined
    return program, None


def _programs_in(folder: Path) -> list[Path]:
    found = [*folder.glob("__model__"), *sorted(folder.glob("*.pdmodel"))]
    if found:
        return found
    # Paddle 3's format is found only to be refused with advice.
    files = sorted(folder.glob("*.json"))
    return [file for file in files if file.with_suffix(".pdiparams").exists()]


def _program_at(path: Path) -> list[Path]:
    prefix = path.with_suffix("") if path.suffix == ".pdiparams" else path
    for file in (prefix, Path(f"{prefix}.pdmodel"), Path(f"{prefix}.json")):
        if file.is_file():
            return [file]
    return []


def read_program(path: Path) -> Program:
    data = path.read_bytes()
    if path.suffix == ".json" or data.startswith(b"{"):
        raise ValueError(
            f"{path} is in Paddle 3's JSON format, which is not supported; save the model again "
            "with the environment variable FLAGS_enable_pir_api=0, or with Paddle 2.6, to get a "
            ".pdmodel file"
        )
    try:
        blocks = _messages.ProgramMessage.FromString(data).blocks
    except DecodeError:
        blocks = []
    if not blocks:
        raise ValueError(f"{path} is not a Paddle program, or is truncated")

    # Further blocks belong to control-flow ops, which are reported as unsupported themselves.
    main = blocks[0]
    variables = {
        _text(variable.name): _declaration(variable)
        for variable in main.vars
        if variable.type.kind == _messages.DENSE_TENSOR
    }
    return Program(variables, [_operation(op) for op in main.ops])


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
        tensor_attributes=[
            _text(attribute.name)
            for attribute in op.attrs
            if attribute.type in _messages.TENSOR_ATTRIBUTES
        ],
    )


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
