"""Adds a CRF decoder to a model that stops at emissions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common
from numpy.typing import ArrayLike

from ortops._graph.shapes import declared_dims, listed
from ortops._graph.walk import named
from ortops._labels.constraints import impossible_lengths
from ortops._labels.reading import read_labels
from ortops._labels.schemes import parse_labels, require_real_labels
from ortops._ops import our_nodes
from ortops._ops.crf._inputs import only_allowed
from ortops._ops.spec import Bounds
from ortops._passes.attach import decoder, padding_leaks, tag_count
from ortops._passes.attach.emission import (
    ASSUMED_ORDER,
    as_scores,
    axis_order,
    check_shape,
    only_emission,
    possible_emissions,
)
from ortops._passes.attach.options import AttachOptions
from ortops._passes.attach.steps import choose_marker
from ortops._passes.extend import Graph
from ortops._passes.markers import kept_flags
from ortops._passes.report import Report
from ortops._signature import metadata
from ortops._signature.inputs import BATCH, STEPS, Input, Role, Signature
from ortops._signature.names import role_by_name
from ortops._signature.reading import Arrays, declared, signature_of
from ortops._signature.text import require_only_text
from ortops._signature.tokenizer import read_tokenizer
from ortops._weights.arrays import as_transition
from ortops._weights.packing import constrain


@dataclasses.dataclass(frozen=True)
class Attached:
    report: Report
    transition: np.ndarray  # As the model now has it, with any constraints.
    marker: Input | None  # Of the steps that are decoded. It may be an inner tensor.
    signature: Signature
    outputs: dict[str, ir.Value]  # By their usual names.
    is_order_assumed: bool  # Of the emission's axes.


def attach(
    model: ir.Model,
    transition: ArrayLike | None,
    options: AttachOptions,
    fill_type: Callable[[ir.Model, list[ir.Value]], object],
    sample: Arrays | None = None,
) -> Attached:
    """`fill_type` may find the emission's type, where onnx cannot infer it."""
    report = Report()
    labels = None if options.labels is None else read_labels(options.labels)
    if labels is None and (options.spans or options.tokenizer is not None):
        raise ValueError("spans need labels" if options.spans else "a tokenizer needs labels")
    g = Graph(model)
    graph = model.graph
    has_decoder = _check_for_decoder(model, options, report)

    possible = possible_emissions(g, graph, options.emission)
    weights, labels = _weights(transition, labels, possible, options, report)
    tags = weights.shape[1]
    emission = possible[0] if options.emission else only_emission(graph, possible, tags)
    fill_type(model, [emission])
    check_shape(emission, tags)
    report.add("emission", listed([emission]))

    signature = signature_of(model, sample)
    time_major, reason, signature = axis_order(g, graph, signature, emission, options.time_major)
    report.add(
        "axes", f"{'time first, [T,B,K]' if time_major else 'batch first, [B,T,K]'}, {reason}"
    )
    leading = (STEPS, BATCH) if time_major else (BATCH, STEPS)
    scored = declared(emission, (None,) * 3).but(axes=(*leading, None))

    marker = choose_marker(g, graph, signature, scored, options)
    bounds = _bounds(g, marker)
    _look_at_padding(g, model, signature, scored, marker, bounds, options, report)
    if marker is not None and g[marker.name].is_graph_input():
        signature = signature.replacing(marker)

    scores = as_scores(g, emission)
    if options.allowed is not None:
        scores = only_allowed(g, scores, _allowed(g, graph, scored, tags, options))
    if time_major:
        scores = g.op("Transpose", scores, perm=[1, 0, 2])
    outputs = decoder.decode(g, scores, weights, labels, bounds, options)
    if not options.keep_outputs:
        graph.outputs.clear()
    decoder.add_under_free_names(model, outputs, report)
    if has_decoder:
        onnx_ir.passes.common.RemoveUnusedNodesPass()(model)

    signature = _store(model, signature, labels, options)
    report.add("inputs", signature.describe())
    return Attached(report, weights, marker, signature, outputs, reason == ASSUMED_ORDER)


def _check_for_decoder(model: ir.Model, options: AttachOptions, report: Report) -> bool:
    """A second would hide behind the first one's outputs, and replace its labels."""
    types = {value.name: value.dtype for value in model.graph.outputs}
    is_lowered = types.get("path") == ir.DataType.INT64 and "score" in types
    if not is_lowered and all(node.op_type != "CrfDecoding" for node in our_nodes(model.graph)):
        return False
    if options.keep_outputs:
        raise ValueError(
            "the model already has a decoder. Attach to its encoder, or pass keep_outputs=False "
            "(--drop-outputs) to replace it. For a second decoder, use ortops.build"
        )
    metadata.forget_decoder(model)
    report.add("replaced", "the model's decoder, with its labels and any tokenizer")
    return True


