"""Paddle's products, elementwise ops and activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ortops.paddle._translation import Step, UnsupportedError, Variable, translates


def _times_matrix(step: Step, x: Variable, matrix: np.ndarray) -> Variable:
    product = step.by_rows(lambda rows: step.g.op("MatMul", rows, matrix), x)
    product.affine = (x, matrix, None) if x.rank == 2 else None
    return product


@translates("mul", inputs="X Y")
def _mul(step: Step) -> Variable:
    g, x, y = step.g, step["X"], step["Y"]
    x_split, y_split = step.attribute("x_num_col_dims", 1), step.attribute("y_num_col_dims", 1)
    if (x_split, y_split, y.rank) == (x.rank - 1, 1, 2) and y.constant is not None:
        return _times_matrix(step, x, y.constant)
    product = g.op("MatMul", g.op("Flatten", x.value, axis=x_split), g.op("Flatten", y.value, axis=y_split))
    shape = g.op("Concat", g.op("Shape", x.value, end=x_split), g.op("Shape", y.value, start=y_split), axis=0)
    result = g.op("Reshape", product, shape, allowzero=1)
    result.shape = ir.Shape([*x.shape[:x_split], *y.shape[y_split:]])
    return Variable(result, x.lod)


def _matmul(step: Step, flip_x: bool, flip_y: bool, alpha: float) -> Variable:
    def flipped(v: Variable, flip: bool) -> ir.Value:
        if not flip or v.rank < 2:
            return v.value
        return step.g.op("Transpose", v.value, perm=[*range(v.rank - 2), v.rank - 1, v.rank - 2])

    x, y = step["X"], step["Y"]
    if y.constant is not None and y.rank == 2 and x.rank > 1 and not flip_x and alpha == 1:
        return _times_matrix(step, x, y.constant.T if flip_y else y.constant)
    product = step.g.op("MatMul", flipped(x, flip_x), flipped(y, flip_y))
    return Variable(
        product if alpha == 1 else step.g.op("Mul", product, x.dtype.type(alpha)), None if flip_x else x.lod
    )


@translates("matmul", inputs="X Y", head_number=[1])
def _matmul_v1(step: Step) -> Variable:
    flips = step.attribute("transpose_X", False), step.attribute("transpose_Y", False)
    if min(step["X"].rank, step["Y"].rank) < 2 and any(flips):
        raise UnsupportedError("transposing with a vector")
    return _matmul(step, *flips, step.attribute("alpha", 1.0))


@translates("matmul_v2", inputs="X Y")
def _matmul_v2(step: Step) -> Variable:
    return _matmul(step, step.attribute("trans_x", False), step.attribute("trans_y", False), 1)


def _aligned(step: Step) -> tuple[Variable, Variable]:
    """Paddle lines the operand of lower rank up at `axis`, where ONNX lines it up at the end."""
    x, y, axis = step["X"], step["Y"], step.attribute("axis", -1)
    small, large = (y, x) if y.rank <= x.rank else (x, y)
    missing = large.rank - small.rank - axis
    if axis == -1 or missing == 0 or small.rank == large.rank:
        return x, y
    if axis < 0 or missing < 0:
        raise UnsupportedError(f"axis={axis} with ranks {x.rank} and {y.rank}")
    widened = Variable(step.g.op("Unsqueeze", small.value, list(range(-missing, 0))), small.lod)
    return (x, widened) if small is y else (widened, y)


def _elementwise(name: str, step: Step) -> Variable:
    g, (x, y) = step.g, _aligned(step)
    is_float, zero = x.dtype.kind == "f", np.zeros((), x.dtype)
    if name == "floordiv" and is_float:
        raise UnsupportedError(f"type {x.dtype}")

    def compute(a: ir.Value, b: ir.Value) -> ir.Value:
        if name in ("div", "floordiv", "mod") and not is_float:
            b = step.checked(b, g.op("Equal", b, zero), f"elementwise_{name}: an integer must not be divided by 0")
        if name == "mod" and is_float:  # ONNX's takes the dividend's sign, and Paddle's the divisor's.
            rest = g.op("Mod", a, b, fmod=1)
            opposed = g.op("Less", g.op("Mul", g.op("Sign", rest), g.op("Sign", b)), zero)
            return g.op("Where", opposed, g.op("Add", rest, b), rest)
        if name == "floordiv":  # Div rounds towards 0.
            return g.op("Div", g.op("Sub", a, g.op("Mod", a, b)), b)
        return g.op(name.title(), a, b)

    result = step.by_rows(compute, x, y)
    if name == "add" and x.affine and y.constant is not None and y.shape in ([x.shape[1]], [1, x.shape[1]]):
        source, matrix, bias = x.affine
        result.affine = (source, matrix, y.constant.ravel() + (0 if bias is None else bias))
    return result


for _name in ("add", "sub", "mul", "div", "max", "min", "pow", "mod", "floordiv"):
    translates(f"elementwise_{_name}", inputs="X Y")(functools.partial(_elementwise, _name))


@translates("sum")
def _sum(step: Step) -> Variable:
    return step.by_rows(lambda *terms: functools.reduce(functools.partial(step.g.op, "Add"), terms), *step.inputs["X"])


@translates("scale", inputs="X ScaleTensor")
def _scale(step: Step) -> Variable:
    g, x = step.g, step["X"]
    factor, bias = (np.array(step.attribute(*entry)).astype(x.dtype) for entry in (("scale", 1.0), ("bias", 0.0)))
    if step.get("ScaleTensor"):
        factor = g.op("CastLike", g.op("Reshape", step["ScaleTensor"].value, []), factor)
    elif factor == 1 and bias == 0:
        return x
    if step.attribute("bias_after_scale", True):
        return step.by_rows(lambda v: g.op("Add", g.op("Mul", v, factor), bias), x)
    return step.by_rows(lambda v: g.op("Mul", g.op("Add", v, bias), factor), x)


@translates(
    "dropout", inputs="X Seed", is_test=[True], dropout_implementation=["downgrade_in_infer", "upscale_in_train"]
)
def _dropout(step: Step) -> Variable:
    x = step["X"]
    if step.attribute("dropout_implementation", "downgrade_in_infer") == "upscale_in_train":
        return x
    return step.by_rows(lambda v: step.g.op("Mul", v, x.dtype.type(1 - step.attribute("dropout_prob", 0.5))), x)


def _normalise(op_type: str, step: Step) -> Variable:
    x = step["X"]
    axis = x.axis(step.attribute("axis", -1))
    if axis == 0:
        return Variable(step.g.op(op_type, x.value, axis=0), x.lod)
    return step.by_rows(lambda v: step.g.op(op_type, v, axis=axis - x.rank), x)


translates("softmax")(functools.partial(_normalise, "Softmax"))
translates("log_softmax")(functools.partial(_normalise, "LogSoftmax"))


@translates("arg_max", dtype=[-1, 2, 3])
def _arg_max(step: Step) -> Variable:
    g, x, keep = step.g, step["X"], int(step.attribute("keepdims", False))
    if step.attribute("flatten", False):
        best = g.op("Reshape", g.op("ArgMax", g.op("Reshape", x.value, [-1])), [1] * x.rank * keep)
    else:
        best = g.op("ArgMax", x.value, axis=x.axis(step.attribute("axis")), keepdims=keep)
    return Variable(g.op("Cast", best, to=ir.DataType.INT32) if step.attribute("dtype", 3) == 2 else best)


class _Formula:
    """Makes an activation's formula short: `f.Mul(x, 2)` casts the 2 to the type of x."""

    def __init__(self, step: Step) -> None:
        self._step, self.attribute = step, step.attribute

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        number = self._step["X"].dtype.type
        return lambda *inputs, **attributes: self._step.g.op(
            op_type, *(x if isinstance(x, ir.Value) else number(x) for x in inputs), **attributes
        )


