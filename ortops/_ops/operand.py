"""What is known of an input. Shape rules see the same thing in a graph and, with nothing unknown, in the reference."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import onnx_ir as ir

Dim = int | str | None
Shape = tuple[Dim, ...]


def show(items: Iterable[object]) -> str:
    return "[" + ",".join("?" if item is None else str(item) for item in items) + "]"


def plus(dim: Dim, amount: int) -> Dim:
    return dim + amount if isinstance(dim, int) else None


def first_true(flags: np.ndarray) -> int | None:
    return int(flags.argmax()) if flags.any() else None


@dataclasses.dataclass(frozen=True)
class Operand:
    name: str
    dtype: ir.DataType | None
    shape: Shape | None
    value: np.ndarray | None = None

    @classmethod
    def of_array(cls, name: str, array: np.ndarray) -> Operand:
        try:
            dtype = ir.DataType.from_numpy(array.dtype)
        except TypeError:
            dtype = ir.DataType.UNDEFINED
        return cls(name, dtype, array.shape, array)

    @classmethod
    def of_value(cls, name: str, value: ir.Value) -> Operand:
        shape = None if value.shape is None else tuple(_dim(dim) for dim in value.shape)
        # An initializer that is also a graph input is only a default.
        tensor = None if value.is_graph_input() else ir.convenience.get_const_tensor(value)
        if tensor is None:
            return cls(name, value.dtype, shape)
        is_read = tensor.dtype.is_integer() and len(tensor.shape) <= 1 and not isinstance(tensor, ir.ExternalTensor)
        return cls(name, tensor.dtype, tuple(tensor.shape.numpy()), tensor.numpy() if is_read else None)

    def fail_shape(self, expected: str) -> NoReturn:
        raise ValueError(f"{self.name} has shape {show(self.shape or ())}, but must {expected}")

    def require_rank(self, rank: int) -> Shape:
        if self.shape is None:
            return (None,) * rank
        if len(self.shape) != rank:
            self.fail_shape(f"have rank {rank}")
        return self.shape

    def fits(self, expected: Shape) -> bool:
        return self.shape is None or (
            len(self.shape) == len(expected)
            and not any(
                isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(self.shape, expected, strict=True)
            )
        )

    def require_shape(self, expected: Shape) -> Shape:
        """Returns `expected`, with whatever this operand's shape adds to it."""
        if not self.fits(expected):
            self.fail_shape(f"be {show(expected)}")
        if self.shape is None:
            return expected
        return tuple(a if b is None or isinstance(a, int) else b for a, b in zip(self.shape, expected, strict=True))


def _dim(dim: int | ir.SymbolicDim) -> Dim:
    if isinstance(dim, int):
        return dim if dim >= 0 else None  # Some exporters write -1 for a dynamic size.
    return dim.value or None
