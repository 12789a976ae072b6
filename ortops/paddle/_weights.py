"""Reads Paddle's weight files. Every size is checked against the file before it is allocated.

A file holds one tensor after another. Each has a version, its LoD levels, a second version, a
protobuf description of its type and shape, and its elements.
"""

from __future__ import annotations

import io
import math
import os
import struct
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ortops._graph.shapes import show
from ortops.paddle import _messages
from ortops.paddle._program import Program

_LONGEST_FILE_NAME = 255  # In bytes.
_TOO_MANY_ELEMENTS = 2**48


class _Reader:
    def __init__(self, file: io.BufferedReader, path: Path) -> None:
        self._file = file
        self._path = path
        self._left = os.fstat(file.fileno()).st_size

    def tensor(self, name: str) -> np.ndarray:
        header = f"the header of {name!r}"
        data_type, shape = self._header(header)
        dtype = _messages.DTYPES.get(data_type)
        if dtype is None:
            raise ValueError(
                f"{self._path}: {name!r} has Paddle's type {data_type}, which is not supported"
            )
        data = self._take(math.prod(shape) * dtype.itemsize, f"{name!r} of shape {show(shape)}")
        # An empty tensor needs no bytes, yet its other sizes may be too large for NumPy.
        if math.prod(size for size in shape if size != 0) >= _TOO_MANY_ELEMENTS:
            raise self._nonsense(header)
        return np.frombuffer(data, dtype).reshape(shape)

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
        for _ in range(lod_levels):  # Skipped, since a weight has no use for them.
            (level_bytes,) = self._numbers("<Q", what)
            self._take(level_bytes, what)

        version, description_bytes = self._numbers("<Ii", what)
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

    def _take(self, size: int, what: str) -> bytearray:
        if not 0 <= size <= self._left:
            raise ValueError(
                f"{self._path} is truncated or damaged: "
                f"{what} needs {size} bytes, but {self._left} are left"
            )
        self._left -= size
        data = bytearray(size)
        self._file.readinto(data)
        return data

    def _nonsense(self, what: str) -> ValueError:
        return ValueError(f"{self._path} is not a Paddle weight file: {what} makes no sense")


def _read(path: Path, names: list[str]) -> list[np.ndarray]:
    if not path.is_file():
        raise FileNotFoundError(f"the weight file {path} is missing")
    with path.open("rb") as file:
        reader = _Reader(file, path)
        arrays = [reader.tensor(name) for name in names]
        reader.finish()
    return arrays


def read_weight(path: str | os.PathLike) -> np.ndarray:
    """Reads a file that holds one weight."""
    file = Path(path)
    (array,) = _read(file, [file.name])
    return array


def _file_inside(folder: Path, name: str) -> Path:
    """The name comes from the program, which must not make us read any other file."""
    file = folder / name
    is_file_name = "\0" not in name and len(name.encode()) <= _LONGEST_FILE_NAME
    if not is_file_name or not Path(os.path.realpath(file)).is_relative_to(folder.resolve()):
        raise ValueError(f"the weight {name!r} does not name a file inside {folder}")
    return file


def read_weights(program: Program, folder: Path, combined: Path | None) -> dict[str, np.ndarray]:
    """From the file `combined`, or if there is none, from a file each in `folder`."""
    # A combined file holds them in the order of their names.
    names = sorted(name for name, variable in program.variables.items() if variable.is_weight)
    if not names:
        return {}
    if combined is None:
        arrays = [read_weight(_file_inside(folder, name)) for name in names]
    else:
        arrays = _read(combined, names)

    weights = dict(zip(names, arrays, strict=True))
    for name, array in weights.items():
        declared = program.variables[name]
        if (array.dtype, array.shape) != (declared.dtype, declared.shape):
            raise ValueError(
                f"{combined or folder / name} does not match the program: "
                f"{name!r} is {array.dtype} {show(array.shape)}, "
                f"but must be {declared.dtype} {show(declared.shape)}"
            )
    return weights
