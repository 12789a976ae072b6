"""Paddle's functions of one element.

ONNX Runtime has several of them for float32 alone. Those are spelt out for float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops.paddle import _releases
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._uses import Use
from ortops.paddle._variable import UnsupportedError, Variable

Formula = Callable[[Step, ir.Value], ir.Value]


def _activation(*op_types: str) -> Callable[[Formula], Formula]:
    """Registers a function of each element of X."""

    def register(formula: Formula) -> Formula:
        @translates(*op_types)
        def translate(step: Step) -> Variable:
            x = step["X"]
            if not x.is_float and step.operation.type not in ("relu", "abs", "square"):
                raise UnsupportedError(f"type {x.dtype}")
            return Variable(formula(step, x.value), x.lod)

        return formula

    return register


def _number(step: Step, number: float) -> np.generic:
    """In the type of X."""
    return step["X"].scalar(number)


def _retired(step: Step, name: str, default: float) -> np.generic:
    """An attribute that later releases save, but replace by its default."""
    value = step.attribute(name, default)
    change = _releases.ACTIVATIONS_IGNORE_ATTRIBUTES
    is_heeded = value != default and step.is_before(change, f"{name}={value}")
    return _number(step, value if is_heeded else default)


def _is_double(step: Step) -> bool:
    return step["X"].dtype == np.float64


@_activation("relu", "tanh", "exp", "log", "sqrt", "abs", "sin", "cos", "erf")
def _same_in_onnx(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op(step.operation.type.capitalize(), x)


@_activation("sigmoid")
def _sigmoid(step: Step, x: ir.Value) -> ir.Value:
    g = step.g
    if step.use != Use.MAGNIFIED:
        return g.op("Sigmoid", x)
    # ONNX Runtime's is only good to 1e-7, so its small results have no correct digit.
    return g.op("Div", _number(step, 1), g.op("Add", g.op("Exp", g.op("Neg", x)), _number(step, 1)))


@_activation("square")
def _square(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("Mul", x, x)


@_activation("rsqrt")
def _rsqrt(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("Div", _number(step, 1), step.g.op("Sqrt", x))


@_activation("softsign")
def _softsign(step: Step, x: ir.Value) -> ir.Value:
    g = step.g
    if not _is_double(step):
        return g.op("Softsign", x)
    return g.op("Div", x, g.op("Add", g.op("Abs", x), _number(step, 1)))


@_activation("relu6")
def _relu6(step: Step, x: ir.Value) -> ir.Value:
    threshold = _retired(step, "threshold", 6.0)
    return step.g.op("Clip", x, _number(step, 0), threshold)


@_activation("leaky_relu")
def _leaky_relu(step: Step, x: ir.Value) -> ir.Value:
    alpha = float(step.attribute("alpha", 0.02))
    if alpha > 1 and step.is_before(_releases.PADDLE_2, f"alpha={alpha}"):
        return step.g.op("Max", x, step.g.op("Mul", x, _number(step, alpha)))
    if not _is_double(step):
        return step.g.op("LeakyRelu", x, alpha=alpha)
    return _scaled_below_zero(step, x, x, alpha)


def _scaled_below_zero(step: Step, x: ir.Value, curve: ir.Value, alpha: float) -> ir.Value:
    g = step.g
    is_positive = g.op("Greater", x, _number(step, 0))
    return g.op("Where", is_positive, x, g.op("Mul", curve, _number(step, alpha)))


@_activation("elu")
def _elu(step: Step, x: ir.Value) -> ir.Value:
    g = step.g
    alpha = float(step.attribute("alpha", 1.0))
    if alpha < 0:
        step.require(_releases.PADDLE_2, f"alpha={alpha}")
    if not _is_double(step):
        return g.op("Elu", x, alpha=alpha)
    return _scaled_below_zero(step, x, g.op("Sub", g.op("Exp", x), _number(step, 1)), alpha)


@_activation("hard_sigmoid")
def _hard_sigmoid(step: Step, x: ir.Value) -> ir.Value:
    g = step.g
    slope = float(step.attribute("slope", 0.2))
    offset = float(step.attribute("offset", 0.5))
    if not _is_double(step):
        return g.op("HardSigmoid", x, alpha=slope, beta=offset)
    line = g.op("Add", g.op("Mul", x, _number(step, slope)), _number(step, offset))
    return g.op("Clip", line, _number(step, 0), _number(step, 1))


@_activation("silu")
def _silu(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("Mul", x, step.g.op("Sigmoid", x))


@_activation("swish")
def _swish(step: Step, x: ir.Value) -> ir.Value:
    """x * sigmoid(beta * x)"""
    g = step.g
    beta = _retired(step, "beta", 1.0)
    return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, beta)))


@_activation("hard_swish")
def _hard_swish(step: Step, x: ir.Value) -> ir.Value:
    """x * clip(x + offset, 0, threshold) / scale"""
    g = step.g
    offset = _retired(step, "offset", 3.0)
    threshold = _retired(step, "threshold", 6.0)
    scale = _retired(step, "scale", 6.0)
    gate = g.op("Clip", g.op("Add", x, offset), _number(step, 0), threshold)
    return g.op("Div", g.op("Mul", x, gate), scale)


@_activation("softplus")
def _softplus(step: Step, x: ir.Value) -> ir.Value:
    """softplus(beta * x) / beta, or just x where beta * x is past the threshold."""
    g = step.g
    beta = _number(step, step.attribute("beta", 1.0))
    threshold = _number(step, step.attribute("threshold", 20.0))
    scaled = g.op("Mul", x, beta)
    is_linear = g.op("Greater", scaled, threshold)
    # Not ONNX's Softplus, which does not round to 0 where Paddle does.
    curve = g.op("Log", g.op("Add", g.op("Exp", scaled), _number(step, 1)))
    return g.op("Where", is_linear, x, g.op("Div", curve, beta))


@_activation("gelu")
def _gelu(step: Step, x: ir.Value) -> ir.Value:
    """x / 2 * (1 + erf(x / sqrt(2))), or the usual tanh in place of the erf."""
    g = step.g
    # ONNX Runtime fuses either formula into one kernel, if it is written in this order.
    if step.attribute("approximate", False):
        cube = g.op("Pow", x, _number(step, 3))
        polynomial = g.op("Add", x, g.op("Mul", cube, _number(step, 0.044715)))
        erf = g.op("Tanh", g.op("Mul", polynomial, _number(step, math.sqrt(2 / math.pi))))
    else:
        erf = g.op("Erf", g.op("Div", x, _number(step, math.sqrt(2))))
    half = g.op("Mul", x, _number(step, 0.5))
    return g.op("Mul", half, g.op("Add", erf, _number(step, 1)))
