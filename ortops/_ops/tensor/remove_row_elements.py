"""Takes one element out of each row of a matrix. GPflow's op of the same name."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    arange,
    cast,
    column,
    flat,
    not_below,
    outside,
)
from ortops._graph.shapes import Shape, plus
from ortops._graph.writer import Tensor, Writer, as_value
from ortops._ops.body import Body
from ortops._ops.building import apply, as_integers
from ortops._ops.operand import Operand
from ortops._ops.spec import ANY_TYPE, INT64, Op, Port


def _shapes(input_mat: Operand, index: Operand) -> Sequence[Shape | None]:
    rows, columns = input_mat.require_rank(2)
    if columns == 0:
        input_mat.fail_shape("have at least one column")
    (rows,) = index.require_shape((rows,))
    index.require_indexes(columns, f"input_mat has {columns} columns")
    return [(rows, plus(columns, -1)), (rows,)]


def _reference(input_mat: np.ndarray, index: np.ndarray) -> Sequence[np.ndarray]:
    rows, columns = input_mat.shape
    removed = np.arange(columns) == index[:, None]
    return input_mat[~removed].reshape(rows, columns - 1), input_mat[removed]


def _portable(body: Body, input_mat: ir.Value, index: ir.Value) -> Sequence[ir.Value]:
    g = body.g
    shape = body.require_rank(input_mat, "input_mat", 2)
    rows = g.op("Gather", shape, 0)
    columns = g.op("Gather", shape, 1)
    body.refuse(g.op("Equal", columns, 0), "input_mat must have at least one column")
    index = cast(g, index, INT64)
    body.require_shape(index, "index", [rows], "[R]")
    last_column = g.op("Sub", columns, 1)
    body.refuse(outside(g, index, 0, last_column), "index must be from 0 to C-1")
    index = flat(g, body.checked(index))

    # From the removed column on, each output column reads the next one of the input.
    output_column = arange(g, last_column)
    is_shifted = not_below(g, output_column, column(g, index))
    input_column = g.op("Add", output_column, cast(g, is_shifted, INT64))
    row_start = g.op("Mul", arange(g, rows), columns)
    elements = flat(g, input_mat)
    rest = g.op("Gather", elements, g.op("Add", column(g, row_start), input_column))
    removed = g.op("Gather", elements, g.op("Add", row_start, index))
    return rest, removed


OP = Op(
    name="RemoveRowElements",
    since_version=1,
    doc=__doc__,
    inputs=(
        Port("input_mat", "T", "[R,C], with C at least 1."),
        Port("index", "I", "[R]. Each from 0 to C-1."),
    ),
    outputs=(Port("output_mat", "T", "[R,C-1]."), Port("removed_elems", "T", "[R].")),
    types={"T": ANY_TYPE, "I": (ir.DataType.INT32, INT64)},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def remove_row_elements(g: Writer, input_mat: Tensor, index: Tensor) -> tuple[ir.Value, ir.Value]:
    """Returns `output_mat, removed_elems`."""
    inputs = [as_value(g, input_mat), as_integers(g, index, "index")]
    output_mat, removed_elems = apply(g, OP, inputs)
    return output_mat, removed_elems
