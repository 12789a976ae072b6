"""Reads Paddle's weight files. Every size is checked against the file before anything is allocated."""

from __future__ import annotations

import math
import os
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from ortops._ops.operand import show
from ortops.paddle import _messages
from ortops.paddle._program import Program


class _Reader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._left = file, path, os.fstat(file.fileno()).st_size

    def _take(self, size: int, what: str) -> bytearray:
        if not 0 <= size <= self._left:
            raise ValueError(
                f"{self._path} is truncated or damaged: {what} needs {size} bytes, but {self._left} are left"
            )
        self._left -= size
        data = bytearray(size)
        self._file.readinto(data)  # type: ignore[attr-defined]
        return data

    def _numbers(self, layout: str, what: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout), what))

    def tensor(self, name: str) -> np.ndarray:
        header = f"the header of {name!r}"
        foreign = ValueError(f"{self._path} is not a Paddle weight file: {header} makes no sense")
        version, lod_levels = self._numbers("<IQ", header)
        if version != 0:
            raise foreign
        for _ in range(lod_levels):
            self._take(self._numbers("<Q", header)[0], header)
        version, size = self._numbers("<Ii", header)
        try:
            description = _messages.TensorMessage.FromString(bytes(self._take(size, header)))
        except DecodeError:
            raise foreign from None
        shape = tuple(description.dims)
        if version != 0 or not size or len(shape) > _messages.MAX_RANK or min(shape, default=0) < 0:
            raise foreign
        if (dtype := _messages.DTYPES.get(description.data_type)) is None:
            raise ValueError(
                f"{self._path}: {name!r} has Paddle's type {description.data_type}, which is not supported"
            )
        data = self._take(math.prod(shape) * dtype.itemsize, f"{name!r} of shape {show(shape)}")
        if math.prod(filter(None, shape)) >= 2**48:  # Empty, yet too large for NumPy.
            raise foreign
        return np.frombuffer(data, dtype).reshape(shape)

    def finish(self) -> None:
        if self._left:
            raise ValueError(f"{self._path} does not match: {self._left} bytes are left after the last weight")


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
    return _read(Path(path), [Path(path).name])[0]


def _inside(folder: Path, name: str) -> Path:
    if (
        "\0" in name
        or len(name.encode()) > 255
        or not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve())
    ):
        raise ValueError(f"the weight {name!r} does not name a file inside {folder}")
    return folder / name


def read_weights(program: Program, folder: Path, combined: Path | None) -> dict[str, np.ndarray]:
    names = sorted(name for name, variable in program.variables.items() if variable.is_weight)
    if combined is None:
        arrays = [read_weight(_inside(folder, name)) for name in names]
    else:
        arrays = _read(combined, names) if names else []  # They lie in the order of their names.
    for name, array in zip(names, arrays, strict=True):
        declared = program.variables[name]
        if (array.dtype, array.shape) != (declared.dtype, declared.shape):
            raise ValueError(
                f"{combined or folder / name} does not match the program: {name!r} is {array.dtype} "
                f"{show(array.shape)}, but must be {declared.dtype} {show(declared.shape)}"
            )
    return dict(zip(names, arrays, strict=True))
