"""Writes the nodes that pack a token tensor into rows, and those that pad it again."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, flat, reduce, running_total, where_true
from ortops._ops.spec import INT64
from ortops._passes.padding.grid import Grid
from ortops._passes.padding.layout import Layout
from ortops._passes.padding.sizes import B, T


@dataclasses.dataclass(frozen=True)
class Rows:
    """Some steps of the batch, by their flags [B,T], as rows in order."""

    g: Grid
    flags: ir.Value

    @property
    def cells(self) -> ir.Value:
        """Each row's place in the flattened batch."""
        return where_true(self.g, flat(self.g, self.flags))

    @property
    def sequences(self) -> ir.Value:
        # Even with nothing to divide, a divisor of 0 is an error.
        return self.g.op("Div", self.cells, self.g.op("Max", self.g.size(T), 1))

    @property
    def positions(self) -> ir.Value:
        return self.g.op("Sub", self.cells, self.g.op("Mul", self.sequences, self.g.size(T)))

    @property
    def offsets(self) -> ir.Value:
        return running_total(self.g, reduce(self.g, "Sum", cast(self.g, self.flags, INT64), 1))

    @property
    def numbers(self) -> ir.Value:
        """[B,T]: each step's row, counted from 1, and 0 for a step that has none."""
        g = self.g
        ones = cast(g, self.flags, INT64)
        return g.op("Mul", g.reshaped(g.op("CumSum", flat(g, ones), 0), (B, T)), ones)

    def pick(self, x: ir.Value, layout: Layout, dims: Sequence[int] | None = None) -> ir.Value:
        """[N, *dims] from a whole tensor, which has B or T or both."""
        g = self.g
        dims = layout.dims if dims is None else dims
        index = self.cells
        if B not in layout.factors:
            index = self.positions
        elif T not in layout.factors:
            index = self.sequences
        picked = g.op("Gather", g.op("Reshape", g.by_step(x, layout), [-1, *dims]), index)
        picked.type = x.type
        picked.shape = ir.Shape([None, *dims])
        return picked

    def pad(self, rows: ir.Value, layout: Layout, numbers: ir.Value | None = None) -> ir.Value:
        """With zeros at the other steps. `numbers` may choose other rows than their own."""
        padded = self.spread(rows, layout.width, self.numbers if numbers is None else numbers)
        return self.g.laid_out(padded, layout)

    def spread(self, rows: ir.Value, width: int, numbers: ir.Value) -> ir.Value:
        """The row for each number, and zeros for a 0."""
        g = self.g
        assert rows.dtype is not None
        zeros = np.zeros((1, width), rows.dtype.numpy())
        table = g.op("Concat", zeros, g.op("Reshape", rows, [-1, width]), axis=0)
        return g.op("Gather", table, numbers)

    def at_rows(self, by_step: ir.Value) -> ir.Value:
        """[N] from [B,T]."""
        return self.g.op("Gather", flat(self.g, by_step), self.cells)
