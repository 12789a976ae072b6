"""Recognises a layer or RMS norm of a sum, as one node or spelt out."""

from __future__ import annotations

import dataclasses

import numpy as np
import onnx_ir as ir

from ortops._passes.int8.constants import by_column, number, peeled
from ortops._passes.padding.ops import NORMS, given, input_of, made_by
from ortops._passes.padding.shapes import constant_of


@dataclasses.dataclass(frozen=True)
class Norm:
    terms: list[ir.Value]  # The two that are added.
    total: ir.Value | None  # Their sum, if the graph has it.
    gain: np.ndarray
    shift: np.ndarray
    epsilon: float
    is_rms: bool


def find_norm(value: ir.Value, width: int) -> Norm | None:
    """If the value is a norm along its last axis, of a sum whose shape is its own."""
    shift = np.zeros(width, np.float32)
    gain = np.ones(width, np.float32)
    value, shift = peeled(value, "Add", width) or (value, shift)
    value, gain = peeled(value, "Mul", width) or (value, gain)
    norm = _as_one_node(value, width) or _spelt_out(value, width)
    if norm is None or not norm.epsilon >= 0:
        return None
    return dataclasses.replace(norm, gain=norm.gain * gain, shift=norm.shift * gain + shift)


def _is_last(axis: int, value: ir.Value) -> bool:
    return axis == -1 or (value.shape is not None and axis == len(value.shape) - 1)


def _as_one_node(value: ir.Value, width: int) -> Norm | None:
    node = made_by(value, *NORMS)
    if node is None or value.index() or not _is_last(node.attributes.get_int("axis", -1), value):
        return None
    is_rms = "RMS" in node.op_type or "Simplified" in node.op_type
    does_adding = node.op_type.startswith("Skip")
    adder = node if does_adding else made_by(node.inputs[0], "Add")
    gain = by_column(node.inputs[1 + does_adding], width)
    added = input_of(node, 2 + does_adding)
    shift = np.zeros(width, np.float32) if added is None else by_column(added, width)
    if adder is None or gain is None or shift is None:
        return None
    total = next(iter(node.outputs[3:]), None) if does_adding else adder.outputs[0]
    epsilon = node.attributes.get_float("epsilon", 1e-12 if does_adding else 1e-5)
    return Norm(given(adder)[:2], total, gain, shift, epsilon, is_rms)


def _averaged(value: ir.Value) -> ir.Value | None:
    """What this is the mean of, along the last axis."""
    node = made_by(value, "ReduceMean")
    if node is None or not node.attributes.get_int("keepdims", 1):
        return None
    stored = constant_of(input_of(node, 1))
    axes = node.attributes.get_ints("axes", ()) if stored is None else stored.numpy().tolist()
    return node.inputs[0] if len(axes) == 1 and _is_last(axes[0], value) else None


def _is_square(value: ir.Value | None, of: ir.Value) -> bool:
    if power := made_by(value, "Pow"):
        return power.inputs[0] is of and number(power.inputs[1]) == 2
    product = made_by(value, "Mul")
    return product is not None and product.inputs == (of, of)


def _as_quotient(value: ir.Value) -> list[ir.Value] | None:
    if division := made_by(value, "Div"):
        return given(division)
    product = made_by(value, "Mul")
    for data, other in (given(product), given(product)[::-1]) if product else ():
        inverse = made_by(other, "Reciprocal", "Div")
        if inverse and (inverse.op_type == "Reciprocal" or number(inverse.inputs[0]) == 1):
            return [data, given(inverse)[-1]]
    return None


def _spelt_out(value: ir.Value, width: int) -> Norm | None:
    deviation, spread = _as_quotient(value) or (None, None)
    root = made_by(spread, "Sqrt")
    variance, epsilon = (root and peeled(given(root)[0], "Add", 1)) or (None, None)
    if deviation is None or variance is None or epsilon is None:
        return None
    if not _is_square(_averaged(variance), deviation):
        return None
    centring = made_by(deviation, "Sub")
    if centring and _averaged(given(centring)[1]) is not centring.inputs[0]:
        return None
    total = given(centring)[0] if centring else deviation
    adder = made_by(total, "Add")
    if adder is None:
        return None
    ones = np.ones(width, np.float32)
    return Norm(given(adder), total, ones, 0 * ones, epsilon.item(), not centring)
