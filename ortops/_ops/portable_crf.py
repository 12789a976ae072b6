"""What the CRF ops' portable bodies share."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.limits import MAX_TAGS
from ortops._ops.portable_sequences import KeptSteps


class Grid:
    """The batch laid out for Scan: time first, kept steps moved to the front, zeros after them.

    Scan cannot run over nothing, so the grid has at least one step and one sequence.
    """

    def __init__(
        self,
        g: Body,
        real: ir.DataType,
        emission: ir.Value,
        transition: ir.Value,
        lengths: ir.Value | None,
        offsets: ir.Value | None,
        mask: ir.Value | None,
    ) -> None:
        self._g, self.real = g, real
        padded = lengths is not None or mask is not None
        shape = g.dims(emission, "emission", 3 if padded else 2, 3 if offsets is None else 2)
        self.tags, self.step_shape = g.Gather(shape, -1), g.part(shape, 0, -1)
        g.refuse_scalar(g.outside(self.tags, 1, MAX_TAGS), f"emission must have 1 to {MAX_TAGS} tags")
        g.require_shape(transition, "transition", [g.Add(self.tags, 2), self.tags], "[K+2,K]")
        self.kept = kept = KeptSteps(g, self.step_shape, lengths, offsets, mask)
        transition = g.cast(transition, real)
        self.refuse_infinite(transition, "transition must be finite or -inf")
        any_rows = g.checked(g.join(-1, self.tags))
        self.transition = g.Reshape(transition, any_rows)
        self.start, self.stop = g.Gather(self.transition, 0), g.Gather(self.transition, 1)
        self.moves = g.part(self.transition, 2)

        self.width = g.largest(kept.batch, 1)
        self._columns = g.arange(self.width)
        self.lengths = g.Gather(g.join(g.differences(kept.offsets), 0), self._columns)
        steps = g.largest(self.lengths, 1)
        self._time = time = g.column(g.arange(steps))
        self.live = g.Less(time, self.lengths)
        step_number = g.Where(self.live, g.Add(time, g.Gather(kept.offsets, self._columns)), -1)
        rows = g.Reshape(g.cast(emission, real), any_rows)
        zeros = g.repeated(self.number(0), g.join(1, self.tags))
        self.emission = g.Gather(g.Concat(rows, zeros, axis=0), g.Gather(g.join(kept.row, -1), step_number))

    def is_last_or_later(self) -> ir.Value:
        """[T,B,1]"""
        g = self._g
        return g.column(g.Not(g.Less(g.Add(self._time, 1), self.lengths)))

    def number(self, value: Any) -> ir.Value:
        return self._g.constant(np.array(value, self.real.numpy()))

    def for_each_sequence(self, row: ir.Value) -> ir.Value:
        return self._g.Expand(self._g.flat(row), self._g.join(self.width, self._g.Size(row)))

    def refuse_infinite(self, scores: ir.Value, expected: str, where: ir.Value | None = None) -> None:
        g = self._g
        bad = g.Not(g.Less(scores, self.number(np.inf)))
        g.refuse(bad if where is None else g.And(bad, g.column(where)), expected)

    def check_running_scores(self, scores: ir.Value) -> None:
        """A bad emission and an overflow both show in the [T,B,...] scores of the forward pass."""
        self.refuse_infinite(scores, "emission must be finite or -inf, and must not add up to +inf", self.live)

    def last_step(self, values: ir.Value) -> ir.Value:
        """[T,B,W] to [B,W], at each sequence's own end."""
        g = self._g
        cell = g.Add(g.Mul(g.Sub(self.lengths, 1), self.width), self._columns)
        return g.Gather(g.Flatten(values, axis=2), cell)

    def totals(self, totals: ir.Value, if_empty: ir.Value) -> ir.Value:
        """Checks the [B,W] totals of the sequences, and drops the spare one of an empty batch."""
        g = self._g
        totals = g.Where(g.column(g.Equal(self.lengths, 0)), if_empty, totals)
        self.refuse_infinite(totals, "scores must not add up to +inf")
        unsigned_zeros = g.Where(g.Equal(totals, self.number(0)), self.number(0), totals)
        return g.Gather(unsigned_zeros, g.arange(self.kept.batch))

    def to_rows(self, values: ir.Value, filler: Any) -> ir.Value:
        """[T,B,W] to [rows of the input,W], with `filler` in the rows that are not kept."""
        g, kept = self._g, self.kept
        time = g.Sub(g.arange(g.Size(kept.row)), g.Gather(kept.offsets, kept.sequence))
        cell = kept.by_row(g.Add(g.Mul(time, self.width), kept.sequence), g.constant(-1))
        padding = g.repeated(filler, g.join(1, g.Gather(g.Shape(values), 2)))
        return g.Gather(g.Concat(g.Flatten(values, axis=2), padding, axis=0), cell)
