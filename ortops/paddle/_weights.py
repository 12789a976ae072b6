"""Reads Paddle's weight files. Every size is checked against the file before it is allocated.

A file holds one tensor after another. Each has a version, its LoD levels, a second version, a
protobuf description of its type and shape, and its elements.
"""

from __future__ import annotations

import io
import math
import os
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ortops._graph.shapes import show
from ortops.paddle import _messages
from ortops.paddle._program import Declaration, Program

_LONGEST_FILE_NAME = 255  # In bytes.
_LONGEST_DESCRIPTION = 1024
_TOO_MANY_ELEMENTS = 2**48


class _WeightReader:
    def __init__(self, file: io.BufferedReader, path: Path) -> None:
        self._file = file
        self._path = path
        self._left = os.fstat(file.fileno()).st_size

    def tensor(self, name: str, declared: Declaration | None) -> np.ndarray:
        header = f"the header of {name!r}"
        data_type, shape = self._header(header)
        dtype = _messages.DTYPES.get(data_type)
        if dtype is None:
            raise ValueError(
                f"{self._path}: {name!r} has Paddle's type {data_type}, which is not supported"
            )
        what = f"{name!r} of shape {show(shape)}"
        size = math.prod(shape) * dtype.itemsize
        self._require(size, what)
        if declared is not None and (dtype, shape) != (declared.dtype, declared.shape):
            raise ValueError(
                f"{self._path} does not match the program: {name!r} is {dtype} {show(shape)}, "
                f"but must be {declared.dtype} {show(declared.shape)}"
            )
        # An empty tensor needs no bytes, yet its other sizes may be too large for NumPy.
        if math.prod(size for size in shape if size != 0) >= _TOO_MANY_ELEMENTS:
            raise self._nonsense(header)
        return np.frombuffer(self._take(size, what), dtype).reshape(shape)

    def finish(self) -> None:
        if self._left:
            raise ValueError(
                f"{self._path} does not match: {self._left} bytes are left after the last weight"
            )

    def _header(self, what: str) -> tuple[int, tuple[int, ...]]:
        """The element type's number, and the shape."""
        version, lod_levels = self._numbers("<IQ", what)
        if version != 0:
            raise self._nonsense(what)
        for level in range(lod_levels):  # Skipped, since a weight has no use for them.
            (level_bytes,) = self._numbers("<Q", what)
            self._require(level_bytes, what)
            if level >= _messages.MAX_RANK:
                raise self._nonsense(what)
            self._left -= level_bytes
            self._file.seek(level_bytes, os.SEEK_CUR)

        version, description_bytes = self._numbers("<Ii", what)
        self._require(description_bytes, what)
        if description_bytes > _LONGEST_DESCRIPTION:
            raise self._nonsense(what)
        encoded = bytes(self._take(description_bytes, what))
        if version != 0 or not encoded:
            raise self._nonsense(what)
        try:
            description = _messages.TensorMessage.FromString(encoded)
        except DecodeError:
            raise self._nonsense(what) from None
        shape = tuple(description.dims)
        if len(shape) > _messages.MAX_RANK or any(size < 0 for size in shape):
            raise self._nonsense(what)
        return description.data_type, shape

    def _numbers(self, layout: str, what: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout), what))

    def _require(self, size: int, what: str) -> None:
        if not 0 <= size <= self._left:
            raise ValueError(
                f"{self._path} is truncated or damaged: "
                f"{what} needs {size} bytes, but {self._left} are left"
            )

    def _take(self, size: int, what: str) -> bytearray:
        self._require(size, what)
        self._left -= size
        data = bytearray(size)
        self._file.readinto(data)
        return data

    def _nonsense(self, what: str) -> ValueError:
        return ValueError(f"{self._path} is not a Paddle weight file: {what} makes no sense")


def _read(path: Path, expected: Mapping[str, Declaration | None]) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise FileNotFoundError(f"the weight file {path} is missing")
    with path.open("rb") as file:
        reader = _WeightReader(file, path)
        arrays = {name: reader.tensor(name, declared) for name, declared in expected.items()}
        reader.finish()
    return arrays


def read_weight(path: str | os.PathLike) -> np.ndarray:
    """Reads a file that holds one weight."""
    file = Path(path)
    return _read(file, {file.name: None})[file.name]


def _file_inside(folder: Path, name: str) -> Path:
    """The name comes from the program, which must not make us read any other file."""
    file = folder / name
    is_file_name = "\0" not in name and len(name.encode()) <= _LONGEST_FILE_NAME
    if not is_file_name or not Path(os.path.realpath(file)).is_relative_to(folder.resolve()):
        raise ValueError(f"the weight {name!r} does not name a file inside {folder}")
    return file


def read_weights(program: Program, folder: Path, combined: Path | None) -> dict[str, np.ndarray]:
    """From the file `combined`, or if there is none, from a file each in `folder`."""
    declared = program.weights()
    if declared and combined is not None:
        return _read(combined, declared)
    weights: dict[str, np.ndarray] = {}
    for name, declaration in declared.items():
        weights |= _read(_file_inside(folder, name), {name: declaration})
    return weights
