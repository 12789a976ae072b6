"""Paddle's ops that make, join, cast and reshape tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops.paddle._messages import DTYPES, MAX_RANK
from ortops.paddle._translation import Lod, Step, UnsupportedError, Variable, translates

_SMALL = 1024  # A larger constant is filled at run time.


def _count(sizes: Sequence[Any]) -> int | None:
    """The product of the sizes, if all are known."""
    return math.prod(sizes) if all(isinstance(size, int) for size in sizes) else None


def _integers(step: Step, attribute: str, *slots: str) -> list[Any]:
    """A list that an attribute gives, unless the tensors in one of `slots` override it."""
    g, items = step.g, list[Any]()
    for x in next((step.inputs[slot] for slot in slots if slot in step.inputs), []):
        if x.constant is not None:
            items += x.constant.ravel().tolist()
        elif (count := _count(x.shape)) is None or count > MAX_RANK:
            raise UnsupportedError(f"a tensor for {attribute} whose size is not fixed")
        else:
            vector = g.op("Reshape", g.op("Cast", x.value, to=ir.DataType.INT64), [-1])
            items += [g.op("Gather", vector, [index]) for index in range(count)]
    return items or np.ravel(step.attribute(attribute, [])).tolist()


def _axes(step: Step, attribute: str, *slots: str) -> list[int]:
    axes = _integers(step, attribute, *slots)
    if not all(isinstance(axis, int) for axis in axes):
        raise UnsupportedError(f"{attribute} computed at run time")
    return axes


def _vector(step: Step, sizes: list[Any]) -> ir.Value:
    if all(isinstance(size, int) for size in sizes):
        return step.g.constant(sizes)
    return step.g.op("Concat", *([size] if isinstance(size, int) else size for size in sizes), axis=0)


@translates("fill_constant", inputs="ValueTensor ShapeTensor ShapeTensorList", dtype=DTYPES)
def _fill_constant(step: Step) -> Variable:
    g, dtype = step.g, DTYPES[step.attribute("dtype", 5)]
    sizes, spelt = _integers(step, "shape", "ShapeTensor", "ShapeTensorList"), step.attribute("str_value", "")
    # The string is exact where the float attribute is not.
    number = int(spelt) if spelt.lstrip("-").isdigit() else float(spelt or step.attribute("value", 0.0))
    filler = np.array(number).astype(dtype)
    if step.get("ValueTensor"):
        filler = g.op("CastLike", g.op("Reshape", step["ValueTensor"].value, []), filler)
    elif 0 < (_count(sizes) or 0) <= _SMALL:
        return Variable(g.constant(np.full(sizes, filler)))
    result = g.op("Expand", filler, _vector(step, sizes))
    result.shape = ir.Shape([size if isinstance(size, int) else None for size in sizes])
    return Variable(result)


@translates("assign")
def _assign(step: Step) -> Variable:
    return step["X"]


@translates("cast", out_dtype=DTYPES)
def _cast(step: Step) -> Variable:
    x, dtype = step["X"], DTYPES[step.attribute("out_dtype")]
    return x if dtype == x.dtype else Variable(step.g.op("Cast", x.value, to=ir.DataType.from_numpy(dtype)), x.lod)


@translates("concat", inputs="X AxisTensor")
def _concat(step: Step) -> Variable:
    g, first, parts = step.g, step["X"], step.inputs["X"]
    axis = first.axis((_axes(step, "axis", "AxisTensor") or [0])[0])
    if axis > 0:
        return step.by_rows(lambda *values: g.op("Concat", *values, axis=axis - first.rank), *parts)
    rows = g.op("Concat", *(part.value for part in parts), axis=0)
    lods = [part.lod for part in parts if part.lod]
    if len(lods) < len(parts):
        return Variable(rows)
    offsets = lods[0].offsets
    for lod in lods[1:]:
        shifted = g.op("Add", g.op("Slice", lod.offsets, [1], [2**62]), g.op("Gather", offsets, -1))
        offsets = g.op("Concat", offsets, shifted, axis=0)
    return Variable(rows, Lod(offsets))


@translates("squeeze2")
def _squeeze(step: Step) -> Variable:
    x, named = step["X"], _axes(step, "axes")
    # Paddle passes over an axis whose size is not 1.
    axes = [axis for axis in map(x.axis, named) if x.shape[axis] in (1, None)]
    axes = axes if named else [axis for axis, size in enumerate(x.shape) if size == 1]
    return Variable(build.squeeze(step.g, x.value, axes), None if 0 in axes else x.lod) if axes else x


@translates("unsqueeze2", inputs="X AxesTensor AxesTensorList")
def _unsqueeze(step: Step) -> Variable:
    x = step["X"]
    for axis in _axes(step, "axes", "AxesTensorList", "AxesTensor"):  # Each counts in the result of the one before.
        x = Variable(step.g.op("Unsqueeze", x.value, [axis]), None if axis in (0, -x.rank - 1) else x.lod)
    return x


@translates("reshape2", inputs="X Shape ShapeTensor")
def _reshape(step: Step) -> Variable:
    x, sizes = step["X"], _integers(step, "shape", "ShapeTensor", "Shape")
    known = [None if not isinstance(n, int) or n < 0 else n or x.shape[axis] for axis, n in enumerate(sizes)]
    result = step.g.op("Reshape", x.value, _vector(step, sizes))
    if result.shape is None:
        result.shape = ir.Shape(known)
    widths = [_count(shape[1:]) for shape in (known, x.shape)]
    keeps_rows = sizes[:1] == [0] or (bool(sizes) and widths[0] is not None and widths[0] == widths[1])
    return Variable(result, x.lod if keeps_rows else None)


@translates("transpose2")
def _transpose(step: Step) -> Variable:
    x = step["X"]
    return Variable(step.g.op("Transpose", x.value, perm=[x.axis(axis) for axis in step.attribute("axis")]))
