"""Paddle's ops that make, join, cast and reshape tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import cast, flat, join, part
from ortops._graph.writer import Tensor
from ortops.paddle._messages import DTYPES, FLOAT32, MAX_RANK
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import Lod, UnsupportedError, Variable

_LARGEST_STORED = 1024  # A constant of more elements is filled at run time.

# A number, or a vector of one that is computed at run time.
Integer = int | ir.Value


def _all_known(integers: Sequence[Integer | None]) -> list[int] | None:
    known = [integer for integer in integers if isinstance(integer, int)]
    return known if len(known) == len(integers) else None


def _element_count(sizes: Sequence[Integer | None]) -> int | None:
    known = _all_known(sizes)
    return None if known is None else math.prod(known)


def _integers(step: Step, attribute: str, *slots: str) -> list[Integer]:
    """A list that an attribute gives, unless the tensors in one of `slots` override it."""
    tensors = next((step.inputs[slot] for slot in slots if slot in step), [])
    integers = [integer for x in tensors for integer in _elements(step, x, attribute)]
    return integers or np.ravel(step.attribute(attribute, [])).tolist()


def _elements(step: Step, x: Variable, attribute: str) -> list[Integer]:
    if x.constant is not None:
        return x.constant.ravel().tolist()
    count = _element_count(x.shape)
    if count is None or count > MAX_RANK:
        raise UnsupportedError(f"a tensor for {attribute} whose size is not fixed")
    g = step.g
    vector = flat(g, cast(g, x.value, ir.DataType.INT64))
    return [g.op("Gather", vector, [index]) for index in range(count)]


def _axes(step: Step, attribute: str, *slots: str) -> list[int]:
    axes = _all_known(_integers(step, attribute, *slots))
    if axes is None:
        raise UnsupportedError(f"{attribute} computed at run time")
    return axes


def _vector(step: Step, sizes: Sequence[Integer]) -> ir.Value:
    known = _all_known(sizes)
    if known is None:
        return join(step.g, *sizes)
    return step.g.constant(known)


@translates("fill_constant", inputs="ValueTensor ShapeTensor ShapeTensorList", dtype=DTYPES)
def _fill_constant(step: Step) -> Variable:
    g = step.g
    dtype = DTYPES[step.attribute("dtype", FLOAT32)]
    sizes = _integers(step, "shape", "ShapeTensor", "ShapeTensorList")
    known_sizes = _all_known(sizes)
    filler: Tensor = np.array(_fill_value(step)).astype(dtype)
    if "ValueTensor" in step:
        filler = g.op("CastLike", g.op("Reshape", step["ValueTensor"].value, []), filler)
    elif known_sizes is not None and 0 < math.prod(known_sizes) <= _LARGEST_STORED:
        return Variable(g.constant(np.full(known_sizes, filler)))
    result = g.op("Expand", filler, _vector(step, sizes))
    result.shape = ir.Shape([size if isinstance(size, int) else None for size in sizes])
    return Variable(result)


def _fill_value(step: Step) -> int | float:
    """The string is exact where the float attribute is not."""
    spelt = step.attribute("str_value", "")
    if spelt.lstrip("-").isdigit():
        return int(spelt)
    return float(spelt or step.attribute("value", 0.0))


@translates("assign")
def _assign(step: Step) -> Variable:
    return step["X"]


@translates("cast", out_dtype=DTYPES)
def _cast(step: Step) -> Variable:
    x = step["X"]
    dtype = DTYPES[step.attribute("out_dtype")]
    if dtype == x.dtype:
        return x
    return Variable(cast(step.g, x.value, ir.DataType.from_numpy(dtype)), x.lod)


@translates("concat", inputs="X AxisTensor")
def _concat(step: Step) -> Variable:
    g = step.g
    first = step["X"]
    pieces = step.inputs["X"]
    given_axes = _axes(step, "axis", "AxisTensor")
    axis = first.axis(given_axes[0] if given_axes else 0)
    if axis > 0:
        return step.by_rows(lambda *rows: g.op("Concat", *rows, axis=axis - first.rank), *pieces)

    rows = g.op("Concat", *(piece.value for piece in pieces), axis=0)
    lods = [piece.lod for piece in pieces if piece.lod is not None]
    if len(lods) < len(pieces):
        return Variable(rows)
    offsets = lods[0].offsets
    for lod in lods[1:]:
        ends = part(g, lod.offsets, 1)
        rows_before = g.op("Gather", offsets, -1)
        offsets = join(g, offsets, g.op("Add", ends, rows_before))
    return Variable(rows, Lod(offsets))


@translates("squeeze2")
def _squeeze(step: Step) -> Variable:
    x = step["X"]
    named = [x.axis(axis) for axis in _axes(step, "axes")]
    if named:
        # Paddle passes over an axis whose size is not 1.
        axes = [axis for axis in named if x.shape[axis] in (1, None)]
    else:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    if not axes:
        return x
    keeps_rows = 0 not in axes
    return Variable(build.squeeze(step.g, x.value, axes), x.lod if keeps_rows else None)


@translates("unsqueeze2", inputs="X AxesTensor AxesTensorList")
def _unsqueeze(step: Step) -> Variable:
    x = step["X"]
    # Each axis counts in the result of the one before.
    for axis in _axes(step, "axes", "AxesTensorList", "AxesTensor"):
        widened = step.g.op("Unsqueeze", x.value, [axis])
        keeps_rows = axis not in (0, -x.rank - 1)
        x = Variable(widened, x.lod if keeps_rows else None)
    return x


@translates("reshape2", inputs="X Shape ShapeTensor")
def _reshape(step: Step) -> Variable:
    x = step["X"]
    sizes = _integers(step, "shape", "ShapeTensor", "Shape")
    shape = [_reshaped_size(x, axis, size) for axis, size in enumerate(sizes)]
    result = step.g.op("Reshape", x.value, _vector(step, sizes))
    if result.shape is None:
        result.shape = ir.Shape(shape)

    old_width = _element_count(x.shape[1:])
    new_width = _element_count(shape[1:])
    copies_row_count = sizes[:1] == [0]
    keeps_width = bool(sizes) and new_width is not None and new_width == old_width
    return Variable(result, x.lod if copies_row_count or keeps_width else None)


def _reshaped_size(x: Variable, axis: int, size: Integer) -> int | None:
    """A 0 copies the input's size, and a -1 takes what is left."""
    if not isinstance(size, int) or size < 0:
        return None
    if size == 0:
        return x.shape[axis]
    return size


@translates("transpose2")
def _transpose(step: Step) -> Variable:
    x = step["X"]
    order = [x.axis(axis) for axis in step.attribute("axis")]
    return Variable(step.g.op("Transpose", x.value, perm=order))
