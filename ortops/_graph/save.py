"""Turns a model back into a ModelProto or a file."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import tempfile
from pathlib import Path

import onnx
import onnx_ir as ir

from ortops._graph.load import SMALL_BYTES, read_external_data
from ortops._graph.walk import tensors_of

_LARGEST_FILE = 2**31 - 2**26  # Protobuf's limit, less room for the graph.


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """With all its weights in memory, as onnx.load gives a model."""
    read_external_data(model, up_to=math.inf)
    return ir.serde.serialize_model(model)


def fits_one_file(model: ir.Model) -> bool:
    return sum(tensor.nbytes for tensor in tensors_of(model)) < _LARGEST_FILE


def write(model: ir.Model, path: str | os.PathLike) -> None:
    """Atomically. A model that is over 2 GB, or that came with external data, gets a data file."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    has_external_data = any(isinstance(tensor, ir.ExternalTensor) for tensor in tensors_of(model))

    with (
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".ortops-") as folder,
        contextlib.ExitStack() as undo,
    ):
        draft = Path(folder, target.name)
        if has_external_data or not fits_one_file(model):
            data = _unused_data_file(target)
            ir.save(model, draft, "protobuf", data.name, SMALL_BYTES + 1, convert_attributes=True)
            if draft.with_name(data.name).exists():
                os.replace(draft.with_name(data.name), data)
                undo.callback(data.unlink)
        else:
            draft.write_bytes(to_proto(model).SerializeToString())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
        undo.pop_all()


def _unused_data_file(target: Path) -> Path:
    """The model being replaced, or another, may still need a data file that is there."""
    data = target.with_name(f"{target.name}.data")
    number = 0
    while os.path.lexists(data):
        number += 1
        data = target.with_name(f"{target.name}.{number}.data")
    return data
