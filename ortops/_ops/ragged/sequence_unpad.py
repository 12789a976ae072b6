"""Drops the padding of a batch and joins its sequences end to end. Paddle's `sequence_unpad`.

An input of rank 2 gives [N,1], as in Paddle.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    flat,
    join,
    largest,
    part,
    reshape,
)
from ortops._graph.shapes import Dim, Shape, plus
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import ANY_RANK, Body
from ortops._ops.building import apply
from ortops._ops.common.bounds import check_lengths
from ortops._ops.common.kept_steps import KeptSteps
from ortops._ops.operand import Operand
from ortops._ops.spec import ANY_TYPE, INT64, Bounds, Op, Port


def _shapes(x: Operand, lengths: Operand) -> Sequence[Shape | None]:
    if x.shape is not None and len(x.shape) < 2:
        x.fail_shape("have rank 2 or more")
    batch, steps, *rest = x.shape or (None, None)
    batch = check_lengths(lengths, x.name, batch, steps)
    rows = _row_count(batch, steps, lengths)
    values = None if x.shape is None else (rows, *(rest or [1]))
    return [values, (plus(batch, 1),)]


def _row_count(batch: Dim, steps: Dim, lengths: Operand) -> int | None:
    """N, where the shapes or constant lengths determine it."""
    if batch == 0 or steps == 0:
        return 0
    if lengths.value is None:
        return None
    rows = sum(lengths.value.tolist())
    if rows >= 2**63:
        raise ValueError(f"lengths add up to {rows}, which exceeds 64 bits")
    return rows


def _reference(x: np.ndarray, lengths: np.ndarray) -> Sequence[np.ndarray]:
    values = x[np.arange(x.shape[1]) < lengths[:, None]]
    if x.ndim == 2:
        values = values[:, None]
    return values, np.cumsum([0, *lengths])


def as_rows(g: Writer, x: ir.Value, shape: ir.Value, count: ir.Value) -> ir.Value:
    """[B,T,...] as [B*T,...], and [B,T] as [B*T,1]."""
    rank = largest(g, g.op("Size", shape), 3)
    row_shape = g.op("Slice", join(g, shape, 1), [2], flat(g, rank))
    return reshape(g, x, count, row_shape)


def _portable(body: Body, x: ir.Value, lengths: ir.Value) -> Sequence[ir.Value]:
    g = body.g
    shape = body.shape(x, "x", 2, ANY_RANK)
    kept = KeptSteps(body, part(g, shape, 0, 2), Bounds(lengths=lengths))
    return g.op("Gather", as_rows(g, x, shape, kept.rows), kept.row), kept.offsets


OP = Op(
    name="SequenceUnpad",
    since_version=1,
    doc=__doc__,
    inputs=(Port("x", "T", "[B,T,...]."), Port("lengths", INT64, "[B]. Each from 0 to T.")),
    outputs=(
        Port("values", "T", "[N,...]."),
        Port("offsets", INT64, "[B+1]. Where each sequence starts in `values`."),
    ),
    types={"T": ANY_TYPE},
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def sequence_unpad(g: Writer, x: Tensor, lengths: Tensor) -> tuple[ir.Value, ir.Value]:
    """Returns `values, offsets`."""
    values, offsets = apply(g, OP, [x, lengths])
    return values, offsets