def _weights(
    transition: ArrayLike | None,
    labels: list[str] | None,
    emissions: list[ir.Value],
    options: AttachOptions,
    report: Report,
) -> tuple[np.ndarray, list[str] | None]:
    """With the emission's tags, and the scheme's constraints where they are wanted."""
    weights = None
    if transition is not None:
        weights, labels = tag_count.fitted(as_transition(transition), labels, emissions, report)
    if labels is None:
        if options.constrain:
            raise ValueError("constraints need labels")
        if weights is None:
            raise ValueError("give a transition, or labels to make one from")
        return weights, None

    if weights is None or len(labels) == weights.shape[1]:
        tag_count.check_label_count(labels, emissions)
    if weights is None or options.constrain:
        weights = constrain(weights, labels, scheme=options.scheme, outside=options.outside)
        tagging = parse_labels(labels, options.scheme, options.outside)
        report.add("scheme", "; ".join([tagging.describe(), *impossible_lengths(tagging)]))
    elif options.spans:
        report.add("scheme", parse_labels(labels, options.scheme, options.outside).describe())
    elif (options.scheme or options.outside) and options.tokenizer is None:
        report.add("scheme", "not used, without constrain or spans")
    return as_transition(weights, labels), labels


def _bounds(g: Graph, marker: Input | None) -> Bounds[ir.Value]:
    """As the ops take them."""
    if marker is None:
        return Bounds()
    if marker.role is not Role.LENGTHS:
        return Bounds(mask=kept_flags(g, marker))
    lengths = g[marker.name]
    return Bounds(lengths=g.op("Squeeze", lengths, [1]) if len(marker.shape) == 2 else lengths)


def _look_at_padding(
    g: Graph,
    model: ir.Model,
    signature: Signature,
    scored: Input,
    marker: Input | None,
    bounds: Bounds[ir.Value],
    options: AttachOptions,
    report: Report,
) -> None:
    """Keeps it out of the encoder where that is ours to do, and reports where it stays."""
    if marker is None:
        report.add("steps", "all")
        if options.mask is None:
            report.warnings.append(
                "the model has no mask and no lengths, so any padding will be decoded too; add "
                "either, with add_inputs=True (--add-inputs), or pass mask=False (--no-mask)"
            )
        return
    value = g[marker.name]
    is_new = value.is_graph_input() and signature.get(marker.name) is None
    report.add("steps", f"by {marker.describe()}{', a new input' if is_new else ''}")
    emission = g[scored.name]
    if is_new and marker.marks_padding and not any(each.marks_padding for each in signature):
        axes = signature.replacing(scored)
        report.extend(padding_leaks.keep_padding_out(g, model, emission, axes, bounds))
    if leaks := padding_leaks.own_leaks(model, emission):
        report.warnings.append(
            f"the encoder itself reads the padding, at {named(leaks)}, so its scores depend on how "
            "far a sequence is padded. Give it the lengths, as with pack_padded_sequence, or see "
            "as_if_alone in remove_padding"
        )


def _allowed(
    g: Graph, graph: ir.Graph, scored: Input, tags: int, options: AttachOptions
) -> ir.Value:
    assert options.allowed is not None
    try:
        return g[options.allowed]
    except KeyError:
        if options.add_inputs:
            return g.input(options.allowed, bool, declared_dims((*scored.shape[:2], tags)))
        raise ValueError(
            f"allowed is {options.allowed!r}, but the model has no such tensor; add_inputs=True "
            f"(--add-inputs) adds it. Inputs: {listed(graph.inputs)}"
        ) from None


def _store(
    model: ir.Model, signature: Signature, labels: list[str] | None, options: AttachOptions
) -> Signature:
    """Returns the signature that is stored."""
    if options.first_position is not None:
        if not signature.having(Role.POSITIONS):
            raise ValueError("first_position is given, but the model has no input of positions")
        for each in signature.having(Role.POSITIONS):
            signature = signature.replacing(each.but(first_position=options.first_position))
    metadata.store_signature(model, signature)
    if labels is None:
        return signature
    metadata.store_json(model, metadata.LABELS, labels)
    if options.spans:
        types = parse_labels(labels, options.scheme, options.outside).entity_types
        metadata.store_json(model, metadata.ENTITY_TYPES, types)
    if options.tokenizer is not None:
        outside = (options.outside,) if isinstance(options.outside, str) else tuple(options.outside)
        require_real_labels(labels, outside)
        _check_text_inputs(signature_of(model), model.graph)
        settings = read_tokenizer(options.tokenizer)
        settings = dataclasses.replace(settings, scheme=options.scheme, outside=outside)
        metadata.store_text_settings(model, settings)
    return signature


def _check_text_inputs(signature: Signature, graph: ir.Graph) -> None:
    in_use = {value.name for value in graph.inputs if value.uses()}
    inputs = [each for each in signature if each.name in in_use]
    require_only_text(inputs)
    masks = [each for each in inputs if each.role is Role.MASK]
    for mask in masks:
        if mask.polarity is None:
            raise ValueError(
                f"cannot tell whether {mask.name!r} is true at the padding; name it with mask=, "
                "and say with invert_mask=, or give the model a bool attention_mask"
            )
        if len(masks) > 1 and role_by_name(mask.name) is not Role.MASK:
            raise ValueError(
                f"cannot tell what a text would put in {mask.name!r}, beside the other mask; name "
                "it first_pieces if it marks the first piece of each word"
            )
