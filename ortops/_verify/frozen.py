"""Finds, without running a model, what an export has frozen at the sample's values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import describe, graphs_of
from ortops._ops import OPS
from ortops._ops.spec import DOMAIN
from ortops._verify.flow import downstream
from ortops._verify.signature import Signature

_RECURRENT = ("RNN", "GRU", "LSTM", "DynamicQuantizeLSTM")
_SEQUENCE_LENS = 4


def constant_outputs(model: ir.Model) -> Iterator[str]:
    model.graph.sort()
    live = downstream(model.graph, model.graph.inputs)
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
    if value is None:
        return None
    node = value.producer()
    if node is not None and node.op_type == "Identity":  # Exporters share equal constants so.
        return _constant(node.inputs[0])
    if node is not None and any(each.is_ref() for each in node.attributes.values()):
        return None
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def constant_lengths(model: ir.Model) -> Iterator[str]:
    model.graph.sort()
    varying = downstream(model.graph, model.graph.inputs, shapes_count=True)
    for node in model.graph:
        if node.inputs and node.inputs[0] not in varying:
            continue
        if any(value is not None and value not in varying for value in _bounds(node)):
            yield (
                f"{describe(node)} ({node.op_type}) has its sequences' lengths frozen as "
                "constants; pass them as a tensor, not as a list"
            )


def _bounds(node: ir.Node) -> list[ir.Value | None]:
    """The inputs that say where sequences end."""
    if node.op_type in _RECURRENT:
        return list(node.inputs[_SEQUENCE_LENS : _SEQUENCE_LENS + 1])
    if node.domain != DOMAIN:
        return []
    ports = zip(OPS[node.op_type].inputs, node.inputs, strict=False)
    return [value for port, value in ports if port.name in ("lengths", "offsets", "mask")]


def fixed_axes(signature: Signature) -> Iterator[str]:
    for each in signature.inputs:
        if not each.is_required:
            continue
        shape = each.shape or ()
        for axis in signature.sequence_axes(each, shape):
            if isinstance(shape[axis], int):
                yield (
                    f"input {each.name!r} has its batch or length axis {axis} frozen at "
                    f"{shape[axis]}"
                )
