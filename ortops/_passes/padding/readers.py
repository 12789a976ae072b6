"""Nodes that stay padded, but read only some steps of a token tensor. Side values say which."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, flat
from ortops._graph.walk import RECURRENCES, SEQUENCE_LENS
from ortops._ops import OPS
from ortops._ops.packed.masked_attention import DROPPING_GAP
from ortops._ops.spec import BOOL, DOMAIN
from ortops._passes.padding import ops
from ortops._passes.padding.grid import REAL
from ortops._passes.padding.layout import Layout, fixed_size, is_fixed
from ortops._passes.padding.ops import given, input_of, made_by, op_of
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.sizes import B, T, has_steps, parts

_PASS_FLAGS_ON = {*ops.ELEMENTWISE, *ops.RESHAPES, "Transpose", "Expand", "CumSum", "Slice"}
MOST_STEPS_SLICED = 2**10


@dataclasses.dataclass(frozen=True)
class Reading:
    """The node's result is the same whatever `value` holds outside the steps `marks` [B|1,T|1]."""

    value: ir.Value
    marks: ir.Value
    needs_fill: bool = False  # As long as a mask has been added there.


def _marks(facts: Facts, value: ir.Value, layout: Layout) -> ir.Value:
    """The steps at which a value is not 0."""
    return facts.g.any(facts.g.by_step(value, layout), 2)


def _is_like_a_mask(value: ir.Value, facts: Facts) -> bool:
    """A guess, which decides only where the pass looks for a gain."""
    while repeat := made_by(value, "Expand", "Cast"):
        value = given(repeat)[0]
    shape = facts.shapes(value) or ()
    if not any(map(has_steps, shape)) or (value.dtype != BOOL and fixed_size(shape) > 1):
        return False
    behind = [value]
    for each in behind:
        if each.dtype == BOOL or each.is_graph_input():
            return True
        if (node := each.producer()) and op_of(node) in _PASS_FLAGS_ON:
            behind += [x for x in given(node) if x not in behind]
    return False


def filled_input(node: ir.Node, facts: Facts) -> ir.Value | None:
    """The activation, if this node applies a mask to one."""
    data = [value for value in given(node) if not facts.is_side(value)]
    if op_of(node) not in ("Add", "Sub", "Mul", "Where") or node not in facts.plans:
        return None
    masks = [
        value for value in given(node)[: 1 if node.op_type == "Where" else 2] if value not in data
    ]
    return data[0] if len(data) == len(masks) == 1 and _is_like_a_mask(masks[0], facts) else None


def _as_operand(value: ir.Value, node: ir.Node, facts: Facts) -> Layout:
    result = facts.plans[node].layouts[0]
    layout = result and result.of_operand(facts.shapes(value))
    assert layout is not None
    return layout


def _hiding(value: ir.Value, facts: Facts) -> ir.Value | None:
    """The steps that a softmax or a maximum along T takes in, if a mask hides the others."""
    g = facts.g
    node = facts.behind_views(value).producer()
    data = node and filled_input(node, facts)
    if not node or not data or node.op_type == "Mul":
        return None
    *_, term = (x for x in given(node) if x is not data)
    terms = g.by_step(cast(g, term, REAL), _as_operand(term, node, facts))
    if node.op_type == "Where":
        condition = given(node)[0]
        flags = g.by_step(condition, _as_operand(condition, node, facts))
        if facts.shapes.number(term) is None:
            return None
        terms = g.op("Where", flags, *((0.0, terms) if node.inputs[1] is data else (terms, 0.0)))
    elif node.op_type == "Sub" and node.inputs[0] is data:
        terms = g.op("Neg", terms)
    is_hidden = g.op("Less", terms, g.op("Sub", g.highest(terms, 1), DROPPING_GAP))
    return g.any(g.op("Not", is_hidden), 2)


def _is_along_steps(node: ir.Node, facts: Facts) -> bool:
    layout = facts.layout(node.inputs[0])
    return bool(layout and [layout.axes[at] for at in facts.shapes.axes(node) or ()] == [(T,)])


