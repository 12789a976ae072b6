"""The `rnn` op, as which Paddle 2 and 3 save nn.GRU, nn.LSTM and nn.SimpleRNN.

It takes a padded batch [T,B,F], and becomes one of ONNX's recurrent nodes for each layer.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, column, flat, join, part
from ortops._graph.shapes import show
from ortops._graph.writer import Writer
from ortops.paddle._integers import with_shape
from ortops.paddle._recurrent_weights import Weights, reorder_gates
from ortops.paddle._step import Step
from ortops.paddle._translation import Attributes, translates
from ortops.paddle._variable import UnsupportedError, Variable


@dataclasses.dataclass(frozen=True)
class _Cell:
    op_type: str
    gate_order: Sequence[int]  # For each of ONNX's gates, its place among Paddle's.
    states: int = 1
    activation: str | None = None
    attributes: Mapping[str, int] = dataclasses.field(default_factory=dict)


_CELLS = {
    "GRU": _Cell("GRU", (1, 0, 2), attributes={"linear_before_reset": 1}),
    "LSTM": _Cell("LSTM", (0, 3, 1, 2), states=2),
    "RNN_TANH": _Cell("RNN", (0,), activation="Tanh"),
    "RNN_RELU": _Cell("RNN", (0,), activation="Relu"),
}


def _drops_at_random(attributes: Attributes) -> bool:
    """Its dropout acts only between layers."""
    is_stacked = attributes.get("num_layers", 1) != 1
    return is_stacked and bool(attributes.get("dropout_prob")) and not attributes.get("is_test")


@translates(
    "rnn",
    is_training=_drops_at_random,
    inputs="Input PreState WeightList SequenceLength",
    outputs="Out State",
    mode=_CELLS,
)
def _rnn(step: Step) -> tuple[Variable, list[Variable]]:
    g = step.g
    cell = _CELLS[step.attribute("mode")]
    directions = 2 if step.attribute("is_bidirec", False) else 1
    layers = _layer_weights(step, cell, directions)
    x = step["Input"]
    if x.dtype != np.float32:
        raise UnsupportedError(f"type {x.dtype}")
    initial_states = step.inputs["PreState"]
    if x.rank != 3 or [state.rank for state in initial_states] != [3] * cell.states:
        raise ValueError(f"it needs an Input and {cell.states} PreState, each of rank 3")

    lengths = None
    if "SequenceLength" in step:
        lengths = cast(g, flat(g, step["SequenceLength"].value), ir.DataType.INT32)
    hidden = x.value
    last_states = []
    for index, weights in enumerate(layers):
        begin = index * directions
        states = [part(g, state.value, begin, begin + directions) for state in initial_states]
        hidden, *last = _layer(step, cell, weights, hidden, lengths, states)
        last_states.append(last)
    by_kind = zip(*last_states, strict=True)
    return Variable(hidden), [Variable(g.op("Concat", *each, axis=0)) for each in by_kind]


def _layer_weights(step: Step, cell: _Cell, directions: int) -> list[Weights]:
    """WeightList has two matrices for each direction of each layer, and then the biases."""
    arrays = step.weights("WeightList")
    count = step.attribute("num_layers", 1) * directions
    if len(arrays) != 4 * count:
        raise ValueError(f"WeightList has {len(arrays)} tensors, but must have {4 * count}")
    size = step.attribute("hidden_size")
    units = len(cell.gate_order) * size
    width = step["Input"].shape[-1] or step.attribute("input_size")

    matrices, biases = arrays[: 2 * count], arrays[2 * count :]
    # For each direction of each layer: its input and recurrent matrices, and the bias of each.
    sides = list(zip(matrices[::2], matrices[1::2], biases[::2], biases[1::2], strict=True))

    layers = []
    for first in range(0, count, directions):
        own_sides = sides[first : first + directions]
        expected = [(units, width), (units, size), (units,), (units,)]
        all_fit = all([array.shape for array in side] == expected for side in own_sides)
        if not all_fit or 0 in (size, width):
            raise ValueError(f"a layer's weights must be {', '.join(map(show, expected))}")
        layers.append(_for_onnx(own_sides, cell))
        width = directions * size
    return layers


def _for_onnx(sides: Sequence[Sequence[np.ndarray]], cell: _Cell) -> Weights:
    """With ONNX's order of gates, and a first axis for the directions."""
    matrix, recurrent, input_bias, recurrent_bias = (
        np.stack([reorder_gates(array, cell.gate_order) for array in by_direction])
        for by_direction in zip(*sides, strict=True)
    )
    return matrix, recurrent, np.hstack([input_bias, recurrent_bias])


def _layer(
    step: Step,
    cell: _Cell,
    weights: Weights,
    x: ir.Value,
    lengths: ir.Value | None,
    states: Sequence[ir.Value],
) -> list[ir.Value]:
    """Returns the output [T,B,D*H], and the last states."""
    g = step.g
    directions, _, size = weights[1].shape
    # ONNX Runtime's recurrent nodes crash on an input with no steps or no sequences.
    will_be_packed = step.settings.will_lose_padding and cell.op_type != "RNN"
    if will_be_packed:
        safe_x, safe_lengths, safe_states = x, lengths, states
    else:
        safe_x = _never_empty(g, x, axes=2)
        safe_lengths = lengths and _never_empty(g, lengths, axes=1)
        safe_states = [_never_empty(g, state, axes=2) for state in states]

    hidden, *last_states = g.op(
        cell.op_type,
        safe_x,
        *weights,
        safe_lengths,
        *safe_states,
        outputs=1 + cell.states,
        hidden_size=size,
        direction="bidirectional" if directions == 2 else "forward",
        activations=cell.activation and [cell.activation] * directions,
        **cell.attributes,
    )
    hidden = g.op(
        "Reshape", g.op("Transpose", hidden, perm=[0, 2, 1, 3]), [0, 0, directions * size]
    )
    if not will_be_packed:
        hidden = g.op("Slice", hidden, [0, 0], g.op("Shape", x, end=2))
        batch = g.op("Shape", x, start=1, end=2)
        last_states = [g.op("Slice", state, [0], batch, [1]) for state in last_states]

    # An empty sequence keeps its initial state, where ONNX Runtime gives 0.
    step_counts = (
        g.op("Shape", x, end=1) if lengths is None else cast(g, lengths, ir.DataType.INT64)
    )
    has_no_steps = column(g, g.op("Equal", step_counts, 0))
    last_states = [
        with_shape(g.op("Where", has_no_steps, initial, last), [directions, None, size])
        for initial, last in zip(states, last_states, strict=True)
    ]
    return [with_shape(hidden, [None, None, directions * size]), *last_states]


def _never_empty(g: Writer, value: ir.Value, axes: int) -> ir.Value:
    """Grows those of the first `axes` axes that have size 0 to 1."""
    assert value.shape is not None
    rank = len(value.shape)
    is_empty = g.op("Equal", g.op("Shape", value, end=axes), 0)
    growth = cast(g, is_empty, ir.DataType.INT64)
    # Pad takes the amount before each axis, and then the amount after each.
    grown = g.op("Pad", value, join(g, [0] * rank, growth, [0] * (rank - axes)))
    grown.shape = ir.Shape([None] * axes + list(value.shape[axes:]))
    return grown
