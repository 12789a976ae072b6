"""What the checks need to know of a model, without its weights."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Shape, shape_of
from ortops._graph.walk import graphs_of, values_of
from ortops._ops import OPS
from ortops._ops.spec import DOMAIN
from ortops._verify.flow import downstream

_SCALES_BY_BATCH = re.compile(r"DynamicQuantize")
_QUANTISES = re.compile(r"Quantize|QLinear|MatMulNBits")
_KEEPS_ROWS = ("Cast", "DequantizeLinear", "Expand", "Identity", "Unsqueeze")
_SHORT_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype | None
    shape: Shape | None
    is_required: bool
    is_weight: bool


@dataclasses.dataclass(frozen=True)
class Signature:
    inputs: tuple[Input, ...]
    outputs: dict[str, Shape | None]
    position_tables: frozenset[int]  # The sizes of the constants that are read by position.
    scales_by_batch: bool  # Dynamic quantisation.
    is_coarse: bool  # Quantised, or in 16 bits.

    @property
    def is_ragged(self) -> bool:
        return any(is_like_offsets(each.name) for each in self.inputs)

    def sequence_axes(self, each: Input, shape: Shape) -> range:
        """Those that are usually the batch and the length: at most two, and not one of features."""
        if each.is_weight:
            return range(0)
        name = each.name.lower()
        is_float = each.dtype is not None and each.dtype.kind in "fV"
        has_features = is_float and "mask" not in name
        is_column = shape[1:] == (1,) and (self.is_ragged or "len" in name)
        rank = len(shape) - 1 if has_features or is_column else len(shape)
        return range(min(2, rank))


def is_like_offsets(name: str) -> bool:
    return bool(re.search("offsets|splits", name))


def signature_of(model: ir.Model) -> Signature:
    model.graph.sort()
    graphs = list(graphs_of(model))
    op_types = {node.op_type for graph in graphs for node in graph}
    types = {value.dtype for graph in graphs for value in values_of(graph)}
    is_quantised = any(_QUANTISES.search(op_type) for op_type in op_types)
    return Signature(
        inputs=tuple(_as_input(value) for value in model.graph.inputs),
        outputs={value.name or "": shape_of(value) for value in model.graph.outputs},
        position_tables=frozenset(_position_tables(model.graph)),
        scales_by_batch=any(_SCALES_BY_BATCH.search(op_type) for op_type in op_types),
        is_coarse=is_quantised or not types.isdisjoint(_SHORT_FLOATS),
    )


def _as_input(value: ir.Value) -> Input:
    dtype = None
    if value.dtype is not None and value.dtype != ir.DataType.STRING:
        dtype = value.dtype.numpy()
    uses = [use for use in value.uses() if use.node.domain == DOMAIN]
    return Input(
        name=value.name or "",
        dtype=dtype,
        shape=shape_of(value),
        is_required=not value.is_initializer(),
        is_weight=any(OPS[use.node.op_type].inputs[use.idx].is_weight for use in uses),
    )


def _position_tables(graph: ir.Graph) -> Iterator[int]:
    fed = [value for value in graph.inputs if not value.is_initializer()]
    from_contents = downstream(graph, fed)
    varying = downstream(graph, fed, shapes_count=True)
    # RoBERTa counts its positions from the ids.
    counted = downstream(graph, (node.outputs[0] for node in graph if node.op_type == "CumSum"))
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
    while value is not None:
        if (tensor := ir.convenience.get_const_tensor(value)) is not None:
            return list(tensor.shape.numpy())
        node = value.producer()
        if node is None or node.op_type not in _KEEPS_ROWS:
            break
        value = node.inputs[0]
    return []