def _gelu(f: _Formula, x: ir.Value) -> ir.Value:
    if f.attribute("approximate", False):
        bend = f.Tanh(f.Mul(f.Add(x, f.Mul(f.Pow(x, 3), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        bend = f.Erf(f.Mul(x, math.sqrt(0.5)))
    return f.Mul(f.Mul(x, 0.5), f.Add(bend, 1))


def _softplus(f: _Formula, x: ir.Value) -> ir.Value:
    beta = f.attribute("beta", 1.0)
    return f.Where(
        f.Greater(f.Mul(x, beta), f.attribute("threshold", 20.0)), x, f.Div(f.Softplus(f.Mul(x, beta)), beta)
    )


def _hard_swish(f: _Formula, x: ir.Value) -> ir.Value:
    gate = f.Clip(f.Add(x, f.attribute("offset", 3.0)), 0, f.attribute("threshold", 6.0))
    return f.Div(f.Mul(x, gate), f.attribute("scale", 6.0))


def _same_in_onnx(op_type: str) -> Callable[[_Formula, ir.Value], ir.Value]:
    return lambda f, x: getattr(f, op_type)(x)


_ACTIVATIONS: dict[str, Callable[[_Formula, ir.Value], ir.Value]] = {
    **{
        name: _same_in_onnx(name.title())
        for name in ("relu", "tanh", "sigmoid", "softsign", "exp", "log", "sqrt", "abs")
    },
    "square": lambda f, x: f.Mul(x, x),
    "relu6": lambda f, x: f.Clip(x, 0, f.attribute("threshold", 6.0)),
    "leaky_relu": lambda f, x: f.LeakyRelu(x, alpha=f.attribute("alpha", 0.02)),
    "elu": lambda f, x: f.Elu(x, alpha=f.attribute("alpha", 1.0)),
    "hard_sigmoid": lambda f, x: f.HardSigmoid(x, alpha=f.attribute("slope", 0.2), beta=f.attribute("offset", 0.5)),
    "silu": lambda f, x: f.Mul(x, f.Sigmoid(x)),
    "swish": lambda f, x: f.Mul(x, f.Sigmoid(f.Mul(x, f.attribute("beta", 1.0)))),
    "hard_swish": _hard_swish,
    "softplus": _softplus,
    "gelu": _gelu,
}


def _activate(name: str, step: Step) -> Variable:
    return step.by_rows(functools.partial(_ACTIVATIONS[name], _Formula(step)), step["X"])


for _name in _ACTIVATIONS:
    translates(_name)(functools.partial(_activate, _name))
