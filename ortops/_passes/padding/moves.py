"""Plans for the nodes that only move numbers about. On packed rows, most of them vanish.

Each is tried on a tensor that numbers its own elements. That shows exactly where every token's
numbers go, whatever the node's arguments are and however they were computed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import guard_flags
from ortops._passes.padding.layout import B, Layout, arrangements, has_tokens, is_fixed
from ortops._passes.padding.plan import Facts, Packing, Plan, input_of, is_used
from ortops._passes.padding.probes import Probe

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Expand")


def _axes_cut(node: ir.Node, probe: Probe) -> list[int]:
    """Those along which the node picks elements."""
    if node.op_type in ("Gather", "Split"):
        return [node.attributes.get_int("axis", 0)]
    if node.op_type != "Slice":
        return []
    _, starts, _, *_ = node.inputs
    assert starts is not None
    axes = input_of(node, 3)
    return list(range(len(probe[starts]))) if axes is None else probe[axes].tolist()


def _apply(node: ir.Node, x: np.ndarray, probe: Probe) -> list[np.ndarray] | None:
    shapes = [probe[output].shape for output in node.outputs if output.name]
    arguments = [None if value is None else probe[value] for value in node.inputs[1:]]
    cut = _axes_cut(node, probe)
    if node.op_type == "Transpose":
        return [x.transpose(node.attributes.get_ints("perm"))]
    if node.op_type == "Gather":
        return [x.take(arguments[0], cut[0])]  # type: ignore[arg-type]
    if node.op_type == "Split":
        return np.split(x, np.cumsum([shape[cut[0]] for shape in shapes])[:-1], cut[0])
    if node.op_type == "Slice":
        starts, ends, _, steps = [*arguments, None, None][:4]
        index = [slice(None)] * x.ndim
        for at, axis in enumerate(cut):
            index[axis] = slice(starts[at], ends[at], 1 if steps is None else steps[at])  # type: ignore[index]
        return [x[tuple(index)]]
    return [x.reshape(shapes[0])] if np.prod(shapes[0]) == x.size else None


def _columns_taken(
    moved: np.ndarray, source: np.ndarray, layout: Layout, probe: Probe
) -> np.ndarray | None:
    """The columns that `moved` has of each token, if it takes the same ones of each."""
    by_token = layout.by_token(moved, *probe.kept.shape)
    columns = np.searchsorted(source[0, 0], by_token[0, 0]).clip(max=source.shape[2] - 1)
    return columns if np.array_equal(source[:, :, columns], by_token) else None


def _move(node: ir.Node, facts: Facts) -> Plan | None:
    data = node.inputs[0]
    layout = facts.layout(data)
    probes = facts.probes
    if data is None or layout is None or (node.op_type == "Dropout" and is_used(node, 1)):
        return None
    flags = guard_flags(node)
    if flags is not None and probes.depends_on_data(flags):  # The check must not vanish with it.
        return None
    # A cut along the length may be idle on the probes and bite on longer inputs.
    cut = _axes_cut(node, probes.each[0])
    if not all(is_fixed(layout.axes[axis]) for axis in cut):
        return None
    if cut and any(
        value is not None and probes.constant(value) is None for value in node.inputs[1:]
    ):
        return None

    # The larger probe is enough: its sizes are primes, and the shapes are known for all sizes.
    probe = probes.each[1]
    numbered = np.arange(probe[data].size).reshape(probe[data].shape)
    source = layout.by_token(numbered, *probe.kept.shape)
    results = _apply(node, numbered, probe)
    if results is None:
        return None
    layouts: list[Layout | None] = [None] * len(node.outputs)
    picks = []
    for at, moved in enumerate(results):
        axes = probes.axes(node.outputs[at])
        if axes is None or not has_tokens(axes):
            return None
        for arranged in arrangements(axes):
            layouts[at] = candidate = Layout(arranged, layout.orders)
            if (columns := _columns_taken(moved, source, candidate, probe)) is not None:
                picks.append(columns)
                break
        else:
            return None

    def write(packing: Packing) -> Sequence[ir.Value | None]:
        made = [_take_columns(packing, packing.packed(data), layout.width, each) for each in picks]
        return [*made, *[None] * (len(node.outputs) - len(made))]

    return Plan([data], layouts, write)


def _take_columns(packing: Packing, rows: ir.Value, width: int, columns: np.ndarray) -> ir.Value:
    is_one_run = bool((np.diff(columns) == 1).all())
    if is_one_run and len(columns) == width:
        return rows
    if is_one_run:
        return packing.g.op("Slice", rows, [int(columns[0])], [int(columns[-1]) + 1], [1])
    return packing.g.op("Gather", rows, columns.astype(np.int64), axis=1)


def _reorder(node: ir.Node, facts: Facts) -> Plan | None:
    """Sorting the batch by length, or undoing that. Packed rows stay where they are."""
    data, indexes = node.inputs
    layout = facts.layout(data)
    if data is None or indexes is None or layout is None:
        return None
    if layout.axes[node.attributes.get_int("axis", 0)] != (B,) or facts.probes.axes(indexes) != (
        (B,),
    ):
        return None
    orders = (*layout.orders, indexes)
    seen = [probe.order(orders) for probe in facts.probes.each]
    if not all(np.array_equal(np.sort(order), np.arange(len(order))) for order in seen):
        return None
    if all(np.array_equal(order, np.sort(order)) for order in seen):
        orders = ()
    return Plan([data], [Layout(layout.axes, orders)], lambda packing: [packing.packed(data)])


def _gather(node: ir.Node, facts: Facts) -> Plan | None:
    return _reorder(node, facts) or _move(node, facts)


RULES: dict[str, Callable[[ir.Node, Facts], Plan | None]] = {
    **dict.fromkeys((*_RESHAPES, "Transpose", "Slice", "Split"), _move),
    "Gather": _gather,
}
