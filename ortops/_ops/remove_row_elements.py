"""Takes one element out of each row of a matrix. GPflow's op of the same name."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.operand import Operand, Shape, first_true, plus
from ortops._ops.spec import ANY_TYPE, INT64, Op, Port


def _shapes(input_mat: Operand, index: Operand) -> Sequence[Shape | None]:
    rows, columns = input_mat.require_rank(2)
    if columns == 0:
        input_mat.fail_shape("have at least one column")
    (rows,) = index.require_shape((rows,))
    if index.value is not None and isinstance(columns, int):
        row = first_true((index.value < 0) | (index.value >= columns))
        if row is not None:
            raise ValueError(f"index[{row}] is {index.value[row]}, but input_mat has {columns} columns")
    return [(rows, plus(columns, -1)), (rows,)]


def _reference(input_mat: np.ndarray, index: np.ndarray) -> Sequence[np.ndarray]:
    rows, columns = input_mat.shape
    removed = np.arange(columns) == index[:, None]
    return input_mat[~removed].reshape(rows, columns - 1), input_mat[removed]


def _portable(g: Body, input_mat: ir.Value, index: ir.Value) -> Sequence[ir.Value]:
    shape = g.dims(input_mat, "input_mat", 2, 2)
    rows, columns = g.Gather(shape, 0), g.Gather(shape, 1)
    g.refuse(g.Equal(columns, 0), "input_mat must have at least one column")
    index = g.cast(index, INT64)
    g.require_shape(index, "index", [rows], "[R]")
    g.refuse(g.outside(index, 0, g.Sub(columns, 1)), "index must be from 0 to C-1")
    index, row_start = g.flat(g.checked(index)), g.Mul(g.arange(rows), columns)
    column = g.arange(g.Sub(columns, 1))
    source = g.Add(column, g.cast(g.Not(g.Less(column, g.column(index))), INT64))
    flat = g.flat(input_mat)
    return g.Gather(flat, g.Add(g.column(row_start), source)), g.Gather(flat, g.Add(row_start, index))


OP = Op(
    name="RemoveRowElements",
    doc=__doc__,
    inputs=(Port("input_mat", "T", "[R,C], with C at least 1."), Port("index", "I", "[R]. Each from 0 to C-1.")),
    outputs=(Port("output_mat", "T", "[R,C-1]."), Port("removed_elems", "T", "[R].")),
    types={"T": ANY_TYPE, "I": (ir.DataType.INT32, INT64)},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def remove_row_elements(g: Builder, input_mat: Tensor, index: Tensor) -> tuple[ir.Value, ir.Value]:
    """Returns `output_mat, removed_elems`."""
    output_mat, removed_elems = g._apply(OP, [g._value(input_mat), g._integers(index, "index")])
    return output_mat, removed_elems
