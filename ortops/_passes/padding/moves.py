"""Plans for the nodes that only move a token's numbers about. Most leave its row as it is."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.idioms import guard_flags
from ortops._passes.padding import ops
from ortops._passes.padding.layout import Layout, fixed_size
from ortops._passes.padding.ops import given, made_by
from ortops._passes.padding.plan import Facts, Packing, Plan, Rule
from ortops._passes.padding.sizes import B


def _view(data: ir.Value, result: Layout | None) -> Plan | None:
    if result is None:
        return None
    return Plan([data], [result], lambda packing: [packing.rows(data)], is_view=True)


def _reshape(node: ir.Node, facts: Facts) -> Plan | None:
    data = given(node)[0]
    layout = facts.layout(data)
    if not layout or guard_flags(node) is not None:  # A view would drop the check.
        return None
    return _view(data, layout.reshaped(facts.shapes(node.outputs[0])))


def _transpose(node: ir.Node, facts: Facts) -> Plan | None:
    (data,) = given(node)
    layout = facts.layout(data)
    if not layout:
        return None
    order = node.attributes.get_ints("perm") or range(len(layout.axes))[::-1]
    result = Layout(tuple(layout.axes[at] for at in order), layout.order)
    moved = [at for at in order if fixed_size(layout.axes[at]) > 1]
    if moved == sorted(moved):
        return _view(data, result)
    places = [0, *(layout.place(at) for at in order if at in layout.packed_axes)]

    def write(packing: Packing) -> Sequence[ir.Value]:
        return facts.g.like(node, packing.rows(data, layout.dims), perm=places)

    return Plan([data], [result], write)


def _expand(node: ir.Node, facts: Facts) -> Plan | None:
    data = given(node)[0]
    layout = facts.layout(data)
    result = layout and layout.carried_to(facts.shapes(node.outputs[0]))
    if not layout or not result or not result.of_operand(layout.shape):
        return None
    if result.width == layout.width:
        return _view(data, result)

    def write(packing: Packing) -> Sequence[ir.Value]:
        return facts.g.like(node, packing.operand(data, result), result.dims)

    return Plan([data], [result], write)


def _whole_slice(node: ir.Node, facts: Facts) -> Plan | None:
    data = given(node)[0]
    steps = {
        step for value in node.inputs[4:] if value for step in facts.shapes.listed(value) or [0]
    }
    takes_all = steps <= {1} and facts.shapes(data) == facts.shapes(node.outputs[0])
    return _view(data, facts.layout(data)) if takes_all else None


def _is_permutation(indexes: ir.Value, facts: Facts) -> bool:
    """Of the batch, as sorting all its lengths gives."""
    sort = made_by(indexes, "TopK")
    if sort is None or indexes is not sort.outputs[1] or not facts.is_side(indexes):
        return False
    return facts.shapes(sort.inputs[0]) == facts.shapes(indexes) == (B,)


def _undoes(indexes: ir.Value, order: ir.Value, facts: Facts) -> bool:
    if (sort := made_by(indexes, "TopK")) and sort.inputs[0] is order:
        return _is_permutation(indexes, facts) and sort.attributes.get_int("largest", 1) == 0
    scatter = made_by(indexes, "ScatterElements")
    if scatter is None or scatter.attributes.get_string("reduction", "none") != "none":
        return False
    base, places, numbers = scatter.inputs
    is_count = made_by(numbers, "Range") is not None and facts.shapes(numbers) == (B,)
    return places is order and is_count and facts.shapes(base) == (B,)


def _sorting(node: ir.Node, facts: Facts) -> Plan | None:
    """A Gather that sorts the batch, or brings it back. The rows stay in their own order."""
    data, indexes = given(node)
    layout = facts.layout(data)
    axes = facts.shapes.axes(node)
    if not layout or not axes or layout.axes[axes[0]] != (B,) or facts.shapes(indexes) != (B,):
        return None
    if layout.order is None and _is_permutation(indexes, facts):
        return _view(data, dataclasses.replace(layout, order=indexes))
    if layout.order and _undoes(indexes, layout.order, facts):
        return _view(data, Layout(layout.axes))
    return None


RULES: dict[str, Rule] = {
    **dict.fromkeys(ops.RESHAPES, _reshape),
    "Transpose": _transpose,
    "Expand": _expand,
    "Slice": _whole_slice,
    "Gather": _sorting,
}
