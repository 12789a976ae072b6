"""What an op's portable body is written with: its type, and a chain of run-time checks.

A body needs no static shape. It moves data of any type only with Gather, Concat, Slice and Reshape,
which take them all.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.idioms import assert_zero, cast, count_true, differs, join, outside
from ortops._graph.writer import Fragment, Tensor
from ortops._ops.spec import INT64

ANY_RANK = 2**30


class Body:
    def __init__(self, g: Fragment, op_name: str, dtype: ir.DataType) -> None:
        """`dtype` is the op's type T."""
        self.g = g
        self.dtype = dtype
        self._op_name = op_name
        self._passed: ir.Value | None = None  # A 0 that exists once every check so far has passed.

    def refuse(self, bad: ir.Value, expected: str) -> None:
        """Fails the run if any of `bad` is true.

        Checks run in the order in which they are written.
        """
        self._assert_zero(count_true(self.g, bad), expected)

    def refuse_scalar(self, bad: ir.Value, expected: str) -> None:
        """The same in fewer nodes."""
        self._assert_zero(cast(self.g, bad, INT64), expected)

    def _assert_zero(self, count: ir.Value, expected: str) -> None:
        self._passed = assert_zero(self.g, self.checked(count), f"{self._op_name}: {expected}")

    def checked(self, value: ir.Value, dtype: ir.DataType = INT64) -> ir.Value:
        """A tensor of numbers, once all checks so far have passed.

        Other data waits by its indexes.
        """
        if self._passed is None:
            return value
        zero = self._passed if dtype == INT64 else cast(self.g, self._passed, dtype)
        return self.g.op("Add", value, zero)

    def shape(self, value: ir.Value, name: str, lowest_rank: int, highest_rank: int) -> ir.Value:
        """The shape of `value`, once its rank is checked."""
        shape = self.g.op("Shape", value)
        if value.shape is not None and lowest_rank <= len(value.shape) <= highest_rank:
            return shape
        if highest_rank == ANY_RANK:
            ranks = f"{lowest_rank} or more"
        else:
            ranks = " or ".join(map(str, range(lowest_rank, highest_rank + 1)))
        bad = outside(self.g, self.g.op("Size", shape), lowest_rank, highest_rank)
        self.refuse_scalar(bad, f"{name} must have rank {ranks}")
        return self.checked(shape)

    def require_rank(self, value: ir.Value, name: str, rank: int) -> ir.Value:
        """Returns the shape."""
        return self.shape(value, name, rank, rank)

    def require_shape(
        self, value: ir.Value, name: str, sizes: Sequence[Tensor], expected: str
    ) -> None:
        shape = self.require_rank(value, name, len(sizes))
        self.refuse(
            differs(self.g, shape, join(self.g, *sizes)), f"{name} must have shape {expected}"
        )
