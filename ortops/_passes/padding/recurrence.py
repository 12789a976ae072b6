"""Plans for GRU and LSTM: a matrix product over all rows, and then the packed recurrence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.writer import Writer
from ortops._ops.packed.gru import packed_gru
from ortops._ops.packed.lstm import packed_lstm
from ortops._passes.padding.layout import B, Layout, T
from ortops._passes.padding.plan import Facts, Packing, Plan, input_of, is_used
from ortops._passes.padding.weights import Quantised, integer_product

# The inputs of all three ops, as far as each has them.
_X, _W, _R, _BIAS, _LENGTHS, _HIDDEN, _CELL, _PEEPHOLES, _W_SCALE, _W_ZERO, _R_SCALE, _R_ZERO = (
    range(12)
)
_ATTRIBUTES = (
    "direction",
    "activations",
    "activation_alpha",
    "activation_beta",
    "clip",
    "linear_before_reset",
    "input_forget",
)


class _Weights(NamedTuple):
    project: Callable[[Writer, ir.Value], ir.Value]  # [N,F] to [N,D*G*H]
    recurrent: np.ndarray  # [D,G*H,H]


def _weights(node: ir.Node, constants: dict[int, np.ndarray]) -> _Weights:
    if node.op_type != "DynamicQuantizeLSTM":
        matrix = np.concatenate(constants[_W]).T
        return _Weights(lambda g, x: g.op("MatMul", x, matrix), constants[_R])

    # Here the matrices are [D,F,4H], with a scale for each direction or for each column.
    directions, _, units = constants[_W].shape

    def by_column(index: int) -> np.ndarray:
        return np.broadcast_to(constants[index].reshape(directions, 1, -1), (directions, 1, units))

    def project(g: Writer, x: ir.Value) -> ir.Value:
        quantised = Quantised(*g.op("DynamicQuantizeLinear", x, outputs=3))
        return integer_product(
            g, quantised, np.hstack(list(constants[_W])), by_column(_W_SCALE), by_column(_W_ZERO)
        )

    recurrent = (constants[_R].astype(np.float32) - by_column(_R_ZERO)) * by_column(_R_SCALE)
    return _Weights(project, recurrent.astype(np.float32).transpose(0, 2, 1))


def _is_zero(state: ir.Value, facts: Facts) -> bool:
    probes = facts.probes
    node = state.producer()
    # Sorting the batch sorts the initial state too, and a slice takes one layer's.
    if (
        node is not None
        and node.op_type in ("Gather", "Slice", "Expand")
        and node.inputs[0] is not None
        and _is_zero(node.inputs[0], facts)
    ):
        return True
    if node is not None and node.op_type == "ConstantOfShape":
        return not probes.each[0][state].any()
    return not probes.depends_on_data(state) and not any(
        probe[state].any() for probe in probes.each
    )


def _recurrence(node: ir.Node, facts: Facts) -> Plan | None:
    probes = facts.probes
    data = node.inputs[_X]
    layout = facts.layout(data)
    if data is None or layout is None or layout.axes[:2] != ((T,), (B,)):
        return None
    if probes.dtype(data) != ir.DataType.FLOAT or node.attributes.get_int("layout"):
        return None
    constants = {}
    for index, value in enumerate(node.inputs):
        if value is not None and index not in (_X, _LENGTHS, _HIDDEN, _CELL):
            if (array := probes.constant(value)) is None:
                return None
            constants[index] = array

    lengths = input_of(node, _LENGTHS)
    has_lengths = lengths is not None and all(
        np.array_equal(probe[lengths], probe.kept.sum(1)[probe.order(layout.orders)])
        or np.array_equal(probe[lengths], probe.kept.sum(1).clip(1)[probe.order(layout.orders)])
        for probe in probes.each
    )
    if lengths is not None and not has_lengths and probes.depends_on_data(lengths):
        return None
    states = [input_of(node, index) for index in (_HIDDEN, _CELL)]
    hidden, cell = (None if state is None or _is_zero(state, facts) else state for state in states)

    weights = _weights(node, constants)
    directions, units, size = weights.recurrent.shape
    both_biases = constants.get(_BIAS, np.zeros((directions, 2 * units), np.float32))
    input_bias, recurrent_bias = np.split(both_biases, 2, axis=1)
    options: dict[str, Any] = {
        name: node.attributes[name].value for name in _ATTRIBUTES if name in node.attributes
    }

    def write(packing: Packing) -> Sequence[ir.Value]:
        g = packing.g
        rows = packing.rows
        steps = rows.prefix if has_lengths else rows.kept
        projected = weights.project(g, rows.narrow(packing.packed(data), steps))
        common = {"initial_hidden": _in_own_order(g, hidden, layout), **options}
        if node.op_type == "GRU":
            projected = g.op("Add", projected, input_bias.ravel())
            states, *last = packed_gru(
                g, projected, weights.recurrent, steps.offsets, bias=recurrent_bias, **common
            )
        else:
            projected = g.op("Add", projected, (input_bias + recurrent_bias).ravel())
            common |= {
                "initial_cell": _in_own_order(g, cell, layout),
                "peepholes": constants.get(_PEEPHOLES),
            }
            states, *last = packed_lstm(g, projected, weights.recurrent, steps.offsets, **common)
        for indexes in layout.orders:
            last = [g.op("Gather", state, indexes, axis=1) for state in last]
        return [rows.widen(states, directions * size, steps), *last][: len(node.outputs)]

    # [T,D,B,H]
    result = Layout(((T,), (), (B,), ()), layout.orders).with_axis(1, directions).with_axis(3, size)
    looks_back = options.get("direction", "forward") != "forward"
    sees_padding = not has_lengths and (looks_back or is_used(node, 1) or is_used(node, 2))
    layouts = [result, None, None][: len(node.outputs)]
    kind = "GRU" if node.op_type == "GRU" else "LSTM"
    return Plan(
        [data],
        layouts,
        write,
        kind,
        needs_prefix=has_lengths,
        sees_padding=sees_padding,
        sees_leading_padding=not has_lengths,
    )


def _in_own_order(g: Writer, state: ir.Value | None, layout: Layout) -> ir.Value | None:
    """From the sorted batch's order back to that of the packed rows."""
    if state is None:
        return None
    for indexes in reversed(layout.orders):
        _, inverse = g.op("TopK", indexes, g.op("Shape", indexes), largest=0, outputs=2)
        state = g.op("Gather", state, inverse, axis=1)
    return state


RULES: dict[str, Callable[[ir.Node, Facts], Plan | None]] = dict.fromkeys(
    ("GRU", "LSTM", "DynamicQuantizeLSTM"), _recurrence
)
