"""What the CRF ops' portable bodies share."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from ortops._graph.idioms import (
    arange,
    cast,
    column,
    flat,
    join,
    not_below,
    outside,
    part,
    repeated,
)
from ortops._graph.writer import Tensor
from ortops._ops.body import Body
from ortops._ops.common.kept_steps import KeptSteps, StepGrid
from ortops._ops.common.limits import MAX_TAGS
from ortops._ops.spec import Bounds


class Grid(StepGrid):
    """A CRF's inputs, checked, with the emission on the grid and zeros after each sequence."""

    def __init__(
        self,
        body: Body,
        real: ir.DataType,
        emission: ir.Value,
        transition: ir.Value,
        bounds: Bounds[ir.Value],
    ) -> None:
        """`real` is the type to compute in."""
        g = body.g
        self._body = body
        self.real = real

        lowest_rank = 3 if bounds.are_for_padding else 2
        highest_rank = 3 if bounds.offsets is None else 2
        shape = body.shape(emission, "emission", lowest_rank, highest_rank)
        self.tags = g.op("Gather", shape, -1)
        self.step_shape = part(g, shape, 0, -1)
        body.refuse_scalar(
            outside(g, self.tags, 1, MAX_TAGS), f"emission must have 1 to {MAX_TAGS} tags"
        )
        body.require_shape(
            transition, "transition", [g.op("Add", self.tags, 2), self.tags], "[K+2,K]"
        )
        super().__init__(g, KeptSteps(body, self.step_shape, bounds))

        transition = cast(g, transition, real)
        self._refuse_infinite(transition, "transition must be finite or -inf")
        rows_of_tags = body.checked(join(g, -1, self.tags))
        self.transition = g.op("Reshape", transition, rows_of_tags)
        self.start = g.op("Gather", self.transition, 0)
        self.stop = g.op("Gather", self.transition, 1)
        self.moves = part(g, self.transition, 2)
        self.emission = self._lay_out(g.op("Reshape", cast(g, emission, real), rows_of_tags))

    def _lay_out(self, rows: ir.Value) -> ir.Value:
        """[rows of the input,K] to [T,B,K]."""
        g = self._g
        row = g.op("Gather", join(g, self._kept.row, -1), self.steps())
        zeros = repeated(g, self.number(0), join(g, 1, self.tags))
        return g.op("Gather", g.op("Concat", rows, zeros, axis=0), row)

    def is_last_or_later(self) -> ir.Value:
        """[T,B,1]"""
        g = self._g
        return column(g, not_below(g, g.op("Add", self._time, 1), self._lengths))

    def number(self, value: ArrayLike) -> ir.Value:
        return self._g.constant(np.array(value, self.real.numpy()))

    def for_each_sequence(self, row: ir.Value) -> ir.Value:
        g = self._g
        return g.op("Expand", flat(g, row), join(g, self.width, g.op("Size", row)))

    def _refuse_infinite(self, scores: ir.Value, expected: str) -> None:
        self._body.refuse(not_below(self._g, scores, self.number(np.inf)), expected)

    def check_running_scores(self, scores: ir.Value) -> None:
        """A bad emission and an overflow both show in the [T,B,...] scores of the forward pass."""
        g = self._g
        bad = g.op("And", not_below(g, scores, self.number(np.inf)), column(g, self.live))
        self._body.refuse(bad, "emission must be finite or -inf, and must not add up to +inf")

    def last_step(self, values: ir.Value) -> ir.Value:
        """[T,B,W] to [B,W], at each sequence's own end."""
        return self._pick(values, self._g.op("Sub", self._lengths, 1), self._columns)

    def totals(self, totals: ir.Value, if_empty: ir.Value) -> ir.Value:
        """Checks the [B,W] totals of the sequences, and drops the spare one of an empty batch."""
        g = self._g
        is_empty = column(g, g.op("Equal", self._lengths, 0))
        totals = g.op("Where", is_empty, if_empty, totals)
        self._refuse_infinite(totals, "scores must not add up to +inf")
        zero = self.number(0)
        without_negative_zero = g.op("Where", g.op("Equal", totals, zero), zero, totals)
        return g.op("Gather", without_negative_zero, arange(g, self._kept.batch))

    def to_rows(self, values: ir.Value, filler: Tensor) -> ir.Value:
        """[T,B,W] to [rows of the input,W], with `filler` in the rows that are not kept."""
        g = self._g
        kept = self._kept
        step = arange(g, g.op("Size", kept.row))
        time = g.op("Sub", step, g.op("Gather", kept.offsets, kept.sequence))
        cell = self._cell(time, kept.sequence)
        padding = repeated(g, filler, join(g, 1, g.op("Gather", g.op("Shape", values), 2)))
        cells = g.op("Concat", g.op("Flatten", values, axis=2), padding, axis=0)
        return g.op("Gather", cells, kept.by_row(cell, g.constant(-1)))
