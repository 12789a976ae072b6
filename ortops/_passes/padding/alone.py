"""Makes each row give what its sequence gives alone.

The kept steps are moved to the front on the way in, and back on the way out. Packed nodes then see
each sequence alone. Every other node must be shown to give the same however much padding follows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, flat, guard_flags, reduce
from ortops._graph.walk import fed_inputs, named
from ortops._ops.spec import INT64
from ortops._passes.markers import kept_flags
from ortops._passes.padding import ops
from ortops._passes.padding.grid import Grid
from ortops._passes.padding.layout import Layout, is_fixed
from ortops._passes.padding.needs import Needs
from ortops._passes.padding.ops import given, input_of, op_of, reads
from ortops._passes.padding.packer import replace_output
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.readers import MOST_STEPS_SLICED, bounded_steps
from ortops._passes.padding.sizes import B, T, has_steps, parts
from ortops._signature.inputs import BATCH, STEPS, Input, Signature

_KEEP_STEPS_APART = {*ops.ELEMENTWISE, *ops.FUSED_EMBEDDINGS} | set(
    "Expand NonZero Shape Size Transpose Trilu".split()
)
_TAKE_SIZES = ("ConstantOfShape", "Expand", "Range", "Reshape", "Slice", "Tile")
_SELECT = ("Gather", "GatherElements", "GatherND")
# What the padding must hold so that it changes nothing.
_NEUTRAL = {
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "MatMul"), 0),
    **dict.fromkeys(("ReduceMax", "ArgMax", "Softmax", "LogSoftmax", "ReduceLogSumExp"), -np.inf),
    **dict.fromkeys(("ReduceMin", "ArgMin"), np.inf),
}


def _refusal(node: ir.Node, reason: str) -> ValueError:
    return ValueError(f"a row cannot be made as if alone: {named([node])} {reason}")


def _carries_steps(value: ir.Value, facts: Facts) -> bool:
    return any(map(has_steps, facts.shapes(value) or ()))


def _reads_padded_length(node: ir.Node, facts: Facts) -> bool:
    """As a number, and not as a size."""
    contents = [facts.shapes.listed(value) or () for value in reads(node)]
    if not any(has_steps(x) for content in contents for x in content if not isinstance(x, float)):
        return False
    if op_of(node) in _TAKE_SIZES or facts.shapes.content(node.outputs[0]) is not None:
        return False
    # b*T + t is the place of a step in a flattened mask.
    sums = node.successors() if op_of(node) == "Mul" else [node]
    users = [op_of(x) for each in sums if op_of(each) == "Add" for x in each.successors()]
    return "Gather" not in users or not set(users) <= {"Gather", "Shape"}


def _mixed_inputs(node: ir.Node, facts: Facts) -> list[int]:
    """Of a node with no plan: those through which the padding, or another row, can get in."""
    data = input_of(node, 0)
    shape = facts.shapes(data) or ()
    axes = facts.shapes.axes(node) or ()
    is_data = facts.layout(data) is not None or not facts.is_side(data)
    across_rows = any("B" in parts(shape[axis])[1] for axis in axes)
    if is_data and across_rows and op_of(node) not in _SELECT:
        raise _refusal(node, "works across sequences")
    if not any(_carries_steps(x, facts) for x in reads(node)):
        return []
    if op_of(node) in ops.RESHAPES:
        return [0] if is_data and guard_flags(node) is None else []
    if op_of(node) == "MatMul":
        return [0, 1] if not shape or has_steps(shape[-1]) else []
    if axes and not any(has_steps(shape[axis]) for axis in axes):
        return []
    return [] if _counts_from_the_front(node, facts) else [0]


def _counts_from_the_front(node: ir.Node, facts: Facts) -> bool:
    """Whether what a node gives for the first steps is the same however many follow."""
    kind = op_of(node)
    shapes = facts.shapes
    if kind in _SELECT:
        indexes = shapes.listed(node.inputs[1]) or ()
        from_the_end = any(has_steps(at) or at < 0 for at in indexes)
        return not from_the_end or not _carries_steps(given(node)[0], facts)
    if kind == "Slice":
        bounds = [x for value in node.inputs[1:3] for x in shapes.listed(value) or [-1]]
        steps = {x for value in given(node)[4:] for x in shapes.listed(value) or [0]}
        is_forward = steps <= {1} and all(x == T or (isinstance(x, int) and x >= 0) for x in bounds)
        # What is cut from the steps could not be moved back to the caller's.
        return is_forward and not (facts.layout(node.inputs[0]) and _is_long_cut(node, facts))
    if kind == "Tile":
        return (shapes(node.inputs[0]) or ()).count(T) == (shapes(node.outputs[0]) or ()).count(T)
    if kind == "CumSum":
        return not node.attributes.get_int("reverse")
    return kind in _KEEP_STEPS_APART or bounded_steps(node, facts) is not None


def _is_long_cut(node: ir.Node, facts: Facts) -> bool:
    return any(
        end == T or end > MOST_STEPS_SLICED for end in facts.shapes.listed(node.inputs[2]) or ()
    )


class Leak(NamedTuple):
    """An input of a node that stays padded, whose padding must be made to change nothing."""

    node: ir.Node
    place: int
    layout: Layout


def find_leaks(facts: Facts, needs: Needs, nodes: Sequence[ir.Node]) -> list[Leak]:
    """Raises ValueError for a node that the padding cannot be kept out of."""
    for node, reason in facts.reasons.items():
        raise _refusal(node, f"stays padded, since {reason}")
    leaks = []
    for node in nodes:
        is_needed = node in needs.padded or node in needs.packed or facts.is_side(*node.outputs)
        if not is_needed or node in facts.g.nodes:
            continue
        if _reads_padded_length(node, facts):
            raise _refusal(node, "computes with the length of the padded batch")
        for index in [] if node in facts.plans else _mixed_inputs(node, facts):
            layout = facts.layout(node.inputs[index])
            if op_of(node) not in _NEUTRAL or layout is None or (T,) not in layout.axes:
                raise _refusal(node, "works across steps, padding included")
            leaks.append(Leak(node, index, layout))
    return leaks


def stop_leak(g: Grid, leak: Leak, kept: ir.Value) -> None:
    node, index, layout = leak
    x = given(node)[index]
    assert x.dtype is not None
    tokens = Layout(tuple(() if is_fixed(axis) else axis for axis in layout.axes), layout.order)
    flags = g.laid_out(g.op("Expand", g.reshaped(kept, (B, T, 1)), [tokens.width]), tokens)
    neutral = _NEUTRAL[node.op_type]
    if neutral and x.dtype.is_integer():
        neutral = int(x.dtype.max if neutral > 0 else x.dtype.min)
    filler = np.array(neutral, x.dtype.numpy())
    if node.op_type == "ReduceMean":
        ones = cast(g, flags, x.dtype)
        x = g.op("Div", x, reduce(g, "Mean", ones, layout.axes.index((T,)), keepdims=True))
    node.replace_input_with(index, g.op("Where", flags, x, filler))


def move_kept_steps_to_front(
    g: Grid, graph: ir.Graph, layouts: Mapping[str, Layout], marker: Input
) -> None:
    """Of the inputs and outputs that `layouts` names. `g` has written nothing else yet."""
    inputs = [value for value in graph.inputs if value.name in layouts]
    uses = {x: [use for use in x.uses() if op_of(use.node) != "Shape"] for x in inputs}

    kept = kept_flags(g, marker)
    ones = cast(g, kept, INT64)
    kept_before = g.op("CumSum", ones, 1, exclusive=1)
    others_before = g.op("Sub", g.count(T), kept_before)
    behind_kept = g.op("Add", others_before, reduce(g, "Sum", ones, 1, keepdims=True))
    firsts = g.reshaped(g.op("Mul", g.count(B), g.size(T)), (B, 1))
    targets = flat(g, g.op("Add", g.op("Where", kept, kept_before, behind_kept), firsts))
    origins = g.op("ScatterElements", targets, targets, g.count(B * T))

    def moved(value: ir.Value, cells: ir.Value) -> ir.Value:
        layout = layouts[value.name or ""]
        rows = g.op("Reshape", g.by_step(value, layout), [-1, layout.width])
        return g.laid_out(g.op("Gather", rows, g.reshaped(cells, (B, T))), layout)

    for value, own_uses in uses.items():
        for node, index in own_uses:
            node.replace_input_with(index, moved(value, origins))
    for value in dict.fromkeys(graph.outputs):
        if value.name in layouts and value not in inputs:
            replace_output(graph, value, moved(value, targets))


def inputs_with_steps(signature: Signature) -> list[Input]:
    """All that the signature gives steps. They move together, so they must be of one size."""
    return [each for each in signature if {BATCH, STEPS} <= set(each.axes)]


def layouts_of_steps(facts: Facts, graph: ir.Graph) -> dict[str, Layout]:
    """Of the inputs and outputs that have steps."""
    layouts = {}
    for value in (*fed_inputs(graph), *graph.outputs):
        if layout := facts.layout(value):
            layouts[value.name or ""] = layout
        elif _carries_steps(value, facts):
            raise ValueError(
                f"a row cannot be made as if alone: {value.name!r} has steps, "
                "but not one entry for each step of each sequence"
            )
    return layouts
