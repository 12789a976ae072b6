"""Paddle's ops that make a tensor out of sizes and numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import arange, cast
from ortops.paddle import _releases
from ortops.paddle._integers import all_known, integers, known_integers, vector, with_shape
from ortops.paddle._messages import DTYPES, UNSET
from ortops.paddle._step import Step, as_type
from ortops.paddle._translation import translates
from ortops.paddle._variable import Integer, UnsupportedError, Variable, constant_of

_LARGEST_STORED = 1024  # A constant of more elements is filled at run time.
# Paddle 2 has an attribute for each type, and Paddle 3 one for all.
_VALUES = ("values", "fp32_values", "fp64_values", "int32_values", "int64_values", "bool_values")


@translates("fill_constant", inputs="ValueTensor ShapeTensor ShapeTensorList", dtype=DTYPES)
def _fill_constant(step: Step) -> Variable:
    return _filled(step, integers(step, "shape", "ShapeTensor", "ShapeTensorList"))


@translates("fill_constant_batch_size_like", inputs="Input", dtype=DTYPES)
def _fill_constant_batch_size_like(step: Step) -> Variable:
    like = step["Input"]
    axis = like.axis(step.attribute("input_dim_idx", 0))
    batch = step.g.op("Shape", like.value, start=axis, end=axis + 1)
    if axis == 0 and step.certain_lod("Input") is not None:  # Then it counts sequences, not rows.
        batch = step.g.op("Sub", step.g.op("Shape", step.lod("Input")), 1)
    sizes = integers(step, "shape")
    sizes[step.attribute("output_dim_idx", 0)] = batch
    return _filled(step, sizes)


def _filled(step: Step, sizes: Sequence[Integer]) -> Variable:
    g = step.g
    dtype = step.dtype("dtype", np.float32)
    if "ValueTensor" in step:
        filler = step.scalar_of(step["ValueTensor"], dtype)
    else:
        filler = g.constant(as_type(_fill_value(step, dtype), dtype))
    known_sizes = all_known(sizes)
    number = constant_of(filler)
    if (
        number is not None
        and known_sizes is not None
        and 0 < math.prod(known_sizes) <= _LARGEST_STORED
    ):
        return Variable(g.constant(np.full(known_sizes, number)))
    return Variable(with_shape(g.op("Expand", filler, vector(step, sizes)), sizes))


def _fill_value(step: Step, dtype: np.dtype) -> int | float:
    """The string is exact where the float attribute is not."""
    spelt = step.attribute("str_value", "")
    if not spelt:
        return step.attribute("value", 0.0)
    what = f"str_value={spelt!r} for type {dtype}"
    if spelt in ("True", "False"):  # Paddle 1 reads both as 0.
        raise UnsupportedError(what)
    number = float(spelt)
    if not math.isfinite(number):  # Older releases read it as 0.
        change = _releases.BATCH_FILL_READS_INFINITY if "Input" in step else _releases.PADDLE_2
        step.require(change, what)
    if dtype.kind not in "iu":
        return number
    # Releases differ in whether they read an integer as a double first.
    whole = spelt.partition(".")[0]
    is_exact = "e" not in spelt and math.isfinite(number) and int(whole) == int(number)
    if not is_exact or int(whole) != as_type(int(whole), dtype).item():
        raise UnsupportedError(what)
    return int(whole)


@translates("fill_any_like", dtype=[UNSET, *DTYPES])
def _fill_any_like(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    filler = step.scalar("value", step.dtype("dtype", x.dtype), 0.0)
    return Variable(with_shape(g.op("Expand", filler, g.op("Shape", x.value)), x.shape), x.lod)


@translates("assign_value", inputs="", dtype=DTYPES)
def _assign_value(step: Step) -> Variable:
    values: list = next(filter(None, (step.attribute(name, []) for name in _VALUES)), [])
    array = np.array(values, step.dtype("dtype", np.float32))
    return Variable(step.g.constant(array.reshape(known_integers(step, "shape"))))


@translates("range", inputs="Start End Step", dtype=DTYPES)
def _range(step: Step) -> Variable:
    g = step.g
    dtype = step.dtype("dtype", step["Start"].dtype)
    slots = ("Start", "End", "Step")
    # The count of a range of integers may come from bounds that are not.
    exact_type = np.result_type(dtype, *(step[slot].dtype for slot in slots))
    if dtype.kind == "f":
        exact_type = dtype
    start, end, stride = (step.scalar_of(step[slot], exact_type) for slot in slots)
    if dtype.kind != "f":
        return Variable(step.cast(Variable(g.op("Range", start, end, stride)), dtype))
    # Paddle counts in the result's type, and ONNX Runtime in double, which may give one more.
    count = cast(g, g.op("Ceil", g.op("Div", g.op("Sub", end, start), stride)), ir.DataType.INT64)
    beyond = g.op("Range", start, g.op("Add", end, stride), stride)
    return Variable(g.op("Gather", beyond, arange(g, count)))


@translates("linspace", inputs="Start Stop Num", dtype=DTYPES)
def _linspace(step: Step) -> Variable:
    """The first half counts up from the start, and the second down from the stop.

    That decides how integers are rounded.
    """
    g = step.g
    dtype = step.dtype("dtype", step["Start"].dtype)

    def in_double(value: ir.Value) -> ir.Value:
        return cast(g, value, ir.DataType.DOUBLE)

    start = in_double(step.scalar_of(step["Start"], dtype))
    stop = in_double(step.scalar_of(step["Stop"], dtype))
    count = step.scalar_of(step["Num"], np.int64)
    index = arange(g, count)
    gaps = g.op("Max", g.op("Sub", count, 1), 1)
    gap = g.op("Div", g.op("Sub", stop, start), in_double(gaps))
    upwards = g.op("Add", start, g.op("Mul", gap, in_double(index)))
    downwards = g.op("Sub", stop, g.op("Mul", gap, in_double(g.op("Sub", gaps, index))))
    first_half = g.op("Max", g.op("Div", count, 2), 1)
    numbers = g.op("Where", g.op("Less", index, first_half), upwards, downwards)
    return Variable(step.cast(Variable(numbers), dtype))
