"""Plans for attention in one node: ONNX's own, and those of ONNX Runtime's optimiser."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._passes.padding.layout import B, Layout, T, fixed_size, is_fixed
from ortops._passes.padding.plan import Facts, Packing, Plan, input_of, is_used
from ortops._passes.padding.score_terms import ScoreTerms
from ortops._passes.padding.weights import Quantised, integer_product

_OTHER_KINDS = ("unidirectional", "is_causal", "do_rotary", "past_present_share_buffer", "softcap")
_DEFAULT_PENALTY = -10000.0


def _is_plain(node: ir.Node, inputs_known: int) -> bool:
    """With no cache of earlier steps, and no output but the context."""
    if any(name in node.attributes and node.attributes[name].value for name in _OTHER_KINDS):
        return False
    has_more_inputs = any(value is not None for value in node.inputs[inputs_known:])
    return not has_more_inputs and not any(is_used(node, at) for at in range(1, len(node.outputs)))


def _is_batch_first(layout: Layout | None) -> bool:
    """[B,T,F]"""
    return layout is not None and not layout.orders and layout.axes[:-1] == ((B,), (T,))


def _contrib_plan(
    node: ir.Node,
    facts: Facts,
    sources: Sequence[ir.Value],
    project: Callable[[Packing], Sequence[ir.Value]],
    mask: ir.Value | None,
    bias: ir.Value | None,
) -> Plan | None:
    result = facts.layout(node.outputs[0])
    if result is None or not all(_is_batch_first(facts.layout(value)) for value in sources):
        return None
    terms = ScoreTerms(facts, node.attributes["num_heads"].as_int())
    penalty = node.attributes.get_float("mask_filter_value", _DEFAULT_PENALTY)
    if mask is not None and not terms.hide_by_key(mask, penalty):
        return None
    if bias is not None and not terms.add(bias):
        return None
    return terms.plan(node, sources, project, node.attributes.get_float("scale", 0.0), result)


def _thirds(array: np.ndarray, node: ir.Node) -> list[np.ndarray]:
    """The columns of the query, the key and the value. One number serves them all."""
    if array.size == 1:
        return [array] * 3
    sizes = node.attributes.get_ints("qkv_hidden_sizes")
    return np.split(array, np.cumsum(sizes)[:-1] if sizes else 3, axis=-1)


def _with_projection(node: ir.Node, facts: Facts) -> Plan | None:
    """com.microsoft's Attention: input, weights, bias, mask_index, past, attention_bias."""
    data = node.inputs[0]
    weight = facts.probes.constant(input_of(node, 1))
    bias = facts.probes.constant(input_of(node, 2))
    if (
        data is None
        or weight is None
        or bias is None
        or input_of(node, 4)
        or not _is_plain(node, 6)
    ):
        return None

    def project(packing: Packing) -> Sequence[ir.Value]:
        g = packing.g
        parts = zip(_thirds(weight, node), _thirds(bias, node), strict=True)
        return [g.op("Add", g.op("MatMul", packing.packed(data), w), b) for w, b in parts]

    return _contrib_plan(node, facts, [data], project, input_of(node, 3), input_of(node, 5))


def _quantised(node: ir.Node, facts: Facts) -> Plan | None:
    """QAttention: input, weight, bias, their two scales, mask_index, their two zero points."""
    data = node.inputs[0]
    data_scale = node.inputs[3]
    weight, bias, scale, zero_point = (
        facts.probes.constant(input_of(node, at)) for at in (1, 2, 4, 7)
    )
    if data is None or data_scale is None or not _is_plain(node, 8):
        return None
    if (
        weight is None
        or bias is None
        or scale is None
        or (zero_point is None and input_of(node, 7))
    ):
        return None

    def project(packing: Packing) -> Sequence[ir.Value]:
        g = packing.g
        x = Quantised(packing.packed(data), data_scale, input_of(node, 6))
        zero_points = [None] * 3 if zero_point is None else _thirds(zero_point, node)
        parts = zip(
            _thirds(weight, node),
            _thirds(scale, node),
            zero_points,
            _thirds(bias, node),
            strict=True,
        )
        return [g.op("Add", integer_product(g, x, w, s, z), b) for w, s, z, b in parts]

    return _contrib_plan(node, facts, [data], project, input_of(node, 5), None)


def _multi_head(node: ir.Node, facts: Facts) -> Plan | None:
    """MultiHeadAttention: query, key, value, bias, key_padding_mask, attention_bias."""
    sources = [value for value in node.inputs[:3] if value is not None]
    bias = facts.probes.constant(input_of(node, 3))
    if len(sources) < 3 or (bias is None and input_of(node, 3)) or not _is_plain(node, 6):
        return None

    def project(packing: Packing) -> Sequence[ir.Value]:
        packed = list(map(packing.packed, sources))
        if bias is None or not bias.any():
            return packed
        widths = [facts.probes.each[0][value].shape[-1] for value in sources]
        parts = np.split(bias, np.cumsum(widths)[:-1])
        return [packing.g.op("Add", x, part) for x, part in zip(packed, parts, strict=True)]

    return _contrib_plan(node, facts, sources, project, input_of(node, 4), input_of(node, 5))


def _head_count(layout: Layout | None, stated: int | None) -> int | None:
    """Of [B,H,T,d], or as stated for [B,T,F]."""
    if _is_batch_first(layout):
        return stated
    if layout is None or layout.orders or len(layout.axes) != 4:
        return None
    batch, heads, time, _ = layout.axes
    return fixed_size(heads) if (batch, time) == ((B,), (T,)) and is_fixed(heads) else None


def _standard(node: ir.Node, facts: Facts) -> Plan | None:
    """ONNX's Attention, from opset 23: Q, K, V, attn_mask."""
    sources = [value for value in node.inputs[:3] if value is not None]
    stated = [
        node.attributes.get_int(name) for name in ("q_num_heads", "kv_num_heads", "kv_num_heads")
    ]
    heads, *others = map(_head_count, map(facts.layout, sources), stated)
    result = facts.layout(node.outputs[0])
    if heads is None or others != [heads, heads] or result is None or not _is_plain(node, 4):
        return None
    terms = ScoreTerms(facts, heads)
    if (mask := input_of(node, 3)) is not None:
        is_flags = facts.probes.dtype(mask) == ir.DataType.BOOL
        if not (terms.hide(mask, False, -np.inf) if is_flags else terms.add(mask)):
            return None
    scale = node.attributes.get_float("scale", 0.0)
    return terms.plan(
        node, sources, lambda packing: list(map(packing.packed, sources)), scale, result
    )


def _either_attention(node: ir.Node, facts: Facts) -> Plan | None:
    return _standard(node, facts) if node.domain == "" else _with_projection(node, facts)


RULES: dict[str, Callable[[ir.Node, Facts], Plan | None]] = {
    "Attention": _either_attention,
    "QAttention": _quantised,
    "MultiHeadAttention": _multi_head,
}
