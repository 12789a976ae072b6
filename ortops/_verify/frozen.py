"""Finds, without running a model, what an export has frozen at the sample's values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import dependents, describe, graphs_of, stored_behind
from ortops._signature.inputs import BATCH, STEPS, Role, Signature
from ortops._signature.uses import role_of_port


def constant_outputs(model: ir.Model) -> Iterator[str]:
    live = dependents(model.graph, model.graph.inputs)
    for value in model.graph.outputs:
        if value not in live:
            yield (
                f"output {value.name!r} does not depend on any input's values; "
                "the export may have frozen it"
            )


def training_dropouts(model: ir.Model) -> Iterator[str]:
    """No run need show these, since ONNX Runtime's optimiser may remove them."""
    for graph in graphs_of(model):
        for node in graph:
            if _drops_at_random(node):
                yield (
                    f"{describe(node)} (Dropout) is in training mode, so results are random "
                    "wherever a runtime does not optimise it away; export after model.eval()"
                )


def _drops_at_random(node: ir.Node) -> bool:
    if (node.domain, node.op_type) != ("", "Dropout") or len(node.inputs) < 3:
        return False
    ratio = _constant(node.inputs[1])
    if ratio is not None and not ratio.any():
        return False
    is_training = _constant(node.inputs[2])
    return is_training is not None and bool(is_training.any())


def _constant(value: ir.Value | None) -> np.ndarray | None:
    tensor = stored_behind(value)
    return None if tensor is None else tensor.numpy()


def constant_lengths(model: ir.Model) -> Iterator[str]:
    varying = dependents(model.graph, model.graph.inputs, by_shape_too=True)
    for node in model.graph:
        if node.inputs and node.inputs[0] not in varying:
            continue
        bounds = [
            value
            for index, value in enumerate(node.inputs)
            if value and role_of_port(node, index) not in (None, Role.WEIGHT)
        ]
        if not varying.issuperset(bounds):
            yield (
                f"{describe(node)} ({node.op_type}) has its sequences' lengths frozen as "
                "constants; pass them as a tensor, not as a list"
            )


def fixed_axes(signature: Signature) -> Iterator[str]:
    for each in signature:
        for axis, (name, dim) in enumerate(zip(each.axes, each.shape, strict=True)):
            if name in (BATCH, STEPS) and isinstance(dim, int):
                yield f"input {each.name!r} has its batch or length axis {axis} frozen at {dim}"
