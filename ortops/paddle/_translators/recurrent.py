"""The gru and lstm of LoD models, as our packed ops."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.shapes import fits, show
from ortops.paddle._recurrent_weights import gru_recurrence, hidden_size, reorder_gates
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import UnsupportedError, Variable, constant_of

# Paddle's gates go candidate, input, forget, output, and ONNX's input, output, forget, candidate.
_LSTM_GATE_ORDER = (1, 3, 2, 0)
_PEEPHOLE_ORDER = (0, 2, 1)  # The same, without the candidate.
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

    recurrent, signs = gru_recurrence(step.weight("Weight"), origin_mode)
    bias = step.weight("Bias").ravel() if "Bias" in step else np.zeros_like(signs)
    gates, bias = _gate_inputs(step, bias, np.arange(len(signs)), signs)
    hidden, _ = build.packed_gru(
        step.g,
        gates,
        recurrent,
        step.lod("Input"),
        bias=bias[None],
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
    size = hidden_size(weight, gates=4)
    bias, peepholes = np.split(step.weight("Bias").ravel(), [4 * size])
    has_peepholes = step.attribute("use_peepholes", True)
    if has_peepholes and len(peepholes) != 3 * size:
        raise ValueError("with peepholes, Bias must be [1,7H]")
    columns = reorder_gates(np.arange(4 * size), _LSTM_GATE_ORDER)
    gates, bias = _gate_inputs(step, bias, columns, np.ones(4 * size, np.float32))
    activations = [
        step.attribute("gate_activation", "sigmoid"),
        step.attribute("candidate_activation", "tanh"),
        step.attribute("cell_activation", "tanh"),
    ]
    hidden, _, _ = build.packed_lstm(
        step.g,
        step.g.op("Add", gates, bias),
        weight.T[None, columns],
        step.lod("Input"),
        initial_hidden=_initial_state(step, "H0"),
        initial_cell=_initial_state(step, "C0"),
        peepholes=reorder_gates(peepholes, _PEEPHOLE_ORDER)[None] if has_peepholes else None,
        **_attributes(step, *activations),
    )
    return Variable(hidden, step.lod("Input"))


def _gate_inputs(
    step: Step, bias: np.ndarray, columns: np.ndarray, signs: np.ndarray
) -> tuple[ir.Value, np.ndarray]:
    """Input and its bias, with the columns in that order and multiplied by the signs."""
    g = step.g
    x = step["Input"]
    units = len(columns)
    if x.dtype != np.float32:
        raise UnsupportedError(f"type {x.dtype}")
    if not fits(tuple(x.shape), (None, units)) or len(bias) != units:
        raise ValueError(f"Input is {show(x.shape)}, but it and Bias must have {units} columns")
    # After an fc layer, rearranging its weights saves doing so in every run.
    product, fc_bias = _operands(x.value, "Add") or (x.value, np.zeros_like(bias))
    fc = _operands(product, "MatMul")
    if fc is None or fc[1].shape[1:] != (units,) or fc_bias.shape not in ((units,), (1, units)):
        moved = g.op("Gather", x.value, columns, axis=1)
        return g.op("Mul", moved, signs), bias[columns] * signs
    source, matrix = fc
    whole_bias = bias + fc_bias.ravel()
    return g.op("MatMul", source, matrix[:, columns] * signs), whole_bias[columns] * signs


def _operands(value: ir.Value, op_type: str) -> tuple[ir.Value, np.ndarray] | None:
    """If a node of that type makes the value, from a tensor and a constant."""
    node = value.producer()
    if node is None or node.op_type != op_type:
        return None
    first, second = filter(None, node.inputs)
    constant = constant_of(second)
    return None if constant is None else (first, constant)


def _attributes(step: Step, *activations: str) -> dict[str, Any]:
    names = [_ACTIVATIONS[name] for name in activations]
    identities = names.count("Affine")  # Each is 1 * x + 0, and takes an alpha and a beta.
    return {
        "direction": "reverse" if step.attribute("is_reverse", False) else "forward",
        "activations": names,
        "activation_alpha": [1.0] * identities,
        "activation_beta": [0.0] * identities,
    }


def _initial_state(step: Step, slot: str) -> ir.Value | None:
    """With an axis for the one direction."""
    return step.g.op("Unsqueeze", step[slot].value, [0]) if slot in step else None
