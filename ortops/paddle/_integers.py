"""Lists of sizes, axes and bounds. An op takes them from an attribute or from tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import flat, join
from ortops.paddle._messages import MAX_RANK
from ortops.paddle._program import MOST_TENSORS
from ortops.paddle._step import Step
from ortops.paddle._variable import Integer, UnsupportedError, Variable


def all_known(integers: Sequence[Integer | None]) -> list[int] | None:
    known = [integer for integer in integers if isinstance(integer, int)]
    return known if len(known) == len(integers) else None


def element_count(sizes: Sequence[Integer | None]) -> int | None:
    known = all_known(sizes)
    return None if known is None else math.prod(known)


def integers(step: Step, attribute: str, *slots: str) -> list[Integer]:
    """A list that an attribute gives, unless the tensors in one of `slots` override it."""
    overriding = [step.inputs[slot] for slot in slots if slot in step]
    tensors = overriding[0] if overriding else step.tensor_attributes.get(attribute)
    if tensors:
        return [integer for x in tensors for integer in elements(step, x, attribute)]
    return _listed(np.ravel(step.attribute(attribute, [])), attribute)


def known_integers(step: Step, attribute: str, *slots: str) -> list[int]:
    known = all_known(integers(step, attribute, *slots))
    if known is None:
        raise UnsupportedError(f"{attribute} computed at run time")
    return known


def elements(step: Step, x: Variable, attribute: str) -> list[Integer]:
    if x.elements is not None:
        return x.elements
    if x.constant is not None:
        return _listed(x.constant.ravel(), attribute)
    count = element_count(x.shape)
    if count is None or count > MAX_RANK:
        raise UnsupportedError(f"a tensor for {attribute} whose size is not fixed")
    vector = flat(step.g, step.cast(x, np.int64))
    if count == 1:
        return [vector]
    return [step.g.op("Gather", vector, [index]) for index in range(count)]


def _listed(array: np.ndarray, attribute: str) -> list[Integer]:
    if array.size > MOST_TENSORS:
        raise ValueError(f"{attribute} has {array.size} numbers")
    return [int(number) for number in array]


def vector(step: Step, sizes: Sequence[Integer]) -> ir.Value:
    known = all_known(sizes)
    if known is None:
        return join(step.g, *sizes)
    return step.g.constant(known)


def with_shape(value: ir.Value, sizes: Sequence[Integer | None]) -> ir.Value:
    """Tells a value its shape, where ONNX could not follow how its sizes are computed."""
    if len(sizes) > MAX_RANK:
        raise ValueError(f"the result has {len(sizes)} axes")
    if value.shape is None or not value.shape.is_static():
        value.shape = ir.Shape([size if isinstance(size, int) else None for size in sizes])
    return value
