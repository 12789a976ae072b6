"""Lengths, offsets and masks in standard ONNX ops."""

from __future__ import annotations

import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.limits import MAX_SEQUENCES
from ortops._ops.spec import INT64


def lengths_of_offsets(g: Body, offsets: ir.Value, rows: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Checks the offsets, and returns the lengths and the offsets."""
    g.refuse(g.Equal(g.dims(offsets, "offsets", 1, 1), 0), "offsets must hold at least the leading 0")
    offsets = g.flat(g.checked(offsets))
    g.refuse(g.differs(g.Gather(offsets, [0, -1]), g.join(0, rows)), "offsets must start at 0 and end at N")
    g.refuse(g.Less(g.part(offsets, 1), g.part(offsets, 0, -1)), "offsets must not fall")
    offsets = g.flat(g.checked(offsets))
    return g.differences(offsets), offsets


class KeptSteps:
    """Lists the kept steps of a batch in order: the `sequence` and `position` of each, and its flat `row`."""

    def __init__(
        self,
        g: Body,
        shape: ir.Value,
        lengths: ir.Value | None = None,
        offsets: ir.Value | None = None,
        mask: ir.Value | None = None,
    ) -> None:
        """`shape` is [B,T] or [N]."""
        steps = g.Gather(shape, -1)
        if offsets is not None:
            lengths, offsets = lengths_of_offsets(g, offsets, steps)
            self.batch, self.rows, steps = g.Size(lengths), steps, g.largest(lengths, 0)
        else:
            self.batch = g.Gather(g.join(1, shape), -2)
            self.rows = g.Mul(self.batch, steps)
            if lengths is not None:
                g.require_shape(lengths, "lengths", [self.batch], "[B]")
                g.refuse(g.outside(lengths, 0, steps), "lengths must be from 0 to T")
        g.refuse_scalar(g.Greater(self.batch, MAX_SEQUENCES), f"the limit is {MAX_SEQUENCES} sequences")
        self.batch = g.checked(self.batch)
        if mask is not None:
            g.require_shape(mask, "mask", [self.batch, steps], "[B,T]")
            self.keep = g.flat(mask)
        else:
            lengths = g.repeated(steps, g.flat(self.batch)) if lengths is None else g.checked(lengths)
            # An empty batch may claim any number of steps.
            self.keep = g.flat(g.Less(g.arange(g.Where(g.Equal(self.batch, 0), 0, steps)), g.column(g.flat(lengths))))

        cell = g.checked(g.where_true(self.keep))
        self.sequence = g.Div(cell, g.Where(g.Equal(steps, 0), 1, steps))
        self.position = g.Sub(cell, g.Mul(self.sequence, steps))
        self.row = cell if offsets is None else g.checked(g.arange(self.rows))
        # How many steps are kept before each cell of the padded batch.
        self.kept_before = g.checked(g.running_total(self.keep))
        self.offsets = g.Gather(self.kept_before, g.Mul(g.arange(g.Add(self.batch, 1)), steps))
        self._g, self._packed = g, offsets is not None

    def by_row(self, per_step: ir.Value, filler: ir.Value) -> ir.Value:
        """Spreads a vector over the kept steps out to all rows."""
        g = self._g
        if self._packed:
            return per_step
        return g.Gather(g.join(filler, per_step), g.Mul(g.part(self.kept_before, 1), g.cast(self.keep, INT64)))
