"""Reads how a model makes an attention's scores, from the softmax back to queries and keys."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.writer import Tensor
from ortops._passes.padding import ops
from ortops._passes.padding.grid import REAL, Grid
from ortops._passes.padding.layout import Axis, Layout, fixed_size
from ortops._passes.padding.ops import given, made_by, op_of
from ortops._passes.padding.plan import Facts, NoPlanError
from ortops._passes.padding.sizes import B, Size, Sizes, T, product

ABSORBS = -1e15  # Adding a score to a number below this changes nothing.


class Relative(NamedTuple):
    """A token's table, read at the column that `picks` [1,T,T] gives for a query and a key."""

    table: ir.Value
    columns: int
    picks: ir.Value
    is_of_key: bool


@dataclasses.dataclass(frozen=True)
class Scores:
    """(shows ? the sum of the parts : 0) + bias, where those two are [B|1,H|1,T|1,T].

    A part is the product of queries and keys, or a relative term. Each comes with its factor.
    """

    parts: dict[ir.Node | Relative, Tensor]
    shows: ir.Value | None = None
    bias: ir.Value | None = None
    obstacle: ir.Node | None = None  # A node on the way to the parts that the kernel cannot do.

    def plus(self, g: Grid, term: ir.Value) -> Scores:
        return dataclasses.replace(self, bias=g.op("Add", self.bias, term) if self.bias else term)

    def where(self, g: Grid, shows: ir.Value, otherwise: Tensor) -> Scores:
        bias = g.op("Where", shows, self.bias or 0.0, otherwise)
        shows = g.op("And", self.shows, shows) if self.shows else shows
        return dataclasses.replace(self, shows=shows, bias=bias)

    def times(self, g: Grid, factor: float | ir.Value) -> Scores:
        parts = {part: times(g, own, factor) for part, own in self.parts.items()}
        bias = self.bias and g.op("Mul", self.bias, factor)
        return dataclasses.replace(self, parts=parts, bias=bias)


def times(g: Grid, first: Tensor, second: Tensor) -> Tensor:
    if isinstance(first, float) and isinstance(second, float):
        return first * second
    return g.op("Mul", first, second)


def is_rounding(node: ir.Node, facts: Facts) -> bool:
    """Quantising with one scale. It treats each element alone, and keeps a 0."""
    is_quantiser = op_of(node) in ("QuantizeLinear", "DequantizeLinear")
    return is_quantiser and facts.is_side(*node.inputs[1:]) and facts.shapes(node.inputs[1]) == ()


def scaling(node: ir.Node | None, facts: Facts) -> tuple[ir.Value, float | ir.Value] | None:
    """What a node multiplies by one number, and that number."""
    if node is None or op_of(node) not in ("Mul", "Div"):
        return None
    data, factor = given(node)
    if node.op_type == "Mul" and product(facts.shapes(data) or ()) == 1:
        data, factor = factor, data
    shape = facts.shapes(factor)
    keeps_shape = facts.shapes(data) == facts.shapes(node.outputs[0])
    if shape is None or product(shape) != 1 or not keeps_shape or not facts.is_side(factor):
        return None
    if number := facts.shapes.number(factor):
        return data, float(number if node.op_type == "Mul" else 1 / number)
    scalar = facts.g.reshaped(cast(facts.g, factor, REAL), ())
    return data, scalar if node.op_type == "Mul" else facts.g.op("Reciprocal", scalar)


