"""MaskedAttention in standard ops, a block of queries at a time.

A block meets the keys from the first that any of its queries keeps to the last, so a window costs
only its width.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    arange,
    cast,
    column,
    differs,
    flat,
    join,
    outside,
    part,
    reduce,
    reshape,
)
from ortops._graph.writer import Writer
from ortops._ops.body import Body
from ortops._ops.common.kept_steps import KeptSteps
from ortops._ops.packed._attention_body import (
    DROPPING_GAP,
    LOWEST,
    Block,
    attend_in_blocks,
    checked_sizes,
    require_reach,
)
from ortops._ops.spec import Bounds

GRID_SHAPE = "[B,H,T,T], with 1 allowed for any but the last"
_REAL = ir.DataType.FLOAT


class _Grid:
    """A tensor [B|1,H|1,T|1,T], as rows of T entries."""

    def __init__(self, g: Writer, grid: ir.Value, shape: ir.Value) -> None:
        self._batch, heads, self._queries, keys = (g.op("Gather", shape, axis) for axis in range(4))
        self._rows_of_sequence = g.op("Mul", heads, self._queries)
        self._rows = reshape(g, grid, g.op("Mul", self._batch, self._rows_of_sequence), keys)
        self._first_of_head = column(g, g.op("Mul", arange(g, heads), self._queries))

    def read(self, g: Writer, sequence: ir.Value, asking: ir.Value, asked: ir.Value) -> ir.Value:
        """At those positions, as [H|1, queries|1, keys]."""
        first = g.op("Mul", g.op("Mod", sequence, self._batch), self._rows_of_sequence)
        # Where all queries share a row, one is read.
        is_shared = g.op("Equal", self._queries, 1)
        queries = g.op("Where", is_shared, 1, g.op("Shape", asking))
        asking = g.op("Mod", g.op("Slice", asking, [0], queries), self._queries)
        numbers = g.op("Add", self._first_of_head, g.op("Add", asking, first))
        return g.op("Gather", g.op("Gather", self._rows, numbers), asked, axis=2)


@dataclasses.dataclass(frozen=True)
class _Inputs:
    heads: int
    key_heads: int
    query: ir.Value  # [H,N,d], and scaled.
    key: ir.Value  # [G,d,N]
    value: ir.Value  # [G,N,dv]
    positions: ir.Value
    mask: _Grid | None
    bias: _Grid | None
    fill: float
    sink: ir.Value | None  # [H,1,1]
    relative_index: _Grid | None
    query_table: ir.Value | None  # [H,N,R]
    key_table: ir.Value | None  # [H,R,N]

    def attend(self, g: Writer, block: Block) -> ir.Value:
        begin = column(g, block.begin)
        end = column(g, block.end)
        if self.mask is None and self.bias is None:
            return self._contexts(g, self._products(g, block, begin, end), begin, end)

        pairs = self._pairs(g, block, begin, end)
        shows = self.mask and self.mask.read(g, *pairs)
        terms = self.bias.read(g, *pairs) if self.bias else g.constant(0.0)
        if shows:
            terms = g.op("Add", terms, g.op("Where", shows, 0.0, self.fill))
        best = reduce(g, "Max", terms, 2, keepdims=True)
        is_dropped = g.op("Less", terms, g.op("Max", g.op("Sub", best, DROPPING_GAP), LOWEST))
        terms = g.op("Where", is_dropped, -math.inf, terms)

        first, last = _reach(g, is_dropped)
        begin, end = (g.op("Add", begin, each) for each in (first, last))
        products = self._products(g, block, begin, end)
        if shows and self.fill != -math.inf:
            products = g.op("Where", g.op("Slice", shows, first, last, [2]), products, 0.0)
        scores = g.op("Add", products, g.op("Slice", terms, first, last, [2]))
        has_no_key = g.op("Transpose", g.op("Less", best, LOWEST), perm=[1, 0, 2])
        return g.op("Where", has_no_key, 0.0, self._contexts(g, scores, begin, end))

    def _pairs(
        self, g: Writer, block: Block, begin: ir.Value, end: ir.Value
    ) -> tuple[ir.Value, ir.Value, ir.Value]:
        asking = g.op("Gather", self.positions, block.queries)
        return block.sequence, asking, g.op("Slice", self.positions, begin, end)

    def _by_group(self, g: Writer, left: ir.Value, right: ir.Value) -> ir.Value:
        """[H,m,k] times [G,k,n]."""
        if self.heads == self.key_heads:
            return g.op("MatMul", left, right)
        product = g.op("MatMul", g.op("Reshape", left, [self.key_heads, -1, 0]), right)
        return g.op("Reshape", product, [self.heads, -1, 0])

    def _products(self, g: Writer, block: Block, begin: ir.Value, end: ir.Value) -> ir.Value:
        queries = g.op("Gather", self.query, block.queries, axis=1)
        products = self._by_group(g, queries, g.op("Slice", self.key, begin, end, [2]))
        if self.relative_index is None:
            return products
        planes = self.relative_index.read(g, *self._pairs(g, block, begin, end))

        def add_picks(table: ir.Value, plane: int, axis: int) -> ir.Value:
            picks = g.op("Expand", g.op("Gather", planes, plane), g.op("Shape", products))
            return g.op("Add", products, g.op("GatherElements", table, picks, axis=axis))

        if self.query_table is not None:
            products = add_picks(g.op("Gather", self.query_table, block.queries, axis=1), 0, 2)
        if self.key_table is not None:
            products = add_picks(g.op("Slice", self.key_table, begin, end, [2]), 1, 1)
        return products

    def _contexts(self, g: Writer, scores: ir.Value, begin: ir.Value, end: ir.Value) -> ir.Value:
        if self.sink is None:
            weights = g.op("Softmax", scores, axis=-1)
        else:
            sinks = g.op("Expand", self.sink, join(g, part(g, g.op("Shape", scores), 0, 2), 1))
            weights = g.op("Softmax", g.op("Concat", scores, sinks, axis=2), axis=-1)
            weights = g.op("Slice", weights, [0], [-1], [2])
        contexts = self._by_group(g, weights, g.op("Slice", self.value, begin, end, [1]))
        return g.op("Transpose", contexts, perm=[1, 0, 2])


def _reach(g: Writer, is_dropped: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The first key that some query keeps, and the end of those. All keys, if it keeps none."""
    by_key = g.op("Flatten", cast(g, is_dropped, _REAL), axis=2)
    is_unseen = reduce(g, "Min", by_key, 0)
    last = g.op("ArgMin", is_unseen, select_last_index=1)
    return g.op("ArgMin", is_unseen), g.op("Add", last, 1)


