"""Finds a model's external data, by ONNX Runtime's rules.

onnx_ir's own rules refuse hard links, and the symlinks of the Hugging Face cache.
"""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

import onnx_ir as ir

from ortops._graph.stored import Source, StoredTensor


class DataFiles:
    """Those of the model at `model_path`. A model in memory has no path, and so no folder."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._folder = _real(model_path.parent if model_path else Path())
        self._sources: dict[str, Source] = {}
        self.paths: list[Path] = []

    def find(self, tensor: ir.ExternalTensor) -> ir.TensorProtocol:
        """Without a folder the reference stays, for ONNX Runtime to follow."""
        location = os.fspath(tensor.location)
        if self._model_path is None:
            self.paths.append(self._path_of(tensor))
            return tensor
        if location not in self._sources:
            self._sources[location] = self._source_of(tensor, self._model_path)
        self._check_extent(tensor, self._sources[location])
        return StoredTensor(tensor, self._sources[location], is_external=True)

    def _path_of(self, tensor: ir.ExternalTensor) -> Path:
        location = os.fspath(tensor.location)
        if not location or "\0" in location:
            raise ValueError(f"the model keeps {tensor.name!r} in external data, but names no file")
        path = self._folder / location
        is_absolute = bool(PureWindowsPath(location).anchor)  # By any system's spelling.
        if is_absolute or not Path(os.path.normpath(path)).is_relative_to(self._folder):
            raise ValueError(
                f"the model keeps {tensor.name!r} in {location}, which is absolute or outside the "
                "model's folder; external data needs a relative location inside that folder"
            )
        return path

    def _source_of(self, tensor: ir.ExternalTensor, model_path: Path) -> Source:
        path = self._path_of(tensor)
        kept = f"the model keeps {tensor.name!r} in {path}"
        real = _real(path)
        # Where the model is a symlink, its data may be a symlink into the same place.
        folders = (self._folder, _real(model_path).parent)
        if not any(real.is_relative_to(folder) for folder in folders):
            raise ValueError(
                f"{kept}, which links to {real}, outside the model's folder; "
                "copy the file in, or make a hard link"
            )
        if not real.is_file():
            raise FileNotFoundError(f"{kept}, which is missing")
        self.paths.append(real)
        return Source(real)

    def _check_extent(self, tensor: ir.ExternalTensor, source: Source) -> None:
        path = self._folder / tensor.location
        offset = tensor.offset or 0
        if tensor.dtype == ir.DataType.STRING:
            raise ValueError(f"{tensor.name!r} holds strings, which cannot be external data")
        if offset < 0 or tensor.nbytes < 0:
            raise ValueError(f"the model gives {tensor.name!r} a negative offset or size")
        if tensor.length and tensor.length != tensor.nbytes:
            raise ValueError(
                f"the model gives {tensor.name!r} {tensor.length} bytes of {path}, "
                f"but its type and shape need {tensor.nbytes}"
            )
        if source.size < offset + tensor.nbytes:
            raise ValueError(f"{path} is truncated: it ends before the end of {tensor.name!r}")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.