def _softmax_marks(weights: ir.Value, facts: Facts) -> ir.Value | None:
    """The steps outside which these weights are 0."""
    origin = facts.behind_views(weights)
    softmax = made_by(origin, "Softmax")
    if not softmax or not _is_along_steps(softmax, facts):
        return None
    is_in_order = facts.layout(origin) == facts.layout(softmax.inputs[0])
    return _hiding(given(softmax)[0], facts) if is_in_order else None


def _highest(node: ir.Node, facts: Facts) -> Reading | None:
    data = given(node)[0]
    if node.op_type == "LogSoftmax" and node.outputs[0].uses():
        return None  # Its hidden steps are low, but not the same.
    marks = _hiding(data, facts) if _is_along_steps(node, facts) else None
    return Reading(data, marks, needs_fill=True) if marks else None


def _gate(node: ir.Node, facts: Facts) -> Reading | None:
    """Where, or Mul."""
    if node not in facts.plans:
        return None
    first, second, *_ = given(node)
    if data := filled_input(node, facts):
        mask = second if first is data else first
        flags = facts.g.op("Not", mask) if node.op_type == "Where" and second is not data else mask
        return Reading(data, _marks(facts, flags, _as_operand(mask, node, facts)))
    for weights, data in ((first, second), (second, first)) if node.op_type == "Mul" else ():
        if weights is not data and facts.layout(data) and (marks := _softmax_marks(weights, facts)):
            return Reading(data, marks)
    return None


def _pooling(node: ir.Node, facts: Facts) -> Reading | None:
    """Weights [B,S,T] times [B,T,F], or the same transposed."""
    g = facts.g
    left, right = given(node)
    for weights, data, steps_at in ((left, right, -2), (right, left, -1)):
        layout = facts.layout(data)
        shape = facts.shapes(weights) or ()
        if not layout or layout.order or len(layout.axes) != 3 or len(shape) != 3:
            continue
        if not layout.has(B) or layout.axes[steps_at] != (T,) or shape[0] not in (1, B):
            continue
        if facts.is_side(weights):
            return Reading(data, g.any(weights, 3 + steps_at))
        own = facts.layout(weights)
        if own and not own.order and (marks := _softmax_marks(weights, facts)):
            return Reading(data, marks)
    return None


def _summed_by_weights(node: ir.Node, facts: Facts) -> Reading | None:
    """An Einsum of [B,T,F] and side weights that have both of those axes."""
    terms = node.attributes["equation"].as_string().replace(" ", "").partition("->")[0].split(",")
    if len(terms) != 2 or any(not term.isalpha() or len(set(term)) < len(term) for term in terms):
        return None
    for (data, own), (weights, theirs) in itertools.permutations(
        zip(given(node), terms, strict=True)
    ):
        layout = facts.layout(data)
        if not layout or layout.order or not layout.has(B, T) or not facts.is_side(weights):
            continue
        axes = [theirs.find(letter) for letter in own[:2]]
        if 0 <= axes[0] < axes[1]:
            others = [at for at in range(len(theirs)) if at not in axes]
            return Reading(data, facts.g.any(facts.g.op("Unsqueeze", weights, [-1]), *others, -1))
    return None


def _cut(node: ir.Node, facts: Facts) -> Reading | None:
    """A long Slice, such as `x[:, 1:]`, that is only multiplied by the same slice of a mask."""
    data, *bounds = given(node)
    (result,) = node.outputs
    layout = facts.layout(data)
    users = node.successors()
    if result.is_graph_output() or [op_of(user) for user in users] != ["Mul"]:
        return None
    factor = given(users[0])[given(users[0])[0] is result]
    is_aligned = len(facts.shapes(factor) or ()) == len(facts.shapes(data) or ()) == 3
    while step := made_by(factor, "Cast", "Unsqueeze"):
        is_aligned &= step.op_type == "Cast" or facts.shapes.listed(step.inputs[1]) in ([-1], [2])
        factor = given(step)[0]
    twin = made_by(factor, "Slice")
    if not twin or not is_aligned or given(twin)[1:] != bounds or facts.shapes.axes(twin) != [1]:
        return None
    mask = given(twin)[0]
    own = facts.layout(mask)
    if not all(each and each.has(B, T) and not each.order for each in (layout, own)):
        return None
    is_settled = facts.shapes.axes(node) == [1] and facts.is_side(mask, *bounds)
    return Reading(data, _marks(facts, mask, own)) if own and is_settled else None


