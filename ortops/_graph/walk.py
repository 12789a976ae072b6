"""Finds things in a model, and swaps a node for others."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import onnx_ir as ir
import onnx_ir.passes.common

RECURRENCES = ("RNN", "GRU", "LSTM", "DynamicQuantizeLSTM")
SEQUENCE_LENS = 4  # The same input in all of them.
_MOST_NODES_NAMED = 5
_KEEP_A_CONSTANT = ("Cast", "CastLike", "DequantizeLinear", "Expand", "Identity", "Unsqueeze")


def roots_of(model: ir.Model) -> list[ir.Graph]:
    """The main graph and the functions' graphs. Each has its own opset imports."""
    return [model.graph, *(function.graph for function in model.functions.values())]


def graphs_of(model: ir.Model) -> Iterator[ir.Graph]:
    """The roots, and every graph nested in them."""
    for root in roots_of(model):
        yield root
        yield from root.subgraphs()


def values_of(graph: ir.Graph) -> Iterator[ir.Value]:
    """Those that this graph defines itself."""
    yield from graph.inputs
    yield from graph.initializers.values()
    for node in graph:
        yield from node.outputs


def tensors_of(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    """All stored data, in initializers and in attributes."""
    for graph in graphs_of(model):
        for value in graph.initializers.values():
            if value.const_value is not None:
                yield value.const_value
        for node in graph:
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.TENSOR and attribute.value is not None:
                    yield attribute.value


def fed_inputs(graph: ir.Graph) -> list[ir.Value]:
    """The inputs that have no default."""
    return [value for value in graph.inputs if not value.is_initializer()]


def _subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [each.value for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH]


def nested(node: ir.Node) -> Iterator[ir.Node]:
    """The node, and all those in its subgraphs."""
    yield node
    for graph in _subgraphs(node):
        yield from graph.all_nodes()


def nodes_behind(value: ir.Value) -> list[ir.Node]:
    """All that it takes to compute the value, those in subgraphs included.

    The nearest come last.
    """
    found: dict[ir.Node, None] = {}
    waiting = [value]
    while waiting:
        producer = waiting.pop().producer()
        if producer is None or producer in found:
            continue
        for node in nested(producer):
            found[node] = None
            waiting += [each for each in node.inputs if each is not None]
    return list(reversed(found))


def dependents(
    graph: ir.Graph, sources: Iterable[ir.Value], *, by_shape_too: bool = False
) -> set[ir.Value]:
    """The sources, and the values whose contents depend on theirs. The graph is sorted."""
    found = set(sources)
    for outer in graph:
        for node in nested(outer):
            reads_only_shapes = node.domain == "" and node.op_type in ("Shape", "Size")
            reads = [] if reads_only_shapes and not by_shape_too else list(node.inputs)
            reads += [value for inner in _subgraphs(node) for value in inner.outputs]
            if any(value in found for value in reads):
                found.update(node.outputs, outer.outputs)
    return found


def stored_behind(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The constant that a value holds, perhaps in another type or repeated."""
    node = None if value is None else value.producer()
    if value is None or value.is_graph_input():  # An initializer there is only a default.
        return None
    if node is not None and any(each.is_ref() for each in node.attributes.values()):
        return None
    if node is not None and node.op_type in _KEEP_A_CONSTANT:
        return stored_behind(node.inputs[0])
    if node is not None and node.op_type == "ConstantOfShape":
        return node.attributes.get_tensor("value") or ir.tensor(0.0)
    return ir.convenience.get_const_tensor(value)


def drop_unused_inputs(model: ir.Model) -> None:
    """And the nodes that no output needs."""
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    for value in fed_inputs(model.graph):
        if not value.uses():
            model.graph.inputs.remove(value)


def describe(node: ir.Node) -> str:
    if node.name:
        return f"node {node.name!r}"
    first_output = next((value.name for value in node.outputs if value.name), "")
    return f"the node that makes {first_output!r}"


@contextlib.contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Puts a node's or an op's name before the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{culprit}: {error}") from None


def named(nodes: Sequence[ir.Node]) -> str:
    names = [f"{node.op_type} ({describe(node)})" for node in nodes[:_MOST_NODES_NAMED]]
    more = len(nodes) - len(names)
    return ", ".join(names) + (f" and {more} more" if more else "")


def replace_node(node: ir.Node, new_nodes: Sequence[ir.Node], results: Sequence[ir.Value]) -> None:
    """Gives `results` the names and the uses of the node's outputs."""
    assert node.graph is not None
    named = [index for index, output in enumerate(node.outputs) if output.name]
    old_values = [node.outputs[index] for index in named]
    new_values = [results[index] for index in named]
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [node], new_nodes, old_values, new_values
    )
