"""Writes the projections that fused nodes do within themselves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.writer import Writer
from ortops._passes.padding.plan import NoPlanError
from ortops._passes.padding.shapes import constant_of


class Quantised(NamedTuple):
    data: ir.Value
    scale: ir.Value
    zero_point: ir.Value | None


def stored(weight: ir.Value | None) -> np.ndarray:
    tensor = constant_of(weight)
    if tensor is None:
        raise NoPlanError("its weights are not initializers, or are listed among the inputs too")
    return tensor.numpy()


def _one_if_alike(by_column: np.ndarray) -> np.ndarray:
    numbers = by_column.ravel()
    return numbers[0] if (numbers == numbers[0]).all() else numbers


def integer_product(
    g: Writer, x: Quantised, weight: np.ndarray, scale: np.ndarray, zero_point: np.ndarray | None
) -> ir.Value:
    """In the nodes that ONNX Runtime's quantiser writes, which a session fuses."""
    weight_zero = None if zero_point is None else _one_if_alike(zero_point)
    product = g.op("MatMulInteger", x.data, weight, x.zero_point, weight_zero)
    return g.op(
        "Mul", cast(g, product, ir.DataType.FLOAT), g.op("Mul", x.scale, _one_if_alike(scale))
    )
