"""Finds the emission of a user's encoder, and which of its axes is the batch."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.shapes import fits, listed, shape_of
from ortops._passes.extend import Graph
from ortops._signature.axes import followed_axis, recurrences_by_time
from ortops._signature.inputs import BATCH, STEPS, Signature
from ortops._signature.names import time_major_by_names

ASSUMED_ORDER = "as is usual; --time-major says otherwise"


def _quantizer_of(value: ir.Value) -> ir.Node | None:
    node = value.producer()
    return node if node is not None and node.op_type == "QuantizeLinear" else None


def _may_hold_scores(value: ir.Value) -> bool:
    if (node := value.producer()) and node.op_type == "CrfMarginals":
        return False
    return value.dtype is None or value.dtype.is_floating_point() or bool(_quantizer_of(value))


def possible_emissions(g: Graph, graph: ir.Graph, name: str | None) -> list[ir.Value]:
    if name is None:
        return [x for x in graph.outputs if _may_hold_scores(x) and fits(shape_of(x), (None,) * 3)]
    try:
        return [g[name]]
    except KeyError:
        raise ValueError(
            f"emission is {name!r}, but the model has no such tensor. "
            f"Outputs: {listed(graph.outputs)}"
        ) from None


def width_of(emission: ir.Value) -> int | None:
    """K, if the model states it."""
    shape = shape_of(emission) or ()
    if len(shape) == 3 and isinstance(shape[2], int):
        return shape[2]
    return None


def only_emission(graph: ir.Graph, possible: list[ir.Value], tags: int) -> ir.Value:
    fitting = [value for value in possible if width_of(value) in (None, tags)]
    if len(fitting) > 1:
        raise ValueError(
            "several outputs could be the emission; name one with emission= (--emission): "
            f"{listed(fitting)}"
        )
    if not fitting:
        raise ValueError(
            f"no output is a float [B,T,{tags}] emission; name the tensor. "
            f"Outputs: {listed(graph.outputs)}"
        )
    return fitting[0]


def check_shape(emission: ir.Value, tags: int) -> None:
    if not fits(shape_of(emission), (None,) * 3):
        raise ValueError(
            f"the emission must be [B,T,{tags}] or [T,B,{tags}], but is {listed([emission])}"
        )
    if width_of(emission) not in (None, tags):
        raise ValueError(
            f"the transition has {tags} tags, but the emission has {width_of(emission)}: "
            f"{listed([emission])}. Check that both come from one model, and the layout of the "
            "weights"
        )


def axis_order(
    g: Graph, graph: ir.Graph, signature: Signature, emission: ir.Value, asked: bool | None
) -> tuple[bool, str, Signature]:
    """Whether the emission has the time first, and why. That may settle the inputs' order too."""
    by_inputs = _order_by_inputs(g, graph, signature, emission)
    after_recurrences = {node.outputs[0]: 0 for node in recurrences_by_time(graph)}
    time_axis = followed_axis(graph, after_recurrences).get(emission)
    clues = {
        "as asked": asked,
        "as in the inputs": None if signature.is_order_assumed else by_inputs,
        "by their names": time_major_by_names(shape_of(emission) or ()),
        "as a recurrence reads them": None if time_axis is None else time_axis == 0,
    }
    for reason, time_major in clues.items():
        if time_major is not None:
            if signature.is_order_assumed:
                signature = signature.in_order(time_major != bool(by_inputs))
            return time_major, reason, signature
    if signature.is_time_major or by_inputs:
        raise ValueError(
            f"cannot tell which axis of {listed([emission])} is the batch; pass time_major=True "
            "(--time-major) if it is [T,B,K], or time_major=False (--no-time-major)"
        )
    return False, ASSUMED_ORDER, signature


def _order_by_inputs(
    g: Graph, graph: ir.Graph, signature: Signature, emission: ir.Value
) -> bool | None:
    first, second, _ = shape_of(emission) or (None, None, None)
    batch = signature.dims(BATCH)
    steps = signature.dims(STEPS)
    says_time_major = first in steps or second in batch
    if says_time_major != (first in batch or second in steps):
        return says_time_major
    main = signature.main
    if main is None or BATCH not in main.axes:
        return None
    time_axis = followed_axis(graph, {g[main.name]: main.axes.index(STEPS)}).get(emission)
    return None if time_axis is None else time_axis == 0


def as_scores(g: Graph, emission: ir.Value) -> ir.Value:
    """In float or double.

    A float16 encoder is widened, so that the transition keeps its precision.
    """
    if quantizer := _quantizer_of(emission):
        axis = quantizer.attributes.get_int("axis")
        emission = g.op("DequantizeLinear", emission, *quantizer.inputs[1:], axis=axis)
    if emission.dtype is not None and not emission.dtype.is_floating_point():
        raise ValueError(f"the emission must hold floats, but is {listed([emission])}")
    if emission.dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        return emission
    widened = cast(g, emission, ir.DataType.FLOAT)
    widened.dtype = ir.DataType.FLOAT
    return widened
