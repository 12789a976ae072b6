"""Reads models. Large weights stay in their files, or in the caller's bytes, until needed."""

from __future__ import annotations

import errno
import os
import stat
import uuid
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortops._graph.external import DataFiles
from ortops._graph.maps import without_maps
from ortops._graph.optimized import ORT_HEADER_BYTES, drop_idle_imports, is_ort_format
from ortops._graph.skim import skim
from ortops._graph.stored import Source, StoredTensor, replace_tensors

ModelLike = onnx.ModelProto | str | os.PathLike | bytes

_DATA_FILES = "ortops.data_files"
_CLOSED_TO = "ortops.closed_to"
_OWN_FILE = f"#{uuid.uuid4()}"  # A location that no model can have.


class OrtFormatError(ValueError):
    """The model is a flatbuffer, which only ONNX Runtime reads."""


def load(model: ModelLike, *, to_rewrite: bool = True) -> ir.Model:
    """A copy that may be changed. Its weights can be read only while its files stay as they are."""
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if isinstance(model, onnx.ModelProto):
        source = None
        proto = model
    else:
        source = _source_of(model)
        proto = _parse(source, str(path or "the data"))
    if to_rewrite and proto.graph.sparse_initializer:
        raise ValueError(
            "the model has sparse initializers, which cannot be carried over; make them dense"
        )
    loaded = _deserialize(proto)
    if "ai.onnx" in loaded.opset_imports:
        loaded.opset_imports.setdefault("", loaded.opset_imports.pop("ai.onnx"))
    drop_idle_imports(loaded)

    files = DataFiles(path)

    def find(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not isinstance(tensor, ir.ExternalTensor):
            return tensor
        if source and tensor.location == _OWN_FILE:
            return StoredTensor(tensor, source, is_external=False)
        return files.find(tensor)

    replace_tensors(loaded, find)
    for sparse in proto.graph.sparse_initializer:  # onnx_ir drops them, but ONNX Runtime does not.
        find(ir.serde.deserialize_tensor(sparse.values))
        find(ir.serde.deserialize_tensor(sparse.indices))
    loaded.meta[_DATA_FILES] = set(files.paths)
    loaded.meta[_CLOSED_TO] = 0
    for file in filter(os.path.isfile, [*files.paths, *([path] if path else [])]):
        loaded.meta[_CLOSED_TO] |= ~file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return loaded


def closed_to(model: ir.Model) -> int:
    """The permissions of the group and of others that any of the model's files withheld."""
    return model.meta.get(_CLOSED_TO, 0)


def data_files(model: ir.Model) -> set[Path]:
    """Those that the model had when it was loaded, even if it has no use for them any more."""
    return model.meta.get(_DATA_FILES, set())


def _source_of(model: str | os.PathLike | bytes) -> Source:
    if isinstance(model, bytes):
        return Source(model)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"model is a {type(model).__name__}, but must be a ModelProto, a path or bytes"
        )
    path = Path(model)
    if path.is_dir():  # Windows would say that permission is denied.
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not path.is_file():
        return Source(path.read_bytes())  # A pipe can be read only once. The rest raise.
    return Source(path.absolute())


def _parse(source: Source, name: str) -> onnx.ModelProto:
    problem = f"{name} is not an ONNX model, or is truncated"
    with source.open() as file:
        if is_ort_format(file.read(ORT_HEADER_BYTES)):
            raise OrtFormatError(
                f"{name} is in ONNX Runtime's .ort format, which only ortops.session opens, on the "
                "native back end; use the .onnx file that it was made from"
            )
        try:
            proto = skim(file, source.size, _OWN_FILE)
        except DecodeError:
            raise ValueError(problem) from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise ValueError(f"{problem}: it lacks a graph or an opset")
    return proto


def _deserialize(proto: onnx.ModelProto) -> ir.Model:
    try:
        return ir.serde.deserialize_model(without_maps(proto))
    except ir.serde.SerdeError as error:
        raise ValueError(f"the model is malformed: {first_cause(error)}") from None


def first_cause(error: BaseException) -> BaseException:
    """onnx_ir wraps an error once for each level of the model."""
    while error.__cause__:
        error = error.__cause__
    return error
