"""What ONNX Runtime writes through `optimized_model_filepath`."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from ortops._graph.walk import graphs_of

# ONNX Runtime imports every domain that the process has seen, and custom ones at this version.
ANY_VERSION = 1000
_ALWAYS_IMPORTED = "com.microsoft.nchwc"

# It also puts these ops in the standard domain, even at opsets that lack them.
_FUSED_OPS = ("LayerNormalization", "SimplifiedLayerNormalization")
_DISGUISE = "onnxruntime.fused"

ORT_HEADER_BYTES = 8


def is_ort_format(header: bytes) -> bool:
    return header[4:ORT_HEADER_BYTES] == b"ORTM"  # A flatbuffer's file identifier.


def drop_idle_imports(model: ir.Model) -> None:
    """An older runtime refuses a version that it does not know, even where no node uses it."""
    imports = model.opset_imports
    is_optimized = _ALWAYS_IMPORTED in imports
    used = {node.domain for graph in graphs_of(model) for node in graph}
    used.update(function.domain for function in model.functions.values())
    for domain in imports.keys() - used - {""}:
        if is_optimized or imports[domain] == ANY_VERSION:
            del imports[domain]


def disguise_fused_ops(proto: onnx.ModelProto) -> None:
    """Moves them to a domain that onnx passes over."""
    versions = {entry.domain: entry.version for entry in proto.opset_import}
    fused = [
        node
        for node in _nodes_of(proto.graph)
        if node.domain == "" and node.op_type in _FUSED_OPS
        if not onnx.defs.has(node.op_type, versions.get("", 1), "")
    ]
    for node in fused:
        node.domain = _DISGUISE
    if fused:
        proto.opset_import.add(domain=_DISGUISE, version=1)


def reveal_fused_ops(model: ir.Model) -> None:
    model.opset_imports.pop(_DISGUISE, None)
    for node in model.graph.all_nodes():
        if node.domain == _DISGUISE:
            node.domain = ""


def _nodes_of(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    nodes = list(graph.node)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                nodes += _nodes_of(attribute.g)
    return nodes
