"""What is known of an input.

A shape rule sees the same thing in a graph, in a traced program and, with nothing unknown, in the
reference.
"""

from __future__ import annotations

import dataclasses
from typing import NoReturn

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, Shape, fits, shape_of, show


def first_true(flags: np.ndarray) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def element_type(array: np.ndarray) -> ir.DataType:
    try:
        return ir.DataType.from_numpy(array.dtype)
    except TypeError:
        return ir.DataType.UNDEFINED


@dataclasses.dataclass(frozen=True)
class Operand:
    name: str
    dtype: ir.DataType | None
    shape: Shape | None
    value: np.ndarray | None = None

    @classmethod
    def of_array(cls, name: str, array: np.ndarray) -> Operand:
        return cls(name, element_type(array), array.shape, array)

    @classmethod
    def of_value(cls, name: str, value: ir.Value) -> Operand:
        # An initializer that is also a graph input is only a default.
        tensor = None if value.is_graph_input() else ir.convenience.get_const_tensor(value)
        if tensor is None:
            return cls(name, value.dtype, shape_of(value))
        shape = tuple(tensor.shape.numpy())
        may_decide_a_shape = tensor.dtype.is_integer() and len(shape) <= 1
        if may_decide_a_shape and not isinstance(tensor, ir.ExternalTensor):
            return cls(name, tensor.dtype, shape, tensor.numpy())
        return cls(name, tensor.dtype, shape)

    def fail_shape(self, expected: str) -> NoReturn:
        raise ValueError(f"{self.name} has shape {show(self.shape or ())}, but must {expected}")

    def fail_at(self, index: int, reason: str) -> NoReturn:
        assert self.value is not None
        raise ValueError(f"{self.name}[{index}] is {self.value[index]}, but {reason}")

    def require_indexes(self, size: Dim, reason: str) -> None:
        """Each value is from 0 to `size` - 1, as far as both are known."""
        if self.value is None or not isinstance(size, int):
            return
        if (index := first_true((self.value < 0) | (self.value >= size))) is not None:
            self.fail_at(index, reason)

    def require_rank(self, rank: int) -> Shape:
        if self.shape is None:
            return (None,) * rank
        if len(self.shape) != rank:
            self.fail_shape(f"have rank {rank}")
        return self.shape

    def require_shape(self, expected: Shape) -> Shape:
        """Returns `expected`, with whatever this operand's shape adds to it."""
        if not fits(self.shape, expected):
            self.fail_shape(f"be {show(expected)}")
        if self.shape is None:
            return expected
        return tuple(map(_better_known, self.shape, expected))


def _better_known(own: Dim, expected: Dim) -> Dim:
    if isinstance(own, int) or expected is None:
        return own
    return expected
