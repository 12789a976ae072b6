"""What the laws need to know of a graph, so that it can be gone before a session opens."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

import onnx_ir as ir

from ortops._graph.shapes import Shape, shape_of
from ortops._graph.walk import dependents, fed_inputs, graphs_of, stored_behind
from ortops._verify.compare import Precision, precision_of


@dataclasses.dataclass(frozen=True)
class Traits:
    outputs: dict[str, Shape | None]
    position_tables: frozenset[int]  # The sizes of the constants that are read by position.
    scales_by_batch: bool  # Dynamic quantisation.
    precision: Precision


def traits_of(model: ir.Model, tolerance: float) -> Traits:
    op_types = {node.op_type for graph in graphs_of(model) for node in graph}
    return Traits(
        outputs={value.name or "": shape_of(value) for value in model.graph.outputs},
        position_tables=frozenset(_position_tables(model.graph)),
        scales_by_batch=any("DynamicQuantize" in op_type for op_type in op_types),
        precision=precision_of(model, tolerance),
    )


def _position_tables(graph: ir.Graph) -> Iterator[int]:
    from_contents = dependents(graph, fed_inputs(graph))
    varying = dependents(graph, fed_inputs(graph), by_shape_too=True)
    # RoBERTa counts its positions from the ids.
    counted = dependents(graph, (node.outputs[0] for node in graph if node.op_type == "CumSum"))
    positions = (varying - from_contents) | counted
    for node in graph:
        if node.op_type in ("Gather", "GatherBlockQuantized", "Slice"):
            if not positions.isdisjoint(node.inputs[1:]):
                sizes = _stored_shape(node.inputs[0])
                yield from sizes if node.op_type == "Slice" else sizes[:1]
        elif re.search("EmbedLayerNormalization|Rotary|GroupQuery", node.op_type):
            for value in node.inputs:
                yield from _stored_shape(value)[:1]


def _stored_shape(value: ir.Value | None) -> list[int]:
    """Of the constant behind a value. Empty if there is none."""
    tensor = stored_behind(value)
    return [] if tensor is None else list(tensor.shape.numpy())
