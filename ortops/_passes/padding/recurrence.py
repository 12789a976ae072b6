"""Plans for GRU and LSTM: a matrix product over all rows, and then the packed recurrence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, where_true
from ortops._graph.walk import stored_behind
from ortops._graph.writer import Tensor
from ortops._ops.packed.gru import packed_gru
from ortops._ops.packed.lstm import packed_lstm
from ortops._ops.spec import INT64
from ortops._passes.padding.grid import REAL, Grid
from ortops._passes.padding.ops import given, input_of, is_used, made_by
from ortops._passes.padding.plan import Facts, NoPlanError, Packing, Plan, Rule
from ortops._passes.padding.rows import Rows
from ortops._passes.padding.sizes import B, T
from ortops._passes.padding.weights import Quantised, integer_product, stored

LETS_PADDING_IN = "it has no lengths, and so runs through the padding"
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
    project: Callable[[ir.Value], ir.Value]  # [N,F] to [N,D*G*H]
    recurrent: Tensor  # [D,G*H,H]


def _weights(g: Grid, node: ir.Node, features: int) -> _Weights:
    if node.op_type != "DynamicQuantizeLSTM":
        # A session folds these nodes, if the weights are constants.
        matrix = g.op("Transpose", g.op("Reshape", node.inputs[_W], [-1, features]))
        return _Weights(lambda x: g.op("MatMul", x, matrix), given(node)[_R])

    # Here the matrices are [D,F,4H], with a scale for each direction or for each column.
    matrices = stored(node.inputs[_W])
    directions, _, units = matrices.shape
    input_scale, input_zero, scale, zero = (
        np.broadcast_to(stored(node.inputs[at]).reshape(directions, 1, -1), (directions, 1, units))
        for at in (_W_SCALE, _W_ZERO, _R_SCALE, _R_ZERO)
    )

    def project(x: ir.Value) -> ir.Value:
        quantised = Quantised(*g.op("DynamicQuantizeLinear", x, outputs=3))
        return integer_product(g, quantised, np.hstack(list(matrices)), input_scale, input_zero)

    recurrent = (stored(node.inputs[_R]).astype(np.float32) - zero) * scale
    return _Weights(project, recurrent.astype(np.float32).transpose(0, 2, 1))


def _is_zero(state: ir.Value) -> bool:
    # Sorting the batch sorts the initial state too, and a slice takes one layer's.
    while part := made_by(state, "Gather", "Slice"):
        state = given(part)[0]
    tensor = stored_behind(state)
    return tensor is not None and not tensor.numpy().any()


def _unsorted(g: Grid, value: ir.Value, order: ir.Value | None, axis: int) -> ir.Value:
    """From the sorted batch's order back to that of the packed rows."""
    if order is None:
        return value
    sort = order.producer()
    conversion = made_by(value, "Cast")
    if sort and sort.outputs[0] in (value, conversion and conversion.inputs[0]):
        return cast(g, given(sort)[0], INT64)
    return g.op("Gather", value, g.inverse(order), axis=axis)


def _recurrence(node: ir.Node, facts: Facts) -> Plan | None:
    g = facts.g
    data = given(node)[_X]
    layout = facts.layout(data)
    if not layout or not layout.has(T, B) or len(layout.dims) != 1 or data.dtype != REAL:
        return None
    result = layout.carried_to(facts.shapes(node.outputs[0]))
    lengths = input_of(node, _LENGTHS)
    if not result or node.attributes.get_int("layout") or not facts.is_side(lengths):
        return None
    options: dict[str, Any] = {
        name: node.attributes[name].value for name in _ATTRIBUTES if name in node.attributes
    }
    looks_back = options.get("direction", "forward") != "forward"
    reads_last_step = looks_back or any(map(is_used, node.outputs[1:]))
    if lengths is None and reads_last_step and not facts.as_if_alone:
        raise NoPlanError(LETS_PADDING_IN)
    prefix = lengths and g.prefix(_unsorted(g, lengths, layout.order, axis=0))
    weights = _weights(g, node, layout.width)

    def initial(index: int) -> ir.Value | None:
        state = input_of(node, index)
        return None if state is None or _is_zero(state) else _unsorted(g, state, layout.order, 1)

    def run(x: ir.Value, offsets: ir.Value) -> Sequence[ir.Value]:
        projected = weights.project(x)
        common = {"initial_hidden": initial(_HIDDEN), **options}
        if bias := input_of(node, _BIAS):
            halves = g.op("Reshape", bias, [0, 2, -1])
            outer, inner = (g.op("Gather", halves, half, axis=1) for half in (0, 1))
            if node.op_type == "GRU":
                common["bias"] = inner
            else:
                outer = g.op("Add", outer, inner)
            projected = g.op("Add", projected, g.op("Reshape", outer, [-1]))
        if node.op_type == "GRU":
            return packed_gru(g, projected, weights.recurrent, offsets, **common)
        common |= {"initial_cell": initial(_CELL), "peepholes": input_of(node, _PEEPHOLES)}
        return packed_lstm(g, projected, weights.recurrent, offsets, **common)

    def write(packing: Packing) -> Sequence[ir.Value]:
        live = packing.live
        x = packing.rows(data, layout.dims)
        if prefix is None:
            hidden, *last = run(x, live.offsets)
        else:
            own = Rows(g, g.op("And", prefix, live.flags))
            x = g.op("Gather", x, where_true(g, live.at_rows(own.flags)))
            hidden, *last = run(x, own.offsets)
            hidden.dtype = REAL
            hidden = own.spread(hidden, result.width, live.at_rows(own.numbers))
        if layout.order:
            last = [g.op("Gather", state, layout.order, axis=1) for state in last]
        hidden.shape = ir.Shape([None, result.width])
        return [hidden, *last][: len(node.outputs)]

    layouts = [result, None, None][: len(node.outputs)]
    kind = "GRU" if node.op_type == "GRU" else "LSTM"
    return Plan([data], layouts, write, kind, prefix=prefix, is_causal=prefix is None)


RULES: dict[str, Rule] = dict.fromkeys(("GRU", "LSTM", "DynamicQuantizeLSTM"), _recurrence)
