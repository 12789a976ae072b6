"""Tells the batch from the steps, and which axes of the inputs go together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ortops._graph.shapes import Shape, shape_of
from ortops._graph.walk import RECURRENCES, stored_behind
from ortops._signature.inputs import BATCH, FLAGS, STEPS, Input, Role
from ortops._signature.names import is_chosen, time_major_by_names

_KEEP_AXES = {
    *"Add Cast Concat Div Dropout Gelu Identity LayerNormalization LogSoftmax MatMul Mul".split(),
    *"Relu Sigmoid Softmax Sub Tanh Where".split(),
}
_FOLLOW_THE_STEPS = (*FLAGS, Role.TOKEN_TYPES, Role.POSITIONS)
Sizes = Mapping[str, tuple[int, ...]]  # The shapes of a sample's arrays.


def followed_axis(graph: ir.Graph, starts: Mapping[ir.Value, int]) -> dict[ir.Value, int]:
    """Where one of the first two axes ends up, in the values for which that is plain."""
    places = dict(starts)
    for node in graph:
        for index, value in enumerate(node.inputs):
            if value in places and (axis := _axis_after(node, index, places[value])) is not None:
                places.setdefault(node.outputs[0], axis)
    return places


def _axis_after(node: ir.Node, index: int, axis: int) -> int | None:
    if node.op_type == "Gather":
        is_lookup = index == 1 and node.attributes.get_int("axis", 0) == 0
        picks = node.inputs[1]
        is_sorting = index == 0 and picks is not None and len(shape_of(picks) or ()) == 1
        return axis if is_lookup or is_sorting else None
    if index > 0:
        return None
    if node.op_type == "Transpose":
        order = node.attributes.get_ints("perm")
        return list(order).index(axis) if order else None
    if node.op_type in ("Reshape", "Squeeze") and len(node.inputs) > 1:
        # Only what is written after a recurrence, whose first axis is the time.
        numbers = stored_behind(node.inputs[1])
        first = None if numbers is None or not numbers.size else numbers.numpy().flat[0]
        return axis if axis == 0 and first == int(node.op_type == "Squeeze") else None
    return axis if node.op_type in _KEEP_AXES else None


def recurrences_by_time(graph: ir.Graph) -> list[ir.Node]:
    """Those whose first input and first output have the time first."""
    nodes = (node for node in graph if node.op_type in RECURRENCES)
    return [node for node in nodes if node.attributes.get_int("layout", 0) == 0]


def time_major_by_graph(graph: ir.Graph, data: ir.Value) -> bool | None:
    places = followed_axis(graph, {data: 0})
    arrivals = {places.get(node.inputs[0]) for node in recurrences_by_time(graph) if node.inputs[0]}
    arrivals &= {0, 1}
    return arrivals == {0} if len(arrivals) == 1 else None


def sequence_rank(each: Input) -> int:
    """How many of its leading axes are usually the batch and the length."""
    if each.role in (Role.WEIGHT, Role.OFFSETS):
        return 0
    has_features = each.kind == "f" and each.role not in (*FLAGS, Role.LENGTHS)
    is_column = each.shape[1:] == (1,)
    return max(0, min(2, len(each.shape) - (has_features or is_column)))


def time_major_by_inputs(main: Input, inputs: Sequence[Input], sizes: Sizes) -> bool | None:
    """The lengths have the batch's axis and size. Failing those, the axes' names may tell."""
    for lengths in (each for each in inputs if each.role is Role.LENGTHS and each.shape):
        clues: list[tuple[object, Shape]] = [(lengths.shape[0], main.shape[:2])]
        if sizes:
            clues.append((sizes[lengths.name][0], sizes[main.name][:2]))
        for batch, leading in clues:
            if batch is not None and leading.count(batch) == 1:
                return leading.index(batch) == 1
    masks = [each for each in inputs if each.role in FLAGS and len(each.shape) == 2]
    for each in (main, *masks):
        if (named := time_major_by_names(each.shape)) is not None:
            is_turned = each.shape[:2] == main.shape[1::-1] != main.shape[:2]
            return named != is_turned
    return None


def with_axes(
    inputs: Sequence[Input], main: Input, leading: tuple[str, ...], sizes: Sizes
) -> list[Input]:
    """`leading` are the first axes of the `main` input."""
    own_names: dict[object, str] = {}
    named = []
    for each in inputs:
        axes: list[str | None] = []
        for axis, dim in enumerate(each.shape):
            if each is main and axis < len(leading):
                name: str | None = leading[axis]
            else:
                name = _shared_axis(each, axis, main, leading, sizes, BATCH in axes)
            if name is None and _varies_alone(each, axis, sizes):
                # Those of one name go together and, in a sample, those of one size.
                size = sizes[each.name][axis] if sizes else each.name
                key = dim or (min(axis, 2), size)
                name = own_names.setdefault(key, f"{each.name}_dim_{axis}")
            axes.append(name)
        named.append(each.but(axes=tuple(axes)))
    return named


def _shared_axis(
    each: Input, axis: int, main: Input, leading: tuple[str, ...], sizes: Sizes, has_batch: bool
) -> str | None:
    """BATCH or STEPS, if the axis goes with that of the main input."""
    if each.role in (Role.WEIGHT, Role.OFFSETS):
        return None
    dim = each.shape[axis]
    mains = dict(zip(leading, main.shape, strict=False))
    for name, main_dim in mains.items():
        if isinstance(dim, str) and dim == main_dim:
            return name
    for name in _candidates(each, axis, leading):
        if name not in mains or (name == BATCH and has_batch):
            continue
        is_tied = each.role in (*_FOLLOW_THE_STEPS, Role.LENGTHS) and dim != 1
        if isinstance(dim, int) and dim != mains[name] and not (is_tied and axis < 2):
            continue
        if sizes:
            if sizes[each.name][axis] == sizes[main.name][leading.index(name)]:
                return name
        elif is_tied or name == BATCH or not (is_chosen(dim) and is_chosen(mains[name])):
            return name
    return None


def _candidates(each: Input, axis: int, leading: tuple[str, ...]) -> tuple[str, ...]:
    """The likelier first. Only a sample's sizes, or a batch that is taken, lead to the second."""
    if each.role is Role.LENGTHS:
        return (BATCH,) if axis == 0 else ()
    if each.role in FLAGS and len(each.shape) > 2:
        return (STEPS,) if axis else (BATCH, STEPS)
    if axis > 1:
        return ()
    time_major = leading == (STEPS, BATCH) and len(each.shape) > 1
    if (named := time_major_by_names(each.shape)) is not None and len(each.shape) > 1:
        time_major = named
    return (BATCH, STEPS) if axis == time_major else (STEPS, BATCH)


def _varies_alone(each: Input, axis: int, sizes: Sizes) -> bool:
    """As a second text does, or the characters of each word."""
    dim = each.shape[axis]
    if isinstance(dim, int) or each.role is Role.WEIGHT:
        return False
    if dim is not None or not sizes:
        return True
    is_features = each.kind == "f" and axis == len(each.shape) - 1
    is_column = each.shape[2:] == () and sizes[each.name][axis] == 1
    return axis in (1, 2) and not is_features and not is_column
