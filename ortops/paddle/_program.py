"""Finds a saved model's files and reads its program."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ortops.paddle import _messages


@dataclasses.dataclass(frozen=True)
class Declaration:
    dtype: np.dtype | None  # None for one that NumPy lacks.
    shape: tuple[int, ...]
    lod_level: int
    is_weight: bool


@dataclasses.dataclass(frozen=True)
class Operation:
    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]
    tensor_attributes: list[str]  # Those whose value is computed at run time.


@dataclasses.dataclass(frozen=True)
class Program:
    variables: dict[str, Declaration]
    operations: list[Operation]


def locate(path: str | os.PathLike) -> tuple[Path, Path | None]:
    """Takes a folder, a program file or a prefix. Returns the program, and the file of all weights if there is one."""
    given = Path(path)
    if given.is_dir():
        found = [*given.glob("__model__"), *sorted(given.glob("*.pdmodel"))]
        found = found or [file for file in sorted(given.glob("*.json")) if file.with_suffix(".pdiparams").exists()]
    else:
        prefix = given.with_suffix("") if given.suffix == ".pdiparams" else given
        options = [prefix, Path(f"{prefix}.pdmodel"), Path(f"{prefix}.json")]
        found = [file for file in options if file.is_file()][:1]
    if not found:
        raise FileNotFoundError(f"there is no Paddle inference model at {given}: no __model__ and no .pdmodel file")
    if len(found) > 1:
        raise ValueError(f"{given} holds several models; name one of {', '.join(file.name for file in found)}")
    program = found[0]
    if program.suffix == ".pdmodel":
        return program, program.with_suffix(".pdiparams")
    combined = program.with_name("__params__")
    return program, combined if combined.exists() else None


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _slots(slots: Any) -> dict[str, list[str]]:
    return {_text(slot.parameter): [_text(name) for name in slot.arguments] for slot in slots if slot.arguments}


def _attribute(message: Any) -> Any:
    if message.type == _messages.SCALAR_ATTRIBUTE:
        value = getattr(message.scalar, _messages.SCALAR_FIELDS.get(message.scalar.type, ""), None)
    else:
        value = getattr(message, _messages.ATTRIBUTE_FIELDS.get(message.type, ""), None)
    if isinstance(value, bytes):
        return _text(value)
    return value if isinstance(value, int | float | None) else list(value)


def _operation(message: Any) -> Operation:
    computed = [_text(a.name) for a in message.attrs if a.type in _messages.TENSOR_ATTRIBUTES]
    attributes = {_text(a.name): _attribute(a) for a in message.attrs}
    return Operation(_text(message.type), _slots(message.inputs), _slots(message.outputs), attributes, computed)


def read_program(path: Path) -> Program:
    data = path.read_bytes()
    if path.suffix == ".json" or data.startswith(b"{"):
        raise ValueError(
            f"{path} is in Paddle 3's JSON format, which is not supported; save the model again with the environment "
            "variable FLAGS_enable_pir_api=0, or with Paddle 2.6, to get a .pdmodel file"
        )
    try:
        blocks = _messages.ProgramMessage.FromString(data).blocks
    except DecodeError:
        blocks = []
    if not blocks:
        raise ValueError(f"{path} is not a Paddle program, or is truncated")
    variables = {
        _text(variable.name): Declaration(
            _messages.DTYPES.get(variable.type.dense.tensor.data_type),
            tuple(variable.type.dense.tensor.dims),
            variable.type.dense.lod_level,
            variable.persistable,
        )
        for variable in blocks[0].vars
        if variable.type.kind == _messages.DENSE_TENSOR
    }
    # Further blocks belong to control-flow ops, which are reported as unsupported themselves.
    return Program(variables, [_operation(message) for message in blocks[0].ops])
