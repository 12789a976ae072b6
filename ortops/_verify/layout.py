"""Works out which axes of a feed are its rows and its steps."""

from __future__ import annotations

import re

import numpy as np

from ortops._graph.shapes import Dim, Shape
from ortops._verify.batch import Batch, Layout
from ortops._verify.samples import Arrays
from ortops._verify.signature import Input, Signature, is_like_offsets

_LIKE_ROWS = re.compile(r"batch|^(b|bs|bsz)$", re.IGNORECASE)
_LIKE_STEPS = re.compile(
    r"^(t|l)$|^(max_|num_|n_)?(seq|time|step|len|token)[a-z_]*$", re.IGNORECASE
)
_LIKE_LENGTHS = re.compile(r"len(gth)?s?(?![a-z])", re.IGNORECASE)


def readings(signature: Signature, feed: Arrays) -> list[Batch]:
    """The likelier first. Two if nothing tells the rows from the steps; none if it has neither."""
    inputs = [each for each in signature.inputs if each.name in feed and not each.is_weight]
    offsets = [x.name for x in inputs if _holds_offsets(x.name, feed)]
    if offsets:
        return _packed(inputs, offsets, feed)

    def rank(each: Input) -> int:
        return len(signature.sequence_axes(each, feed[each.name].shape))

    main = max(inputs, key=rank, default=None)
    if main is None or rank(main) == 0 or feed[main.name].size == 0:
        return []
    if rank(main) == 1:
        return [_padded(signature, inputs, feed, main, None, 0)]
    return [
        _padded(signature, inputs, feed, main, row_axis, 1 - row_axis)
        for row_axis in _row_axes(inputs, feed, main)
    ]


def _declared(each: Input, feed: Arrays) -> Shape:
    return each.shape or (None,) * feed[each.name].ndim


def _is_named(dim: Dim, pattern: re.Pattern[str]) -> bool:
    return isinstance(dim, str) and bool(pattern.search(dim))


def _is_integer_column(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and array.ndim > 0 and array.shape[1:] in ((), (1,))


def _row_axes(inputs: list[Input], feed: Arrays, main: Input) -> list[int]:
    dims = _declared(main, feed)[:2]
    sizes = feed[main.name].shape[:2]
    clues = []
    for each in inputs:
        if _is_integer_column(feed[each.name]) and _LIKE_LENGTHS.search(each.name):
            own = _declared(each, feed)[0]
            clues.append([own is not None and dim == own for dim in dims])
            clues.append([size == len(feed[each.name]) for size in sizes])
    clues.append([_is_named(dim, _LIKE_ROWS) for dim in dims])
    clues.append([not _is_named(dim, _LIKE_STEPS) for dim in dims])
    for clue in clues:
        if sum(clue) == 1:
            return [clue.index(True)]
    return [0, 1]


def _matching_axes(
    signature: Signature, each: Input, feed: Arrays, main: Input, main_axis: int, taken: int | None
) -> list[int]:
    """The axes that go with one of the main input's."""
    if each is main:
        return [main_axis]
    main_dims = _declared(main, feed)
    size = feed[main.name].shape[main_axis]
    dims = _declared(each, feed)
    shape = feed[each.name].shape
    free = [axis for axis in range(len(shape)) if shape[axis] == size and axis != taken]
    if isinstance(main_dims[main_axis], str):
        if named := [axis for axis in free if dims[axis] == main_dims[main_axis]]:
            return named
        free = [axis for axis in free if not isinstance(dims[axis], int)]
    # Exporters also make names up, so the same size counts too.
    other_names = {dim for dim in main_dims if isinstance(dim, str)}
    free = [axis for axis in free if dims[axis] not in other_names]
    if "mask" in each.name.lower() and len(shape) > 2 and taken is not None:
        return free
    free = [axis for axis in free if axis in signature.sequence_axes(each, shape)]
    return [main_axis] if main_axis in free else free[:1]


def _padded(
    signature: Signature,
    inputs: list[Input],
    feed: Arrays,
    main: Input,
    row_axis: int | None,
    step_axis: int,
) -> Batch:
    steps = feed[main.name].shape[step_axis]
    row_axes: dict[str, int] = {}
    step_axes: dict[str, tuple[int, ...]] = {}
    lengths = []
    masks = []
    for each in inputs:
        name = each.name
        array = feed[name]
        if row_axis is not None:
            for axis in _matching_axes(signature, each, feed, main, row_axis, None)[:1]:
                row_axes[name] = axis
        is_per_row = row_axes.get(name) == 0 or (row_axis is None and array.size == 1)
        if each is not main and is_per_row and _holds_lengths(name, array, steps):
            lengths.append(name)
        elif axes := _matching_axes(signature, each, feed, main, step_axis, row_axes.get(name)):
            step_axes[name] = tuple(axes)
            is_flags = "mask" in name.lower() or array.dtype == bool
            if is_flags and array.ndim == 2 and name in row_axes:
                masks.append(name)
    return Batch(Layout(main.name, row_axes, step_axes, tuple(lengths), tuple(masks)), feed)


def _holds_lengths(name: str, array: np.ndarray, steps: int) -> bool:
    if not _is_integer_column(array) or array.min() < 0 or array.max() > steps:
        return False
    return bool(_LIKE_LENGTHS.search(name)) or bool(array.max() == steps > 1)


def _holds_offsets(name: str, feed: Arrays) -> bool:
    array = feed[name]
    if array.ndim != 1 or array.dtype.kind not in "iu":
        return False
    if is_like_offsets(name):
        return True
    if len(array) < 2 or array[0] != 0 or (array[1:] < array[:-1]).any():
        return False
    shapes = [other.shape for other in feed.values() if other is not array]
    if any(len(array) in shape[:2] for shape in shapes):
        return False  # One value for each row or step.
    return any(shape[:1] == (array[-1],) for shape in shapes)


def _packed(inputs: list[Input], names: list[str], feed: Arrays) -> list[Batch]:
    offsets = feed[names[0]].astype(np.int64)
    has_one_level = all(np.array_equal(feed[name], offsets) for name in names)
    if not has_one_level or len(offsets) < 2 or offsets[-1] == 0:
        return []
    lengths = np.diff(offsets)
    source = np.minimum(offsets[:-1, None] + np.arange(lengths.max()), offsets[-1] - 1)
    arrays = dict(feed)
    row_axes = {}
    step_axes: dict[str, tuple[int, ...]] = {}
    for each in inputs:
        array = feed[each.name]
        if each.name in names:
            arrays[each.name] = lengths.astype(array.dtype)
        elif array.shape[:1] == (offsets[-1],):
            arrays[each.name] = array[source]
            step_axes[each.name] = (1,)
        elif array.shape[:1] != lengths.shape or isinstance(_declared(each, feed)[0], int):
            continue
        row_axes[each.name] = 0
    if not step_axes:
        return []
    main = next(iter(step_axes))
    layout = Layout(main, row_axes, step_axes, lengths=tuple(names), offsets=tuple(names))
    return [Batch(layout, arrays)]
