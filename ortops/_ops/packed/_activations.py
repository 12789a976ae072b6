"""ONNX's activation functions for recurrent layers, on arrays and as nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.writer import Writer


class _Function(NamedTuple):
    name: str
    compute: Callable[..., np.ndarray]  # Of x, and then of its parameters.
    # The default of each parameter that it takes. These are ONNX Runtime's.
    alpha: float | None = None
    beta: float | None = None


_FUNCTIONS = (
    _Function("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    _Function("Tanh", np.tanh),
    _Function("Relu", lambda x: np.maximum(x, 0)),
    _Function("Affine", lambda x, alpha, beta: alpha * x + beta, 0.0, 0.0),
    _Function("LeakyRelu", lambda x, alpha: np.where(x < 0, alpha * x, x), 0.01),
    _Function("ThresholdedRelu", lambda x, alpha: np.where(x <= alpha, 0, x), 0.0),
    _Function("ScaledTanh", lambda x, alpha, beta: alpha * np.tanh(beta * x), 0.0, 0.0),
    _Function("HardSigmoid", lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), 0.2, 0.5),
    _Function("Elu", lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), 1.0),
    _Function("Softsign", lambda x: x / (1 + np.abs(x))),
    _Function("Softplus", lambda x: np.logaddexp(x, 0)),
)
NAMES = ", ".join(function.name for function in _FUNCTIONS)


class Activation(NamedTuple):
    function: _Function
    parameters: dict[str, float]
    clip: float = 0.0  # Bounds its argument, unless it is 0.

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self.clip:
            x = np.clip(x, -self.clip, self.clip)
        return self.function.compute(x, **self.parameters)

    def write(self, g: Writer, x: ir.Value) -> ir.Value:
        if self.clip:
            x = g.op("Clip", x, -self.clip, self.clip)
        alpha = self.parameters.get("alpha")
        beta = self.parameters.get("beta")
        if self.function.name == "Affine":
            return g.op("Add", g.op("Mul", x, alpha), beta)
        if self.function.name == "ScaledTanh":
            return g.op("Mul", g.op("Tanh", g.op("Mul", x, beta)), alpha)
        return g.op(self.function.name, x, alpha=alpha, beta=beta)


def read_activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    """Each list's values go, in order, to the functions that take such a parameter."""
    unused_alphas = iter(alphas)
    unused_betas = iter(betas)
    for position, name in enumerate(names):
        function = _function_named(name, position)
        parameters = {}
        if function.alpha is not None:
            parameters["alpha"] = next(unused_alphas, function.alpha)
        if function.beta is not None:
            parameters["beta"] = next(unused_betas, function.beta)
        yield Activation(function, parameters)


def _function_named(name: str, position: int) -> _Function:
    for function in _FUNCTIONS:
        if name.isascii() and name.lower() == function.name.lower():
            return function
    raise ValueError(f"activations[{position}] is '{name}', but must be one of {NAMES}")
