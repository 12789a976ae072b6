"""onnx_ir has no type for maps, such as ZipMap's. In memory, an opaque type stands for each."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from ortops._graph.walk import graphs_of, values_of

_STAND_IN = "ortops.map"  # Its name is the real type, serialised.


def _types(graph: onnx.GraphProto) -> Iterator[onnx.TypeProto]:
    yield from (value.type for value in (*graph.input, *graph.output, *graph.value_info))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _types(attribute.g)


def _holds_map(proto: onnx.TypeProto) -> bool:
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _holds_map(getattr(proto, kind).elem_type)
    return kind == "map_type"


def without_maps(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with stand-ins, or the model itself if it needs none."""
    if not any(map(_holds_map, _types(model.graph))):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for proto in filter(_holds_map, _types(copy.graph)):
        proto.opaque_type.name = proto.SerializeToString().hex()
        proto.opaque_type.domain = _STAND_IN
    return copy


def restore_maps(model: onnx.ModelProto) -> onnx.ModelProto:
    """In place."""
    for proto in _types(model.graph):
        if proto.opaque_type.domain == _STAND_IN:
            proto.ParseFromString(bytes.fromhex(proto.opaque_type.name))
    return model


def restore_maps_in_file(model: ir.Model, path: Path) -> None:
    """After `ir.save` has written the model there, with its weights in a data file."""
    types = (value.type for graph in graphs_of(model) for value in values_of(graph))
    if any(isinstance(each, ir.OpaqueType) for each in types):
        saved = onnx.load_from_string(path.read_bytes())
        path.write_bytes(restore_maps(saved).SerializeToString())
