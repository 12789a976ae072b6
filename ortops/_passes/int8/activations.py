"""Recognises an MLP's activation function, however its terms are ordered.

The nodes are multiplied out into a polynomial, whose variables are their inputs and functions such
as `erf(0.7071*a)`. So are the functions that ActivateRows knows, and the two are compared.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Container, Iterator
from typing import Any

import onnx_ir as ir

from ortops._ops.int8.activate_rows import TANH_CUBIC, TANH_LINEAR
from ortops._passes.int8.constants import number
from ortops._passes.padding.ops import given, input_of, op_of

_MOST_STEPS = 64  # Of reading one formula.
_MOST_TERMS = 16


@dataclasses.dataclass(frozen=True)
class Activation:
    operands: list[ir.Value]  # If gated, the gate and then the linear half.
    attributes: dict[str, Any]


class _NoFormulaError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class _Formula:
    terms: dict[tuple[str, ...], float]  # The coefficient of each product of variables.

    def __add__(self, other: _Formula | float) -> _Formula:
        return _summed([*self.terms.items(), *_formula(other).terms.items()])

    def __mul__(self, other: _Formula | float) -> _Formula:
        pairs = itertools.product(self.terms.items(), _formula(other).terms.items())
        return _summed([(tuple(sorted(a + b)), x * y) for (a, x), (b, y) in pairs])

    def __str__(self) -> str:
        """Exporters write constants such as the root of 2 to various lengths."""
        terms = sorted(self.terms.items())
        return "+".join("*".join([f"{factor:.4g}", *names]) for names, factor in terms)


def _formula(given: _Formula | float) -> _Formula:
    return given if isinstance(given, _Formula) else _Formula({(): given})


def _summed(terms: list[tuple[tuple[str, ...], float]]) -> _Formula:
    totals: dict[tuple[str, ...], float] = collections.defaultdict(float)
    for names, factor in terms:
        totals[names] += factor
    if len(totals) > _MOST_TERMS:
        raise _NoFormulaError
    return _Formula({names: factor for names, factor in totals.items() if factor})


def _variable(name: str) -> _Formula:
    return _Formula({(name,): 1})


def _clipped(x: _Formula, lowest: float, highest: float) -> _Formula:
    is_free = (lowest, highest) == (-math.inf, math.inf)
    return x if is_free else _variable(f"clip({x},{lowest},{highest})")


def _activated(x: _Formula, activation: str, slope: float = 1) -> _Formula:
    if activation == "relu":
        return _clipped(x, 0.0, math.inf)
    if activation == "silu":
        return x * _variable(f"Sigmoid({x * slope})")
    if activation == "gelu":
        return x * (_variable(f"Erf({x * 0.5**0.5})") + 1) * 0.5
    return x * (_variable(f"Tanh({(x + x * x * x * TANH_CUBIC) * TANH_LINEAR})") + 1) * 0.5


@dataclasses.dataclass
class _Reader:
    leaves: Container[ir.Value]
    operands: list[ir.Value] = dataclasses.field(default_factory=list)
    numbers: set[float] = dataclasses.field(default_factory=set)
    steps: int = 0

    def constant(self, value: ir.Value | None, default: float | None = None) -> float:
        found = default if value is None else number(value)
        if found is None:
            raise _NoFormulaError
        self.numbers.add(found)
        return found

    def read(self, value: ir.Value) -> _Formula:
        self.steps += 1
        node = value.producer()
        if value in self.leaves:
            self.operands += [] if value in self.operands else [value]
            return _variable(f"x{self.operands.index(value)}")
        if node is None or op_of(node) == "Constant":
            return _formula(self.constant(value))
        if self.steps > _MOST_STEPS or not given(node):
            raise _NoFormulaError
        return self._applied(node, self.read(given(node)[0]))

    def _applied(self, node: ir.Node, x: _Formula) -> _Formula:
        kind = op_of(node)
        second = input_of(node, 1)
        if kind in ("Add", "Mul") and second:
            return x + self.read(second) if kind == "Add" else x * self.read(second)
        if kind == "Div" and self.constant(second):
            return x * (1 / self.constant(second))
        if kind == "Pow" and self.constant(second) == 3:
            return x * x * x
        if kind in ("Erf", "Sigmoid", "Tanh"):
            return _variable(f"{kind}({x})")
        if kind == "Clip":
            highest = self.constant(input_of(node, 2), math.inf)
            return _clipped(x, self.constant(second, -math.inf), highest)
        if kind == "Relu":
            return _activated(x, "relu")
        if kind in ("Gelu", "FastGelu") and second is None:
            is_exact = kind == "Gelu" and node.attributes.get_string("approximate") != "tanh"
            return _activated(x, "gelu" if is_exact else "gelu_tanh")
        if kind in ("QuickGelu", "Swish"):
            slope = node.attributes.get_float("alpha", 1.702 if kind == "QuickGelu" else 1.0)
            return _activated(x, "silu", self.constant(None, slope))
        raise _NoFormulaError


def _candidates(numbers: frozenset[float], gated: bool) -> Iterator[dict[str, Any]]:
    finite = sorted(filter(math.isfinite, numbers))
    functions: list[dict[str, Any]] = [{"activation": x} for x in ("gelu", "gelu_tanh", "relu")]
    functions += [{"activation": "silu", "slope": slope} for slope in (1.0, *finite)]
    limits = [math.inf, *(each for each in finite if gated and each > 0)]
    offsets = [0.0, *(finite if gated else ())]
    for function, limit, offset in itertools.product(functions, limits, offsets):
        yield function | {"gated": gated, "limit": limit, "offset": offset}


@functools.lru_cache(maxsize=64)
def _matching(formula: str, numbers: frozenset[float], gate: int, gated: bool) -> dict | None:
    """ActivateRows' attributes. `gate` is the number of the variable that is activated."""
    for each in _candidates(numbers, gated):
        limit = each["limit"]
        opening = _clipped(_variable(f"x{gate}"), -math.inf, limit)
        expected = _activated(opening, each["activation"], each.get("slope", 1))
        if gated:
            expected *= _clipped(_variable(f"x{1 - gate}"), -limit, limit) + each["offset"]
        if str(expected) == formula:
            return each
    return None


def find_activation(value: ir.Value, leaves: Container[ir.Value]) -> Activation | None:
    """If the value is an activation of one of the leaves, or a gated one of two."""
    reader = _Reader(leaves)
    try:
        formula = str(reader.read(value))
    except _NoFormulaError:
        return None
    operands = reader.operands
    for gate in range(len(operands) if len(operands) <= 2 else 0):
        if attributes := _matching(formula, frozenset(reader.numbers), gate, len(operands) == 2):
            return Activation(operands[::-1] if gate else operands, attributes)
    return None
