"""Follows the inputs through a graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx_ir as ir


def _reads(node: ir.Node, shapes_count: bool) -> Iterator[ir.Value]:
    """The values that a node or its subgraphs read."""
    reads_only_shape = node.domain == "" and node.op_type in ("Shape", "Size")
    if shapes_count or not reads_only_shape:
        yield from (value for value in node.inputs if value is not None)
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            yield from attribute.value.outputs
            for inner in attribute.value:
                yield from _reads(inner, shapes_count)


def downstream(
    graph: ir.Graph, sources: Iterable[ir.Value], *, shapes_count: bool = False
) -> set[ir.Value]:
    """The sources, and the values of a sorted graph that depend on their contents."""
    reached = set(sources)
    for node in graph:
        if any(value in reached for value in _reads(node, shapes_count)):
            reached.update(node.outputs)
    return reached
