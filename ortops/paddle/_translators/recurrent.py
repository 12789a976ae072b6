"""The gru and lstm of LoD models, as our packed ops or, for domain version 1, as ONNX's."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import cast
from ortops._graph.shapes import fits, show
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
    return _write(step, _Recurrence("GRU", fc.source, weights, activations, ["H0"]))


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

    has_peepholes = step.attribute("use_peepholes", True)
    peeping = peephole_weights(peepholes, size) if has_peepholes else None
    activations = [
        step.attribute("gate_activation", "sigmoid"),
        step.attribute("candidate_activation", "tanh"),
        step.attribute("cell_activation", "tanh"),
    ]
    return _write(step, _Recurrence("LSTM", fc.source, weights, activations, ["H0", "C0"], peeping))


def _projection(step: Step, units: int) -> Affine:
    """The fc layer that feeds the gates, whose weights are rearranged along with the others."""
    x = step["Input"]
    lod = step.lod("Input")
    if x.dtype != np.float32:
        raise UnsupportedError(f"type {x.dtype}")
    if x.affine is not None and x.affine.source.lod is lod:
        return x.affine
    return Affine(x, np.eye(units, dtype=np.float32), None)


@dataclasses.dataclass(frozen=True)
class _Recurrence:
    """In ONNX's terms."""

    op_type: str
    x: Variable
    weights: Weights
    activations: Sequence[str]  # As Paddle names them.
    state_slots: Sequence[str]
    peepholes: np.ndarray | None = None


def _write(step: Step, layer: _Recurrence) -> Variable:
    names = [_ACTIVATIONS[name] for name in layer.activations]
    identities = names.count("Affine")  # Each is 1 * x + 0, and takes an alpha and a beta.
    attributes: dict[str, Any] = {
        "direction": "reverse" if step.attribute("is_reverse", False) else "forward",
        "activations": names,
    }
    if identities:
        attributes["activation_alpha"] = [1.0] * identities
        attributes["activation_beta"] = [0.0] * identities
    if step.settings.stays_packed:
        return _on_rows(step, layer, attributes)
    return _on_grid(step, layer, attributes)


def _initial_states(step: Step, layer: _Recurrence) -> Iterator[ir.Value | None]:
    for slot in layer.state_slots:
        if slot not in step:
            yield None
            continue
        state = step[slot].value
        if not step.settings.stays_packed:
            state = never_empty(step.g, state, axes=1)
        yield step.g.op("Unsqueeze", state, [0])  # The axis of directions.


def _on_rows(step: Step, layer: _Recurrence, attributes: dict[str, Any]) -> Variable:
    g = step.g
    lod = step.lod("Input")
    input_weight, weight, biases = layer.weights
    bias = biases.reshape(2, -1).sum(0, keepdims=True)
    projected = _project(step, layer.x, input_weight[0])
    if layer.op_type == "GRU":
        (initial,) = _initial_states(step, layer)
        hidden, _ = build.packed_gru(
            g, projected, weight, lod.offsets, bias=bias, initial_hidden=initial, **attributes
        )
        return Variable(hidden, lod)

    initial_hidden, initial_cell = _initial_states(step, layer)
    hidden, _, _ = build.packed_lstm(
        g,
        g.op("Add", projected, bias[0]),
        weight,
        lod.offsets,
        initial_hidden=initial_hidden,
        initial_cell=initial_cell,
        peepholes=layer.peepholes,
        **attributes,
    )
    return Variable(hidden, lod)


def _project(step: Step, x: Variable, weight: np.ndarray) -> ir.Value:
    g = step.g
    if x is not step["Input"]:
        return g.op("MatMul", x.value, weight.T)
    # With no fc layer, the weight only moves columns and changes their signs.
    if not fits(tuple(x.shape), (None, len(weight))):
        raise ValueError(f"Input has shape {show(x.shape)}, but must be [N,{len(weight)}]")
    moved = g.op("Gather", x.value, np.abs(weight).argmax(1), axis=1)
    return g.op("Mul", moved, weight.sum(1))


def _on_grid(step: Step, layer: _Recurrence, attributes: dict[str, Any]) -> Variable:
    g = step.g
    lod = step.lod("Input")
    grid = grid_of(g, layer.x)
    assert lod.lengths is not None
    _, recurrent_weight, _ = layer.weights
    last_inputs: list[Tensor | None] = list(_initial_states(step, layer))
    if layer.peepholes is not None:
        last_inputs.append(layer.peepholes)
    hidden = g.op(
        layer.op_type,
        grid,
        *layer.weights,
        cast(g, lod.lengths, ir.DataType.INT32),
        *last_inputs,
        hidden_size=recurrent_weight.shape[-1],
        **attributes,
    )
    without_directions = g.op("Squeeze", hidden, [1])
    return from_grid(g, without_directions, lod)
