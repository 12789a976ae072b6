"""Pads packed sequences to one length: the inverse of SequenceUnpad."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    arange,
    column,
    differences,
    join,
    largest,
    part,
    repeated,
)
from ortops._graph.shapes import Dim, Shape
from ortops._graph.writer import Tensor, Writer, as_value
from ortops._ops.attribute import INT, Attribute
from ortops._ops.body import ANY_RANK, Body
from ortops._ops.building import apply
from ortops._ops.common.bounds import check_longest, check_offsets
from ortops._ops.common.kept_steps import checked_offsets
from ortops._ops.common.limits import MAX_PADDED_LENGTH
from ortops._ops.operand import Operand
from ortops._ops.spec import ANY_TYPE, INT64, Op, Port

_LONGEST = -1  # As padded_length.


def _shapes(
    values: Operand, offsets: Operand, pad_value: Operand | None, padded_length: int
) -> Sequence[Shape | None]:
    if not _LONGEST <= padded_length <= MAX_PADDED_LENGTH:
        raise ValueError(
            f"padded_length is {padded_length}, but must be -1 or 0 to {MAX_PADDED_LENGTH}"
        )
    if values.shape == ():
        values.fail_shape("have rank 1 or more")
    if pad_value:
        pad_value.require_rank(0)
    rows, *rest = values.shape or (None,)
    batch = check_offsets(offsets, values.name, rows)
    steps = _step_count(rows, batch, offsets, padded_length)
    padded = None if values.shape is None else (batch, steps, *rest)
    return [padded, (batch,)]


def _step_count(rows: Dim, batch: Dim, offsets: Operand, padded_length: int) -> Dim:
    """T, where the attribute, the shapes or constant offsets determine it."""
    if padded_length != _LONGEST:
        check_longest(offsets, padded_length, f"padded_length is {padded_length}")
        return padded_length
    if offsets.value is not None:
        return int(np.diff(offsets.value).max(initial=0))
    if batch == 1 or rows == 0:
        return rows
    return None


def _reference(
    values: np.ndarray, offsets: np.ndarray, pad_value: np.ndarray | None, padded_length: int
) -> Sequence[np.ndarray]:
    lengths = np.diff(offsets)
    steps = max(padded_length, lengths.max(initial=0))
    filler = 0 if pad_value is None else pad_value
    padded = np.full((len(lengths), steps, *values.shape[1:]), filler, values.dtype)
    padded[np.arange(steps) < lengths[:, None]] = values
    return padded, lengths


def _portable(
    body: Body, values: ir.Value, offsets: ir.Value, pad_value: ir.Value | None, padded_length: int
) -> Sequence[ir.Value]:
    g = body.g
    shape = body.shape(values, "values", 1, ANY_RANK)
    if pad_value is not None:
        body.require_rank(pad_value, "pad_value", 0)
    offsets = checked_offsets(body, offsets, g.op("Gather", shape, 0))
    lengths = differences(g, offsets)
    if padded_length != _LONGEST:
        too_long = g.op("Greater", lengths, padded_length)
        body.refuse(too_long, "no sequence may be longer than padded_length")

    # Index -1 picks a row of padding that is put at the end.
    time = arange(g, body.checked(largest(g, lengths, 0, padded_length)))
    is_kept = g.op("Less", time, column(g, lengths))
    row = g.op("Where", is_kept, g.op("Add", time, column(g, part(g, offsets, 0, -1))), -1)
    filler = np.zeros((), body.dtype.numpy()) if pad_value is None else pad_value
    padding = repeated(g, filler, join(g, 1, part(g, shape, 1)))
    return g.op("Gather", g.op("Concat", values, padding, axis=0), row), lengths


OP = Op(
    name="SequencePad",
    since_version=1,
    doc=__doc__,
    inputs=(
        Port("values", "T", "[N,...]."),
        Port("offsets", INT64, "[B+1]. Where each sequence starts: from 0, never falling, to N."),
        Port("pad_value", "T", "A scalar; 0 if left out.", optional=True),
    ),
    outputs=(Port("padded", "T", "[B,T,...]."), Port("lengths", INT64, "[B].")),
    attributes=(
        Attribute(
            "padded_length",
            INT,
            "T, or -1 for the longest sequence. A longer sequence is an error.",
            default=_LONGEST,
        ),
    ),
    types={"T": ANY_TYPE},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def sequence_pad(
    g: Writer,
    values: Tensor,
    offsets: Tensor,
    *,
    pad_value: Tensor | None = None,
    padded_length: int = _LONGEST,
) -> tuple[ir.Value, ir.Value]:
    """Returns `padded, lengths`."""
    data = as_value(g, values)
    filler = None if pad_value is None else as_value(g, pad_value, data.dtype)
    padded, lengths = apply(g, OP, [data, offsets, filler], padded_length=padded_length)
    return padded, lengths
