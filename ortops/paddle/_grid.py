"""Moves between Paddle's packed rows and the [T,B,...] grid that ONNX's recurrent layers take.

Only a conversion to domain version 1 needs it.
"""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import cast, join
from ortops.paddle._variable import Lod, Variable


def grid_of(g: build.Graph, x: Variable) -> ir.Value:
    """Pads `x`, unless that has been done. Its LoD then knows its lengths."""
    assert x.lod is not None
    if x.grid is None:
        padded, lengths = build.sequence_pad(g, x.value, x.lod.offsets)
        x.grid = _swap_batch_and_time(g, never_empty(g, padded, axes=2))
        if x.lod.lengths is None:
            x.lod.lengths = never_empty(g, lengths, axes=1)
    return x.grid


def from_grid(g: build.Graph, grid: ir.Value, lod: Lod) -> Variable:
    assert lod.lengths is not None
    rows, _ = build.sequence_unpad(g, _swap_batch_and_time(g, grid), lod.lengths)
    return Variable(rows, lod, grid)


def never_empty(g: build.Graph, value: ir.Value, axes: int) -> ir.Value:
    """Grows those of the first `axes` axes that have size 0 to 1.

    ONNX Runtime's GRU and LSTM crash on an empty one.
    """
    assert value.shape is not None
    rank = len(value.shape)
    is_empty = g.op("Equal", g.op("Shape", value, end=axes), 0)
    growth = cast(g, is_empty, ir.DataType.INT64)
    # Pad takes the amount before each axis, and then the amount after each.
    grown = g.op("Pad", value, join(g, [0] * rank, growth, [0] * (rank - axes)))
    grown.shape = ir.Shape([None] * axes + list(value.shape[axes:]))
    return grown


def can_stay_on_grid(inputs: Sequence[Variable]) -> bool:
    """Whether a row-wise op has an input on the grid already, and gives the same rows there."""
    first = inputs[0]
    packed = [x for x in inputs if x.lod is not None]
    broadcast = [x for x in inputs if x.lod is None]
    if first.lod is None or all(x.grid is None for x in packed):
        return False
    if not all(x.lod is first.lod and x.rank == first.rank > 1 for x in packed):
        return False
    if not all(x.is_float for x in packed):  # An integer division would fail on the padding.
        return False
    return all(x.rank < first.rank or x.shape[0] == 1 for x in broadcast)


def _swap_batch_and_time(g: build.Graph, padded: ir.Value) -> ir.Value:
    assert padded.shape is not None
    return g.op("Transpose", padded, perm=[1, 0, *range(2, len(padded.shape))])
