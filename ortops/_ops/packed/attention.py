"""Multi-head attention within each packed sequence.

For each head, a query's context is the mean of its sequence's values, weighted by the softmax of
`(scale * dot(query, key) + bias[head, query's position, key's position]) + key_bias[key]`.

The additions are in float and in that order. So a `key_bias` of the lowest float absorbs the score,
as BERT's additive mask does, and a sequence in which every key has it attends uniformly. A score of
-inf gives its key a weight of exactly 0, and a query with no other score gets a context of 0. NaN
is no error: it spreads as the formula says, even from a key of weight 0, but never to another
sequence.

Back ends and processors agree to rounding, not bit for bit: within 1e-5 of the largest value, for
scores up to about 10 in size, and in proportion for larger ones. On one processor the kernel gives
the same bits whatever the threads and the rest of the batch. Its memory is linear in the length.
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
from ortops._ops.common.bounds import check_bounds, check_longest
from ortops._ops.operand import Operand
from ortops._ops.packed._attention_body import LOWEST, QUERY_BLOCK, portable
from ortops._ops.spec import INT64, Bounds, Op, Port

_REAL = ir.DataType.FLOAT


def _shapes(
    query: Operand,
    key: Operand,
    value: Operand,
    offsets: Operand,
    key_bias: Operand | None,
    bias: Operand | None,
    positions: Operand | None,
    num_heads: int,
    scale: float,
) -> Sequence[Shape | None]:
    if num_heads < 1:
        raise ValueError(f"num_heads is {num_heads}, but must be 1 or more")
    if not math.isfinite(scale):
        raise ValueError("scale must be finite")
    rows, key_columns = _check_heads(query, num_heads)
    _, value_columns = _check_heads(value, num_heads)
    _, steps = check_bounds(query, (rows,), Bounds(offsets=offsets))
    assert steps is not None
    rows, _ = key.require_shape((*steps, key_columns))
    _check_heads(key, num_heads)
    rows, _ = value.require_shape((rows, value_columns))
    if key_bias:
        (rows,) = key_bias.require_shape((rows,))
    if positions and not bias:
        raise ValueError("positions is given, but bias is not")
    if bias:
        size = _check_bias(bias, num_heads)
        if positions:
            (rows,) = positions.require_shape((rows,))
            positions.require_indexes(size, f"bias has {size} positions")
        else:
            check_longest(offsets, size, f"bias has {size} positions")
    return [(rows, value_columns)]


def _check_heads(matrix: Operand, heads: int) -> Shape:
    """Returns the shape."""
    rows, columns = matrix.require_rank(2)
    if isinstance(columns, int) and (columns == 0 or columns % heads):
        matrix.fail_shape(f"have a positive multiple of num_heads ({heads}) columns")
    return rows, columns


def _check_bias(bias: Operand, heads: int) -> Dim:
    """Returns P."""
    shape = bias.require_rank(3)
    size = shape[1] if isinstance(shape[1], int) else shape[2]
    if not any(fits(shape, (count, size, size)) for count in (heads, 1)):
        bias.fail_shape(f"be [{heads},P,P] or [1,P,P]")
    return size


def _reference(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    offsets: np.ndarray,
    key_bias: np.ndarray | None,
    bias: np.ndarray | None,
    positions: np.ndarray | None,
    num_heads: int,
    scale: float,
) -> Sequence[np.ndarray]:
    def by_head(rows: np.ndarray) -> np.ndarray:
        """[H, rows, size]"""
        return np.stack(np.split(rows.astype(np.float64), num_heads, axis=1))

    scale = scale or (query.shape[1] // num_heads) ** -0.5
    context = np.zeros_like(value)
    for begin, end in itertools.pairwise(offsets):
        keys = by_head(key[begin:end])
        values = by_head(value[begin:end])
        places = np.arange(end - begin) if positions is None else positions[begin:end]
        for first in range(begin, end, QUERY_BLOCK):
            rows = np.arange(first, min(first + QUERY_BLOCK, end))
            scores = (scale * by_head(query[rows]) @ keys.swapaxes(1, 2)).astype(np.float32)
            if bias is not None:
                scores += bias[:, places[rows - begin, None], places]
            if key_bias is not None:
                scores += key_bias[begin:end]
            context[rows] = np.hstack(list(_softmax(scores) @ values))
    return [context]


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Along the last axis. All 0 where every score is -inf."""
    top = scores.max(axis=-1, keepdims=True, initial=LOWEST)
    weights = np.exp(scores.astype(np.float64) - top)
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)


OP = Op(
    name="PackedAttention",
    since_version=2,
    doc=__doc__,
    inputs=(
        Port("query", _REAL, "[N,H*d]. The heads lie side by side."),
        Port("key", _REAL, "[N,H*d]."),
        Port("value", _REAL, "[N,H*dv]."),
        Port("offsets", INT64, "[B+1]. Where each sequence starts: from 0, never falling, to N."),
        Port("key_bias", _REAL, "[N]. Added to every score of that key.", optional=True),
        Port(
            "bias",
            _REAL,
            "[H,P,P], or [1,P,P] for all heads: by the query's position, then the key's.",
            optional=True,
        ),
        Port(
            "positions",
            INT64,
            "[N], each from 0 to P-1, and only with `bias`. "
            "If left out, each row's index in its sequence.",
            optional=True,
        ),
    ),
    outputs=(Port("context", _REAL, "[N,H*dv]."),),
    attributes=(
        Attribute("num_heads", INT, "H."),
        Attribute("scale", FLOAT, "Of the dot products. 0 means `1/sqrt(d)`.", default=0.0),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=portable,
)


def packed_attention(
    g: Writer,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    offsets: Tensor,
    *,
    num_heads: int,
    scale: float = 0.0,
    key_bias: Tensor | None = None,
    bias: Tensor | None = None,
    positions: Tensor | None = None,
) -> ir.Value:
    """Returns `context`."""
    inputs = [query, key, value, offsets, key_bias, bias, positions]
    (context,) = apply(g, OP, inputs, num_heads=num_heads, scale=float(scale))
    return context
