"""Reads models. Weights in external data stay on disk until they are needed."""

from __future__ import annotations

import os
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from ortops._graph.walk import graphs_of, tensors_of

ModelLike = onnx.ModelProto | str | os.PathLike | bytes

SMALL_BYTES = 1024  # Shapes and axes, which inference has to read.


def load(model: ModelLike, *, to_rewrite: bool = True) -> ir.Model:
    """A copy that may be changed."""
    proto = _as_proto(model)
    if to_rewrite and proto.graph.sparse_initializer:
        raise ValueError(
            "the model has sparse initializers, which cannot be carried over; make them dense"
        )
    loaded = _deserialize(proto)
    if "ai.onnx" in loaded.opset_imports:
        loaded.opset_imports.setdefault("", loaded.opset_imports.pop("ai.onnx"))
    if isinstance(model, str | os.PathLike):
        _find_external_data(loaded, Path(model).absolute().parent)
        read_external_data(loaded, up_to=SMALL_BYTES)
    return loaded


def _as_proto(model: ModelLike) -> onnx.ModelProto:
    if isinstance(model, onnx.ModelProto):
        return model
    if isinstance(model, bytes):
        return _parse(model, "the data")
    if isinstance(model, str | os.PathLike):
        return _parse(Path(model).read_bytes(), os.fspath(model))
    raise TypeError(f"model is a {type(model).__name__}, but must be a ModelProto, a path or bytes")


def _parse(data: bytes, source: str) -> onnx.ModelProto:
    problem = f"{source} is not an ONNX model, or is truncated"
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise ValueError(problem) from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise ValueError(f"{problem}: it lacks a graph or an opset")
    return proto


def _deserialize(proto: onnx.ModelProto) -> ir.Model:
    try:
        return ir.serde.deserialize_model(proto)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ValueError(f"the model is malformed: {cause}") from None


def _find_external_data(model: ir.Model, folder: Path) -> None:
    for tensor in tensors_of(model):
        if not isinstance(tensor, ir.ExternalTensor):
            continue
        tensor.base_dir = folder
        path = Path(tensor.path)
        if not path.is_file():
            raise FileNotFoundError(f"the model keeps {tensor.name!r} in {path}, which is missing")
        if path.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
            raise ValueError(f"{path} is truncated: it ends before the end of {tensor.name!r}")


def read_external_data(model: ir.Model, up_to: float) -> None:
    """Brings the tensors of at most that many bytes into memory."""

    def read(tensor: ir.TensorProtocol | None) -> ir.TensorProtocol | None:
        # Without a folder, as in a ModelProto that was loaded without its data, the reference
        # stays.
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
