"""Keeps padding out of an encoder that knows nothing of where sequences end.

A recurrence that runs backwards starts in the padding, and so changes the steps that are kept.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator

import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.shapes import Dim, shape_of
from ortops._graph.walk import dependents, describe, fed_inputs, nodes_behind
from ortops._graph.writer import Writer

_RECURRENCES = {("", "LSTM"), ("", "GRU"), ("", "RNN"), ("com.microsoft", "DynamicQuantizeLSTM")}
_SEQUENCE_LENS = 4  # The same input in all of them.
_STEPS_OF_SLICE = 4
_MIX_NEIGHBOURS = ("Conv", "ConvInteger", "QLinearConv", "ReverseSequence", "Scan", "Loop")


def pass_lengths(
    g: Writer, model: ir.Model, emission: ir.Value, lengths: ir.Value, time_major: bool
) -> list[ir.Node]:
    """Gives `lengths` to the backward recurrences known to run over the emission's steps."""
    graph = model.graph
    sized = [emission, *fed_inputs(graph)[:1]]
    steps = [_time_and_batch(shape_of(value), time_major) for value in sized]
    varying = dependents(graph, graph.inputs)
    nodes = [
        node
        for node in nodes_behind(emission)
        if node.graph is graph and _is_blind_backward(node, varying) and _runs_over(node, steps)
    ]
    if not nodes:
        return nodes
    # An empty sequence's result is never read, and runtimes differ on a length of 0.
    sequence_lens = cast(g, g.op("Max", cast(g, lengths, ir.DataType.INT64), 1), ir.DataType.INT32)
    for node in nodes:
        node.resize_inputs(max(len(node.inputs), _SEQUENCE_LENS + 1))
        node.replace_input_with(_SEQUENCE_LENS, sequence_lens)
    graph.sort()
    return nodes


def warn_of_leaks(
    model: ir.Model, emission: ir.Value, bound: ir.Value, *, is_added_lengths: bool
) -> None:
    """Names the nodes that still carry padding into the emission."""
    varying = dependents(model.graph, model.graph.inputs)
    nodes = list(_with_called_functions(model, nodes_behind(emission)))
    leaks = [node for node in nodes if _is_blind_backward(node, varying)]
    if is_added_lengths:
        leaks += [node for node in nodes if node.op_type in _MIX_NEIGHBOURS or _is_flip(node)]
    if leaks:
        named = ", ".join(f"{node.op_type} ({describe(node)})" for node in leaks)
        warnings.warn(
            f"{bound.name!r} does not reach {named}, so padding may change the tags of the steps "
            "that are kept. Export the encoder so that it uses the lengths, as with "
            "pack_padded_sequence, or batch only sequences of equal length",
            stacklevel=2,
        )


def _with_called_functions(model: ir.Model, nodes: Collection[ir.Node]) -> Iterator[ir.Node]:
    for node in nodes:
        yield node
        if (function := model.functions.get(node.op_identifier())) is not None:
            yield from _with_called_functions(model, list(function.all_nodes()))


def _is_blind_backward(node: ir.Node, varying: Collection[ir.Value]) -> bool:
    if (node.domain, node.op_type) not in _RECURRENCES:
        return False
    if node.attributes.get_string("direction", "forward") == "forward":
        return False
    given = node.inputs[_SEQUENCE_LENS] if len(node.inputs) > _SEQUENCE_LENS else None
    # Some exporters fill that input with the padded length.
    return given is None or not (given in varying or given.is_graph_input())


def _is_flip(node: ir.Node) -> bool:
    """Keras runs a backward layer forwards, over the padded batch turned round."""
    if node.op_type != "Slice" or len(node.inputs) <= _STEPS_OF_SLICE:
        return False
    data = node.inputs[0]
    steps = node.inputs[_STEPS_OF_SLICE]
    if data is None or steps is None:
        return False
    if data.dtype is not None and data.dtype.is_integer() and len(shape_of(data) or ()) < 2:
        return False  # Arithmetic on a shape.
    tensor = ir.convenience.get_const_tensor(steps)
    return tensor is not None and bool((tensor.numpy() < 0).any())


def _time_and_batch(shape: tuple[Dim, ...] | None, time_major: bool) -> tuple[Dim, Dim]:
    first, second, *_ = (*(shape or ()), None, None)
    return (first, second) if time_major else (second, first)


def _runs_over(node: ir.Node, steps: Collection[tuple[Dim, Dim]]) -> bool:
    """A layer over the characters of each word, say, does not."""
    assert node.inputs[0] is not None
    own = _time_and_batch(shape_of(node.inputs[0]), node.attributes.get_int("layout", 0) == 0)
    return None not in own and own in steps
