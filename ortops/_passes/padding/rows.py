"""Writes the nodes that pack a token tensor into rows [N,F], and those that pad it again."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    arange,
    cast,
    column,
    flat,
    reduce,
    reshape,
    running_total,
    where_true,
)
from ortops._graph.writer import Tensor, Writer
from ortops._ops.building import as_flags
from ortops._ops.spec import INT64
from ortops._passes.padding.bound import Bound
from ortops._passes.padding.layout import Axis, B, Factor, Layout, T, fixed_size, is_fixed

ROWS = "ortops_rows"  # The name of N.


@dataclasses.dataclass(frozen=True)
class Masking:
    """What an attention adds to the scores of the keys that it should not see."""

    penalty: float
    in_empty_rows: float
    # It was told only how many keys there are, and takes those at the front.
    by_prefix: bool = False


class Steps:
    """Some steps of the batch, by their flags [B,T], as rows in order."""

    def __init__(self, g: Writer, flags: ir.Value) -> None:
        self._g = g
        self.flags = flags

    @functools.cached_property
    def cells(self) -> ir.Value:
        """Each row's place in the flattened batch."""
        return where_true(self._g, flat(self._g, self.flags))

    @functools.cached_property
    def _ones(self) -> ir.Value:
        return cast(self._g, self.flags, INT64)

    @functools.cached_property
    def counts(self) -> ir.Value:
        return reduce(self._g, "Sum", self._ones, 1)

    @functools.cached_property
    def offsets(self) -> ir.Value:
        return running_total(self._g, self.counts)

    @functools.cached_property
    def numbers(self) -> ir.Value:
        """[B,T]: each step's row, counted from 1, and 0 for a step that has none."""
        g = self._g
        so_far = reshape(g, g.op("CumSum", flat(g, self._ones), 0), g.op("Shape", self._ones))
        return g.op("Mul", so_far, self._ones)


