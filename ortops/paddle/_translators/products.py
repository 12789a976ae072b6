"""Paddle's matrix products."""

from __future__ import annotations

import re

import onnx_ir as ir

from ortops._graph.idioms import join
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import UnsupportedError, Variable


@translates("mul", inputs="X Y")
def _mul(step: Step) -> Variable:
    """Each operand is read as a matrix, whose rows are its axes before the split."""
    g = step.g
    x = step["X"]
    y = step["Y"]
    x_split = step.attribute("x_num_col_dims", 1)
    y_split = step.attribute("y_num_col_dims", 1)
    is_plain_product = x_split == x.rank - 1 and y_split == 1 and y.rank == 2
    if is_plain_product and y.constant is not None:
        return Variable(g.op("MatMul", x.value, y.value), x.lod)

    x_matrix = g.op("Flatten", x.value, axis=x_split)
    y_matrix = g.op("Flatten", y.value, axis=y_split)
    product = g.op("MatMul", x_matrix, y_matrix)
    shape = join(g, g.op("Shape", x.value, end=x_split), g.op("Shape", y.value, start=y_split))
    result = g.op("Reshape", product, shape, allowzero=1)
    result.shape = ir.Shape([*x.shape[:x_split], *y.shape[y_split:]])
    return Variable(result, x.lod)


@translates("matmul", inputs="X Y", head_number=[1])
def _matmul_v1(step: Step) -> Variable:
    transpose_x = step.attribute("transpose_X", False)
    transpose_y = step.attribute("transpose_Y", False)
    has_vector = min(step["X"].rank, step["Y"].rank) < 2
    if has_vector and (transpose_x or transpose_y):
        raise UnsupportedError("transposing with a vector")
    if _would_broadcast(step["X"].shape[:-2], step["Y"].shape[:-2]):
        raise UnsupportedError("batch axes that differ")
    return _matmul(step, transpose_x, transpose_y, alpha=step.attribute("alpha", 1.0))


def _would_broadcast(first: list[int | None], second: list[int | None]) -> bool:
    """Paddle pairs the matrices of two batches in order, whatever the shapes of the batches."""
    if len(first) != len(second):
        return bool(first and second)
    unlike = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    may_cross = (1, None) in unlike and (None, 1) in unlike
    return may_cross or any(None not in pair for pair in unlike)


@translates("matmul_v2", "bmm", inputs="X Y")
def _matmul_v2(step: Step) -> Variable:
    transpose_x = step.attribute("trans_x", False)
    transpose_y = step.attribute("trans_y", False)
    return _matmul(step, transpose_x, transpose_y, alpha=1)


@translates("einsum", inputs="Operands")
def _einsum(step: Step) -> Variable:
    equation = step.attribute("equation")
    # Paddle spells out an ellipsis and an implied result before it saves.
    if not re.fullmatch(r"[a-z]+(,[a-z]+)*->[a-z]*", equation):
        raise UnsupportedError(f"equation={equation!r}")
    operands = [x.value for x in step.inputs["Operands"]]
    return Variable(step.g.op("Einsum", *operands, equation=equation))


def _matmul(step: Step, transpose_x: bool, transpose_y: bool, alpha: float) -> Variable:
    g = step.g
    x = step["X"]
    y = step["Y"]
    if transpose_y and y.constant is not None and y.rank == 2:
        y = Variable(g.constant(y.constant.T))
        transpose_y = False
    left = _transposed(step, x) if transpose_x else x.value
    right = _transposed(step, y) if transpose_y else y.value
    product = g.op("MatMul", left, right)
    if alpha != 1:
        product = g.op("Mul", product, x.scalar(alpha))
    return Variable(product, None if transpose_x else x.lod)


def _transposed(step: Step, x: Variable) -> ir.Value:
    if x.rank < 2:
        return x.value
    *batch_axes, rows, columns = range(x.rank)
    return step.g.op("Transpose", x.value, perm=[*batch_axes, columns, rows])
