"""Pads packed sequences to one length: the inverse of SequenceUnpad."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.limits import MAX_PADDED_LENGTH
from ortops._ops.operand import Operand, Shape, first_true
from ortops._ops.portable_sequences import lengths_of_offsets
from ortops._ops.sequences import check_offsets
from ortops._ops.spec import ANY_TYPE, INT64, Attribute, Op, Port


def _shapes(values: Operand, offsets: Operand, pad_value: Operand | None, padded_length: int) -> Sequence[Shape | None]:
    if not -1 <= padded_length <= MAX_PADDED_LENGTH:
        raise ValueError(f"padded_length is {padded_length}, but must be -1 or 0 to {MAX_PADDED_LENGTH}")
    if values.shape == ():
        values.fail_shape("have rank 1 or more")
    if pad_value:
        pad_value.require_rank(0)
    rows, *rest = values.shape or (None,)
    batch = check_offsets(offsets, values.name, rows)
    steps = padded_length if padded_length >= 0 else rows if batch == 1 or rows == 0 else None
    if offsets.value is not None:
        lengths = np.diff(offsets.value)
        if padded_length < 0:
            steps = int(lengths.max(initial=0))
        elif (index := first_true(lengths > padded_length)) is not None:
            raise ValueError(
                f"offsets give sequence {index} a length of {lengths[index]}, but padded_length is {padded_length}"
            )
    return [values.shape and (batch, steps, *rest), (batch,)]


def _reference(
    values: np.ndarray, offsets: np.ndarray, pad_value: np.ndarray | None, padded_length: int
) -> Sequence[np.ndarray]:
    lengths = np.diff(offsets)
    steps = max(padded_length, lengths.max(initial=0))
    padded = np.full((len(lengths), steps, *values.shape[1:]), 0 if pad_value is None else pad_value, values.dtype)
    padded[np.arange(steps) < lengths[:, None]] = values
    return padded, lengths


def _portable(
    g: Body, values: ir.Value, offsets: ir.Value, pad_value: ir.Value | None, padded_length: int
) -> Sequence[ir.Value]:
    shape = g.dims(values, "values", 1)
    if pad_value is not None:
        g.dims(pad_value, "pad_value", 0, 0)
    lengths, offsets = lengths_of_offsets(g, offsets, g.Gather(shape, 0))
    if padded_length >= 0:
        g.refuse(g.Greater(lengths, padded_length), "no sequence may be longer than padded_length")
    time = g.arange(g.checked(g.largest(lengths, 0, padded_length)))
    row = g.Where(g.Less(time, g.column(lengths)), g.Add(time, g.column(g.part(offsets, 0, -1))), -1)
    filler = np.zeros((), g.dtype.numpy()) if pad_value is None else pad_value
    return g.Gather(g.Concat(values, g.repeated(filler, g.join(1, g.part(shape, 1))), axis=0), row), lengths


OP = Op(
    name="SequencePad",
    doc=__doc__,
    inputs=(
        Port("values", "T", "[N,...]."),
        Port("offsets", INT64, "[B+1]. Where each sequence starts: from 0, never falling, to N."),
        Port("pad_value", "T", "A scalar; 0 if left out.", optional=True),
    ),
    outputs=(Port("padded", "T", "[B,T,...]."), Port("lengths", INT64, "[B].")),
    attributes=(
        Attribute("padded_length", "T, or -1 for the longest sequence. A longer sequence is an error.", default=-1),
    ),
    types={"T": ANY_TYPE},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def sequence_pad(
    g: Builder, values: Tensor, offsets: Tensor, *, pad_value: Tensor = None, padded_length: int = -1
) -> tuple[ir.Value, ir.Value]:
    """Returns `padded, lengths`."""
    data = g._value(values)
    filler = None if pad_value is None else g._value(pad_value, data.dtype)
    padded, lengths = g._apply(OP, [data, g._integers(offsets, "offsets"), filler], padded_length=padded_length)
    return padded, lengths