class Tracer:
    """For tensors [..., T, T] whose first axes have the factors `leading`: B, and then heads."""

    def __init__(self, facts: Facts, leading: Axis) -> None:
        self._facts = facts
        self._g = facts.g
        self._leading = Layout((leading,))
        self.heads = fixed_size(leading)
        self.nodes: dict[ir.Node, None] = {}  # Those on the way, sorted.
        self.sources: dict[ir.Value, None] = {}  # The token tensors that they read.

    def is_of_pairs(self, value: ir.Value) -> bool:
        shape = self._facts.shapes(value) or ()
        return shape[-2:] == (T, T) and self._leading.reshaped(shape[:-2]) is not None

    def as_grid(self, term: ir.Value, full: Sizes) -> ir.Value:
        """A side value that broadcasts to the shape `full`, as [B|1,H|1,T|1,T]."""
        g = self._g
        own = self._facts.shapes(term)
        if own is None or len(own) > len(full) or not self._facts.is_side(term):
            raise NoPlanError("the mask or the bias of its attention depends on activations")
        shape = (1,) * (len(full) - len(own)) + own
        if any(size not in (1, whole) for size, whole in zip(shape, full, strict=True)):
            raise NoPlanError("the mask or the bias of its attention has a shape of its own")
        wanted = (*shape[:-1], T)
        firsts: dict[Size, Sizes] = {
            1: (1, 1),
            self.heads: (1, self.heads),
            B: (B, 1),
            B * self.heads: (B, self.heads),
        }
        if product(shape[:-2]) not in firsts:
            wanted = (*full[:-2], *wanted[-2:])
        if wanted != shape:
            term = g.op("Expand", term, g.sizes(wanted))
        result = (*firsts[product(wanted[:-2])], *wanted[-2:])
        return term if result == own else g.reshaped(term, result)

    def as_bias(self, term: ir.Value, full: Sizes) -> ir.Value:
        grid = self.as_grid(term, full)
        return grid if term.dtype == REAL else cast(self._g, grid, REAL)

    def trace(self, value: ir.Value, *, is_turned: bool = False) -> Scores:
        """`is_turned` if the queries lie along the last axis."""
        node = value.producer()
        if node is None or not self.is_of_pairs(value):
            raise NoPlanError("its weights are not those of an attention that can be followed")
        scores = self._trace(node, self._facts.shapes(value) or (), is_turned)
        self.nodes[node] = None
        return scores

    def _trace(self, node: ir.Node, shape: Sizes, is_turned: bool) -> Scores:
        facts = self._facts
        kind = op_of(node)
        first, *_ = given(node)
        if kind == "MatMul" and not is_turned:
            self._read_tokens(first, shape, steps_at=-2)
            self._read_tokens(given(node)[1], shape, steps_at=-1)
            return Scores({node: 1.0})
        if kind == "GatherElements" and facts.shapes.axes(node) == [len(shape) - 1]:
            return self._relative(node, shape, is_turned)
        order = list(node.attributes.get_ints("perm") or ()) if kind == "Transpose" else []
        if order == [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]:
            return self.trace(first, is_turned=not is_turned)
        if kind in ops.RESHAPES:
            return self.trace(first, is_turned=is_turned)
        if scaled := scaling(node, facts):
            return self.trace(scaled[0], is_turned=is_turned).times(self._g, scaled[1])
        if kind not in ops.ELEMENTWISE and not is_rounding(node, facts):
            raise NoPlanError(f"its attention's scores pass through {node.op_type}")
        traced = {
            value: self.trace(value, is_turned=is_turned)
            for value in given(node)
            if not facts.is_side(value)
        }
        combined = None if is_turned else self._combine(node, shape, traced)
        return combined or Scores({}, obstacle=node)

    def _combine(
        self, node: ir.Node, shape: Sizes, traced: dict[ir.Value, Scores]
    ) -> Scores | None:
        g = self._g
        inputs = given(node)
        sides = [value for value in inputs if value not in traced]
        if not traced:
            return None
        scores, *others = traced.values()
        if node.op_type == "Add" and others:
            (other,) = others
            if scores.shows or other.shows or scores.parts.keys() & other.parts.keys():
                return None
            both = Scores(
                scores.parts | other.parts, None, scores.bias, scores.obstacle or other.obstacle
            )
            return both.plus(g, other.bias) if other.bias else both
        if others or len(sides) != len(inputs) - 1:
            return None
        number = self._facts.shapes.number(sides[-1]) if sides else None
        if node.op_type == "Add":
            return scores if number == 0 else scores.plus(g, self.as_bias(sides[0], shape))
        if node.op_type == "Sub" and inputs[0] in traced:
            return scores.plus(g, g.op("Neg", self.as_bias(sides[0], shape)))
        if node.op_type == "Where" and inputs[0] not in traced:
            shows = self.as_grid(inputs[0], shape)
            shows = shows if inputs[1] in traced else g.op("Not", shows)
            return scores.where(g, shows, self.as_bias(sides[1], shape))
        if node.op_type == "Max" and len(sides) == 1 and number is not None and number < ABSORBS:
            bias = scores.bias and g.op("Max", scores.bias, np.float32(number))
            return dataclasses.replace(scores, bias=bias)
        if node.op_type == "Cast" and node.outputs[0].dtype == REAL:
            return dataclasses.replace(scores, obstacle=node)  # The mask still holds.
        return None

    def _read_tokens(self, value: ir.Value, full: Sizes, steps_at: int) -> None:
        if not heads_of(self._facts.layout(value), self._leading.reshaped(full[:-2]), steps_at):
            raise NoPlanError("its attention is not between the steps of each sequence")
        self.sources[value] = None

    def _relative(self, node: ir.Node, shape: Sizes, is_turned: bool) -> Scores:
        facts = self._facts
        table, index = given(node)
        if not facts.is_side(index):
            raise NoPlanError("its attention's relative positions depend on activations")
        source = made_by(table, "MatMul")
        if source and not facts.layout(table) and facts.is_side(source.inputs[1]):
            # The table's width depends on T, but each row is still one token's.
            self._read_tokens(given(source)[0], shape, steps_at=-2)
            self.nodes[source] = None
            return Scores({}, obstacle=node)
        self._read_tokens(table, shape, steps_at=-2)
        while repeat := made_by(index, "Expand", "Tile"):
            index = given(repeat)[0]
        of_index = facts.shapes(index) or ()
        if of_index[-2:] != (T, T) or product(of_index[:-2]) != 1:
            return Scores({}, obstacle=node)
        picks = self._g.reshaped(cast(self._g, index, ir.DataType.INT64), (1, T, T))
        picks = self._g.op("Transpose", picks, perm=[0, 2, 1]) if is_turned else picks
        columns = fixed_size((facts.shapes(table) or ())[-1:])
        return Scores({Relative(table, columns, picks, is_turned): 1.0})


def heads_of(layout: Layout | None, leading: Layout | None, steps_at: int) -> int | None:
    """How many heads a matrix [..., T, d] has, or with `steps_at` of -1, [..., d, T].

    Its first axes are `leading`, but the last of those may be 1, where heads share it.
    """
    if not layout or not leading or layout.order or layout.axes[steps_at] != (T,):
        return None
    own = layout.axes[:-2]
    if len(own) != len(leading.axes) or Layout(own).factors[:1] != (B,):
        return None
    count = max(at + 1 for at, axis in enumerate(own) if axis)
    return fixed_size(Layout(own).factors) if own[:count] == leading.axes[:count] else None
