"""Reads and writes models. Weights in external data stay on disk until they are needed."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortops._emitter import graphs_of

ModelLike = onnx.ModelProto | str | os.PathLike | bytes

_LARGEST_FILE = 2**31 - 2**26  # Protobuf's limit, less room for the graph.
_SMALL_BYTES = 1024  # Shapes and axes, which inference has to read.


def _parse(data: bytes, source: str) -> onnx.ModelProto:
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise ValueError(f"{source} is not an ONNX model, or is truncated") from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise ValueError(f"{source} is not an ONNX model, or is truncated: it lacks a graph or an opset")
    return proto


def load(model: ModelLike, *, to_rewrite: bool = True) -> ir.Model:
    """A copy that may be changed."""
    is_path = isinstance(model, str | os.PathLike)
    if isinstance(model, str | os.PathLike):
        proto = _parse(Path(model).read_bytes(), os.fspath(model))
    elif isinstance(model, bytes):
        proto = _parse(model, "the data")
    elif isinstance(model, onnx.ModelProto):
        proto = model
    else:
        raise TypeError(f"model is a {type(model).__name__}, but must be a ModelProto, a path or bytes")
    if to_rewrite and proto.graph.sparse_initializer:
        raise ValueError("the model has sparse initializers, which cannot be carried over; make them dense")
    try:
        loaded = ir.serde.deserialize_model(proto)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ValueError(f"the model is malformed: {cause}") from None
    if "ai.onnx" in loaded.opset_imports:
        loaded.opset_imports.setdefault("", loaded.opset_imports.pop("ai.onnx"))
    if is_path:
        _find_external_data(loaded, Path(os.fspath(model)).absolute().parent)  # type: ignore[arg-type]
    return loaded


def tensors_of(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    for graph in graphs_of(model):
        yield from (value.const_value for value in graph.initializers.values() if value.const_value is not None)
        for node in graph:
            yield from (a.value for a in node.attributes.values() if a.type == ir.AttributeType.TENSOR and a.value)


def _find_external_data(model: ir.Model, folder: Path) -> None:
    for tensor in tensors_of(model):
        if isinstance(tensor, ir.ExternalTensor):
            tensor.base_dir = folder
            path = Path(tensor.path)
            if not path.is_file():
                raise FileNotFoundError(f"the model keeps {tensor.name!r} in {path}, which is missing")
            if path.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
                raise ValueError(f"{path} is truncated: it ends before the end of {tensor.name!r}")
    _read_external_data(model, up_to=_SMALL_BYTES)


def _read_external_data(model: ir.Model, up_to: float) -> None:
    def read(tensor: ir.TensorProtocol | None) -> ir.TensorProtocol | None:
        # Without a folder, as in a ModelProto that was loaded without its data, the reference stays.
        if isinstance(tensor, ir.ExternalTensor) and tensor.base_dir and tensor.nbytes <= up_to:
            return ir.external_data.convert_tensors_from_external([tensor])[0]
        return tensor

    for graph in graphs_of(model):
        for value in graph.initializers.values():
            value.const_value = read(value.const_value)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):
                    node.attributes[name] = ir.Attr(name, attribute.type, read(attribute.value))


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """With all its weights in memory, as onnx.load gives a model."""
    _read_external_data(model, up_to=float("inf"))
    return ir.serde.serialize_model(model)


def fits_one_file(model: ir.Model) -> bool:
    return sum(tensor.nbytes for tensor in tensors_of(model)) < _LARGEST_FILE


def write(model: ir.Model, path: str | os.PathLike, *, external_data: bool | None = None) -> None:
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if external_data is None:
        external_data = not fits_one_file(model) or any(isinstance(t, ir.ExternalTensor) for t in tensors_of(model))
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ortops-") as folder, contextlib.ExitStack() as undo:
        draft = Path(folder, target.name)
        if external_data:
            # A new name: the model being replaced, or another, may still need an existing data file.
            names = (f"{target.name}{f'.{count}' if count else ''}.data" for count in itertools.count())
            data = target.with_name(next(name for name in names if not os.path.lexists(target.with_name(name))))
            ir.save(model, draft, "protobuf", data.name, _SMALL_BYTES + 1, convert_attributes=True)
            if draft.with_name(data.name).exists():
                os.replace(draft.with_name(data.name), data)
                undo.callback(data.unlink)
        else:
            draft.write_bytes(to_proto(model).SerializeToString())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
        undo.pop_all()


def save(model: ModelLike, path: str | os.PathLike) -> None:
    """Writes a model atomically. One over 2 GB, or one read from a path with external data, gets a `.data` file."""
    write(load(model), path)
