"""Tensors whose bytes stay where they are until they are needed."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir

from ortops._graph.walk import graphs_of

_CHUNK_BYTES = 2**20


class Source:
    """A file or bytes. A file is not held open, since Windows could then not replace it."""

    def __init__(self, place: Path | bytes) -> None:
        self._place = place
        if isinstance(place, bytes):
            self.size = len(place)
        else:
            status = place.stat()
            self.size = status.st_size
            self._version = _version(status)

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if isinstance(self._place, bytes):
            yield io.BytesIO(self._place)  # It shares the bytes.
            return
        with self._place.open("rb") as file:
            yield file
            if _version(self._place.stat()) != self._version:
                raise ValueError(f"{self._place} changed while it was in use; try again")


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class StoredTensor(ir.LazyTensor):
    """Read anew on each use. A mapping would count as memory, and crash if the file were cut."""

    def __init__(self, reference: ir.ExternalTensor, source: Source, *, is_external: bool) -> None:
        self._reading = _Stretch(reference, source)
        super().__init__(
            self._reading,
            reference.dtype,
            reference.shape,
            name=reference.name,
            doc_string=reference.doc_string,
            metadata_props=reference.metadata_props,
        )
        self.is_external = is_external  # Or it lies inside the model's own file.

    def tobytes(self) -> bytes:
        return self._reading.tobytes()

    def tofile(self, file: BinaryIO) -> None:
        self._reading.tofile(file)


class _Stretch:
    """Apart from the tensor, which would otherwise refer to itself and outlive its model."""

    def __init__(self, reference: ir.ExternalTensor, source: Source) -> None:
        self._reference = reference
        self._source = source

    def __call__(self) -> ir.TensorProtocol:
        dtype = self._reference.dtype
        shape = self._reference.shape.numpy()
        if dtype.bitwidth < 8:  # Packed, so onnx_ir has to unpack it.
            proto = onnx.TensorProto(data_type=dtype, dims=shape, raw_data=self.tobytes())
            return ir.serde.deserialize_tensor(proto)
        return ir.Tensor(np.frombuffer(self.tobytes(), dtype.numpy()).reshape(shape), dtype)

    def tobytes(self) -> bytes:
        with self._source.open() as source:
            source.seek(self._reference.offset or 0)
            return source.read(self._reference.nbytes)

    def tofile(self, file: BinaryIO) -> None:
        size = self._reference.nbytes
        with self._source.open() as source:
            source.seek(self._reference.offset or 0)
            for done in range(0, size, _CHUNK_BYTES):
                file.write(source.read(min(_CHUNK_BYTES, size - done)))


def replace_tensors(
    model: ir.Model, replacement: Callable[[ir.TensorProtocol], ir.TensorProtocol]
) -> None:
    """In initializers, in nodes' attributes, and in functions' defaults."""
    attribute_sets = [function.attributes for function in model.functions.values()]
    for graph in graphs_of(model):
        attribute_sets.extend(node.attributes for node in graph)
        for value in graph.initializers.values():
            if value.const_value is not None:
                value.const_value = replacement(value.const_value)

    for attributes in attribute_sets:
        for name, old in list(attributes.items()):
            if old.value is None:
                continue
            if old.type == ir.AttributeType.TENSOR:
                tensor = replacement(old.value)
                attributes[name] = ir.AttrTensor(name, tensor, old.doc_string)
            elif old.type == ir.AttributeType.TENSORS:
                tensors = [replacement(tensor) for tensor in old.value]
                attributes[name] = ir.AttrTensors(name, tensors, old.doc_string)
