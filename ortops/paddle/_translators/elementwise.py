"""Paddle's arithmetic, element by element."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.idioms import guarded
from ortops.paddle import _releases
from ortops.paddle._step import Step
from ortops.paddle._translation import Attributes, translates
from ortops.paddle._variable import UnsupportedError, Variable, constant_of


def aligned(step: Step) -> tuple[Variable, Variable]:
    """Paddle lines the operand of lower rank up at `axis`, where ONNX lines it up at the end."""
    x = step["X"]
    y = step["Y"]
    axis = step.attribute("axis", -1)
    if x.rank == y.rank and axis > 0 and x.shape != y.shape:  # Paddle 1 shifts Y even then.
        raise UnsupportedError(f"axis={axis} with operands of the same rank")
    missing_axes = abs(x.rank - y.rank) - axis  # At the end of the smaller one.
    if axis == -1 or missing_axes == 0 or x.rank == y.rank:
        return x, y
    if axis < 0 or missing_axes < 0:
        raise UnsupportedError(f"axis={axis} with ranks {x.rank} and {y.rank}")

    def widened(smaller: Variable) -> Variable:
        new_axes = list(range(-missing_axes, 0))
        return Variable(step.g.op("Unsqueeze", smaller.value, new_axes), smaller.lod)

    if y.rank < x.rank:
        return x, widened(y)
    return widened(x), y


def require_order(step: Step, change: _releases.Change) -> None:
    """Older releases put the operand of higher rank first, even where the order matters."""
    if step["X"].rank < step["Y"].rank:
        step.require(change, "an X of lower rank than Y")


@translates(*(f"elementwise_{name}" for name in "add sub mul max min pow".split()), inputs="X Y")
def _same_in_onnx(step: Step) -> Variable:
    op_type = step.operation.type.removeprefix("elementwise_").capitalize()
    if op_type == "Pow":
        require_order(step, _releases.POWER_KEEPS_ITS_OPERANDS)
    x, y = aligned(step)
    return Variable(step.g.op(op_type, x.value, y.value), x.lod)


def _divisor(step: Step, y: Variable) -> ir.Value:
    """An integer 0 fails the run with a message, where it could otherwise kill the process."""
    if y.is_float:
        return y.value
    is_zero = step.g.op("Equal", y.value, y.scalar(0))
    message = f"{step.operation.type}: an integer must not be divided by 0"
    return guarded(step.g, y.value, is_zero, message)


@translates("elementwise_div", inputs="X Y")
def _div(step: Step) -> Variable:
    x, y = aligned(step)
    return Variable(step.g.op("Div", x.value, _divisor(step, y)), x.lod)


@translates("elementwise_floordiv", inputs="X Y")
def _floordiv(step: Step) -> Variable:
    g = step.g
    x, y = aligned(step)
    if x.is_float:
        raise UnsupportedError(f"type {x.dtype}")
    require_order(step, _releases.PADDLE_2)
    divisor = _divisor(step, y)
    if step.is_before(_releases.FLOORDIV_ROUNDS_DOWN, "a quotient that may be negative"):
        return Variable(g.op("Div", x.value, divisor), x.lod)
    multiple = g.op("Sub", x.value, g.op("Mod", x.value, divisor))  # Div alone rounds towards 0.
    return Variable(g.op("Div", multiple, divisor), x.lod)


@translates("elementwise_mod", inputs="X Y")
def _mod(step: Step) -> Variable:
    g = step.g
    x, y = aligned(step)
    require_order(step, _releases.PADDLE_2)
    divisor = _divisor(step, y)
    change = _releases.FLOAT_REMAINDER_TAKES_DIVISORS_SIGN if x.is_float else _releases.PADDLE_2
    takes_dividends_sign = step.is_before(change, "operands that may be negative")
    if not x.is_float and takes_dividends_sign:  # ONNX Runtime's fmod would round to doubles.
        multiple = g.op("Mul", g.op("Div", x.value, divisor), divisor)
        return Variable(g.op("Sub", x.value, multiple), x.lod)
    if not x.is_float:
        return Variable(g.op("Mod", x.value, divisor), x.lod)
    rest = g.op("Mod", x.value, divisor, fmod=1)
    if takes_dividends_sign:
        return Variable(rest, x.lod)
    signs = g.op("Mul", g.op("Sign", rest), g.op("Sign", divisor))
    has_wrong_sign = g.op("Less", signs, x.scalar(0))
    return Variable(g.op("Where", has_wrong_sign, g.op("Add", rest, divisor), rest), x.lod)


@translates("sum")
def _sum(step: Step) -> Variable:
    total = step["X"].value
    for term in step.inputs["X"][1:]:
        total = step.g.op("Add", total, term.value)
    return Variable(total, step["X"].lod)


@translates("scale", inputs="X ScaleTensor")
def _scale(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    factor = step.scalar("scale", x.dtype, 1.0, slot="ScaleTensor")
    bias = step.scalar("bias", x.dtype, 0.0)
    stages = []
    if constant_of(factor) != 1:
        stages.append(("Mul", factor))
    if constant_of(bias) != 0:
        stages.append(("Add", bias))
    if not step.attribute("bias_after_scale", True):
        stages.reverse()
    if not stages:
        return x
    result = x.value
    for op_type, operand in stages:
        result = g.op(op_type, result, operand)
    return Variable(result, x.lod)


@translates("pow", inputs="X FactorTensor")
def _pow(step: Step) -> Variable:
    x = step["X"]
    exponent = step.scalar("factor", x.dtype, 1.0, slot="FactorTensor")
    return Variable(step.g.op("Pow", x.value, exponent), x.lod)


@translates("clip", inputs="X Min Max")
def _clip(step: Step) -> Variable:
    x = step["X"]
    lowest = step.scalar("min", x.dtype, slot="Min")
    highest = step.scalar("max", x.dtype, slot="Max")
    return Variable(step.g.op("Clip", x.value, lowest, highest), x.lod)


def _drops_at_random(attributes: Attributes) -> bool:
    return not attributes.get("is_test") and attributes.get("dropout_prob") != 0


@translates(
    "dropout",
    inputs="X Seed",
    is_training=_drops_at_random,
    dropout_implementation=["downgrade_in_infer", "upscale_in_train"],
)
def _dropout(step: Step) -> Variable:
    x = step["X"]
    if step.attribute("dropout_implementation", "downgrade_in_infer") == "upscale_in_train":
        return x
    kept_share = x.scalar(1 - step.attribute("dropout_prob", 0.5))
    return Variable(step.g.op("Mul", x.value, kept_share), x.lod)
