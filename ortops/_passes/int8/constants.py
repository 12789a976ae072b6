"""Reads the stored float numbers that a node is given."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._passes.padding.ops import given, made_by
from ortops._passes.padding.shapes import constant_of


def stored_floats(value: ir.Value | None) -> ir.TensorProtocol | None:
    tensor = constant_of(value)
    return tensor if tensor is not None and tensor.dtype == ir.DataType.FLOAT else None


def number(value: ir.Value | None) -> float | None:
    tensor = constant_of(value)
    if tensor is None or tensor.size != 1 or len(tensor.shape) > 1:
        return None
    return float(tensor.numpy().item())


def by_column(value: ir.Value | None, width: int) -> np.ndarray | None:
    """[width], if the value is a stored number or vector."""
    tensor = stored_floats(value)
    if tensor is None or tensor.shape.numpy() not in ((), (1,), (width,)):
        return None
    return np.broadcast_to(tensor.numpy(), width)


def peeled(value: ir.Value, op_type: str, width: int) -> tuple[ir.Value, np.ndarray] | None:
    """The two operands, if the value is the sum or the product of another and such a vector."""
    node = made_by(value, op_type)
    for data, other in (given(node), given(node)[::-1]) if node else ():
        if (vector := by_column(other, width)) is not None:
            return data, vector
    return None
