"""Paddle's gru and lstm, as ONNX's GRU and LSTM over the padded batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.writer import Tensor
from ortops.paddle._grid import from_grid, grid_of, never_empty
from ortops.paddle._recurrent_weights import (
    GRU_GATES,
    LSTM_GATES,
    Weights,
    gru_weights,
    hidden_size,
    lstm_weights,
    peephole_weights,
)
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import Affine, UnsupportedError, Variable

_ACTIVATIONS = {
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "relu": "Relu",
    "identity": "Affine",
    "": "Affine",
}


@translates(
    "gru",
    inputs="Input H0 Weight Bias",
    outputs="Hidden",
    activation=_ACTIVATIONS,
    gate_activation=_ACTIVATIONS,
)
def _gru(step: Step) -> Variable:
    gate_activation = step.attribute("gate_activation", "sigmoid")
    origin_mode = step.attribute("origin_mode", False)
    if gate_activation != "sigmoid" and not origin_mode:
        raise UnsupportedError(f"gate_activation={gate_activation!r} with origin_mode=False")

    weight = step.weight("Weight")
    bias = step.weight("Bias") if "Bias" in step else None
    fc = _projection(step, GRU_GATES * hidden_size(weight, GRU_GATES))
    weights = gru_weights(fc.matrix, fc.bias, weight, bias, origin_mode=origin_mode)
    activations = [gate_activation, step.attribute("activation", "tanh")]
    return _layer(step, "GRU", fc.source, weights, [_initial_state(step, "H0")], activations)


@translates(
    "lstm",
    inputs="Input H0 C0 Weight Bias",
    outputs="Hidden",
    gate_activation=_ACTIVATIONS,
    candidate_activation=_ACTIVATIONS,
    cell_activation=_ACTIVATIONS,
)
def _lstm(step: Step) -> Variable:
    weight = step.weight("Weight")
    size = hidden_size(weight, LSTM_GATES)
    bias, peepholes = np.split(step.weight("Bias").ravel(), [LSTM_GATES * size])
    fc = _projection(step, LSTM_GATES * size)
    weights = lstm_weights(fc.matrix, fc.bias, weight, bias)

    last_inputs: list[Tensor | None] = [_initial_state(step, "H0"), _initial_state(step, "C0")]
    if step.attribute("use_peepholes", True):
        last_inputs.append(peephole_weights(peepholes, size))
    activations = [
        step.attribute("gate_activation", "sigmoid"),
        step.attribute("candidate_activation", "tanh"),
        step.attribute("cell_activation", "tanh"),
    ]
    return _layer(step, "LSTM", fc.source, weights, last_inputs, activations)


def _projection(step: Step, units: int) -> Affine:
    """Paddle's layers take their input already projected, while ONNX's project it themselves."""
    x = step["Input"]
    lod = step.lod("Input")
    if x.dtype != np.float32:
        raise UnsupportedError(f"type {x.dtype}")
    if x.affine is not None and x.affine.source.lod is lod:
        return x.affine
    return Affine(x, np.eye(units, dtype=np.float32), None)


def _initial_state(step: Step, slot: str) -> ir.Value | None:
    if slot not in step:
        return None
    state = never_empty(step.g, step[slot].value, axes=1)
    return step.g.op("Unsqueeze", state, [0])  # The axis of directions.


def _layer(
    step: Step,
    op_type: str,
    x: Variable,
    weights: Weights,
    last_inputs: Sequence[Tensor | None],
    activations: Sequence[str],
) -> Variable:
    """`last_inputs` are those that follow the lengths in ONNX's op."""
    g = step.g
    lod = step.lod("Input")
    grid = grid_of(g, x)
    assert lod.lengths is not None
    _, recurrent_weight, _ = weights
    names = [_ACTIVATIONS[name] for name in activations]
    identities = names.count("Affine")  # Each is 1 * x + 0, and takes an alpha and a beta.
    hidden = g.op(
        op_type,
        grid,
        *weights,
        cast(g, lod.lengths, ir.DataType.INT32),
        *last_inputs,
        hidden_size=recurrent_weight.shape[-1],
        direction="reverse" if step.attribute("is_reverse", False) else "forward",
        activations=names,
        activation_alpha=[1.0] * identities or None,
        activation_beta=[0.0] * identities or None,
    )
    without_directions = g.op("Squeeze", hidden, [1])
    return from_grid(g, without_directions, lod)
