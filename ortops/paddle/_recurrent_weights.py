"""Rearranges the weights of Paddle's recurrent layers for ONNX's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ortops._graph.shapes import show

Weights = tuple[np.ndarray, np.ndarray, np.ndarray]  # ONNX's W, R and B.


def hidden_size(weight: np.ndarray, gates: int) -> int:
    if weight.ndim != 2 or weight.shape[1] != gates * len(weight) or not weight.size:
        raise ValueError(
            f"the recurrent weight has shape {show(weight.shape)}, but must be [H,{gates}H]"
        )
    return len(weight)


def gru_recurrence(weight: np.ndarray, origin_mode: bool) -> tuple[np.ndarray, np.ndarray]:
    """ONNX's R, and the sign by which each of the gates' other terms must be multiplied."""
    size = hidden_size(weight, gates=3)
    # Declared as [H,3H], but stored as the two gates' [H,2H] and then the candidate's [H,H].
    gates, candidate = np.split(weight.ravel(), [2 * size * size])
    recurrent = np.hstack([gates.reshape(size, -1), candidate.reshape(size, -1)])
    signs = np.ones(3 * size, weight.dtype)
    if not origin_mode:
        # Its update gate, the first, is 1 minus ONNX's, and 1 - sigmoid(x) is sigmoid(-x).
        signs[:size] = -1
    return (recurrent * signs).T[None], signs


def gru_weights(
    fc_weight: np.ndarray,
    fc_bias: np.ndarray | None,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *,
    origin_mode: bool = False,
) -> Weights:
    """W, R and B of one direction of an ONNX GRU, from a Paddle `gru` and the fc that feeds it."""
    recurrent, signs = gru_recurrence(weight, origin_mode)
    biases = [np.zeros_like(signs) if each is None else np.ravel(each) for each in (fc_bias, bias)]
    if {fc_weight.shape[1:], *(each.shape for each in biases)} != {signs.shape}:
        raise ValueError(
            f"the input weight and the biases must each have {len(signs)} columns, "
            "like the recurrent weight"
        )
    return (fc_weight * signs).T[None], recurrent, (np.stack(biases) * signs).reshape(1, -1)


def reorder_gates(rows: np.ndarray, order: Sequence[int]) -> np.ndarray:
    gates = np.split(rows, len(order))
    return np.concatenate([gates[index] for index in order])