def portable(
    body: Body,
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    offsets: ir.Value,
    positions: ir.Value | None,
    mask: ir.Value | None,
    bias: ir.Value | None,
    sink: ir.Value | None,
    relative_index: ir.Value | None,
    query_table: ir.Value | None,
    key_table: ir.Value | None,
    num_heads: int,
    scale: float,
    kv_num_heads: int,
    fill: float,
) -> Sequence[ir.Value]:
    g = body.g
    # What all the layers of a model share is checked first, so that a runtime does it once.
    name, counted, rank = ("query", query, 2) if positions is None else ("positions", positions, 1)
    rows = g.op("Gather", body.require_rank(counted, name, rank), 0)
    kept = KeptSteps(body, flat(g, rows), Bounds(offsets=offsets))

    def checked_grid(grid: ir.Value | None, name: str) -> _Grid | None:
        if grid is None:
            return None
        shape = body.require_rank(grid, name, 4)
        steps = g.op("Gather", shape, 3)
        full = join(g, kept.batch, num_heads, steps, steps)
        is_wrong = g.op("And", differs(g, shape, full), differs(g, shape, 1))
        body.refuse(is_wrong, f"{name} must have shape {GRID_SHAPE}")
        require_reach(body, kept, positions, steps, "T")
        return _Grid(g, grid, body.checked(shape))

    masks = checked_grid(mask, "mask")
    biases = checked_grid(bias, "bias")
    of_keys = "num_heads" if kv_num_heads == num_heads else "kv_num_heads"
    query_rows, query_columns = checked_sizes(body, query, "query", num_heads)
    body.refuse_scalar(differs(g, query_rows, rows), "positions must have shape [N]")
    _, value_columns = checked_sizes(body, value, "value", kv_num_heads, of_keys)
    key_size = g.op("Div", query_columns, num_heads)
    value_size = g.op("Div", value_columns, kv_num_heads)
    body.require_shape(key, "key", [rows, g.op("Mul", key_size, kv_num_heads)], "[N,G*d]")
    body.require_shape(value, "value", [rows, value_columns], "[N,G*dv]")
    if sink is not None:
        body.require_shape(sink, "sink", [num_heads], "[H]")
    planes = None
    if relative_index is not None:
        steps = g.op("Gather", body.require_rank(relative_index, "relative_index", 3), 2)
        body.require_shape(relative_index, "relative_index", [2, steps, steps], "[2,T,T]")
        require_reach(body, kept, positions, steps, "T")
        for plane, (name, table) in enumerate({"query": query_table, "key": key_table}.items()):
            if table is not None:
                columns = g.op("Gather", body.require_rank(table, f"{name}_table", 3), 2)
                body.require_shape(table, f"{name}_table", [rows, num_heads, columns], "[N,H,R]")
                picks = g.op("Gather", relative_index, plane)
                is_outside = outside(g, picks, 0, g.op("Sub", columns, 1))
                body.refuse(is_outside, "relative_index must be from 0 to R-1")
        planes = _Grid(g, relative_index, body.checked(join(g, 1, 2, steps, steps)))
    rows = body.checked(rows)

    def arranged(x: ir.Value, heads: int, size: ir.Value, order: list[int]) -> ir.Value:
        return g.op("Transpose", reshape(g, x, rows, heads, size), perm=order)

    def arranged_table(table: ir.Value | None, order: list[int]) -> ir.Value | None:
        return table and arranged(table, num_heads, part(g, g.op("Shape", table), 2), order)

    factor = scale or g.op("Reciprocal", g.op("Sqrt", cast(g, key_size, _REAL)))
    inputs = _Inputs(
        heads=num_heads,
        key_heads=kv_num_heads,
        query=g.op("Mul", arranged(query, num_heads, key_size, [1, 0, 2]), factor),
        key=arranged(key, kv_num_heads, key_size, [1, 2, 0]),
        value=arranged(value, kv_num_heads, value_size, [1, 0, 2]),
        positions=kept.position if positions is None else positions,
        mask=masks,
        bias=biases,
        fill=fill,
        sink=sink and g.op("Reshape", sink, body.checked(g.constant(np.array([num_heads, 1, 1])))),
        relative_index=planes,
        query_table=arranged_table(query_table, [1, 0, 2]),
        key_table=arranged_table(key_table, [1, 2, 0]),
    )
    return [attend_in_blocks(g, inputs.attend, kept, g.op("Mul", value_size, num_heads))]
