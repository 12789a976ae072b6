"""Looks for what a bad export leaves behind, and compares the back ends on sample inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir
import onnxruntime

from ortops._encoder import shape_of
from ortops._ops.operand import show
from ortops._ops.spec import DOMAIN

Arrays = Mapping[str, np.ndarray]


def fed_inputs(model: ir.Model) -> list[ir.Value]:
    return [value for value in model.graph.inputs if not value.is_initializer()]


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
            yield f"output {value.name!r} does not depend on any input's values; the export may have frozen it"


def _is_ragged(model: ir.Model) -> bool:
    return any(re.search("offsets|splits", value.name or "") for value in model.graph.inputs)


def _sequence_axes(model: ir.Model, value: ir.Value) -> range:
    """Those that are usually the batch and the length: all but the features of a float tensor, and at most two."""
    shape = shape_of(value) or ()
    if any(use.node.domain == DOMAIN and use.node.op_type.startswith("Crf") and use.idx == 1 for use in value.uses()):
        return range(0)  # A transition.
    has_features = (value.dtype is not None and value.dtype.is_floating_point()) and "mask" not in (value.name or "")
    is_column = shape[1:] == (1,) and (_is_ragged(model) or "len" in (value.name or ""))
    return range(min(2, len(shape) - (has_features or is_column)))


def fixed_axes(model: ir.Model) -> Iterator[str]:
    for value in fed_inputs(model):
        shape = shape_of(value) or ()
        for axis in _sequence_axes(model, value):
            if isinstance(shape[axis], int):
                yield f"input {value.name!r} has its batch or length axis {axis} frozen at {shape[axis]}"


def secretly_fixed_axes(model: ir.Model, session: onnxruntime.InferenceSession, sample: Arrays) -> Iterator[str]:
    """Tracing can write the sample's sizes into a graph whose inputs look dynamic. So try one more of each."""
    if _is_ragged(model):
        return
    # Axes that must grow together share a name. Exporters also make names up, so position and size count too.
    groups: list[tuple[set[object], list[tuple[str, int]]]] = []
    for value in fed_inputs(model):
        name, shape = value.name or "", shape_of(value) or ()
        for axis in _sequence_axes(model, value):
            if not isinstance(shape[axis], int) and sample[name].shape[axis] > 0:
                keys: set[object] = {shape[axis] or (name, axis), (axis, sample[name].shape[axis])}
                joined = [group for group in groups if group[0] & keys]
                groups = [group for group in groups if group not in joined]
                groups.append((keys.union(*(g[0] for g in joined)), [*(m for g in joined for m in g[1]), (name, axis)]))
    for _, members in groups:
        grown = dict(sample)
        for name, axis in members:
            grown[name] = np.concatenate([grown[name], grown[name].take([-1], axis)], axis)
        name, axis = members[0]
        try:
            session.run(None, grown)
        except Exception as error:
            size = grown[name].shape[axis]
            yield f"axis {axis} of input {name!r} is frozen inside the graph, since size {size} fails: {error}"


def check_sample(model: ir.Model, sample: Arrays, source: str) -> None:
    inputs = {value.name or "": value for value in model.graph.inputs}
    for name in sorted(sample.keys() - inputs.keys()):
        raise ValueError(f"{source} has {name!r}, but the model's inputs are {', '.join(inputs)}")
    for value in fed_inputs(model):
        if value.name not in sample:
            raise ValueError(f"{source} lacks the input {value.name!r}")
    for name, array in sample.items():
        shape, dtype = shape_of(inputs[name]), inputs[name].dtype
        if dtype is not None and dtype != ir.DataType.STRING and array.dtype != dtype.numpy():
            raise ValueError(f"{source}: {name!r} is {array.dtype}, but the model takes {dtype.numpy()}")
        if shape is not None and not _fits(array.shape, shape):
            raise ValueError(f"{source}: {name!r} has shape {show(array.shape)}, but the model takes {show(shape)}")


def _fits(actual: Sequence[int], declared: Sequence[object]) -> bool:
    return len(actual) == len(declared) and all(
        not isinstance(d, int) or a == d for a, d in zip(actual, declared, strict=True)
    )


def differences(actual: Arrays, expected: Arrays, tolerance: float) -> Iterator[str]:
    for name, wanted in expected.items():
        got = actual[name]
        if got.shape != wanted.shape:
            yield f"{name!r} has shape {show(got.shape)}, not {show(wanted.shape)}"
            continue
        same = np.isclose(got, wanted, tolerance, tolerance, equal_nan=True) if got.dtype.kind == "f" else got == wanted
        for index in np.argwhere(~np.asarray(same))[:1]:
            at = tuple(index)
            yield f"{name!r} differs in {np.sum(~same)} of {got.size} values: {show(at)} is {got[at]}, not {wanted[at]}"
