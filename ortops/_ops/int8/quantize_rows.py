"""Rounds each row to bytes, with a range of its own, for ONNX's MatMulInteger.

A row first becomes `x * factor + shift`, which lets a model even out its channels. Its lowest value
is then the byte 0 and its highest 255, so that an element is about `lowest + byte * step`. A row
that holds NaN or an infinity gets a range of NaN, and bytes that mean nothing.

In this op and in those that refer to it, a row's result does not depend on other rows or on the
number of threads. Back ends and processors agree within 1e-4 before the rounding, and so within
one step after it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Shape
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.int8._rows import BALANCE, BYTES, REAL, Rows, quantized, shapes_of_bytes, width_of
from ortops._ops.operand import Operand
from ortops._ops.spec import DOMAIN, Op, Port


def _shapes(x: Operand, balance: Operand) -> Sequence[Shape | None]:
    return shapes_of_bytes(x, balance, width_of(x))


def _portable(body: Body, x: ir.Value, balance: ir.Value) -> Sequence[ir.Value]:
    rows = Rows(body, x, "x")
    body.require_shape(balance, "balance", [2, rows.width], "[2,K]")
    return rows.quantized(x, balance)


def _reference(x: np.ndarray, balance: np.ndarray) -> Sequence[np.ndarray]:
    return quantized(x.astype(np.float64), balance)


OP = Op(
    name="QuantizeRows",
    since_version=3,
    doc=__doc__,
    inputs=(Port("x", REAL, "[...,K], with K at least 1."), BALANCE),
    outputs=BYTES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def quantize_rows(g: Writer, x: Tensor, balance: Tensor) -> tuple[ir.Value, ...]:
    """Returns `bytes, byte_ranges`."""
    return apply(g, OP, [x, balance])


def is_int8(model: ir.Model) -> bool:
    """Whether it uses this family."""
    return any((x.domain, x.op_type) == (DOMAIN, OP.name) for x in model.graph.all_nodes())