class Rows:
    """`kept` are the steps that count. `live` are those that get a row, which may be a few more.

    `prefix` are the first steps of each sequence: as many as are kept, or as its lengths say.
    """

    def __init__(
        self,
        g: Writer,
        bound: Bound,
        step_count: Tensor | None,
        *,
        leading_steps: int,
        with_prefix: bool,
    ) -> None:
        """`step_count` is T, which lengths do not give.

        A head may read that many `leading_steps` of each sequence, kept or not.
        """
        self._g = g
        self.kept = Steps(g, _kept_flags(g, bound, step_count))
        shape = g.op("Shape", self.kept.flags)
        self._sizes = {B: g.op("Gather", shape, [0]), T: g.op("Gather", shape, [1])}
        self._time = arange(g, g.op("Gather", shape, 1))

        self.prefix = self.kept
        self._shown = self.kept.flags  # The steps for which a per-token output has a result.
        is_live = self.kept.flags
        if bound.lengths is not None:
            lengths = _length_column(g, bound.lengths)
            self.prefix = Steps(g, g.op("Less", self._time, lengths))
            # Where every key is masked, a step attends to the whole padded row.
            sees_whole_row = g.op("And", self._is_empty, g.op("Greater", lengths, 0))
            is_live = g.op("Or", is_live, g.op("Or", self.prefix.flags, sees_whole_row))
            self._shown = is_live
        elif with_prefix and not bound.is_lengths:
            self.prefix = Steps(g, g.op("Less", self._time, column(g, self.kept.counts)))
            is_live = g.op("Or", is_live, self.prefix.flags)
        if leading_steps:
            is_leading = g.op("Less", self._time, leading_steps)
            is_live = g.op("Or", is_live, g.op("Or", is_leading, self._is_empty))
        self.live = self.kept if is_live is self.kept.flags else Steps(g, is_live)
        self._key_biases: dict[Masking, ir.Value] = {}

    @functools.cached_property
    def _is_empty(self) -> ir.Value:
        """[B,1]"""
        return column(self._g, self._g.op("Equal", self.kept.counts, 0))

    @functools.cached_property
    def sequence(self) -> ir.Value:
        """Each row's."""
        return self._g.op("Div", self.live.cells, self._sizes[T])

    @functools.cached_property
    def position(self) -> ir.Value:
        g = self._g
        return g.op("Sub", self.live.cells, g.op("Mul", self.sequence, self._sizes[T]))

    def key_bias(self, masking: Masking) -> ir.Value | None:
        """[N], to hide the rows that are live but are no keys."""
        keys = self.prefix if masking.by_prefix else self.kept
        if keys is self.live:
            return None
        if masking not in self._key_biases:
            g = self._g
            penalty = g.op("Where", self._is_empty, masking.in_empty_rows, masking.penalty)
            self._key_biases[masking] = self._at_live(g.op("Where", keys.flags, 0.0, penalty))
        return self._key_biases[masking]

    def _at_live(self, by_step: ir.Value) -> ir.Value:
        return self._g.op("Gather", flat(self._g, by_step), self.live.cells)

    def size(self, axis: Axis) -> Tensor:
        """As a vector of one number."""
        size: Tensor = [fixed_size(axis)]
        if is_fixed(axis):
            return size
        first, *others = [self._sizes[factor] for factor in axis if isinstance(factor, str)]
        if fixed_size(axis) != 1:
            others.append(self._g.constant(size))  # type: ignore[arg-type]
        return functools.reduce(functools.partial(self._g.op, "Mul"), others, first)

    def _reshaped(self, x: ir.Value, axes: tuple[Axis, ...]) -> ir.Value:
        return reshape(self._g, x, *map(self.size, axes))

    def pack(self, x: ir.Value, layout: Layout) -> ir.Value:
        assert not layout.orders
        g = self._g
        order = layout.tokens_first
        if order != sorted(order):
            x = g.op("Transpose", self._reshaped(x, _one_each(layout.factors)), perm=order)
        return g.op("Gather", g.op("Reshape", x, [-1, layout.width]), self.live.cells)

    def pad(
        self,
        rows: ir.Value,
        layout: Layout,
        *,
        as_output: bool = False,
        filler: np.ndarray | None = None,
    ) -> ir.Value:
        """With zeros, or the row `filler`, at the steps that have no result."""
        g = self._g
        numbers = self.live.numbers
        if as_output and self.live.flags is not self._shown:
            numbers = g.op("Mul", numbers, cast(g, self._shown, INT64))
        for indexes in layout.orders:
            numbers = g.op("Gather", numbers, indexes)
        if filler is None:
            filler = _zeros(rows, layout.width)
        x = self._rows_or(filler, rows, numbers)

        order = layout.tokens_first
        if order != sorted(order):
            x = self._reshaped(x, _one_each([layout.factors[at] for at in order]))
            x = g.op("Transpose", x, perm=np.argsort(order).tolist())
        elif layout.axes == ((B,), (T,), (layout.width,)):
            return x
        return self._reshaped(x, layout.axes)

    def narrow(self, rows: ir.Value, steps: Steps) -> ir.Value:
        """From the live rows to those of `steps`."""
        if steps is self.live:
            return rows
        return self._g.op("Gather", rows, where_true(self._g, self._at_live(steps.flags)))

    def widen(self, rows: ir.Value, width: int, steps: Steps) -> ir.Value:
        """And back, with zeros in the others."""
        if steps is self.live:
            return rows
        return self._rows_or(_zeros(rows, width), rows, self._at_live(steps.numbers))

    def _rows_or(self, filler: np.ndarray, rows: ir.Value, numbers: ir.Value) -> ir.Value:
        return self._g.op("Gather", self._g.op("Concat", filler[None], rows, axis=0), numbers)


def _kept_flags(g: Writer, bound: Bound, step_count: Tensor | None) -> ir.Value:
    """[B,T]"""
    if bound.is_lengths:
        assert step_count is not None
        lengths = _length_column(g, bound.value)
        return g.op("Less", arange(g, step_count), lengths)
    mask = as_flags(g, bound.value, "mask")
    assert mask is not None
    return g.op("Transpose", mask) if bound.time_major else mask


def _length_column(g: Writer, lengths: ir.Value) -> ir.Value:
    """As int64 [B,1], whatever their type and shape."""
    return column(g, flat(g, cast(g, lengths, INT64)))


def _zeros(rows: ir.Value, width: int) -> np.ndarray:
    assert rows.dtype is not None
    return np.zeros(width, rows.dtype.numpy())


def _one_each(factors: list[Factor]) -> tuple[Axis, ...]:
    return tuple((factor,) for factor in factors)
