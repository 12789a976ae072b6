"""Paddle's ops that take parts of a tensor."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import arange, column, flat, guarded, outside
from ortops.paddle import _releases
from ortops.paddle._integers import integers, known_integers, vector, with_shape
from ortops.paddle._program import MOST_TENSORS
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import Integer, UnsupportedError, Variable

_BEYOND = 2**62  # As a bound, past either end.
_BOUNDS = "Input StartsTensor StartsTensorList EndsTensor EndsTensorList"


def _cut(
    step: Step,
    x: Variable,
    axis: int,
    start: Integer,
    end: Integer,
    stride: int = 1,
) -> Variable:
    bounds = [vector(step, [bound]) for bound in (start, end)]
    result = step.g.op("Slice", x.value, *bounds, [axis], [stride])
    if not isinstance(start, int) or not isinstance(end, int):
        with_shape(result, [*x.shape[:axis], None, *x.shape[axis + 1 :]])
    return Variable(result, x.lod if axis > 0 else None)


def _pick(step: Step, x: Variable, axis: int, index: Integer) -> Variable:
    scalar = index if isinstance(index, int) else step.g.op("Reshape", index, [])
    return Variable(step.g.op("Gather", x.value, scalar, axis=axis), x.lod if axis > 0 else None)


@translates("slice", inputs=_BOUNDS)
def _slice(step: Step) -> Variable:
    return _sliced(step, [1] * len(known_integers(step, "axes")))


@translates("strided_slice", inputs=f"{_BOUNDS} StridesTensor StridesTensorList")
def _strided_slice(step: Step) -> Variable:
    return _sliced(step, known_integers(step, "strides", "StridesTensor", "StridesTensorList"))


def _sliced(step: Step, strides: Sequence[int]) -> Variable:
    x = step["Input"]
    given_axes = known_integers(step, "axes")
    if min(given_axes, default=0) < 0:
        step.require(_releases.PADDLE_3, "a negative axis")
    if min(strides, default=0) < -1:
        step.require(_releases.BACKWARD_STRIDES_COUNT_FROM_START, "a stride below -1")
    axes = [x.axis(axis) for axis in given_axes]
    if len(set(axes)) < len(axes):
        raise UnsupportedError("an axis that is named twice")
    dropped = [x.axis(axis) for axis in known_integers(step, "decrease_axis")]
    starts = integers(step, "starts", "StartsTensor", "StartsTensorList")
    ends = integers(step, "ends", "EndsTensor", "EndsTensorList")
    if not set(dropped) <= set(axes):
        raise ValueError(f"decrease_axis is {dropped}, but axes is {axes}")

    cuts = list(zip(axes, starts, ends, strides, strict=True))
    # From the last axis on, so that dropping one leaves the others' numbers as they are.
    for axis, start, end, stride in sorted(cuts, key=lambda cut: -cut[0]):
        if axis in dropped:
            x = _pick(step, x, axis, start)
        else:
            x = _cut(step, x, axis, start, end if stride > 0 else _backward_end(step, end), stride)
    return x


def _backward_end(step: Step, end: Integer) -> Integer:
    """Paddle 2 goes back to the first element if the end is -1, and never for another end."""
    if (step.settings.release or ()) >= _releases.PADDLE_3.new_from:
        return end
    if not isinstance(end, int) or end < -1:
        raise UnsupportedError("a negative stride and an end that is computed or below -1")
    return -_BEYOND if end == -1 else end


@translates("flip")
def _flip(step: Step) -> Variable:
    x = step["X"]
    name = "dims" if "dims" in step.operation.attributes else "axis"  # Paddle 2 renamed it.
    for axis in {x.axis(axis) for axis in known_integers(step, name)}:
        x = _cut(step, x, axis, _BEYOND, -_BEYOND, -1)
    return x


@translates("split", inputs="X AxisTensor SectionsTensorList")
def _split(step: Step) -> list[Variable]:
    x = step["X"]
    (given_axis,) = known_integers(step, "axis", "AxisTensor")
    axis = x.axis(given_axis)
    count = step.attribute("num", 0)
    if count > MOST_TENSORS:
        raise ValueError(f"num is {count}")
    sections = known_integers(step, "sections", "SectionsTensorList")
    if count > 0 and sections:
        raise UnsupportedError("both num and sections")
    if given_axis < 0 and -1 in sections:
        step.require(_releases.PADDLE_3, "a negative axis and a section of -1")
    if count == 1:
        return [x]
    if count > 0:
        parts = step.g.op("Split", x.value, axis=axis, outputs=count)
        return [Variable(each, x.lod if axis > 0 else None) for each in parts]

    # A section of -1 takes what is left, so the bounds after it count from the end.
    open_at = sections.index(-1) if -1 in sections else len(sections)
    from_front = itertools.accumulate(sections[:open_at], initial=0)
    from_back = [-sum(sections[at:]) or _BEYOND for at in range(open_at + 1, len(sections) + 1)]
    bounds = [*from_front, *from_back]
    return [_cut(step, x, axis, start, end) for start, end in itertools.pairwise(bounds)]


@translates("unbind")
def _unbind(step: Step) -> list[Variable]:
    x = step["X"]
    axis = x.axis(step.attribute("axis", 0))
    size = x.shape[axis]
    if size is None or size > MOST_TENSORS:
        raise UnsupportedError(f"an axis that is dynamic, or longer than {MOST_TENSORS}")
    return [_pick(step, x, axis, index) for index in range(size)]


@translates("gather", inputs="X Index Axis")
def _gather(step: Step) -> Variable:
    (axis,) = known_integers(step, "axis", "Axis") or [0]
    return _selected(step, axis)


@translates("index_select", inputs="X Index")
def _index_select(step: Step) -> Variable:
    return _selected(step, step.attribute("dim", 0))


def _selected(step: Step, axis: int) -> Variable:
    x = step["X"]
    index = step["Index"]
    if index.rank > 2 or (index.rank == 2 and index.shape[1] != 1):
        raise UnsupportedError("an Index that is neither a vector nor a column")
    indexes = flat(step.g, index.value) if index.rank == 2 else index.value
    return Variable(step.g.op("Gather", x.value, indexes, axis=x.axis(axis)))


@translates("gather_nd", inputs="X Index")
def _gather_nd(step: Step) -> Variable:
    return Variable(step.g.op("GatherND", step["X"].value, step.cast(step["Index"], np.int64)))


@translates("take_along_axis", inputs="Input Index", outputs="Result")
def _take_along_axis(step: Step) -> Variable:
    x = step["Input"]
    axis = x.axis(step.attribute("Axis"))
    return Variable(step.g.op("GatherElements", x.value, step["Index"].value, axis=axis))


@translates("one_hot_v2", inputs="X depth_tensor", allow_out_of_range=[False])
def _one_hot(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    depth = step.scalar("depth", np.dtype(np.int64), slot="depth_tensor")
    ids: ir.Value = step.cast(x, np.int64)
    is_outside = outside(g, ids, 0, g.op("Sub", depth, 1))
    ids = guarded(g, ids, is_outside, "one_hot: ids must be from 0 to depth - 1")
    flags = Variable(g.op("Equal", column(g, ids), arange(g, depth)))
    return Variable(step.cast(flags, step.dtype("dtype", np.float32)), x.lod)
