"""PackedAttention in standard ops, and the parts that MaskedAttention shares.

Each sequence's queries are cut into blocks of one size, and a Loop takes each block to the keys of
its sequence. So no key is padded, and only one block's scores exist at a time. A block that passes
the end of its sequence repeats the last query, and those results are left out afterwards.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    arange,
    cast,
    column,
    differs,
    flat,
    join,
    largest,
    loop,
    outside,
    part,
    reduce,
    reshape,
    running_total,
    where_true,
)
from ortops._graph.writer import Fragment, Writer
from ortops._ops.body import Body
from ortops._ops.common.kept_steps import KeptSteps
from ortops._ops.spec import Bounds

LOWEST = np.finfo(np.float32).min
QUERY_BLOCK = 64
DROPPING_GAP = np.float32(1000)
# The logarithm of a weight that counts as 0. Some runtimes' Exp never gets there.
_NEGLIGIBLE = -69.0
_REAL = ir.DataType.FLOAT


@dataclasses.dataclass(frozen=True)
class Block:
    """Some queries of a sequence, whose rows go from `begin` up to `end`."""

    sequence: ir.Value
    begin: ir.Value
    end: ir.Value
    queries: ir.Value  # The numbers of their rows.


@dataclasses.dataclass(frozen=True)
class _Inputs:
    """Checked, with the heads on an axis of their own: [N,H,size]."""

    query: ir.Value  # Scaled.
    key: ir.Value
    value: ir.Value
    key_bias: ir.Value | None
    bias: ir.Value | None
    positions: ir.Value

    def attend(self, g: Writer, block: Block) -> ir.Value:
        queries = block.queries
        keys = g.op("Range", block.begin, block.end, 1)

        def pick(matrix: ir.Value, rows: ir.Value, order: list[int]) -> ir.Value:
            return g.op("Transpose", g.op("Gather", matrix, rows), perm=order)

        left = pick(self.query, queries, [1, 0, 2])
        scores = g.op("MatMul", left, pick(self.key, keys, [1, 2, 0]))
        if self.bias is not None:
            bias = g.op("Gather", self.bias, g.op("Gather", self.positions, queries), axis=1)
            bias = g.op("Gather", bias, g.op("Gather", self.positions, keys), axis=2)
            scores = g.op("Add", scores, bias)
        if self.key_bias is not None:
            scores = g.op("Add", scores, g.op("Gather", self.key_bias, keys))

        top = g.op("Max", reduce(g, "Max", scores, 2, keepdims=True), LOWEST)
        below = g.op("Sub", scores, top)
        counts = cast(g, g.op("Greater", below, _NEGLIGIBLE), _REAL)
        weights = g.op("Mul", g.op("Exp", below), counts)
        # The best key weighs 1, so the total is less only where every key is dropped.
        total = g.op("Max", reduce(g, "Sum", weights, 2, keepdims=True), 1.0)
        sums = g.op("MatMul", weights, pick(self.value, keys, [1, 0, 2]))
        return g.op("Transpose", g.op("Div", sums, total), perm=[1, 0, 2])


def portable(
    body: Body,
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    offsets: ir.Value,
    key_bias: ir.Value | None,
    bias: ir.Value | None,
    positions: ir.Value | None,
    num_heads: int,
    scale: float,
) -> Sequence[ir.Value]:
    g = body.g
    rows, key_columns = checked_sizes(body, query, "query", num_heads)
    _, value_columns = checked_sizes(body, value, "value", num_heads)
    kept = KeptSteps(body, flat(g, rows), Bounds(offsets=offsets))
    body.require_shape(key, "key", [rows, key_columns], "[N,H*d]")
    body.require_shape(value, "value", [rows, value_columns], "[N,H*dv]")
    if key_bias is not None:
        body.require_shape(key_bias, "key_bias", [rows], "[N]")
    if bias is not None:
        size = _checked_bias_size(body, bias, num_heads)
        if positions is not None:
            body.require_shape(positions, "positions", [rows], "[N]")
        require_reach(body, kept, positions, size, "P")
    rows = body.checked(rows)

    def by_head(matrix: ir.Value, columns: ir.Value) -> ir.Value:
        return reshape(g, matrix, rows, num_heads, g.op("Div", columns, num_heads))

    key_size = cast(g, g.op("Div", key_columns, num_heads), _REAL)
    factor = scale or g.op("Reciprocal", g.op("Sqrt", key_size))
    inputs = _Inputs(
        query=g.op("Mul", by_head(query, key_columns), factor),
        key=by_head(key, key_columns),
        value=by_head(value, value_columns),
        key_bias=key_bias,
        bias=bias,
        positions=kept.position if positions is None else positions,
    )
    return [attend_in_blocks(g, inputs.attend, kept, value_columns)]


def require_reach(
    body: Body, kept: KeptSteps, positions: ir.Value | None, size: ir.Value, letter: str
) -> None:
    """Every row has a place among `size` positions."""
    g = body.g
    if positions is None:
        too_long = g.op("GreaterOrEqual", kept.position, size)
        body.refuse(too_long, f"no sequence may be longer than {letter}")
    else:
        is_outside = outside(g, positions, 0, g.op("Sub", size, 1))
        body.refuse(is_outside, f"positions must be from 0 to {letter}-1")


def checked_sizes(
    body: Body, matrix: ir.Value, name: str, heads: int, attribute: str = "num_heads"
) -> tuple[ir.Value, ir.Value]:
    """Returns the numbers of rows and columns."""
    g = body.g
    shape = body.require_rank(matrix, name, 2)
    columns = g.op("Gather", shape, 1)
    is_uneven = differs(g, g.op("Mod", columns, heads), 0)
    bad = g.op("Or", g.op("Equal", columns, 0), is_uneven)
    body.refuse_scalar(bad, f"{name} must have a positive multiple of {attribute} columns")
    return g.op("Gather", shape, 0), columns


def _checked_bias_size(body: Body, bias: ir.Value, heads: int) -> ir.Value:
    """Returns P."""
    g = body.g
    shape = body.require_rank(bias, "bias", 3)
    size = g.op("Gather", shape, 1)
    is_shared = g.op("Equal", g.op("Gather", shape, 0), 1)
    expected = join(g, g.op("Where", is_shared, 1, heads), size, size)
    body.refuse(differs(g, shape, expected), "bias must have shape [H,P,P] or [1,P,P]")
    return size


def attend_in_blocks(
    g: Fragment, attend: Callable[[Writer, Block], ir.Value], kept: KeptSteps, columns: ir.Value
) -> ir.Value:
    """`attend` gives a block's contexts, as [queries,H,dv]."""
    longest = g.op("Add", largest(g, kept.position, 0), 1)
    block_size = g.op("Min", longest, QUERY_BLOCK)
    place_in_block = g.op("Mod", kept.position, block_size)
    starts_block = g.op("Equal", place_in_block, 0)
    first_rows = where_true(g, starts_block)
    sequences = g.op("Gather", kept.sequence, first_rows)
    block_count = g.op("Size", first_rows)
    begins = g.op("Gather", kept.offsets, sequences)
    ends = g.op("Gather", kept.offsets, g.op("Add", sequences, 1))
    queries = g.op("Add", column(g, first_rows), arange(g, block_size))
    queries = g.op("Min", queries, column(g, g.op("Sub", ends, 1)))

    def turn(g: Writer, number: ir.Value) -> ir.Value:
        fields = (g.op("Gather", each, number) for each in (sequences, begins, ends, queries))
        return attend(g, Block(*fields))

    blocks = loop(g, block_count, turn, Kind(_REAL, 3))
    contexts = reshape(g, blocks, g.op("Mul", block_count, block_size), columns)
    block_of_row = g.op("Sub", part(g, running_total(g, starts_block), 1), 1)
    places = g.op("Add", g.op("Mul", block_of_row, block_size), place_in_block)
    return g.op("Gather", contexts, places)
