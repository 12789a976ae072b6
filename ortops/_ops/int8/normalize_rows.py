"""The end of a block: DequantizeRows, adding the residual, a layer or RMS norm, and QuantizeRows.

It also gives the next block's residual in float. That is the normed row in a model such as BERT,
and the sum before the norm in one such as ModernBERT or Llama.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Shape
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import FLOAT, INT, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.int8._rows import (
    BALANCE,
    BYTES,
    REAL,
    SUMS,
    Rows,
    check_flags,
    check_sums,
    quantized,
    scaled,
    shapes_of_bytes,
    with_width,
)
from ortops._ops.operand import Operand
from ortops._ops.spec import Op, Port


def _shapes(
    sums: Operand,
    ranges: Operand,
    columns: Operand,
    residual: Operand,
    affine: Operand,
    balance: Operand,
    epsilon: float,
    rms: int,
    keep_sum: int,
) -> Sequence[Shape | None]:
    check_flags(rms=rms, keep_sum=keep_sum)
    if not epsilon >= 0:
        raise ValueError("epsilon must be 0 or more")
    width = check_sums(sums, ranges, columns)
    if shape := with_width(sums, width):
        residual.require_shape(shape)
    affine.require_shape((2, width))
    return [*shapes_of_bytes(sums, balance, width), shape]


def _reference(
    sums: np.ndarray,
    ranges: np.ndarray,
    columns: np.ndarray,
    residual: np.ndarray,
    affine: np.ndarray,
    balance: np.ndarray,
    epsilon: float,
    rms: int,
    keep_sum: int,
) -> Sequence[np.ndarray]:
    total = scaled(sums, ranges, columns) + residual
    deviation = total if rms else total - total.mean(-1, keepdims=True)
    spread = np.sqrt(np.square(deviation).mean(-1, keepdims=True) + epsilon)
    normed = deviation / spread * affine[0] + affine[1]
    return [*quantized(normed, balance), total if keep_sum else normed]


def _portable(
    body: Body,
    sums: ir.Value,
    ranges: ir.Value,
    columns: ir.Value,
    residual: ir.Value,
    affine: ir.Value,
    balance: ir.Value,
    epsilon: float,
    rms: int,
    keep_sum: int,
) -> Sequence[ir.Value]:
    g = body.g
    rows = Rows(body, sums, "sums")
    rows.require_sums(ranges, columns)
    rows.require_alike(residual, "residual", rows.width, "[...,C]")
    body.require_shape(affine, "affine", [2, rows.width], "[2,C]")
    body.require_shape(balance, "balance", [2, rows.width], "[2,K]")
    gain, shift = rows.unstacked(affine, 2)

    total = g.op("Add", rows.scaled(sums, ranges, columns), residual)
    deviation = total if rms else g.op("Sub", total, rows.reduced("Mean", total))
    variance = rows.reduced("Mean", g.op("Mul", deviation, deviation))
    standard = g.op("Div", deviation, g.op("Sqrt", g.op("Add", variance, epsilon)))
    normed = g.op("Add", g.op("Mul", standard, gain), shift)
    return [*rows.quantized(normed, balance), total if keep_sum else normed]


OP = Op(
    name="NormalizeRows",
    since_version=3,
    doc=__doc__,
    inputs=(
        *SUMS,
        Port("residual", REAL, "[...,C]."),
        Port("affine", REAL, "[2,C]. The norm's gain and shift. K is C."),
        BALANCE,
    ),
    outputs=(*BYTES, Port("kept", REAL, "[...,C].")),
    attributes=(
        Attribute("epsilon", FLOAT, "Added to the mean square.", default=1e-5),
        Attribute("rms", INT, "1 not to subtract the row's mean.", default=0),
        Attribute("keep_sum", INT, "1 to give the sum as `kept`, not the normed row.", default=0),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def normalize_rows(
    g: Writer,
    sums: Tensor,
    ranges: Tensor,
    columns: Tensor,
    residual: Tensor,
    affine: Tensor,
    balance: Tensor,
    *,
    epsilon: float = 1e-5,
    rms: bool = False,
    keep_sum: bool = False,
) -> tuple[ir.Value, ...]:
    """Returns `bytes, byte_ranges, kept`."""
    inputs = [sums, ranges, columns, residual, affine, balance]
    return apply(g, OP, inputs, epsilon=float(epsilon), rms=int(rms), keep_sum=int(keep_sum))
