"""Paddle's comparisons, and its ops on flags."""

from __future__ import annotations

import numpy as np

from ortops.paddle import _releases
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._translators.elementwise import aligned, require_order
from ortops.paddle._variable import UnsupportedError, Variable

_EQUAL_WITHIN = 1e-8  # Paddle takes floats this close for equal.
_ORDERINGS = {
    "less_than": "Less",
    "less_equal": "LessOrEqual",
    "greater_than": "Greater",
    "greater_equal": "GreaterOrEqual",
}


@translates(*_ORDERINGS, inputs="X Y")
def _compare(step: Step) -> Variable:
    require_order(step, _releases.ORDERINGS_KEEP_THEIR_OPERANDS)
    x, y = aligned(step)
    return Variable(step.g.op(_ORDERINGS[step.operation.type], x.value, y.value), x.lod)


@translates("equal", inputs="X Y")
def _equal(step: Step) -> Variable:
    g = step.g
    x, y = aligned(step)
    are_same = g.op("Equal", x.value, y.value)
    if not x.is_float:
        return Variable(are_same, x.lod)
    distance = g.op("Abs", g.op("Sub", x.value, y.value))
    are_close = g.op("Less", distance, x.scalar(_EQUAL_WITHIN))
    constants = [each.constant for each in (x, y) if each.constant is not None]
    is_one_finite = any(np.isfinite(array).all() for array in constants)
    change = _releases.INFINITY_EQUALS_ITSELF
    if not is_one_finite and step.is_before(change, "floats that may be infinite"):
        return Variable(are_close, x.lod)
    return Variable(g.op("Or", are_same, are_close), x.lod)


@translates("not_equal", inputs="X Y")
def _not_equal(step: Step) -> Variable:
    return Variable(step.g.op("Not", _equal(step).value), step["X"].lod)


@translates("logical_and", "logical_or", "logical_xor", "logical_not", inputs="X Y")
@translates("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", inputs="X Y")
def _logical(step: Step) -> Variable:
    """Python's &, |, ^ and ~ on a mask are saved as the bitwise ops."""
    family, name = step.operation.type.split("_")
    if family == "bitwise" and step["X"].dtype != np.bool_:
        raise UnsupportedError(f"type {step['X'].dtype}")
    operands = [step["X"]] if name == "not" else aligned(step)
    flags = [step.cast(x, np.bool_) for x in operands]
    return Variable(step.g.op(name.capitalize(), *flags), step["X"].lod)


@translates("where", inputs="Condition X Y")
def _where(step: Step) -> Variable:
    x = step["X"]
    return Variable(step.g.op("Where", step["Condition"].value, x.value, step["Y"].value), x.lod)


@translates("masked_fill", inputs="X Mask Value")
def _masked_fill(step: Step) -> Variable:
    x = step["X"]
    flags = step.cast(step["Mask"], np.bool_)
    return Variable(step.g.op("Where", flags, step.cast(step["Value"], x.dtype), x.value), x.lod)


@translates("tril_triu")
def _triangle(step: Step) -> Variable:
    upper = int(not step.attribute("lower"))
    diagonal = int(step.attribute("diagonal", 0))
    return Variable(step.g.op("Trilu", step["X"].value, diagonal, upper=upper))
