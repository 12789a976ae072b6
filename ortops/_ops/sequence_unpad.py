"""Drops the padding of a batch and joins its sequences end to end. Paddle's `sequence_unpad`.

An input of rank 2 gives [N,1], as in Paddle.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.operand import Operand, Shape, plus
from ortops._ops.portable_sequences import KeptSteps
from ortops._ops.sequences import check_lengths
from ortops._ops.spec import ANY_TYPE, INT64, Op, Port


def _shapes(x: Operand, lengths: Operand) -> Sequence[Shape | None]:
    if x.shape is not None and len(x.shape) < 2:
        x.fail_shape("have rank 2 or more")
    batch, steps, *rest = x.shape or (None, None)
    batch = check_lengths(lengths, x.name, batch, steps)
    rows = 0 if 0 in (batch, steps) else None if lengths.value is None else sum(lengths.value.tolist())
    if rows is not None and rows >= 2**63:
        raise ValueError(f"lengths add up to {rows}, which exceeds 64 bits")
    return [x.shape and (rows, *(rest or [1])), (plus(batch, 1),)]


def _reference(x: np.ndarray, lengths: np.ndarray) -> Sequence[np.ndarray]:
    values = x[np.arange(x.shape[1]) < lengths[:, None]]
    return values[:, None] if x.ndim == 2 else values, np.cumsum([0, *lengths])


def as_rows(g: Body, x: ir.Value, shape: ir.Value, count: ir.Value) -> ir.Value:
    """[B,T,...] as [B*T,...], and [B,T] as [B*T,1]."""
    return g.reshape(x, count, g.Slice(g.join(shape, 1), [2], g.flat(g.largest(g.Size(shape), 3))))


def _portable(g: Body, x: ir.Value, lengths: ir.Value) -> Sequence[ir.Value]:
    shape = g.dims(x, "x", 2)
    kept = KeptSteps(g, g.part(shape, 0, 2), lengths)
    return g.Gather(as_rows(g, x, shape, kept.rows), kept.row), kept.offsets


OP = Op(
    name="SequenceUnpad",
    doc=__doc__,
    inputs=(Port("x", "T", "[B,T,...]."), Port("lengths", INT64, "[B]. Each from 0 to T.")),
    outputs=(Port("values", "T", "[N,...]."), Port("offsets", INT64, "[B+1]. Where each sequence starts in `values`.")),
    types={"T": ANY_TYPE},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def sequence_unpad(g: Builder, x: Tensor, lengths: Tensor) -> tuple[ir.Value, ir.Value]:
    """Returns `values, offsets`."""
    values, offsets = g._apply(OP, [g._value(x), g._integers(lengths, "lengths")])
    return values, offsets
