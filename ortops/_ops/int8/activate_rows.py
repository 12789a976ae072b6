"""The middle of an MLP: DequantizeRows, an activation function `f`, and QuantizeRows.

`gelu_tanh` is GELU's approximation with tanh, and `silu` is `x * sigmoid(slope * x)`. If gated, a
row has two halves `a` and `b`, and gives `f(min(a, limit)) * (clip(b, -limit, limit) + offset)`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import differs
from ortops._graph.shapes import Shape
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import FLOAT, INT, STRING, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.int8._rows import (
    BALANCE,
    BYTES,
    SUMS,
    Rows,
    check_flags,
    check_sums,
    quantized,
    scaled,
    shapes_of_bytes,
)
from ortops._ops.operand import Operand
from ortops._ops.spec import Op

# GELU's approximation is x * (1 + tanh(TANH_LINEAR * (x + TANH_CUBIC * x^3))) / 2.
TANH_LINEAR = math.sqrt(2 / math.pi)
TANH_CUBIC = 0.044715


def _shapes(
    sums: Operand,
    ranges: Operand,
    columns: Operand,
    balance: Operand,
    activation: str,
    gated: int,
    slope: float,
    limit: float,
    offset: float,
) -> Sequence[Shape | None]:
    if activation not in ("gelu", "gelu_tanh", "relu", "silu"):
        raise ValueError(f"activation is '{activation}', but must be gelu, gelu_tanh, relu or silu")
    check_flags(gated=gated)
    if not math.isfinite(slope) or not math.isfinite(offset):
        raise ValueError("slope and offset must be finite")
    if not limit >= 0:
        raise ValueError("limit must be 0 or more")
    width = check_sums(sums, ranges, columns)
    if gated and isinstance(width, int) and width % 2:
        sums.fail_shape("have an even number of columns")
    if gated:
        width = width // 2 if isinstance(width, int) else None
    return shapes_of_bytes(sums, balance, width)


def _activated(x: np.ndarray, activation: str, slope: float) -> np.ndarray:
    if activation == "relu":
        return np.maximum(x, 0)
    if activation == "silu":
        return x / (1 + np.exp(-slope * x))
    if activation == "gelu_tanh":
        return x * (1 + np.tanh(TANH_LINEAR * (x + TANH_CUBIC * x**3))) / 2
    return x * (1 + np.vectorize(math.erf, [float])(x / math.sqrt(2))) / 2


def _reference(
    sums: np.ndarray,
    ranges: np.ndarray,
    columns: np.ndarray,
    balance: np.ndarray,
    activation: str,
    gated: int,
    slope: float,
    limit: float,
    offset: float,
) -> Sequence[np.ndarray]:
    x = scaled(sums, ranges, columns)
    if not gated:
        return quantized(_activated(x, activation, slope), balance)
    gate, linear = np.split(x, 2, -1)
    factor = linear.clip(-limit, limit) + offset
    return quantized(_activated(np.minimum(gate, limit), activation, slope) * factor, balance)


def _write_activation(g: Writer, x: ir.Value, activation: str, slope: float) -> ir.Value:
    if activation == "relu":
        return g.op("Relu", x)
    if activation == "silu":
        return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, slope)))
    if activation == "gelu_tanh":
        cubic = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3.0), TANH_CUBIC))
        curve = g.op("Tanh", g.op("Mul", cubic, TANH_LINEAR))
    else:
        curve = g.op("Erf", g.op("Div", x, math.sqrt(2)))
    return g.op("Mul", g.op("Mul", x, g.op("Add", curve, 1.0)), 0.5)


def _portable(
    body: Body,
    sums: ir.Value,
    ranges: ir.Value,
    columns: ir.Value,
    balance: ir.Value,
    activation: str,
    gated: int,
    slope: float,
    limit: float,
    offset: float,
) -> Sequence[ir.Value]:
    g = body.g
    rows = Rows(body, sums, "sums")
    rows.require_sums(ranges, columns)
    width = rows.width
    if gated:
        is_odd = differs(g, g.op("Mod", width, 2), 0)
        body.refuse(is_odd, "sums must have an even number of columns")
        width = g.op("Div", width, 2)
    body.require_shape(balance, "balance", [2, width], "[2,K]")
    x = rows.scaled(sums, ranges, columns)
    if not gated:
        return rows.quantized(_write_activation(g, x, activation, slope), balance)

    gate = g.op("Slice", x, [0], width, [-1])
    linear = g.op("Slice", x, width, rows.width, [-1])
    if limit < math.inf:
        gate = g.op("Clip", gate, None, limit)
        linear = g.op("Clip", linear, -limit, limit)
    if offset:
        linear = g.op("Add", linear, offset)
    opened = _write_activation(g, gate, activation, slope)
    return rows.quantized(g.op("Mul", opened, linear), balance)


OP = Op(
    name="ActivateRows",
    since_version=3,
    doc=__doc__,
    inputs=(*SUMS, BALANCE),
    outputs=BYTES,
    attributes=(
        Attribute("activation", STRING, "gelu, gelu_tanh, relu or silu."),
        Attribute("gated", INT, "1 if C is 2K, and 0 if it is K."),
        Attribute("slope", FLOAT, "Of silu.", default=1.0),
        Attribute("limit", FLOAT, "If gated.", default=math.inf),
        Attribute("offset", FLOAT, "If gated.", default=0.0),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def activate_rows(
    g: Writer,
    sums: Tensor,
    ranges: Tensor,
    columns: Tensor,
    balance: Tensor,
    *,
    activation: str,
    gated: bool = False,
    slope: float = 1.0,
    limit: float = math.inf,
    offset: float = 0.0,
) -> tuple[ir.Value, ...]:
    """Returns `bytes, byte_ranges`."""
    return apply(
        g,
        OP,
        [sums, ranges, columns, balance],
        activation=activation,
        gated=int(gated),
        slope=float(slope),
        limit=float(limit),
        offset=float(offset),
    )
