"""Evaluates small tensors: constants, and the arithmetic on sizes with which models build shapes.

An array that holds a `Product` has the type `object`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._passes.padding.sizes import Product, Size, parts, product, quotient, total

MOST_ELEMENTS = 64


class _UnknownError(Exception):
    pass


def _equals(first: Size, second: Size) -> bool | None:
    (lower, of_lower), (higher, of_higher) = sorted(map(parts, (first, second)))
    is_settled = first == second or not (of_lower or of_higher)
    is_size_and_negative = lower < 0 < higher and not of_lower
    return first == second if is_settled or is_size_and_negative else None


def _divide(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind == "f":
        return first / second
    return (first - np.fmod(first, second)) // second  # ONNX rounds towards 0.


def _arithmetic(on_numbers: Callable[..., Any], on_sizes: Callable[..., Any]) -> Callable[..., Any]:
    def evaluate(node: ir.Node, first: np.ndarray, second: np.ndarray) -> Any:
        if object not in (first.dtype, second.dtype):
            return on_numbers(first, second)
        return np.frompyfunc(on_sizes, 2, 1)(first, second)

    return evaluate


def _are_sizes(x: np.ndarray) -> bool:
    return all(parts(size)[0] >= 0 for size in x.flat)


def _cast(node: ir.Node, x: np.ndarray) -> np.ndarray:
    if x.dtype == object and node.attributes.get_int("to") not in _HOLD_SIZES:
        raise _UnknownError
    return x


def _slice(node: ir.Node, x: np.ndarray, start: Any, end: Any, axes: Any = 0, step: Any = 1) -> Any:
    if x.ndim != 1 or np.any(step != 1):
        raise _UnknownError
    return x[start.item() : end.item()]


def _filled(node: ir.Node, shape: np.ndarray) -> np.ndarray:
    value = node.attributes.get_tensor("value")
    return np.full(shape, 0 if value is None else value.numpy().item())


_HOLD_SIZES = (ir.DataType.INT64, ir.DataType.INT32)
# Results are brought to the output's type and shape afterwards.
_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), lambda node, x, *how: x),
    "Add": _arithmetic(operator.add, total),
    "Sub": _arithmetic(operator.sub, lambda first, second: total(first, second, -1)),
    "Mul": _arithmetic(operator.mul, operator.mul),
    "Div": _arithmetic(_divide, quotient),
    "Equal": _arithmetic(operator.eq, _equals),
    "Abs": lambda node, x: x if x.dtype == object and _are_sizes(x) else abs(x),
    "Neg": lambda node, x: x * -1,
    "Not": lambda node, x: ~x,
    "Sqrt": lambda node, x: np.sqrt(x),
    "Reciprocal": lambda node, x: 1 / x,
    "Where": lambda node, condition, x, y: np.where(condition, x, y),
    "Cast": _cast,
    "Concat": lambda node, *xs: np.concatenate(xs, node.attributes["axis"].as_int()),
    "Gather": lambda node, x, at: np.take(x, at, node.attributes.get_int("axis", 0)),
    "Slice": _slice,
    "ConstantOfShape": _filled,
    "ReduceProd": lambda node, x: product(x.ravel().tolist()),
}


def settled(elements: Any, dtype: ir.DataType) -> np.ndarray | None:
    """In its own type, if it holds only numbers. None if an element is unknown."""
    array = np.asarray(elements)
    if array.dtype != object or not any(isinstance(x, Product | None) for x in array.flat):
        return array.astype(dtype.numpy())
    return None if any(x is None for x in array.flat) else array


def evaluate(
    node: ir.Node, inputs: list[np.ndarray], dtype: ir.DataType, shape: tuple[int, ...]
) -> np.ndarray | None:
    """The node's one output, if it can be told."""
    if node.domain or node.op_type not in _RULES or np.dtype(dtype.numpy()).kind not in "biuf":
        return None
    try:
        with np.errstate(all="raise"):
            result = settled(_RULES[node.op_type](node, *inputs), dtype)
            return None if result is None else result.reshape(shape)
    except (_UnknownError, ArithmeticError, IndexError, TypeError, ValueError):
        return None  # A size stands where a number is needed, or the node fails at run time.
