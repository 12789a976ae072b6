"""Finds outputs and axes that an export has frozen at the sample's values."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
import onnxruntime

from ortops._graph.shapes import shape_of
from ortops._graph.walk import fed_inputs
from ortops._ops import OPS
from ortops._ops.spec import DOMAIN
from ortops._verify.samples import Arrays

Axis = tuple[str, int]  # An input's name, and one of its axes.


def _reads(node: ir.Node) -> Iterator[ir.Value]:
    """The values whose contents, not just shapes, a node or its subgraphs read."""
    if node.domain != "" or node.op_type not in ("Shape", "Size"):
        yield from (value for value in node.inputs if value is not None)
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            yield from attribute.value.outputs
            for inner in attribute.value:
                yield from _reads(inner)


def constant_outputs(model: ir.Model) -> Iterator[str]:
    model.graph.sort()
    live = set(model.graph.inputs)
    for node in model.graph:
        if any(value in live for value in _reads(node)):
            live.update(node.outputs)
    for value in model.graph.outputs:
        if value not in live:
            yield (
                f"output {value.name!r} does not depend on any input's values; "
                "the export may have frozen it"
            )


def _is_ragged(model: ir.Model) -> bool:
    return any(re.search("offsets|splits", value.name or "") for value in model.graph.inputs)


def _is_weight(value: ir.Value) -> bool:
    uses = [use for use in value.uses() if use.node.domain == DOMAIN]
    return any(OPS[use.node.op_type].inputs[use.idx].is_weight for use in uses)


def _sequence_axes(model: ir.Model, value: ir.Value) -> range:
    """Those that are usually the batch and the length: at most two, and not one of features."""
    if _is_weight(value):
        return range(0)
    name = value.name or ""
    shape = shape_of(value) or ()
    is_float = value.dtype is not None and value.dtype.is_floating_point()
    has_features = is_float and "mask" not in name
    is_column = shape[1:] == (1,) and (_is_ragged(model) or "len" in name)
    rank = len(shape) - 1 if has_features or is_column else len(shape)
    return range(min(2, rank))


def fixed_axes(model: ir.Model) -> Iterator[str]:
    for value in fed_inputs(model.graph):
        shape = shape_of(value) or ()
        for axis in _sequence_axes(model, value):
            if isinstance(shape[axis], int):
                yield (
                    f"input {value.name!r} has its batch or length axis {axis} frozen at "
                    f"{shape[axis]}"
                )


def _axes_that_grow_together(model: ir.Model, sample: Arrays) -> list[list[Axis]]:
    """They share a name. Exporters also make names up, so the same position and size count too."""
    groups: list[tuple[set[object], list[Axis]]] = []
    for value in fed_inputs(model.graph):
        name = value.name or ""
        shape = shape_of(value) or ()
        for axis in _sequence_axes(model, value):
            size = sample[name].shape[axis]
            if isinstance(shape[axis], int) or size == 0:
                continue
            keys: set[object] = {shape[axis] or (name, axis), (axis, size)}
            members: list[Axis] = []
            for group in [group for group in groups if group[0] & keys]:
                groups.remove(group)
                other_keys, other_members = group
                keys |= other_keys
                members += other_members
            groups.append((keys, [*members, (name, axis)]))
    return [members for _, members in groups]


def secretly_fixed_axes(
    model: ir.Model, session: onnxruntime.InferenceSession, sample: Arrays
) -> Iterator[str]:
    """Tracing can write the sample's sizes into a graph whose inputs look dynamic. Try one more."""
    if _is_ragged(model):
        return
    for members in _axes_that_grow_together(model, sample):
        grown = dict(sample)
        for name, axis in members:
            grown[name] = np.concatenate([grown[name], grown[name].take([-1], axis)], axis)
        try:
            session.run(None, grown)
        except Exception as error:
            name, axis = members[0]
            yield (
                f"axis {axis} of input {name!r} is frozen inside the graph, "
                f"since size {grown[name].shape[axis]} fails: {error}"
            )
