"""Keeps padding out of an encoder that knows nothing of where sequences end.

A recurrence that runs backwards starts in the padding, and so changes the steps that are kept.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

import onnx_ir as ir

from ortops._graph.idioms import arange, cast, column, differs, guarded, reduce
from ortops._graph.shapes import shape_of
from ortops._graph.walk import (
    RECURRENCES,
    SEQUENCE_LENS,
    dependents,
    named,
    nodes_behind,
    stored_behind,
)
from ortops._ops.spec import Bounds
from ortops._passes.extend import Graph
from ortops._passes.report import Report
from ortops._signature.inputs import BATCH, STEPS, Signature

_STEPS_OF_SLICE = 4
_CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv")


def keep_padding_out(
    g: Graph, model: ir.Model, emission: ir.Value, axes: Signature, bounds: Bounds[ir.Value]
) -> Report:
    """For a mask or lengths that are new to the model. `axes` has the emission too.

    The backward recurrences get them. Raises ValueError for a node that cannot.
    """
    report = Report()
    nodes = [node for node in nodes_behind(emission) if node.graph is model.graph]
    if mixers := [node for node in nodes if _mixes_steps(node, axes)]:
        raise ValueError(
            f"the new input cannot reach {named(mixers)}, so padding would change the tags. Add it "
            "with remove_padding(add_inputs=True) (remove-padding --add-inputs), and then attach. "
            "Or pass mask=False (--no-mask), and batch only sequences of equal length"
        )
    blind = [node for node in _blind_recurrences(model, nodes) if _runs_over_steps(node, axes)]
    if not blind:
        return report
    # An empty sequence's result is never read, and runtimes differ on a length of 0.
    sequence_lens = cast(g, g.op("Max", _lengths(g, bounds), 1), ir.DataType.INT32)
    for node in blind:
        node.resize_inputs(max(len(node.inputs), SEQUENCE_LENS + 1))
        node.replace_input_with(SEQUENCE_LENS, sequence_lens)
    model.graph.sort()
    report.add("lengths", f"also passed to {named(blind)}")
    return report


def own_leaks(model: ir.Model, emission: ir.Value) -> list[ir.Node]:
    """The recurrences that carry padding into the emission, as they did before it was decoded."""
    return _blind_recurrences(model, list(_with_called_functions(model, nodes_behind(emission))))


def _lengths(g: Graph, bounds: Bounds[ir.Value]) -> ir.Value:
    if bounds.mask is None:
        assert bounds.lengths is not None
        return cast(g, bounds.lengths, ir.DataType.INT64)
    lengths = reduce(g, "Sum", cast(g, bounds.mask, ir.DataType.INT64), 1)
    steps = arange(g, g.op("Gather", g.op("Shape", bounds.mask), 1))
    is_odd = differs(g, bounds.mask, g.op("Less", steps, column(g, lengths)))
    message = "ortops: a recurrence reads this mask, so its padding must be all at the end"
    return guarded(g, lengths, is_odd, message)


def _with_called_functions(model: ir.Model, nodes: Collection[ir.Node]) -> Iterator[ir.Node]:
    for node in nodes:
        yield node
        if (function := model.functions.get(node.op_identifier())) is not None:
            yield from _with_called_functions(model, list(function.all_nodes()))


def _blind_recurrences(model: ir.Model, nodes: list[ir.Node]) -> list[ir.Node]:
    varying = dependents(model.graph, model.graph.inputs)

    def is_blind(node: ir.Node) -> bool:
        given = node.inputs[SEQUENCE_LENS] if len(node.inputs) > SEQUENCE_LENS else None
        # Some exporters fill that input with the padded length.
        return given is None or not (given in varying or given.is_graph_input())

    recurrences = [node for node in nodes if node.op_type in RECURRENCES]
    backward = [
        x for x in recurrences if x.attributes.get_string("direction", "forward") != "forward"
    ]
    return list(filter(is_blind, backward))


def _runs_over_steps(node: ir.Node, axes: Signature) -> bool:
    """A layer over the characters of each word, say, does not."""
    assert node.inputs[0] is not None
    first, second, *_ = (*(shape_of(node.inputs[0]) or ()), None, None)
    time, batch = (first, second) if node.attributes.get_int("layout", 0) == 0 else (second, first)
    return time in axes.dims(STEPS) and batch in axes.dims(BATCH)


def _mixes_steps(node: ir.Node, axes: Signature) -> bool:
    """A convolution along them does. So does Keras, which turns the batch round to go backwards."""
    shape = shape_of(node.inputs[0]) if node.inputs and node.inputs[0] else None
    if shape is None:
        return False
    if node.op_type in _CONVOLUTIONS:
        kernel = node.attributes.get_ints("kernel_shape") or [0] * len(shape)
        return any(
            size != 1 and x in axes.dims(STEPS) for x, size in zip(shape[2:], kernel, strict=False)
        )
    if node.op_type != "Slice" or len(node.inputs) <= _STEPS_OF_SLICE:
        return False
    along, strides = (stored_behind(x) for x in node.inputs[_STEPS_OF_SLICE - 1 :])
    if along is None or strides is None:
        return False
    return any(shape[axis] in axes.dims(STEPS) for axis in along.numpy()[strides.numpy() < 0])
