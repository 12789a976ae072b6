"""Paddle's gru and lstm, as ONNX's GRU and LSTM over the padded batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops.operand import show
from ortops.paddle._translation import Step, UnsupportedError, Variable, translates

_ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "identity": "Affine", "": "Affine"}
Weights = tuple[np.ndarray, np.ndarray, np.ndarray]


def _hidden_size(weight: np.ndarray, gates: int) -> int:
    if weight.ndim != 2 or weight.shape[1] != gates * len(weight) or not weight.size:
        raise ValueError(f"the recurrent weight has shape {show(weight.shape)}, but must be [H,{gates}H]")
    return len(weight)


def _stack(inputs: np.ndarray, recurrent: np.ndarray, biases: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """Input weights, recurrent weights and the two biases, each with one row for each gate unit."""
    units = recurrent.shape[1]
    vectors = [np.zeros(units, recurrent.dtype) if bias is None else np.ravel(bias) for bias in biases]
    if inputs.ndim != 2 or any(size != units for size in (inputs.shape[1], *map(len, vectors))):
        raise ValueError(f"the input weight and the biases must each have {units} columns, like the recurrent weight")
    return [inputs.T, recurrent.T, *vectors]


def _for_onnx(parts: Sequence[np.ndarray]) -> Weights:
    return parts[0][None], parts[1][None], np.concatenate(parts[2:])[None]


def gru_weights(
    fc_weight: np.ndarray,
    fc_bias: np.ndarray | None,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *,
    origin_mode: bool = False,
) -> Weights:
    """W, R and B of one direction of an ONNX GRU, from a Paddle `gru` and the fc layer that feeds it."""
    size = _hidden_size(weight, 3)
    # Declared as [H,3H], but stored as the two gates' [H,2H] and then the candidate's [H,H].
    gates, candidate = np.split(weight.ravel(), [2 * size * size])
    parts = _stack(fc_weight, np.hstack([gates.reshape(size, -1), candidate.reshape(size, -1)]), [fc_bias, bias])
    if not origin_mode:  # Its update gate is 1 minus ONNX's, and 1 - sigmoid(x) is sigmoid(-x).
        parts = [np.concatenate([-part[:size], part[size:]]) for part in parts]
    return _for_onnx(parts)


def _input(step: Step, units: int) -> tuple[Variable, np.ndarray, np.ndarray | None]:
    """Paddle's layers take their input already projected, while ONNX's do the projection themselves."""
    x, lod = step["Input"], step.lod("Input")
    if x.dtype != np.float32:
        raise UnsupportedError(f"type {x.dtype}")
    return x.affine if x.affine and x.affine[0].lod is lod else (x, np.eye(units, dtype=np.float32), None)


def _layer(step: Step, op_type: str, x: Variable, inputs: Sequence[Any], activations: Sequence[str]) -> Variable:
    g, lod, grid = step.g, step.lod("Input"), step.grid_of(x)
    names = [_ACTIVATIONS[name] for name in activations]
    identities = names.count("Affine")
    hidden = g.op(
        op_type,
        grid,
        *inputs[:3],
        g.op("Cast", lod.lengths, to=ir.DataType.INT32),
        *inputs[3:],
        hidden_size=inputs[1].shape[2],
        direction="reverse" if step.attribute("is_reverse", False) else "forward",
        activations=names,
        activation_alpha=[1.0] * identities or None,
        activation_beta=[0.0] * identities or None,
    )
    return step.from_grid(g.op("Squeeze", hidden, [1]), lod)


def _initial(step: Step, slot: str) -> ir.Value | None:
    return step.g.op("Unsqueeze", step.never_empty(step[slot].value, 1), [0]) if step.get(slot) else None


@translates(
    "gru", inputs="Input H0 Weight Bias", outputs="Hidden", activation=_ACTIVATIONS, gate_activation=_ACTIVATIONS
)
def _gru(step: Step) -> Variable:
    gate, origin_mode = step.attribute("gate_activation", "sigmoid"), step.attribute("origin_mode", False)
    if gate != "sigmoid" and not origin_mode:
        raise UnsupportedError(f"gate_activation={gate!r} with origin_mode=False")
    weight, bias = step.weight("Weight"), step.weight("Bias") if step.get("Bias") else None
    x, projection, projection_bias = _input(step, 3 * _hidden_size(weight, 3))
    weights = gru_weights(projection, projection_bias, weight, bias, origin_mode=origin_mode)
    return _layer(step, "GRU", x, [*weights, _initial(step, "H0")], [gate, step.attribute("activation", "tanh")])


@translates(
    "lstm",
    inputs="Input H0 C0 Weight Bias",
    outputs="Hidden",
    gate_activation=_ACTIVATIONS,
    candidate_activation=_ACTIVATIONS,
    cell_activation=_ACTIVATIONS,
)
def _lstm(step: Step) -> Variable:
    def reorder(array: np.ndarray, order: Sequence[int]) -> np.ndarray:
        blocks = np.split(array, len(order))
        return np.concatenate([blocks[index] for index in order])

    weight = step.weight("Weight")
    units = 4 * _hidden_size(weight, 4)
    bias, peepholes = np.split(step.weight("Bias").ravel(), [units])
    x, projection, projection_bias = _input(step, units)
    # Paddle's gates go candidate, input, forget, output, and ONNX's input, output, forget, candidate.
    weights = _for_onnx([reorder(part, [1, 3, 2, 0]) for part in _stack(projection, weight, [projection_bias, bias])])
    inputs = [*weights, _initial(step, "H0"), _initial(step, "C0")]
    if step.attribute("use_peepholes", True):
        if len(peepholes) != 3 * len(weight):
            raise ValueError("with peepholes, Bias must be [1,7H]")
        inputs.append(reorder(peepholes, [0, 2, 1])[None])
    defaults = {"gate_activation": "sigmoid", "candidate_activation": "tanh", "cell_activation": "tanh"}
    return _layer(step, "LSTM", x, inputs, [step.attribute(*entry) for entry in defaults.items()])
