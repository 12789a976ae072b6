"""Plans for attention in one node: ONNX's own, and those of ONNX Runtime's optimiser."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._passes.padding.grid import REAL, Grid
from ortops._passes.padding.kernel_call import ATTENTION, attend, terms_of
from ortops._passes.padding.layout import Layout, merged
from ortops._passes.padding.ops import given, input_of, is_used
from ortops._passes.padding.plan import Facts, NoPlanError, Packing, Plan, Rule
from ortops._passes.padding.scores import Scores, Tracer
from ortops._passes.padding.sizes import B, T
from ortops._passes.padding.weights import Quantised, integer_product, stored

# Any other attribute that is set may change what a key means, or which a query sees.
_UNDERSTOOD = """
    is_causal kv_num_heads left_window_size mask_filter_value num_heads q_num_heads
    qk_matmul_output_mode qkv_hidden_sizes right_window_size scale softcap softmax_precision
    unidirectional
""".split()
_DEFAULT_PENALTY = -10000.0
_LOWEST = np.finfo(np.float32).min
_Project = Callable[[Packing], Sequence[ir.Value]]


def _require_plain(node: ir.Node, inputs_known: int) -> None:
    for name, attribute in node.attributes.items():
        if name not in _UNDERSTOOD and attribute.value:
            raise NoPlanError(f"there is no rule for its attribute {name}")
    if any(node.inputs[inputs_known:]) or any(map(is_used, node.outputs[1:])):
        raise NoPlanError("it has a cache of earlier steps, or other further inputs or outputs")


def _within(g: Grid, behind: int, ahead: int) -> ir.Value:
    """[1,1,T,T]: whether a key is at most so far from its query. -1 is any distance."""
    keys = g.reshaped(g.count(T), (1, 1, 1, T))
    queries = g.reshaped(g.count(T), (1, 1, T, 1))
    bounds = []
    if behind >= 0:
        bounds.append(g.op("GreaterOrEqual", keys, g.op("Sub", queries, behind)))
    if ahead >= 0:
        bounds.append(g.op("LessOrEqual", keys, g.op("Add", queries, ahead)))
    return g.op("And", *bounds) if len(bounds) == 2 else bounds[0]


def _plan(
    node: ir.Node,
    facts: Facts,
    sources: Sequence[ir.Value],
    project: _Project,
    heads: tuple[int, int],
    scores: Scores,
) -> Plan | None:
    layouts = [facts.layout(value) for value in sources]
    result = facts.layout(node.outputs[0])
    if not result or not all(x and not x.order and _is_batch_first(x) for x in layouts):
        return None
    terms = terms_of(scores, facts)
    if node.attributes.get_float("softcap") or node.outputs[0].dtype != REAL:
        why = "the kernel has no softcap, and takes only float"
        plan = dataclasses.replace(facts.padded_around([node], sources, result, why), terms=terms)
        return None if facts.as_if_alone else plan
    scale = node.attributes.get_float("scale", 0.0)

    def write(packing: Packing) -> Sequence[ir.Value]:
        return [attend(packing, project(packing), scores, heads, scale)]

    return Plan(sources, [result, *[None] * len(node.outputs[1:])], write, ATTENTION, terms=terms)


def _is_batch_first(layout: Layout) -> bool:
    """[B,T,F] or [B,H,T,d]"""
    return layout.has(B) and layout.axes[-2] == (T,)


def _flat_rows(packing: Packing, facts: Facts, value: ir.Value) -> ir.Value:
    layout = facts.layout(value)
    assert layout is not None
    return packing.rows(value, [layout.width])


def _contrib_plan(
    node: ir.Node,
    facts: Facts,
    sources: Sequence[ir.Value],
    project: _Project,
    mask: ir.Value | None,
    bias: ir.Value | None,
) -> Plan | None:
    g = facts.g
    heads = node.attributes["num_heads"].as_int()
    scores = Scores({})
    if mask is not None:
        shape = facts.shapes(mask)
        if shape not in ((B,), (B, T), (B, T, T)) or not facts.is_side(mask):
            raise NoPlanError("its mask is neither lengths [B], nor flags [B,T] or [B,T,T]")
        shows = g.prefix(mask) if shape == (B,) else g.op("Greater", mask, np.int32(0))
        shows = g.reshaped(shows, (B, 1, T if shape == (B, T, T) else 1, T))
        penalty = node.attributes.get_float("mask_filter_value", _DEFAULT_PENALTY)
        scores = scores.plus(g, g.op("Where", shows, 0.0, penalty))
    if node.attributes.get_int("unidirectional"):
        scores = scores.where(g, _within(g, -1, 0), _LOWEST)
    if bias is not None:
        scores = scores.plus(g, Tracer(facts, merged((B, heads))).as_bias(bias, (B, heads, T, T)))
    return _plan(node, facts, sources, project, (heads, heads), scores)


def _thirds(weight: ir.Value | None, node: ir.Node) -> list[np.ndarray | None]:
    """The columns of the query, the key and the value. One number serves them all."""
    array = None if weight is None else stored(weight)
    if array is None or array.size == 1:
        return [array] * 3
    sizes = node.attributes.get_ints("qkv_hidden_sizes")
    return list(np.split(array, np.cumsum(sizes)[:-1] if sizes else 3, axis=-1))


def _plus(g: Grid, x: ir.Value, bias: np.ndarray | None) -> ir.Value:
    return x if bias is None or not bias.any() else g.op("Add", x, bias)


def _with_projection(node: ir.Node, facts: Facts) -> Plan | None:
    """com.microsoft's Attention: input, weights, bias, mask_index, past, attention_bias."""
    g = facts.g
    data = given(node)[0]
    _require_plain(node, 4 if input_of(node, 4) else 6)
    parts = list(zip(*(_thirds(input_of(node, at), node) for at in (1, 2)), strict=True))

    def project(packing: Packing) -> Sequence[ir.Value]:
        x = _flat_rows(packing, facts, data)
        return [_plus(g, g.op("MatMul", x, weight), bias) for weight, bias in parts]

    return _contrib_plan(node, facts, [data], project, input_of(node, 3), input_of(node, 5))


