"""Finds, or adds, the tensor that says which steps are padding."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, declared_dims, listed, shape_of
from ortops._graph.walk import dependents, fed_inputs
from ortops._ops import our_nodes
from ortops._passes.attach.axes import named_time_major
from ortops._passes.attach.encoder import find_bounds
from ortops._passes.attach.text import Content, content_of
from ortops._passes.extend import Graph
from ortops._passes.padding.batches import Bound

_USUAL_NAME = "attention_mask"


def find_bound(
    g: Graph, graph: ir.Graph, mask: str | None, lengths: str | None, add_inputs: bool
) -> Bound:
    inputs = fed_inputs(graph)
    if mask is False or (mask and lengths):
        raise ValueError("name either the mask or the lengths, which say where the padding is")
    data = next((value for value in inputs if len(shape_of(value) or ()) >= 2), None)
    if data is None:
        raise ValueError(f"no input has a batch and a length: {listed(inputs)}")

    if mask is None and lengths is None and any(value.name == _USUAL_NAME for value in inputs):
        mask = _USUAL_NAME  # Any other mask is a decoder's, which keeps some of these steps.
    if mask is None and lengths is None:
        value, is_lengths = _only_candidate(graph)
    else:
        is_lengths = mask is None
        value = _named(g, mask or lengths or "", is_lengths, data if add_inputs else None, inputs)
    return Bound(value, is_lengths, _is_time_major(data, value, is_lengths))


def _only_candidate(graph: ir.Graph) -> tuple[ir.Value, bool]:
    try:
        bounds = find_bounds(graph)
    except ValueError as error:
        candidates = str(error).partition("Candidates")[2]
        raise ValueError(
            "cannot tell which input marks the padding; name the mask or the lengths. "
            f"Candidates{candidates}"
        ) from None
    if not bounds.given:
        raise ValueError(
            "the model has no input that marks the padding; name a mask or lengths, "
            "with add_inputs=True (--add-inputs) to add it"
        )
    (found,) = bounds.given
    if _is_for_first_pieces(graph, found):
        raise ValueError(
            f"{found.name!r} may mark each word's first piece rather than all that is not padding. "
            "Add a mask for that with mask='attention_mask', add_inputs=True "
            f"(--mask attention_mask --add-inputs), or confirm mask={found.name!r}"
        )
    return found, bounds.lengths is not None


def _is_for_first_pieces(graph: ir.Graph, mask: ir.Value) -> bool:
    """By its name, and since only a decoder reads it."""
    if content_of(mask) is not Content.FIRST_PIECES:
        return False
    decoders = our_nodes(graph)
    affected = dependents(graph, [mask])
    return bool(decoders) and decoders[0].inputs[0] not in affected


def _named(
    g: Graph, name: str, is_lengths: bool, like: ir.Value | None, inputs: list[ir.Value]
) -> ir.Value:
    """With `like`, one that the model lacks is added."""
    try:
        return g[name]
    except KeyError:
        if like is None:
            role = "lengths" if is_lengths else "mask"
            raise ValueError(
                f"{role} is {name!r}, but the model has no such tensor; add_inputs=True "
                f"(--add-inputs) adds it. Inputs: {listed(inputs)}"
            ) from None
    axes = declared_dims((shape_of(like) or ())[:2])
    if is_lengths:
        return g.input(name, np.int64, [axes[bool(named_time_major(like))]])
    return g.input(name, bool, axes)


def _is_time_major(data: ir.Value, bound: ir.Value, is_lengths: bool) -> bool:
    first, second, *_ = shape_of(data) or ()
    batch: Dim = (shape_of(bound) or (None,))[0]
    if is_lengths and batch is not None and first != second and batch in (first, second):
        return batch == second
    return bool(named_time_major(data if is_lengths else bound))
