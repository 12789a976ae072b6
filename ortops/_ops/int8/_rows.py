"""What the family shares: reading a product's sums, and writing bytes for the next product."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, differs, join, part, reduce
from ortops._graph.shapes import Dim, Shape
from ortops._graph.writer import Tensor
from ortops._ops.body import ANY_RANK, Body
from ortops._ops.operand import Operand
from ortops._ops.spec import Port

REAL = ir.DataType.FLOAT
_TOP = np.float32(255)
_TINY = np.finfo(np.float32).tiny

SUMS = (
    Port("sums", ir.DataType.INT32, "[...,C]. Rows' bytes times an integer matrix."),
    Port("ranges", REAL, "[...,2]. The ranges that came with those bytes."),
    Port("columns", REAL, "[3,C]. Each column's scale, total and bias."),
)
BALANCE = Port("balance", REAL, "[2,K]. Each channel's factor and shift.")
BYTES = (
    Port("bytes", ir.DataType.UINT8, "[...,K]."),
    Port("byte_ranges", REAL, "[...,2]. Each row's step and lowest value."),
)


def check_flags(**flags: int) -> None:
    for name, value in flags.items():
        if value not in (0, 1):
            raise ValueError(f"{name} is {value}, but must be 0 or 1")


def width_of(rows: Operand) -> Dim:
    if rows.shape is not None and rows.shape[-1:] in ((), (0,)):
        rows.fail_shape("have at least one column")
    return rows.shape[-1] if rows.shape else None


def with_width(rows: Operand, width: Dim) -> Shape | None:
    return None if rows.shape is None else (*rows.shape[:-1], width)


def check_sums(sums: Operand, ranges: Operand, columns: Operand) -> Dim:
    """Returns C."""
    width = width_of(sums)
    if shape := with_width(sums, 2):
        ranges.require_shape(shape)
    return columns.require_shape((3, width))[1]


def shapes_of_bytes(rows: Operand, balance: Operand, width: Dim) -> list[Shape | None]:
    return [with_width(rows, balance.require_shape((2, width))[1]), with_width(rows, 2)]


def scaled(sums: np.ndarray, ranges: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In double."""
    scale, total, bias = columns.astype(np.float64)
    return sums * scale * ranges[..., :1] + total * ranges[..., 1:] + bias


def quantized(x: np.ndarray, balance: np.ndarray) -> list[np.ndarray]:
    balanced = (x * balance[0] + balance[1]).astype(np.float32)
    lowest = balanced.min(-1, keepdims=True) + (balanced * 0).sum(-1, keepdims=True)
    step = (balanced.max(-1, keepdims=True) - lowest) / _TOP
    levels = np.rint((balanced - lowest) / np.maximum(step, _TINY))
    return [np.nan_to_num(levels), np.concatenate([step, lowest], -1)]


class Rows:
    """In a portable body: the shape of the first input, and the steps that the ops share."""

    def __init__(self, body: Body, rows: ir.Value, name: str) -> None:
        g = body.g
        self._body = body
        self._shape = body.shape(rows, name, 1, ANY_RANK)
        self.width = part(g, self._shape, -1)
        body.refuse(g.op("Equal", self.width, 0), f"{name} must have at least one column")

    def require_alike(self, value: ir.Value, name: str, width: Tensor, expected: str) -> None:
        """It has as many rows, in the same shape."""
        body = self._body
        g = body.g
        message = f"{name} must have shape {expected}"
        shape = g.op("Shape", value)
        body.refuse_scalar(differs(g, g.op("Size", shape), g.op("Size", self._shape)), message)
        wanted = join(g, part(g, self._shape, 0, -1), width)
        body.refuse(differs(g, body.checked(shape), wanted), message)

    def require_sums(self, ranges: ir.Value, columns: ir.Value) -> None:
        self.require_alike(ranges, "ranges", [2], "[...,2]")
        self._body.require_shape(columns, "columns", [3, self.width], "[3,C]")

    def unstacked(self, matrix: ir.Value, count: int) -> list[ir.Value]:
        """Its rows, once all checks so far have passed."""
        body = self._body
        return [
            body.g.op("Gather", matrix, body.checked(body.g.constant(at))) for at in range(count)
        ]

    def scaled(self, sums: ir.Value, ranges: ir.Value, columns: ir.Value) -> ir.Value:
        g = self._body.g
        scale, total, bias = self.unstacked(columns, 3)
        ranges = self._body.checked(ranges, REAL)
        step, lowest = (g.op("Slice", ranges, [at], [at + 1], [-1]) for at in range(2))
        stepped = g.op("Mul", g.op("Mul", cast(g, sums, REAL), step), scale)
        return g.op("Add", stepped, g.op("Add", g.op("Mul", lowest, total), bias))

    def reduced(self, kind: str, x: ir.Value) -> ir.Value:
        """Along each row. With no rows, ONNX Runtime 1.18 leaves a negative axis as it is."""
        g = self._body.g
        return g.op("Slice", reduce(g, kind, x, -1, keepdims=True), [0], [1], [-1])

    def quantized(self, x: ir.Value, balance: ir.Value) -> list[ir.Value]:
        g = self._body.g
        factor, shift = self.unstacked(balance, 2)
        balanced = g.op("Add", g.op("Mul", x, factor), shift)
        # Min and Max may pass over a NaN, but a sum does not.
        total = self.reduced("Sum", balanced)
        lowest = g.op("Add", self.reduced("Min", balanced), g.op("Sub", total, total))
        step = g.op("Div", g.op("Sub", self.reduced("Max", balanced), lowest), _TOP)
        levels = g.op("Div", g.op("Sub", balanced, lowest), g.op("Max", step, _TINY))
        return [g.op("QuantizeLinear", levels, 1.0), g.op("Concat", step, lowest, axis=-1)]
