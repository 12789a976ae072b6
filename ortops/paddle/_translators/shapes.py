"""Paddle's ops that join, cast, repeat and reshape tensors."""

from __future__ import annotations

import numpy as np

from ortops import build
from ortops._graph.idioms import guarded, join, part
from ortops.paddle._integers import (
    all_known,
    element_count,
    elements,
    integers,
    known_integers,
    vector,
    with_shape,
)
from ortops.paddle._messages import DTYPES, INT32, INT64, MAX_RANK
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import Integer, UnsupportedError, Variable


@translates("assign")
def _assign(step: Step) -> Variable:
    return step["X"]


@translates("cast", out_dtype=DTYPES)
def _cast(step: Step) -> Variable:
    x = step["X"]
    dtype = DTYPES[step.attribute("out_dtype")]
    if dtype == x.dtype:
        return x
    if x.constant is not None and x.dtype.kind == "i" and x.constant.size <= MAX_RANK:
        return Variable(step.g.constant(x.constant.astype(dtype)))  # It may be an axis.
    return Variable(step.cast(x, dtype), x.lod)


@translates("concat", inputs="X AxisTensor")
def _concat(step: Step) -> Variable:
    g = step.g
    first = step["X"]
    pieces = step.inputs["X"]
    given_axes = known_integers(step, "axis", "AxisTensor")
    axis = first.axis(given_axes[0] if given_axes else 0)
    rows = g.op("Concat", *(piece.value for piece in pieces), axis=axis - first.rank if axis else 0)
    if axis > 0:
        return Variable(rows, first.lod)

    lods = [piece.lod for piece in pieces if piece.lod is not None]
    if len(lods) < len(pieces):
        return Variable(rows)
    offsets = lods[0]
    for lod in lods[1:]:
        ends = part(g, lod, 1)
        rows_before = g.op("Gather", offsets, -1)
        offsets = join(g, offsets, g.op("Add", ends, rows_before))
    return Variable(rows, offsets)


@translates("squeeze2")
def _squeeze(step: Step) -> Variable:
    x = step["X"]
    named = [x.axis(axis) for axis in known_integers(step, "axes")]
    if named:
        # Paddle passes over an axis whose size is not 1.
        axes = [axis for axis in named if x.shape[axis] in (1, None)]
    else:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
        # Paddle would drop a dynamic axis too, but a rank cannot depend on the input.
        is_one = step.g.op("Equal", step.g.op("Shape", x.value), 1)
        is_wrong = step.g.op("And", is_one, np.array([size is None for size in x.shape], bool))
        message = "squeeze2: with no axes named, a dynamic size must not be 1"
        x = Variable(guarded(step.g, x.value, is_wrong, message), x.lod)
    if not axes:
        return x
    keeps_rows = 0 not in axes
    return Variable(build.squeeze(step.g, x.value, axes), x.lod if keeps_rows else None)


@translates("unsqueeze2", inputs="X AxesTensor AxesTensorList")
def _unsqueeze(step: Step) -> Variable:
    x = step["X"]
    # Each axis counts in the result of the one before.
    for axis in known_integers(step, "axes", "AxesTensorList", "AxesTensor"):
        widened = step.g.op("Unsqueeze", x.value, [axis])
        if x.rank >= MAX_RANK:
            raise ValueError(f"the result has more than {MAX_RANK} axes")
        keeps_rows = axis not in (0, -x.rank - 1)
        x = Variable(widened, x.lod if keeps_rows else None)
    return x


@translates("reshape2", inputs="X Shape ShapeTensor")
def _reshape(step: Step) -> Variable:
    x = step["X"]
    sizes = integers(step, "shape", "ShapeTensor", "Shape")
    shape = [_reshaped_size(x, axis, size) for axis, size in enumerate(sizes)]
    result = step.g.op("Reshape", x.value, vector(step, sizes))
    if result.shape is None or all_known(sizes) is None:
        with_shape(result, shape)

    old_width = element_count(x.shape[1:])
    new_width = element_count(shape[1:])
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


@translates("flatten_contiguous_range")
def _flatten(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    if x.rank == 0:
        return Variable(g.op("Reshape", x.value, [1]))
    first = x.axis(step.attribute("start_axis", 1))
    end = x.axis(step.attribute("stop_axis", 1)) + 1
    # A -1 would be undefined beside a size of 0.
    merged = g.op("ReduceProd", g.op("Shape", x.value, start=first, end=end))
    shape = join(g, g.op("Shape", x.value, end=first), merged, g.op("Shape", x.value, start=end))
    result = g.op("Reshape", x.value, shape, allowzero=1)
    sizes = [*x.shape[:first], element_count(x.shape[first:end]), *x.shape[end:]]
    return Variable(with_shape(result, sizes), x.lod if first > 0 else None)


@translates("shape", inputs="Input", dtype=[INT32, INT64])
def _shape(step: Step) -> Variable:
    sizes = Variable(step.g.op("Shape", step["Input"].value))
    return Variable(step.cast(sizes, step.dtype("dtype", np.int32)))


@translates("stack", outputs="Y")
def _stack(step: Step) -> Variable:
    g = step.g
    pieces = step.inputs["X"]
    axis = step.attribute("axis", 0)
    widened = [g.op("Unsqueeze", x.value, [axis]) for x in pieces]
    result = Variable(g.op("Concat", *widened, axis=axis))
    are_sizes = all(x.dtype.kind == "i" and element_count(x.shape) == 1 for x in pieces)
    if are_sizes and len(pieces) <= MAX_RANK:
        result.elements = [size for x in pieces for size in elements(step, x, "X")]
    return result


@translates("expand_v2", inputs="X Shape expand_shapes_tensor")
def _expand(step: Step) -> Variable:
    return _expanded(step, integers(step, "shape", "Shape", "expand_shapes_tensor"))


@translates("expand_as_v2", inputs="X Y")
def _expand_as(step: Step) -> Variable:
    if "Y" in step:
        result = step.g.op("Expand", step["X"].value, step.g.op("Shape", step["Y"].value))
        return Variable(with_shape(result, step["Y"].shape))
    sizes = known_integers(step, "target_shape")
    if -1 in sizes:
        raise UnsupportedError("a dynamic target_shape and no input Y")
    return _expanded(step, list(sizes))


def _expanded(step: Step, sizes: list[Integer]) -> Variable:
    g = step.g
    x = step["X"]
    own_sizes = [1] * (len(sizes) - x.rank) + x.shape
    shape = [own if size == -1 else size for own, size in zip(own_sizes, sizes, strict=True)]
    # Paddle keeps an axis where it is given -1, and ONNX where it is given 1.
    return Variable(with_shape(g.op("Expand", x.value, g.op("Abs", vector(step, sizes))), shape))


@translates("tile", inputs="X RepeatTimes repeat_times_tensor")
def _tile(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    times = integers(step, "repeat_times", "RepeatTimes", "repeat_times_tensor")
    # Whichever has fewer axes gets more in front.
    new_axes = list(range(len(times) - x.rank))
    widened = g.op("Unsqueeze", x.value, new_axes) if new_axes else x.value
    times = [1] * (x.rank - len(times)) + times
    own_sizes = [1] * len(new_axes) + x.shape
    shape = [element_count(pair) for pair in zip(own_sizes, times, strict=True)]
    return Variable(with_shape(g.op("Tile", widened, vector(step, times)), shape))
