"""Works out a signature: from the file's own record, the graph, a sample, and last the names."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Shape, shape_of
from ortops._graph.walk import fed_inputs
from ortops._signature import axes, hiding, names, uses
from ortops._signature.inputs import BATCH, FLAGS, STEPS, Input, Polarity, Role, Signature
from ortops._signature.metadata import with_stored_meanings

Arrays = Mapping[str, np.ndarray]

_VECTORS = (Role.LENGTHS, Role.OFFSETS)


def signature_of(model: ir.Model, sample: Arrays | None = None) -> Signature:
    """A sample fills in what the file leaves open."""
    graph = model.graph
    graph.sort()
    sample = sample or {}
    values = {value.name: value for value in fed_inputs(graph)}
    inputs = _with_data([_by_graph(graph, value, sample) for value in values.values()])
    has_marker = any(each.marks_padding for each in inputs)
    for at, each in enumerate(inputs):
        value = values[each.name]
        if each.role is Role.IDS and len(each.shape) <= 2:
            inputs[at] = each.but(pad_id=_pad_id(graph, value))
        elif each.role is Role.FIRST_PIECES and not has_marker and _certain(graph, value):
            inputs[at] = each.but(role=Role.MASK)  # Such as a word_mask that attention reads.

    main = _main(inputs)
    order = None
    if main is not None:
        order = axes.time_major_by_inputs(main, inputs, _sizes(sample))
        if order is None:
            order = axes.time_major_by_graph(graph, values[main.name])
    signature = _with_axes(inputs, sample, order, axes.sequence_rank(main) if main else 0)
    return _with_facts_of(with_stored_meanings(signature, model), sample)


def signature_of_sample(sample: Arrays, batch: int | None, time_major: bool) -> Signature:
    """For a model that has no graph yet. `batch` is None for one sequence with no such axis."""
    sized = [Input(name, array.dtype, array.shape) for name, array in sample.items()]
    inputs = [x.but(role=_role_by_name(x), shape=(None,) * len(x.shape)) for x in sized]
    inputs = [x.but(role=Role.MASK) if _is_for_pairs(sample[x.name]) else x for x in inputs]
    inputs = _with_data(inputs)
    if batch is None:
        return _with_facts_of(_with_axes(inputs, sample, False, 1), sample)
    batched = [each for each in inputs if batch in sample[each.name].shape[:2]]
    main = _main([each for each in batched if len(each.shape) > 1] or batched)
    if main is None or len(main.shape) == 1:
        return Signature(
            tuple(each.but(axes=(BATCH,) if each in batched else ()) for each in inputs)
        )
    if sample[main.name].shape[time_major] != batch:
        time_major = not time_major
    return _with_facts_of(_with_axes(inputs, sample, time_major, 2, main), sample)


def _is_for_pairs(array: np.ndarray) -> bool:
    """Flags [B,T,T], such as the edges of a tree, whose last two axes have to change together."""
    is_square = array.ndim == 3 and array.shape[1] == array.shape[2] > 1
    return is_square and array.dtype.kind != "f" and bool(np.isin(array, (0, 1)).all())


def as_marker(graph: ir.Graph, value: ir.Value, role: Role, like: Input) -> Input:
    """A tensor that the user calls a mask or lengths. Its axes go with those of `like`."""
    each = declared(value, (None,) * (1 if role is Role.LENGTHS else 2)).but(role=role)
    if role is Role.MASK:
        each = _as_mask(graph, value, each)
    return axes.with_axes([each], like, like.axes[:2], {})[0]  # type: ignore[arg-type]


def _as_mask(graph: ir.Graph, value: ir.Value, each: Input) -> Input:
    role = Role.FIRST_PIECES if names.role_by_name(each.name) is Role.FIRST_PIECES else Role.MASK
    return each.but(role=role, polarity=_polarity(graph, value))


def declared(value: ir.Value, shape: Shape) -> Input:
    """`shape` is for a tensor that states none."""
    is_array = isinstance(value.type, ir.TensorType) and value.dtype != ir.DataType.STRING
    dtype = value.dtype.numpy() if value.dtype and is_array else None
    stated = shape_of(value)
    return Input(value.name or "", dtype, shape if stated is None else stated)


def _with_facts_of(signature: Signature, sample: Arrays) -> Signature:
    """With the polarities that only a sample shows, and its first positions."""
    main = signature.main
    if main is None or not sample or not sample[main.name].size:
        return signature
    sizes = dict(zip(main.axes, sample[main.name].shape, strict=True))
    steps = sizes[STEPS]
    for each in signature.having(*FLAGS):
        if each.polarity is None and STEPS in each.axes:
            polarity = _polarity_in_sample(each, sample[each.name], steps)
            signature = signature.replacing(each.but(polarity=polarity))
    for each in signature.having(Role.POSITIONS):
        first = None
        if each.axes in ((BATCH, STEPS), (STEPS, BATCH), (None, STEPS), (STEPS,)):
            kept = signature.kept(sample, sizes.get(BATCH, 1), steps)
            grid = sample[each.name].T if each.axes[0] == STEPS else sample[each.name]
            starts = np.unique((grid - kept.cumsum(1) + 1)[kept])
            first = int(starts[0]) if len(starts) == 1 else None
        signature = signature.replacing(each.but(first_position=first))
    return signature


def _sizes(sample: Arrays) -> axes.Sizes:
    return {name: array.shape for name, array in sample.items()}


def _role_by_name(each: Input) -> Role:
    """Where its type and rank allow that role."""
    role = names.role_by_name(each.name)
    if role in _VECTORS and (not each.shape or each.shape[1:] not in ((), (1,))):
        return Role.OTHER
    if role in FLAGS and len(each.shape) == 3 and isinstance(each.shape[2], int):
        _, steps, last = each.shape
        is_over_tags = steps != 1 and last not in (1, steps)
        return Role.OTHER if is_over_tags else role
    if role in (Role.IDS, Role.TOKEN_TYPES, Role.POSITIONS) and each.kind not in ("i", "u"):
        role = Role.OTHER
    if role is Role.OTHER and each.kind == "b" and len(each.shape) == 2:
        return Role.MASK
    return role


def _by_graph(graph: ir.Graph, value: ir.Value, sample: Arrays) -> Input:
    name = value.name or ""
    rank = 1 if names.role_by_name(name) in _VECTORS else 2
    each = declared(value, (None,) * (sample[name].ndim if name in sample else rank))
    role = _role_by_name(each)
    if tables := uses.tables_of(value):
        each = each.but(table_rows=min(table.shape.numpy()[0] for table in tables))
        role = Role.IDS if role is Role.OTHER else role
    elif ports := {uses.role_of_port(*use) for use in uses.uses_of(value)} - {None}:
        role = next(port for port in Role if port in ports)
    elif role is Role.OTHER and len(each.shape) == 2 and value is not fed_inputs(graph)[0]:
        role = Role.MASK if _certain(graph, value) - {Polarity.ADDS} else role
    if role in FLAGS:
        return _as_mask(graph, value, each)
    if role is Role.POSITIONS:
        each = each.but(first_position=uses.first_position(value))
    return each.but(role=role)


def _with_data(inputs: list[Input]) -> list[Input]:
    """Floats with a batch and a length are data. Failing any other, so is the first input."""
    found = [
        x.but(role=Role.FEATURES) if x.role is Role.OTHER and x.kind == "f" and x.shape[2:] else x
        for x in inputs
    ]
    if not any(each.role in (Role.IDS, Role.FEATURES) for each in found):
        for at, each in enumerate(found):
            if each.role is Role.OTHER and each.shape and each.kind in ("f", "i", "u"):
                found[at] = each.but(role=Role.FEATURES if each.kind == "f" else Role.IDS)
                break
    return found


def _pad_id(graph: ir.Graph, ids: ir.Value) -> int | None:
    found = hiding.pad_ids(graph, ids)
    return next(iter(found)) if list(found.values()) == [True] else None


def _certain(graph: ir.Graph, mask: ir.Value) -> set[Polarity]:
    return {each for each, is_certain in hiding.polarities(graph, mask).items() if is_certain}


def _polarity(graph: ir.Graph, mask: ir.Value) -> Polarity | None:
    found = hiding.polarities(graph, mask)
    if certain := [each for each, is_certain in found.items() if is_certain]:
        return certain[0] if len(certain) == 1 else None
    is_named_for_padding = names.may_mark_padding(mask.name or "")
    if list(found) == [Polarity.PADS]:
        return Polarity.PADS if is_named_for_padding else None
    if list(found) == [Polarity.KEEPS]:
        return Polarity.KEEPS
    if not any(uses.uses_of(mask)):  # It is for a decoder alone.
        return None if is_named_for_padding else Polarity.KEEPS
    # A float may be additive. Without padding it is then all 0, and would pass for no steps.
    is_float = mask.dtype is not None and mask.dtype.is_floating_point()
    return Polarity.KEEPS if names.keeps_by_custom(mask.name or "") and not is_float else None


def _polarity_in_sample(mask: Input, array: np.ndarray, steps: int) -> Polarity | None:
    """Some row of a batch is nearly always full, and hardly ever is one empty."""
    if (array < 0).any() or (mask.kind == "f" and not array.any()):
        return Polarity.ADDS
    is_set = mask.but(polarity=Polarity.KEEPS).kept(array, steps)
    has_full_row = is_set.all(1).any()
    has_empty_row = not is_set.any(1).all()
    if has_full_row != has_empty_row:
        return Polarity.KEEPS if has_full_row else Polarity.PADS
    return None


def _main(inputs: Sequence[Input]) -> Input | None:
    ranked = [each for each in inputs if axes.sequence_rank(each) and each.role is not Role.LENGTHS]
    return max(ranked, key=lambda x: (axes.sequence_rank(x), x.role not in FLAGS), default=None)


def _with_axes(
    inputs: list[Input],
    sample: Arrays,
    time_major: bool | None,
    rank: int,
    main: Input | None = None,
) -> Signature:
    """`rank` is 1 if the main input has no batch axis."""
    main = main or _main(inputs)
    if main is None:
        return Signature(tuple(each.but(axes=(None,) * len(each.shape)) for each in inputs))
    leading: tuple[str, ...] = (STEPS, BATCH) if time_major else (BATCH, STEPS)
    if rank == 1:
        leading = (STEPS,)
    signature = Signature(tuple(axes.with_axes(inputs, main, leading, _sizes(sample))))
    return dataclasses.replace(signature, is_order_assumed=time_major is None and rank == 2)
