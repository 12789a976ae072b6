"""Plans for attention that is spelt out: a product, terms, a softmax and another product."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import onnx_ir as ir

from ortops._passes.padding.layout import B, Layout, T, fixed_size, is_fixed
from ortops._passes.padding.plan import Facts, Plan
from ortops._passes.padding.score_terms import LOWEST, ScoreTerms

_CHANGE_NOTHING = ("Cast", "Identity", "Dropout", "Reshape", "Flatten")
_PRODUCTS = ("MatMul", "FusedMatMul")
_NO_CLAMP = -1e4  # A floor this low under the scores only keeps a mask from overflowing.


@dataclasses.dataclass(frozen=True)
class _ScorePath:
    """The way back from a softmax to the product of queries and keys."""

    product: ir.Node
    factor: float  # On the product.
    terms: tuple[Callable[[ScoreTerms], bool], ...]


def _softmax_behind(weights: ir.Value | None, facts: Facts) -> ir.Node | None:
    node = None if weights is None else weights.producer()
    if node is None or node.op_type == "Softmax":
        return node
    if node.op_type in _CHANGE_NOTHING:
        return _softmax_behind(node.inputs[0], facts)
    if node.op_type == "Mul" and facts.probes.scalar(node.inputs[1]) == 1:  # A mask of no heads.
        return _softmax_behind(node.inputs[0], facts)
    if node.op_type == "Where":  # torch writes 0 for the NaN of a query that has no key.
        condition, filler, rest = node.inputs
        test = None if condition is None else condition.producer()
        if test is not None and test.op_type == "IsNaN" and facts.probes.scalar(filler) == 0:
            return _softmax_behind(rest, facts)
    return None


def _trace(scores: ir.Value | None, factor: float, facts: Facts) -> _ScorePath | None:
    """`factor` is what the softmax's input has of these scores."""
    node = None if scores is None else scores.producer()
    if node is None or not facts.probes.depends_on_data(node.outputs[0]):
        return None
    if node.op_type in _PRODUCTS:
        return _ScorePath(node, factor * node.attributes.get_float("alpha", 1.0), ())
    if node.op_type in _CHANGE_NOTHING:
        return _trace(node.inputs[0], factor, facts)
    if node.op_type == "Where":
        return _trace_where(node, factor, facts)
    if len(node.inputs) != 2:
        return None

    for main, other in (node.inputs, node.inputs[::-1]):
        number = facts.probes.scalar(other)
        if node.op_type == "Mul" and number:
            return _trace(main, factor * number, facts)
        if node.op_type == "Div" and number and main is node.inputs[0]:
            return _trace(main, factor / number, facts)
        if node.op_type == "Max" and number is not None and number <= _NO_CLAMP:
            return _trace(main, factor, facts)
        if node.op_type == "Add" and other is not None and (found := _trace(main, factor, facts)):
            return _with_term(found, lambda terms, other=other: terms.add(other, factor))  # type: ignore[misc]
    return None


def _trace_where(node: ir.Node, factor: float, facts: Facts) -> _ScorePath | None:
    flags, if_true, if_false = node.inputs
    assert flags is not None
    hides_where_true = facts.probes.scalar(if_true) is not None
    filler = facts.probes.scalar(if_true if hides_where_true else if_false)
    found = _trace(if_false if hides_where_true else if_true, factor, facts)
    if found is None or filler is None or filler * factor > _NO_CLAMP:
        return None
    # Adding the lowest float leaves nothing of a score, as replacing it does.
    penalty = min(filler, LOWEST)
    return _with_term(found, lambda terms: terms.hide(flags, hides_where_true, penalty))


def _with_term(scores: _ScorePath, term: Callable[[ScoreTerms], bool]) -> _ScorePath:
    return dataclasses.replace(scores, terms=(*scores.terms, term))


def _without_scale(x: ir.Value, facts: Facts) -> tuple[ir.Value, float]:
    """The op scales at no cost."""
    node = x.producer()
    if node is not None and node.op_type in ("Mul", "Div") and node in facts.plans:
        data, scale = node.inputs
        if data is not None and (number := facts.probes.scalar(scale)):
            return data, number if node.op_type == "Mul" else 1 / number
    return x, 1.0


def _heads(layout: Layout | None, time_axis: int) -> int | None:
    """H, if the layout is [B,H,T,d] or, with the time last, [B,H,d,T]. B and H may be one axis."""
    if layout is None or layout.orders or len(layout.axes) < 3:
        return None
    head_axis = -1 if time_axis == -2 else -2
    leading = [factor for axis in layout.axes[:-2] for factor in axis]
    if layout.axes[time_axis] != (T,) or not is_fixed(layout.axes[head_axis]) or leading[0] != B:
        return None
    return fixed_size(tuple(leading))


def _attention(node: ir.Node, facts: Facts) -> Plan | None:
    """`node` is the product of the weights and the values."""
    weights, value = node.inputs
    layout = facts.layout(value)
    heads = _heads(layout, -2)
    softmax = _softmax_behind(weights, facts) if heads and not node.attributes else None
    if softmax is None or value is None or layout is None or heads is None:
        return None
    axes = facts.probes.axes(softmax.outputs[0])
    rank = facts.probes.each[0][softmax.outputs[0]].ndim
    is_over_keys = softmax.attributes.get_int("axis", -1) in (-1, rank - 1)
    scores = _trace(softmax.inputs[0], 1.0, facts)
    if scores is None or not is_over_keys or (axes is not None and axes[-1] != (T,)):
        return None

    product = scores.product
    query, key = product.inputs
    key_time_axis = -2 if product.attributes.get_int("transB", 0) else -1
    if any(
        product.attributes.get_int(name, 0) for name in ("transA", "transBatchA", "transBatchB")
    ):
        return None
    if (
        _heads(facts.layout(query), -2) != heads
        or _heads(facts.layout(key), key_time_axis) != heads
    ):
        return None
    terms = ScoreTerms(facts, heads)
    if not all(term(terms) for term in scores.terms):
        return None

    assert query is not None
    assert key is not None
    query, query_scale = _without_scale(query, facts)
    key, key_scale = _without_scale(key, facts)
    sources = [query, key, value]
    scale = scores.factor * query_scale * key_scale
    return terms.plan(
        node, sources, lambda packing: list(map(packing.packed, sources)), scale, layout
    )


RULES: dict[str, Callable[[ir.Node, Facts], Plan | None]] = {"MatMul": _attention}
