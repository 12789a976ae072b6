"""Writes MaskedAttention, for any way in which a model may spell attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.writer import Tensor
from ortops._ops.building import write_op
from ortops._ops.packed.masked_attention import OP
from ortops._passes.padding.plan import Facts, NoPlanError, Packing
from ortops._passes.padding.scores import Relative, Scores

ATTENTION = "attention"
HAS_NO_MASK = "its attention has no mask, and so takes the padding for tokens"


def terms_of(scores: Scores, facts: Facts) -> ir.Value | None:
    """What decides which keys each query reads."""
    if scores.bias is None and not facts.as_if_alone:
        raise NoPlanError(HAS_NO_MASK)
    return scores.bias


def attend(
    packing: Packing,
    matrices: Sequence[ir.Value],
    scores: Scores,
    heads: tuple[int, int],
    scale: Tensor,
    sink: ir.Value | None = None,
) -> ir.Value:
    """`matrices` are the packed queries, keys and values, and `heads` counts the first two's."""
    g = packing.live.g
    query, key, value = matrices
    if not isinstance(scale, float) or not math.isfinite(scale):
        query = g.op("Mul", query, scale)
        scale = 1.0

    tables: list[ir.Value | None] = [None, None]
    planes: dict[bool, ir.Value] = {}
    for part, factor in scores.parts.items():
        if isinstance(part, Relative):
            table = packing.rows(part.table, [heads[0], part.columns])
            tables[part.is_of_key] = g.op("Mul", table, factor)
            # GatherElements counts a negative index from the end.
            is_negative = g.op("Less", part.picks, 0)
            from_end = g.op("Add", part.picks, part.columns)
            planes[part.is_of_key] = g.op("Where", is_negative, from_end, part.picks)
    index = None
    if planes:
        index = g.op("Concat", planes[min(planes)], planes[max(planes)], axis=0)

    live = packing.live
    terms = [live.positions, scores.shows, scores.bias, sink, index, *tables]
    inputs = [query, key, value, live.offsets, *terms]
    options = {"num_heads": heads[0], "kv_num_heads": heads[1], "scale": scale, "fill": 0.0}
    return write_op(g, OP, inputs, **options)[0]
