"""Sums scaled rows of a sparse table, for each bag of ids: a linear model's scores.

    sums[b] = the sum of scales[n] * table[ids[n]], for n from offsets[b] up to offsets[b + 1]

Row `v` of the table has `counts[v]` entries, from `starts[v]` on, in `columns` and `weights`.
Terms are added one by one in that order, so every back end gives the same bits. Only the rows that
are looked up are checked. NaN or infinity in a bag spoils that bag alone.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    arange,
    column,
    differences,
    flat,
    join,
    largest,
    loop,
    outside,
    part,
    repeated,
    reshape,
    running_total,
    where_true,
)
from ortops._graph.shapes import Shape
from ortops._graph.writer import Tensor, Writer, as_value
from ortops._ops.attribute import INT, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.common.bounds import check_offsets
from ortops._ops.common.kept_steps import checked_offsets
from ortops._ops.common.limits import MAX_TAGS
from ortops._ops.operand import Operand
from ortops._ops.spec import INT64, Op, Port

NO_ROW = -1  # As an id.
_FIRST_OPSET_TO_SCATTER_SUMS = 16


def _shapes(
    ids: Operand,
    scales: Operand,
    offsets: Operand,
    starts: Operand,
    counts: Operand,
    columns: Operand,
    weights: Operand,
    width: int,
) -> Sequence[Shape | None]:
    if not 1 <= width <= MAX_TAGS:
        raise ValueError(f"width is {width}, but must be from 1 to {MAX_TAGS}")
    (id_count,) = scales.require_shape(ids.require_rank(1))
    bags = check_offsets(offsets, ids.name, id_count)
    counts.require_shape(starts.require_rank(1))
    weights.require_shape(columns.require_rank(1))
    return [(bags, width)]


def _reference(
    ids: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    width: int,
) -> Sequence[np.ndarray]:
    sums = np.zeros((len(offsets) - 1, width), weights.dtype)
    for bag, (begin, end) in enumerate(itertools.pairwise(offsets)):
        for index in range(begin, end):
            row = ids[index]
            if row == NO_ROW:
                continue
            if not 0 <= row < len(starts):
                raise ValueError(f"ids[{index}] is {row}, but the table has {len(starts)} rows")
            for entry in _entries(row, int(starts[row]), int(counts[row]), len(columns)):
                if not 0 <= columns[entry] < width:
                    raise ValueError(f"columns[{entry}] is {columns[entry]}, but width is {width}")
                sums[bag, columns[entry]] += weights[entry] * scales[index]
    return [sums]


def _entries(row: int, start: int, count: int, entry_count: int) -> range:
    if start < 0 or count < 0 or start + count > entry_count:
        raise ValueError(
            f"starts[{row}] is {start} and counts[{row}] is {count}, "
            f"but columns has {entry_count} entries"
        )
    return range(start, start + count)


def _portable(
    body: Body,
    ids: ir.Value,
    scales: ir.Value,
    offsets: ir.Value,
    starts: ir.Value,
    counts: ir.Value,
    columns: ir.Value,
    weights: ir.Value,
    width: int,
) -> Sequence[ir.Value]:
    g = body.g
    id_count = g.op("Gather", body.require_rank(ids, "ids", 1), 0)
    body.require_shape(scales, "scales", [id_count], "[N]")
    offsets = checked_offsets(body, offsets, id_count)
    rows = g.op("Gather", body.require_rank(starts, "starts", 1), 0)
    body.require_shape(counts, "counts", [rows], "[V]")
    entries = g.op("Gather", body.require_rank(columns, "columns", 1), 0)
    body.require_shape(weights, "weights", [entries], "[E]")
    body.refuse(outside(g, ids, NO_ROW, g.op("Sub", rows, 1)), "ids must be from -1 to V-1")

    ids = flat(g, body.checked(ids))
    has_row = g.op("Greater", ids, NO_ROW)
    found = where_true(g, has_row)
    row = g.op("Gather", ids, found)
    start = g.op("Gather", flat(g, starts), row)
    count = g.op("Gather", flat(g, counts), row)
    is_misplaced = g.op(
        "Or", g.op("Less", start, 0), outside(g, count, 0, g.op("Sub", entries, start))
    )
    body.refuse(is_misplaced, "starts and counts must lie within columns")

    # There is a term for each entry of each row that is looked up.
    term_offsets = running_total(g, body.checked(count))
    owner = _owners(g, term_offsets)
    shift = g.op("Sub", start, part(g, term_offsets, 0, -1))
    entry = g.op("Add", arange(g, g.op("Size", owner)), g.op("Gather", shift, owner))
    term_column = g.op("Gather", flat(g, columns), entry)
    body.refuse(outside(g, term_column, 0, width - 1), "columns must be from 0 to width-1")
    scale = g.op("Gather", g.op("Gather", flat(g, scales), found), owner)
    terms = g.op("Mul", g.op("Gather", flat(g, weights), entry), scale)

    found_before_bag = g.op("Gather", running_total(g, has_row), offsets)
    bag_offsets = g.op("Gather", term_offsets, found_before_bag)
    bags = g.op("Sub", g.op("Size", offsets), 1)
    zeros = repeated(g, np.zeros((), body.dtype.numpy()), join(g, bags, width))
    add_up = _scatter_sums if g.opset >= _FIRST_OPSET_TO_SCATTER_SUMS else _loop_over_terms
    return [add_up(body, zeros, terms, body.checked(term_column), bag_offsets)]


def _owners(g: Writer, offsets: ir.Value) -> ir.Value:
    """For each element of a ragged tensor, the number of its row."""
    filled = where_true(g, g.op("Greater", differences(g, offsets), 0))
    # Where a row starts, the number jumps from that of the last row that had elements.
    jumps = differences(g, join(g, 0, filled))
    zeros = g.op("Expand", 0, part(g, offsets, -1))
    return g.op("CumSum", g.op("ScatterElements", zeros, g.op("Gather", offsets, filled), jumps), 0)


def _scatter_sums(
    body: Body, zeros: ir.Value, terms: ir.Value, columns: ir.Value, offsets: ir.Value
) -> ir.Value:
    g = body.g
    shape = g.op("Shape", zeros)
    cells = g.op("Add", g.op("Mul", _owners(g, offsets), part(g, shape, 1)), columns)
    return reshape(g, g.op("ScatterElements", flat(g, zeros), cells, terms, reduction="add"), shape)


def _loop_over_terms(
    body: Body, zeros: ir.Value, terms: ir.Value, columns: ir.Value, offsets: ir.Value
) -> ir.Value:
    """Each round adds one term to every bag. A bag that has no more gets a 0, put at the end."""
    g = body.g
    terms = join(g, terms, np.zeros(1, body.dtype.numpy()))
    columns = join(g, columns, 0)
    begins = column(g, part(g, offsets, 0, -1))
    ends = column(g, part(g, offsets, 1))

    def add_term(g: Writer, turn: ir.Value, sums: ir.Value) -> ir.Value:
        index = g.op("Add", begins, turn)
        index = g.op("Where", g.op("Less", index, ends), index, -1)
        cell = g.op("Gather", columns, index)
        so_far = g.op("GatherElements", sums, cell, axis=1)
        total = g.op("Add", so_far, g.op("Gather", terms, index))
        return g.op("ScatterElements", sums, cell, total, axis=1)

    return loop(g, largest(g, 0, differences(g, offsets)), add_term, Kind(body.dtype, 2), zeros)


OP = Op(
    name="SparseEmbeddingBag",
    since_version=2,
    doc=__doc__,
    inputs=(
        Port("ids", INT64, "[N]. Each is a row of the table, or -1 for none."),
        Port("scales", "T", "[N]."),
        Port("offsets", INT64, "[B+1]. Where each bag starts: from 0, never falling, to N."),
        Port("starts", INT64, "[V]. Each row's first entry.", is_weight=True),
        Port("counts", INT64, "[V]. Each row's number of entries.", is_weight=True),
        Port("columns", INT64, "[E]. Each entry's column, from 0 to width-1.", is_weight=True),
        Port("weights", "T", "[E]. Each entry's value.", is_weight=True),
    ),
    outputs=(Port("sums", "T", "[B,width]. 0 for an empty bag."),),
    attributes=(Attribute("width", INT, f"The table's columns: from 1 to {MAX_TAGS}."),),
    types={"T": (ir.DataType.FLOAT, ir.DataType.DOUBLE)},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def sparse_embedding_bag(
    g: Writer,
    ids: Tensor,
    scales: Tensor,
    offsets: Tensor,
    starts: Tensor,
    counts: Tensor,
    columns: Tensor,
    weights: Tensor,
    *,
    width: int,
) -> ir.Value:
    """Returns `sums`."""
    values = as_value(g, weights)
    inputs = [ids, as_value(g, scales, values.dtype), offsets, starts, counts, columns, values]
    (sums,) = apply(g, OP, inputs, width=width)
    return sums
