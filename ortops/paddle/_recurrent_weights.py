"""Rearranges the weights of Paddle's gru and lstm for ONNX's GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ortops._graph.shapes import show

GRU_GATES = 3
LSTM_GATES = 4
# Paddle's gates go candidate, input, forget, output, and ONNX's input, output, forget, candidate.
_LSTM_GATE_ORDER = (1, 3, 2, 0)
_PEEPHOLE_ORDER = (0, 2, 1)  # The same, without the candidate.

Weights = tuple[np.ndarray, np.ndarray, np.ndarray]  # ONNX's W, R and B.


class _GateWeights(NamedTuple):
    """Each array has one row for each unit of each gate."""

    input_weight: np.ndarray
    recurrent_weight: np.ndarray
    input_bias: np.ndarray
    recurrent_bias: np.ndarray

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> _GateWeights:
        return _GateWeights(*map(change, self))

    def for_onnx(self) -> Weights:
        """With a first axis for the one direction."""
        biases = np.concatenate([self.input_bias, self.recurrent_bias])
        return self.input_weight[None], self.recurrent_weight[None], biases[None]


def hidden_size(weight: np.ndarray, gates: int) -> int:
    if weight.ndim != 2 or weight.shape[1] != gates * len(weight) or not weight.size:
        raise ValueError(
            f"the recurrent weight has shape {show(weight.shape)}, but must be [H,{gates}H]"
        )
    return len(weight)


def gru_weights(
    fc_weight: np.ndarray,
    fc_bias: np.ndarray | None,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *,
    origin_mode: bool = False,
) -> Weights:
    """W, R and B of one direction of an ONNX GRU, from a Paddle `gru` and the fc that feeds it."""
    size = hidden_size(weight, GRU_GATES)
    # Declared as [H,3H], but stored as the two gates' [H,2H] and then the candidate's [H,H].
    gates, candidate = np.split(weight.ravel(), [2 * size * size])
    recurrent = np.hstack([gates.reshape(size, -1), candidate.reshape(size, -1)])
    layer = _layer(fc_weight, fc_bias, recurrent, bias)
    if not origin_mode:
        # Its update gate, the first, is 1 minus ONNX's, and 1 - sigmoid(x) is sigmoid(-x).
        layer = layer.changed(lambda rows: np.concatenate([-rows[:size], rows[size:]]))
    return layer.for_onnx()


def lstm_weights(
    fc_weight: np.ndarray, fc_bias: np.ndarray | None, weight: np.ndarray, bias: np.ndarray
) -> Weights:
    """The same for an LSTM. `bias` is without the peepholes."""
    layer = _layer(fc_weight, fc_bias, weight, bias)
    return layer.changed(lambda rows: reorder_gates(rows, _LSTM_GATE_ORDER)).for_onnx()


def peephole_weights(peepholes: np.ndarray, size: int) -> np.ndarray:
    """P of one direction of an ONNX LSTM."""
    if len(peepholes) != len(_PEEPHOLE_ORDER) * size:
        raise ValueError("with peepholes, Bias must be [1,7H]")
    return reorder_gates(peepholes, _PEEPHOLE_ORDER)[None]


def _layer(
    fc_weight: np.ndarray, fc_bias: np.ndarray | None, weight: np.ndarray, bias: np.ndarray | None
) -> _GateWeights:
    units = weight.shape[1]
    input_bias = np.zeros(units, weight.dtype) if fc_bias is None else np.ravel(fc_bias)
    recurrent_bias = np.zeros(units, weight.dtype) if bias is None else np.ravel(bias)
    if fc_weight.shape[1:] != (units,) or len(input_bias) != units or len(recurrent_bias) != units:
        raise ValueError(
            f"the input weight and the biases must each have {units} columns, "
            "like the recurrent weight"
        )
    return _GateWeights(fc_weight.T, weight.T, input_bias, recurrent_bias)


def reorder_gates(rows: np.ndarray, order: Sequence[int]) -> np.ndarray:
    gates = np.split(rows, len(order))
    return np.concatenate([gates[index] for index in order])