def _quantised(node: ir.Node, facts: Facts) -> Plan | None:
    """QAttention: input, weight, bias, their two scales, mask_index, their two zero points."""
    g = facts.g
    data, _, _, data_scale, *_ = given(node)
    _require_plain(node, 8)
    parts = list(zip(*(_thirds(input_of(node, at), node) for at in (1, 4, 7, 2)), strict=True))

    def project(packing: Packing) -> Sequence[ir.Value]:
        x = Quantised(_flat_rows(packing, facts, data), data_scale, input_of(node, 6))
        return [_plus(g, integer_product(g, x, *weight), bias) for *weight, bias in parts]

    return _contrib_plan(node, facts, [data], project, input_of(node, 5), None)


def _multi_head(node: ir.Node, facts: Facts) -> Plan | None:
    """MultiHeadAttention: query, key, value, bias, key_padding_mask, attention_bias."""
    sources = [value for value in node.inputs[:3] if value is not None]
    layouts = [layout for layout in map(facts.layout, sources) if layout and len(layout.axes) == 3]
    _require_plain(node, 6)
    if len(layouts) < 3:
        return None
    biases: list = [None] * 3
    if input_of(node, 3):
        biases = np.split(stored(node.inputs[3]), np.cumsum([x.width for x in layouts])[:-1])

    def project(packing: Packing) -> Sequence[ir.Value]:
        pairs = zip(sources, biases, strict=True)
        return [_plus(facts.g, _flat_rows(packing, facts, x), bias) for x, bias in pairs]

    return _contrib_plan(node, facts, sources, project, input_of(node, 4), input_of(node, 5))


def _standard(node: ir.Node, facts: Facts) -> Plan | None:
    """ONNX's Attention, from opset 23: Q, K, V, attn_mask."""
    g = facts.g
    sources = given(node)[:3]
    _require_plain(node, 4)
    shapes = [facts.shapes(value) or () for value in sources[:2]]
    heads, key_heads = (
        shape[1] if len(shape) == 4 else node.attributes.get_int(name)
        for shape, name in zip(shapes, ("q_num_heads", "kv_num_heads"), strict=True)
    )
    if not isinstance(heads, int) or not isinstance(key_heads, int):
        return None

    def hiding(shows: ir.Value) -> ir.Value:
        return g.op("Where", shows, 0.0, -math.inf)

    scores = Scores({})
    if mask := input_of(node, 3):
        if (facts.shapes(mask) or ())[-1:] != (T,):  # A shorter one is padded, not repeated.
            raise NoPlanError("the mask of its attention has a shape of its own")
        tracer = Tracer(facts, merged((B, heads)))
        if mask.dtype == ir.DataType.BOOL:
            scores = scores.plus(g, hiding(tracer.as_grid(mask, (B, heads, T, T))))
        else:
            scores = scores.plus(g, tracer.as_bias(mask, (B, heads, T, T)))
    behind, ahead = (node.attributes.get_int(f"{x}_window_size", -1) for x in ("left", "right"))
    if node.attributes.get_int("is_causal"):
        ahead = 0
    if max(behind, ahead) >= 0:
        scores = scores.plus(g, hiding(_within(g, behind, ahead)))

    def project(packing: Packing) -> Sequence[ir.Value]:
        return [_flat_rows(packing, facts, value) for value in sources]

    return _plan(node, facts, sources, project, (heads, key_heads), scores)


def _either_attention(node: ir.Node, facts: Facts) -> Plan | None:
    return _standard(node, facts) if node.domain == "" else _with_projection(node, facts)


RULES: dict[str, Rule] = {
    "Attention": _either_attention,
    "QAttention": _quantised,
    "MultiHeadAttention": _multi_head,
}
