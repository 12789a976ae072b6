"""Paddle's arithmetic, element by element."""

from __future__ import annotations

import functools

import onnx_ir as ir

from ortops._graph.idioms import guarded
from ortops.paddle._step import Step
from ortops.paddle._translation import Attributes, translates
from ortops.paddle._variable import Affine, UnsupportedError, Variable, constant_of


def aligned(step: Step) -> tuple[Variable, Variable]:
    """Paddle lines the operand of lower rank up at `axis`, where ONNX lines it up at the end."""
    x = step["X"]
    y = step["Y"]
    axis = step.attribute("axis", -1)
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


def _same_in_onnx(op_type: str, step: Step) -> Variable:
    x, y = aligned(step)
    return step.by_rows(lambda a, b: step.g.op(op_type, a, b), x, y)


for _op_type in ("Sub", "Mul", "Max", "Min", "Pow"):
    _register = translates(f"elementwise_{_op_type.lower()}", inputs="X Y")
    _register(functools.partial(_same_in_onnx, _op_type))


@translates("elementwise_add", inputs="X Y")
def _add(step: Step) -> Variable:
    x, y = aligned(step)
    result = step.by_rows(lambda a, b: step.g.op("Add", a, b), x, y)
    if x.affine is not None and y.constant is not None:
        width = x.shape[1]
        if y.shape in ([width], [1, width]):  # The bias of an fc layer.
            bias = y.constant.ravel()
            if x.affine.bias is not None:
                bias = bias + x.affine.bias
            result.affine = Affine(x.affine.source, x.affine.matrix, bias)
    return result


def _divisor(step: Step, name: str, value: ir.Value) -> ir.Value:
    """An integer 0 fails the run with a message, where it could otherwise kill the process."""
    x = step["X"]
    if x.is_float:
        return value
    is_zero = step.g.op("Equal", value, x.scalar(0))
    return guarded(step.g, value, is_zero, f"{name}: an integer must not be divided by 0")


@translates("elementwise_div", inputs="X Y")
def _div(step: Step) -> Variable:
    def divide(a: ir.Value, b: ir.Value) -> ir.Value:
        return step.g.op("Div", a, _divisor(step, "elementwise_div", b))

    return step.by_rows(divide, *aligned(step))


@translates("elementwise_floordiv", inputs="X Y")
def _floordiv(step: Step) -> Variable:
    g = step.g
    x, y = aligned(step)
    if x.is_float:
        raise UnsupportedError(f"type {x.dtype}")

    def divide(a: ir.Value, b: ir.Value) -> ir.Value:
        b = _divisor(step, "elementwise_floordiv", b)
        multiple = g.op("Sub", a, g.op("Mod", a, b))  # Div alone would round towards 0.
        return g.op("Div", multiple, b)

    return step.by_rows(divide, x, y)


@translates("elementwise_mod", inputs="X Y")
def _mod(step: Step) -> Variable:
    g = step.g
    x, y = aligned(step)

    def remainder(a: ir.Value, b: ir.Value) -> ir.Value:
        if not x.is_float:
            return g.op("Mod", a, _divisor(step, "elementwise_mod", b))
        # For floats, ONNX's takes the dividend's sign, and Paddle's the divisor's.
        rest = g.op("Mod", a, b, fmod=1)
        signs = g.op("Mul", g.op("Sign", rest), g.op("Sign", b))
        has_wrong_sign = g.op("Less", signs, x.scalar(0))
        return g.op("Where", has_wrong_sign, g.op("Add", rest, b), rest)

    return step.by_rows(remainder, x, y)


@translates("sum")
def _sum(step: Step) -> Variable:
    def add_up(total: ir.Value, *terms: ir.Value) -> ir.Value:
        for term in terms:
            total = step.g.op("Add", total, term)
        return total

    return step.by_rows(add_up, *step.inputs["X"])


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

    def scaled(rows: ir.Value) -> ir.Value:
        for op_type, operand in stages:
            rows = g.op(op_type, rows, operand)
        return rows

    return step.by_rows(scaled, x)


@translates("pow", inputs="X FactorTensor")
def _pow(step: Step) -> Variable:
    x = step["X"]
    exponent = step.scalar("factor", x.dtype, 1.0, slot="FactorTensor")
    return step.by_rows(lambda rows: step.g.op("Pow", rows, exponent), x)


@translates("clip", inputs="X Min Max")
def _clip(step: Step) -> Variable:
    x = step["X"]
    lowest = step.scalar("min", x.dtype, slot="Min")
    highest = step.scalar("max", x.dtype, slot="Max")
    return step.by_rows(lambda rows: step.g.op("Clip", rows, lowest, highest), x)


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
    return step.by_rows(lambda rows: step.g.op("Mul", rows, kept_share), x)
