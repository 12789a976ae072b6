"""Writes an op's body in standard ONNX ops.

A body needs no static shape, and moves data only with Gather, Concat, Slice and Reshape, which take every type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._emitter import Emitter, Names
from ortops._ops.spec import INT64

# A scanned value's element type and its rank inside the loop.
Kind = tuple[ir.DataType, int]


class Body(Emitter):
    def __init__(self, names: Names, opset: int, op_name: str, dtype: ir.DataType = INT64) -> None:
        """`dtype` is the op's type T."""
        super().__init__(names, opset)
        self.op_name = op_name
        self.dtype = dtype
        self._checks: ir.Value | None = None

    def refuse(self, bad: ir.Value, expected: str) -> None:
        """Fails the run if any of `bad` is true. Checks run in the order in which they are written."""
        self._assert_zero(self.count_true(bad), expected)

    def refuse_scalar(self, bad: ir.Value, expected: str) -> None:
        """The same in fewer nodes."""
        self._assert_zero(self.cast(bad, INT64), expected)

    def _assert_zero(self, count: ir.Value, expected: str) -> None:
        self._checks = self.assert_zero(self.checked(count), f"{self.op_name}: {expected}")

    def checked(self, value: ir.Value, dtype: ir.DataType = INT64) -> ir.Value:
        """A tensor of numbers, once all checks so far have passed. Other data waits by way of its indexes."""
        if self._checks is None:
            return value
        return self.Add(value, self._checks if dtype == INT64 else self.cast(self._checks, dtype))

    def differs(self, a: Any, b: Any) -> ir.Value:
        return self.Not(self.Equal(a, b))

    def outside(self, value: ir.Value, lowest: Any, highest: Any) -> ir.Value:
        return self.Or(self.Less(value, lowest), self.Greater(value, highest))

    def dims(self, value: ir.Value, name: str, lowest: int, highest: int | None = None) -> ir.Value:
        """The shape of `value`, whose rank must be from `lowest` to `highest`."""
        shape = self.Shape(value)
        if value.shape is not None and lowest <= len(value.shape) <= (len(value.shape) if highest is None else highest):
            return shape
        ranks = f"{lowest} or more" if highest is None else " or ".join(map(str, range(lowest, highest + 1)))
        bad = self.outside(self.Size(shape), lowest, 2**30 if highest is None else highest)
        self.refuse_scalar(bad, f"{name} must have rank {ranks}")
        return self.checked(shape)

    def require_shape(self, value: ir.Value, name: str, sizes: Sequence[Any], expected: str) -> None:
        shape = self.dims(value, name, len(sizes), len(sizes))
        self.refuse(self.differs(shape, self.join(*sizes)), f"{name} must have shape {expected}")

    def arange(self, count: Any) -> ir.Value:
        return self.Range(0, count, 1)

    def column(self, vector: ir.Value) -> ir.Value:
        return self.Unsqueeze(vector, [-1])

    def where_true(self, flags: ir.Value) -> ir.Value:
        return self.flat(self.NonZero(flags))

    def running_total(self, counts: ir.Value) -> ir.Value:
        """[0, c0, c0 + c1, ...]"""
        return self.CumSum(self.join(0, self.cast(counts, INT64)), 0)

    def differences(self, vector: ir.Value) -> ir.Value:
        return self.Sub(self.part(vector, 1), self.part(vector, 0, -1))

    def largest(self, *parts: Any) -> ir.Value:
        return self.reduce("Max", self.join(*parts), 0)

    def repeated(self, scalar: Any, shape: ir.Value) -> ir.Value:
        return self.Gather(self.flat(scalar), self.ConstantOfShape(shape, value=ir.tensor(np.zeros(1, np.int64))))

    def reshape(self, value: ir.Value, *sizes: Any) -> ir.Value:
        """Reshape in which a size of 0 means 0."""
        shape = self.join(*sizes)
        if self.opset >= 14:
            return self.Reshape(value, shape, allowzero=1)
        # Here a 0 copies the input's size, so an empty input first gets the right rank and zeros in the right places.
        axes = self.arange(self.Size(shape))
        upright = self.Where(self.Equal(axes, 0), -1, 1)
        ranked = self.Reshape(value, self.Where(self.Equal(self.count_true(self.Equal(shape, 0)), 0), shape, upright))
        return self.Reshape(self.Slice(ranked, self.Sub(axes, axes), shape), shape)

    def scan(
        self,
        step: Callable[..., Sequence[ir.Value]],
        state: tuple[ir.Value, Kind],
        scanned: Sequence[tuple[ir.Value, Kind]],
        emitted: Sequence[Kind],
        *,
        reverse: bool = False,
    ) -> Sequence[ir.Value]:
        """Runs step(body, state, *slices), which returns the next state and what it emits. Returns those stacked."""
        inner = Body(self.names, self.opset, self.op_name, self.dtype)
        inputs = [ir.Value(name=self.names.fresh("step_in")) for _ in range(1 + len(scanned))]
        outputs = step(inner, *inputs)
        kinds = [state[1], *(kind for _, kind in scanned), state[1], *emitted]
        for value, (dtype, rank) in zip([*inputs, *outputs], kinds, strict=True):
            value.type, value.shape = ir.TensorType(dtype), ir.Shape([None] * rank)
        attributes = {
            "body": ir.Graph(inputs, outputs, nodes=inner.nodes, name=self.names.fresh("step")),
            "num_scan_inputs": len(scanned),
            "scan_input_directions": [int(reverse)] * len(scanned),
            "scan_output_directions": [int(reverse)] * len(emitted),
        }
        return self.node("Scan", [state[0], *(value for value, _ in scanned)], attributes, outputs=len(outputs))[1:]
