"""Lengths, offsets and masks in standard ONNX ops."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.idioms import (
    arange,
    cast,
    column,
    differences,
    differs,
    flat,
    join,
    largest,
    outside,
    part,
    repeated,
    running_total,
    where_true,
)
from ortops._graph.writer import Writer
from ortops._ops.body import Body
from ortops._ops.common.limits import MAX_SEQUENCES
from ortops._ops.spec import INT64, Bounds


def checked_offsets(body: Body, offsets: ir.Value, rows: ir.Value) -> ir.Value:
    g = body.g
    size = body.require_rank(offsets, "offsets", 1)
    body.refuse(g.op("Equal", size, 0), "offsets must hold at least the leading 0")
    offsets = flat(g, body.checked(offsets))
    ends = g.op("Gather", offsets, [0, -1])
    body.refuse(differs(g, ends, join(g, 0, rows)), "offsets must start at 0 and end at N")
    falls = g.op("Less", part(g, offsets, 1), part(g, offsets, 0, -1))
    body.refuse(falls, "offsets must not fall")
    return flat(g, body.checked(offsets))


class KeptSteps:
    """Lists the kept steps of a batch in order: the `sequence` and `position` of each, and its
    `row`.

    Rows count through the whole input, of which there are `rows`. A cell is a place in the batch
    as it would be if padded, counted row by row.
    """

    def __init__(self, body: Body, shape: ir.Value, bounds: Bounds[ir.Value]) -> None:
        """`shape` is [B,T] or [N]."""
        g = body.g
        self._body = body
        self._is_packed = bounds.offsets is not None

        lengths = bounds.lengths
        steps = g.op("Gather", shape, -1)
        if bounds.offsets is not None:
            self.rows = steps
            lengths = differences(g, checked_offsets(body, bounds.offsets, self.rows))
            batch = g.op("Size", lengths)
            steps = largest(g, lengths, 0)
        else:
            batch = g.op("Gather", join(g, 1, shape), -2)  # 1 if the shape is [N].
            self.rows = g.op("Mul", batch, steps)
            if lengths is not None:
                body.require_shape(lengths, "lengths", [batch], "[B]")
                body.refuse(outside(g, lengths, 0, steps), "lengths must be from 0 to T")
        too_many = g.op("Greater", batch, MAX_SEQUENCES)
        body.refuse_scalar(too_many, f"the limit is {MAX_SEQUENCES} sequences")
        self.batch = body.checked(batch)

        self._keep = self._kept_cells(steps, lengths, bounds.mask)
        cell = body.checked(where_true(g, self._keep))
        divisor = g.op("Where", g.op("Equal", steps, 0), 1, steps)
        self.sequence = g.op("Div", cell, divisor)
        self.position = g.op("Sub", cell, g.op("Mul", self.sequence, steps))
        self.row = body.checked(arange(g, self.rows)) if self._is_packed else cell

        self._kept_before_cell = body.checked(running_total(g, self._keep))
        first_cells = g.op("Mul", arange(g, g.op("Add", self.batch, 1)), steps)
        self.offsets = g.op("Gather", self._kept_before_cell, first_cells)

    def _kept_cells(
        self, steps: ir.Value, lengths: ir.Value | None, mask: ir.Value | None
    ) -> ir.Value:
        body = self._body
        g = body.g
        if mask is not None:
            body.require_shape(mask, "mask", [self.batch, steps], "[B,T]")
            return flat(g, mask)
        lengths = (
            repeated(g, steps, flat(g, self.batch)) if lengths is None else body.checked(lengths)
        )
        # An empty batch may claim any number of steps.
        real_steps = g.op("Where", g.op("Equal", self.batch, 0), 0, steps)
        return flat(g, g.op("Less", arange(g, real_steps), column(g, flat(g, lengths))))

    def by_row(self, per_step: ir.Value, filler: ir.Value) -> ir.Value:
        """Spreads a vector over the kept steps out to all rows."""
        if self._is_packed:
            return per_step
        g = self._body.g
        # A kept row's step, counted from 1, and 0 for any other row.
        number = g.op("Mul", part(g, self._kept_before_cell, 1), cast(g, self._keep, INT64))
        return g.op("Gather", join(g, filler, per_step), number)


class StepGrid:
    """The batch laid out for Scan, as [T,B]: time first, and kept steps moved to the front.

    Scan cannot run over nothing, so the grid has at least one step and one sequence.
    """

    def __init__(self, g: Writer, kept: KeptSteps) -> None:
        self._g = g
        self._kept = kept
        self.width = largest(g, kept.batch, 1)
        self._columns = arange(g, self.width)
        self._begins = g.op("Gather", kept.offsets, self._columns)
        self._ends = g.op("Gather", join(g, part(g, kept.offsets, 1), 0), self._columns)
        self._lengths = g.op("Sub", self._ends, self._begins)
        self._time = column(g, arange(g, largest(g, self._lengths, 1)))
        self.live = g.op("Less", self._time, self._lengths)

    def steps(self, *, is_reverse: bool = False) -> ir.Value:
        """[T,B]: the kept step in each cell.

        Past a sequence's end it is -1, which picks a spare row that is put at the end.
        """
        g = self._g
        if is_reverse:
            step = g.op("Sub", g.op("Sub", self._ends, 1), self._time)
        else:
            step = g.op("Add", self._begins, self._time)
        return g.op("Where", self.live, step, -1)

    def _pick(self, values: ir.Value, time: ir.Value, sequence: ir.Value) -> ir.Value:
        g = self._g
        return g.op("Gather", g.op("Flatten", values, axis=2), self._cell(time, sequence))

    def _cell(self, time: ir.Value, sequence: ir.Value) -> ir.Value:
        return self._g.op("Add", self._g.op("Mul", time, self.width), sequence)
