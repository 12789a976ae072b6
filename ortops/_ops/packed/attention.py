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
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, Shape, fits
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import FLOAT, INT, Attribute
from ortops._ops.building import apply
from ortops._ops.operand import Operand
from ortops._ops.packed._attention_body import QUERY_BLOCK, portable
from ortops._ops.packed._attention_rules import (
    by_head,
    check_attributes,
    check_reach,
    check_rows,
    softmax,
)
from ortops._ops.spec import INT64, Op, Port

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
    check_attributes(num_heads, scale)
    _, rows, value_columns = check_rows(query, key, value, offsets, num_heads, num_heads)
    if key_bias:
        (rows,) = key_bias.require_shape((rows,))
    if positions and not bias:
        raise ValueError("positions is given, but bias is not")
    if bias:
        size = _check_bias(bias, num_heads)
        if positions:
            (rows,) = positions.require_shape((rows,))
        check_reach(bias, size, offsets, positions)
    return [(rows, value_columns)]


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
    scale = scale or (query.shape[1] // num_heads) ** -0.5
    context = np.zeros_like(value)
    for begin, end in itertools.pairwise(offsets):
        keys = by_head(key[begin:end], num_heads)
        values = by_head(value[begin:end], num_heads)
        places = np.arange(end - begin) if positions is None else positions[begin:end]
        for first in range(begin, end, QUERY_BLOCK):
            rows = np.arange(first, min(first + QUERY_BLOCK, end))
            queries = scale * by_head(query[rows], num_heads)
            scores = (queries @ keys.swapaxes(1, 2)).astype(np.float32)
            if bias is not None:
                scores += bias[:, places[rows - begin, None], places]
            if key_bias is not None:
                scores += key_bias[begin:end]
            context[rows] = np.hstack(list(softmax(scores) @ values))
    return [context]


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
