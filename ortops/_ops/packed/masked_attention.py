"""Attention within each packed sequence, under a model's own mask and bias.

For each head, a query's context is the mean of its sequence's values, weighted by the softmax of
`(mask ? product : fill) + bias`, where `product` is `scale * dot(query, key)` plus the relative
terms. The mask and the bias stay as the padded model has them, and are read at the sequence, the
head, the query's position and the key's. So windows, causality and documents need no attribute.

Head `h` uses the keys and values of group `h // (H/G)`. A sink is one more score, with no value.
The relative terms, as in DeBERTa, are `query_table[query, h, relative_index[0, p, r]]` and
`key_table[key, h, relative_index[1, p, r]]`, for a query at position `p` and a key at `r`.

A key is dropped if `(mask ? 0 : fill) + bias` is -inf, or more than 1000 below that of another key
of the same query. Blocks of dropped keys cost nothing. A query with no key gets a context of 0.
NaN never spreads to another sequence; whether it spreads from a dropped key is left open.

Precision and repeatability are those of PackedAttention.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, Shape, fits
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import FLOAT, INT, Attribute
from ortops._ops.building import apply
from ortops._ops.operand import Operand
from ortops._ops.packed._attention_body import DROPPING_GAP, LOWEST, QUERY_BLOCK
from ortops._ops.packed._attention_rules import (
    by_head,
    check_attributes,
    check_reach,
    check_rows,
    softmax,
)
from ortops._ops.packed._masked_attention_body import GRID_SHAPE, portable
from ortops._ops.spec import BOOL, INT64, Op, Port

_REAL = ir.DataType.FLOAT


def _shapes(
    query: Operand,
    key: Operand,
    value: Operand,
    offsets: Operand,
    positions: Operand | None,
    mask: Operand | None,
    bias: Operand | None,
    sink: Operand | None,
    relative_index: Operand | None,
    query_table: Operand | None,
    key_table: Operand | None,
    num_heads: int,
    scale: float,
    kv_num_heads: int,
    fill: float,
) -> Sequence[Shape | None]:
    check_attributes(num_heads, scale)
    if kv_num_heads < 1 or num_heads % kv_num_heads:
        raise ValueError(f"kv_num_heads is {kv_num_heads}, but must divide num_heads ({num_heads})")
    if not fill < math.inf:
        raise ValueError("fill must be finite or -inf")
    batch, rows, columns = check_rows(query, key, value, offsets, num_heads, kv_num_heads)
    if positions:
        (rows,) = positions.require_shape((rows,))
    for grid in filter(None, (mask, bias)):
        *others, steps = grid.require_rank(4)
        for size, full in zip(others, (batch, num_heads, steps), strict=True):
            if size != 1 and not fits((size,), (full,)):
                grid.fail_shape(f"be {GRID_SHAPE}")
        check_reach(grid, steps, offsets, positions)
    if sink:
        sink.require_shape((num_heads,))
    if relative_index:
        shape = relative_index.require_rank(3)
        if not fits(shape, (2, shape[2], shape[2])):
            relative_index.fail_shape("be [2,T,T]")
        check_reach(relative_index, shape[2], offsets, positions)
    for plane, table in enumerate((query_table, key_table)):
        if table:
            _check_table(table, (rows, num_heads), relative_index, plane)
    return [(rows, columns)]


def _check_table(table: Operand, heads: tuple[Dim, Dim], index: Operand | None, plane: int) -> None:
    if not index:
        raise ValueError(f"{table.name} is given, but relative_index is not")
    columns = table.require_rank(3)[2]
    table.require_shape((*heads, columns))
    if index.value is None or not isinstance(columns, int):
        return
    picks = index.value[plane]
    for query, key in np.argwhere((picks < 0) | (picks >= columns)):
        raise ValueError(
            f"relative_index[{plane},{query},{key}] is {picks[query, key]}, "
            f"but {table.name} has {columns} columns"
        )


def _reference(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    offsets: np.ndarray,
    positions: np.ndarray | None,
    mask: np.ndarray | None,
    bias: np.ndarray | None,
    sink: np.ndarray | None,
    relative_index: np.ndarray | None,
    query_table: np.ndarray | None,
    key_table: np.ndarray | None,
    num_heads: int,
    scale: float,
    kv_num_heads: int,
    fill: float,
) -> Sequence[np.ndarray]:
    def read(grid: np.ndarray, sequence: int, asking: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """[H|1, queries, keys]"""
        return grid[sequence % len(grid)][:, asking[:, None] % grid.shape[2], asked]

    group = num_heads // kv_num_heads
    scale = scale or (query.shape[1] // num_heads) ** -0.5
    sinks = np.full(num_heads, -np.inf) if sink is None else sink
    context = np.zeros((len(value), value.shape[1] * group), np.float32)
    for sequence, (begin, end) in enumerate(itertools.pairwise(offsets)):
        keys = by_head(key[begin:end], kv_num_heads).repeat(group, axis=0)
        values = by_head(value[begin:end], kv_num_heads).repeat(group, axis=0)
        places = np.arange(end - begin) if positions is None else positions[begin:end]
        for first in range(begin, end, QUERY_BLOCK):
            rows = np.arange(first, min(first + QUERY_BLOCK, end))
            pairs = places[rows - begin], places
            products = scale * by_head(query[rows], num_heads) @ keys.swapaxes(1, 2)
            if relative_index is not None:
                picks = read(relative_index[None], 0, *pairs)
                if query_table is not None:
                    products += query_table[rows[:, None], :, picks[0]].transpose(2, 0, 1)
                if key_table is not None:
                    products += key_table[np.arange(begin, end), :, picks[1]].transpose(2, 0, 1)
            shows = np.True_ if mask is None else read(mask, sequence, *pairs)
            terms = np.where(shows, np.zeros(products.shape, np.float32), np.float32(fill))
            if bias is not None:
                terms += read(bias, sequence, *pairs)
            floors = np.fmax.reduce(terms, axis=2, keepdims=True, initial=LOWEST) - DROPPING_GAP
            scores = np.where(shows, products, 0).astype(np.float32) + terms
            scores[terms < floors] = -np.inf
            sink_scores = np.broadcast_to(sinks[:, None, None], floors.shape)
            weights = softmax(np.concatenate([scores, sink_scores], axis=2))[..., :-1]
            context[rows] = np.hstack(list(weights @ values))
    return [context]


OP = Op(
    name="MaskedAttention",
    since_version=3,
    doc=__doc__,
    inputs=(
        Port("query", _REAL, "[N,H*d]. The heads lie side by side."),
        Port("key", _REAL, "[N,G*d]."),
        Port("value", _REAL, "[N,G*dv]."),
        Port("offsets", INT64, "[B+1]. Where each sequence starts: from 0, never falling, to N."),
        Port(
            "positions",
            INT64,
            "[N], each from 0 to T-1. If left out, each row's index in its sequence.",
            optional=True,
        ),
        Port("mask", BOOL, f"{GRID_SHAPE}. True where a query sees a key.", optional=True),
        Port("bias", _REAL, f"{GRID_SHAPE}.", optional=True),
        Port("sink", _REAL, "[H].", optional=True),
        Port("relative_index", INT64, "[2,T,T], each from 0 to R-1.", optional=True),
        Port("query_table", _REAL, "[N,H,R], and only with `relative_index`.", optional=True),
        Port("key_table", _REAL, "[N,H,R], and only with `relative_index`.", optional=True),
    ),
    outputs=(Port("context", _REAL, "[N,H*dv]."),),
    attributes=(
        Attribute("num_heads", INT, "H."),
        Attribute("scale", FLOAT, "Of the dot products. 0 means `1/sqrt(d)`.", default=0.0),
        Attribute("kv_num_heads", INT, "G, which divides H."),
        Attribute("fill", FLOAT, "What takes a masked product's place.", default=-math.inf),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=portable,
)


def masked_attention(
    g: Writer,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    offsets: Tensor,
    *,
    num_heads: int,
    kv_num_heads: int | None = None,
    scale: float = 0.0,
    fill: float = -math.inf,
    positions: Tensor | None = None,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    sink: Tensor | None = None,
    relative_index: Tensor | None = None,
    query_table: Tensor | None = None,
    key_table: Tensor | None = None,
) -> ir.Value:
    """Returns `context`. Without `kv_num_heads`, each head has keys and values of its own."""
    terms = [positions, mask, bias, sink, relative_index, query_table, key_table]
    (context,) = apply(
        g,
        OP,
        [query, key, value, offsets, *terms],
        num_heads=num_heads,
        kv_num_heads=num_heads if kv_num_heads is None else kv_num_heads,
        scale=float(scale),
        fill=float(fill),
    )
    return context
