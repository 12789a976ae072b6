"""The gru and lstm of LoD models, as our packed ops."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.shapes import fits, show
from ortops.paddle._recurrent_weights import (
    GRU_GATES,
    LSTM_GATES,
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
    matrix, recurrent, biases = gru_weights(
        fc.matrix, fc.bias, weight, bias, origin_mode=origin_mode
    )
    hidden, _ = build.packed_gru(
        step.g,
        _project(step, fc.source, matrix[0]),
        recurrent,
        step.lod("Input").offsets,
        bias=biases.reshape(2, -1).sum(0, keepdims=True),
        initial_hidden=_initial_state(step, "H0"),
        **_attributes(step, gate_activation, step.attribute("activation", "tanh")),
    )
    return Variable(hidden, step.lod("Input"))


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
    matrix, recurrent, biases = lstm_weights(fc.matrix, fc.bias, weight, bias)

    has_peepholes = step.attribute("use_peepholes", True)
    activations = [
        step.attribute("gate_activation", "sigmoid"),
        step.attribute("candidate_activation", "tanh"),
        step.attribute("cell_activation", "tanh"),
    ]
    hidden, _, _ = build.packed_lstm(
        step.g,
        step.g.op("Add", _project(step, fc.source, matrix[0]), biases.reshape(2, -1).sum(0)),
        recurrent,
        step.lod("Input").offsets,
        initial_hidden=_initial_state(step, "H0"),
        initial_cell=_initial_state(step, "C0"),
        peepholes=peephole_weights(peepholes, size) if has_peepholes else None,
        **_attributes(step, *activations),
    )
    return Variable(hidden, step.lod("Input"))


def _projection(step: Step, units: int) -> Affine:
    """The fc layer that feeds the gates, whose weights are rearranged along with the others."""
    x = step["Input"]
    lod = step.lod("Input")
    if x.dtype != np.float32:
        raise UnsupportedError(f"type {x.dtype}")
    if x.affine is not None and x.affine.source.lod is lod:
        return x.affine
    return Affine(x, np.eye(units, dtype=np.float32), None)


def _attributes(step: Step, *activations: str) -> dict[str, Any]:
    names = [_ACTIVATIONS[name] for name in activations]
    identities = names.count("Affine")  # Each is 1 * x + 0, and takes an alpha and a beta.
    attributes: dict[str, Any] = {
        "direction": "reverse" if step.attribute("is_reverse", False) else "forward",
        "activations": names,
    }
    if identities:
        attributes["activation_alpha"] = [1.0] * identities
        attributes["activation_beta"] = [0.0] * identities
    return attributes


def _initial_state(step: Step, slot: str) -> ir.Value | None:
    """With an axis for the one direction."""
    return step.g.op("Unsqueeze", step[slot].value, [0]) if slot in step else None


def _project(step: Step, x: Variable, weight: np.ndarray) -> ir.Value:
    g = step.g
    if x is not step["Input"]:
        return g.op("MatMul", x.value, weight.T)
    # With no fc layer, the weight only moves columns and changes their signs.
    if not fits(tuple(x.shape), (None, len(weight))):
        raise ValueError(f"Input has shape {show(x.shape)}, but must be [N,{len(weight)}]")
    moved = g.op("Gather", x.value, np.abs(weight).argmax(1), axis=1)
    return g.op("Mul", moved, weight.sum(1))
