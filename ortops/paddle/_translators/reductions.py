"""Paddle's ops that work along an axis: sums, extremes and normalisations."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import flat, reduce
from ortops.paddle import _releases
from ortops.paddle._integers import integers, known_integers, vector
from ortops.paddle._messages import DTYPES, INT32, INT64, UNSET
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._uses import Use
from ortops.paddle._variable import UnsupportedError, Variable

_LOWEST_SHIFTED = -64  # Paddle's CPU kernels raise a logit to this far below the largest.


def _reduced(
    step: Step, kind: str, value: ir.Value, names: str = "dim keep_dim reduce_all"
) -> Variable:
    axes_name, keeps_axes, takes_all = names.split()  # Of the op's attributes.
    x = step["X"]
    axes = [x.axis(axis) for axis in known_integers(step, axes_name)] if x.rank else []
    if step.attribute(takes_all, False) or not axes:
        axes = list(range(x.rank))
    elif len(axes) == x.rank > 1:
        step.require(_releases.PADDLE_2, "every axis listed")
    keepdims = int(step.attribute(keeps_axes, False))
    if not axes:
        result = value
    elif kind == "Sum":
        result = step.g.op("ReduceSum", value, axes, keepdims=keepdims)
    else:
        result = step.g.op(f"Reduce{kind}", value, axes=axes, keepdims=keepdims)
    return Variable(result, None if 0 in axes else x.lod)


@translates(
    *(f"reduce_{name}" for name in "sum mean max min prod".split()), out_dtype=[UNSET, *DTYPES]
)
def _reduce(step: Step) -> Variable:
    kind = step.operation.type.removeprefix("reduce_").capitalize()
    x = step["X"]
    dtype = step.dtype("out_dtype", x.dtype)
    is_count = kind == "Sum" and x.dtype in (np.bool_, np.int32)
    if is_count and step.attribute("out_dtype", UNSET) == UNSET:
        stays_narrow = step.is_before(_releases.SUMS_ARE_INT64, f"type {x.dtype}")
        dtype = x.dtype if stays_narrow else np.dtype(np.int64)
    if kind != "Sum" and dtype != x.dtype:  # Paddle 1 heeds it, and later releases do not.
        raise UnsupportedError(f"out_dtype={dtype}")
    if dtype == np.bool_:
        raise UnsupportedError("type bool")
    return _reduced(step, kind, step.cast(x, dtype))


@translates("reduce_any", "reduce_all")
def _reduce_flags(step: Step) -> Variable:
    kind = "Max" if step.operation.type == "reduce_any" else "Min"
    flags = Variable(step.cast(step["X"], np.bool_))
    extreme = _reduced(step, kind, step.cast(flags, np.int32))
    # Of no flags at all, the largest is negative and the smallest positive.
    return Variable(step.g.op("Greater", extreme.value, np.int32(0)), extreme.lod)


@translates("logsumexp")
def _logsumexp(step: Step) -> Variable:
    return _reduced(step, "LogSumExp", step["X"].value, "axis keepdim reduce_all")


@translates("p_norm")
def _p_norm(step: Step) -> Variable:
    order = step.attribute("porder", 2.0)
    if order not in (1, 2):
        raise UnsupportedError(f"porder={order}")
    return _reduced(step, f"L{order:.0f}", step["X"].value, "axis keepdim asvector")


@translates("top_k_v2", inputs="X K", outputs="Out Indices", sorted=[True])
def _top_k(step: Step) -> tuple[Variable, Variable]:
    x = step["X"]
    values, indexes = step.g.op(
        "TopK",
        x.value,
        vector(step, integers(step, "k", "K")),
        axis=x.axis(step.attribute("axis", -1)),
        largest=int(step.attribute("largest", True)),
        outputs=2,
    )
    return Variable(values), Variable(indexes)


@translates("cumsum")
def _cumsum(step: Step) -> Variable:
    x = step["X"]
    if step.attribute("flatten", False):
        x = Variable(flat(step.g, x.value))
    result = step.g.op(
        "CumSum",
        x.value,
        x.axis(step.attribute("axis", -1)),
        exclusive=int(step.attribute("exclusive", False)),
        reverse=int(step.attribute("reverse", False)),
    )
    return Variable(result, x.lod)


@translates("arg_max", dtype=[UNSET, INT32, INT64])
def _arg_max(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    keepdims = int(step.attribute("keepdims", False))
    if step.attribute("flatten", False):
        shape = [1] * x.rank if keepdims else []
        best = g.op("Reshape", g.op("ArgMax", flat(g, x.value)), shape)
    else:
        best = g.op("ArgMax", x.value, axis=x.axis(step.attribute("axis")), keepdims=keepdims)
    return Variable(step.cast(Variable(best), step.dtype("dtype", np.int64)))


@translates("softmax", "log_softmax")
def _softmax(step: Step) -> Variable:
    op_type = "Softmax" if step.operation.type == "softmax" else "LogSoftmax"
    g = step.g
    x = step["X"]
    axis = x.axis(step.attribute("axis", -1)) - x.rank
    if axis != -1:
        step.require(_releases.SOFTMAX_SHIFTS_ALONG_ITS_AXIS, "an axis that is not the last")
    logits = x.value
    # The floor moves no probability by more than 2e-28, and attention is only fused without it.
    if op_type == "LogSoftmax" or step.use != Use.WEIGHTS:
        shifted = g.op("Sub", logits, reduce(g, "Max", logits, axis, keepdims=True))
        logits = g.op("Max", shifted, x.scalar(_LOWEST_SHIFTED))
    return Variable(g.op(op_type, logits, axis=axis), x.lod)


@translates("layer_norm", inputs="X Scale Bias", outputs="Y")
def _layer_norm(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    axis = x.axis(step.attribute("begin_norm_axis", 1))
    epsilon = float(step.attribute("epsilon", 1e-5))
    shape = g.op("Shape", x.value, start=axis)

    def weight(slot: str) -> ir.Value | None:
        """Paddle has them flat."""
        if slot not in step:
            return None
        cast = step.cast(step[slot], x.dtype)
        return cast if axis == x.rank - 1 else g.op("Reshape", cast, shape)

    scale = weight("Scale") or g.op("Expand", x.scalar(1), shape)
    result = g.op(
        "LayerNormalization", x.value, scale, weight("Bias"), axis=axis - x.rank, epsilon=epsilon
    )
    return Variable(result, x.lod)
