"""Paddle's activations, and the softmax and arg_max that end a network."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, flat
from ortops.paddle._messages import INT32, INT64
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import Variable

Formula = Callable[[Step, ir.Value], ir.Value]


def _activation(op_type: str) -> Callable[[Formula], Formula]:
    """Registers a function of each element of X."""

    def register(formula: Formula) -> Formula:
        @translates(op_type)
        def translate(step: Step) -> Variable:
            return step.by_rows(lambda x: formula(step, x), step["X"])

        return formula

    return register


def _number(step: Step, number: float) -> np.generic:
    """In the type of X."""
    return step["X"].scalar(number)


def _same_in_onnx(op_type: str, step: Step, x: ir.Value) -> ir.Value:
    return step.g.op(op_type, x)


for _op_type in ("Relu", "Tanh", "Sigmoid", "Softsign", "Exp", "Log", "Sqrt", "Abs"):
    _register = _activation(_op_type.lower())
    _register(functools.partial(_same_in_onnx, _op_type))


@_activation("square")
def _square(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("Mul", x, x)


@_activation("relu6")
def _relu6(step: Step, x: ir.Value) -> ir.Value:
    threshold = _number(step, step.attribute("threshold", 6.0))
    return step.g.op("Clip", x, _number(step, 0), threshold)


@_activation("leaky_relu")
def _leaky_relu(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("LeakyRelu", x, alpha=step.attribute("alpha", 0.02))


@_activation("elu")
def _elu(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("Elu", x, alpha=step.attribute("alpha", 1.0))


@_activation("hard_sigmoid")
def _hard_sigmoid(step: Step, x: ir.Value) -> ir.Value:
    slope = step.attribute("slope", 0.2)
    offset = step.attribute("offset", 0.5)
    return step.g.op("HardSigmoid", x, alpha=slope, beta=offset)


@_activation("silu")
def _silu(step: Step, x: ir.Value) -> ir.Value:
    return step.g.op("Mul", x, step.g.op("Sigmoid", x))


@_activation("swish")
def _swish(step: Step, x: ir.Value) -> ir.Value:
    """x * sigmoid(beta * x)"""
    g = step.g
    beta = _number(step, step.attribute("beta", 1.0))
    return g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, beta)))


@_activation("hard_swish")
def _hard_swish(step: Step, x: ir.Value) -> ir.Value:
    """x * clip(x + offset, 0, threshold) / scale"""
    g = step.g
    offset = _number(step, step.attribute("offset", 3.0))
    threshold = _number(step, step.attribute("threshold", 6.0))
    scale = _number(step, step.attribute("scale", 6.0))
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
    curve = g.op("Div", g.op("Softplus", scaled), beta)
    return g.op("Where", is_linear, x, curve)


@_activation("gelu")
def _gelu(step: Step, x: ir.Value) -> ir.Value:
    """x / 2 * (1 + erf(x / sqrt(2))), or the usual tanh in place of the erf."""
    g = step.g
    if step.attribute("approximate", False):
        cube = g.op("Pow", x, _number(step, 3))
        polynomial = g.op("Add", x, g.op("Mul", cube, _number(step, 0.044715)))
        erf = g.op("Tanh", g.op("Mul", polynomial, _number(step, math.sqrt(2 / math.pi))))
    else:
        erf = g.op("Erf", g.op("Mul", x, _number(step, math.sqrt(0.5))))
    half = g.op("Mul", x, _number(step, 0.5))
    return g.op("Mul", half, g.op("Add", erf, _number(step, 1)))


@translates("softmax")
def _softmax(step: Step) -> Variable:
    return _normalise(step, "Softmax")


@translates("log_softmax")
def _log_softmax(step: Step) -> Variable:
    return _normalise(step, "LogSoftmax")


def _normalise(step: Step, op_type: str) -> Variable:
    x = step["X"]
    axis = x.axis(step.attribute("axis", -1))
    if axis == 0:  # It mixes the rows.
        return Variable(step.g.op(op_type, x.value, axis=0), x.lod)
    return step.by_rows(lambda rows: step.g.op(op_type, rows, axis=axis - x.rank), x)


@translates("arg_max", dtype=[-1, INT32, INT64])  # -1 means int64 too.
def _arg_max(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    keepdims = int(step.attribute("keepdims", False))
    if step.attribute("flatten", False):
        shape = [1] * x.rank if keepdims else []
        best = g.op("Reshape", g.op("ArgMax", flat(g, x.value)), shape)
    else:
        best = g.op("ArgMax", x.value, axis=x.axis(step.attribute("axis")), keepdims=keepdims)
    if step.attribute("dtype", INT64) == INT32:
        best = cast(g, best, ir.DataType.INT32)
    return Variable(best)