def _is_short_slice(node: ir.Node, facts: Facts) -> bool:
    starts, ends = (facts.shapes.listed(value) or [T] for value in node.inputs[1:3])
    if any(parts(bound)[1] for bound in (*starts, *ends)):
        return False
    return all(
        -MOST_STEPS_SLICED < start < 0 or (start >= 0 and 0 <= end < MOST_STEPS_SLICED)
        for start, end in zip(starts, ends, strict=False)
    )


def _selection(node: ir.Node, facts: Facts) -> Reading | None:
    """Has the node select from the numbers of the steps, as it does from the tensor."""
    g = facts.g
    data, *how = given(node)
    layout = facts.layout(data)
    axes = facts.shapes.axes(node)
    if node.op_type == "GatherND":
        depth = fixed_size((facts.shapes(how[0]) or ())[-1:])
        axes = list(range(node.attributes.get_int("batch_dims", 0) + depth))
    if not layout or not axes or not facts.is_side(*how):
        return None
    if node.op_type == "Slice" and not _is_short_slice(node, facts):
        return _cut(node, facts)
    # Axes that the node does not index can stay of size 1.
    is_whole = node.op_type == "GatherElements"
    stays_wide = [is_whole or at in axes or not is_fixed(x) for at, x in enumerate(layout.axes)]
    narrow = [axis if wide else () for axis, wide in zip(layout.axes, stays_wide, strict=True)]
    shown = Layout(tuple(narrow), layout.order)
    cells = g.count(B * T)
    numbers = g.op("Expand", g.reshaped(cells, (B, T, 1)), [shown.width])
    chosen = flat(
        g, g.op(node.op_type, g.laid_out(numbers, shown), *node.inputs[1:], **node.attributes)
    )
    ones = g.op("Expand", np.int32(1), g.op("Shape", chosen))
    hits = g.op("ScatterElements", g.op("Expand", np.int32(0), g.size(B * T)), chosen, ones)
    return Reading(data, g.reshaped(cast(g, hits, BOOL), (B, T)))


def bounded_steps(node: ir.Node, facts: Facts) -> Reading | None:
    """A recurrence or one of our ops, with its own mask or lengths."""
    layout = facts.layout(input_of(node, 0))
    if op_of(node) in RECURRENCES and layout and layout.has(T, B) and not layout.order:
        lengths = input_of(node, SEQUENCE_LENS)
        is_bounded = lengths and facts.is_side(lengths) and not node.attributes.get_int("layout")
        return Reading(given(node)[0], facts.g.prefix(lengths)) if lengths and is_bounded else None
    if node.domain != DOMAIN or not layout or layout.order or not layout.has(B, T):
        return None
    inputs = {port.name: x for port, x in zip(OPS[node.op_type].inputs, node.inputs, strict=False)}
    mask, lengths = inputs.get("mask"), inputs.get("lengths")
    marks = mask or (lengths and facts.g.prefix(lengths))
    return Reading(given(node)[0], marks) if marks and facts.is_side(mask, lengths) else None


_READERS: dict[str, Callable[[ir.Node, Facts], Reading | None]] = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "ReduceMax", "ArgMax"), _highest),
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "Slice"), _selection),
    **dict.fromkeys(("Where", "Mul"), _gate),
    "MatMul": _pooling,
    "Einsum": _summed_by_weights,
}


def reading_of(node: ir.Node, facts: Facts) -> Reading | None:
    return _READERS.get(op_of(node), bounded_steps)(node, facts)
