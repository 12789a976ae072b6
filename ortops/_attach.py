"""Adds a CRF decoder to a model that stops at emissions."""

from __future__ import annotations

import json
import warnings
from typing import Any, Literal

import numpy as np
import onnx
import onnx_ir as ir

from ortops import _encoder, _files, build, transitions
from ortops._labels import Labels, read_labels
from ortops._passes.prepare import find_missing_types
from ortops._schemes import parse_labels


def _tensor(g: build.Graph, name: str, role: str, new: tuple[Any, list[Any]] | None) -> ir.Value:
    try:
        return g[name]
    except KeyError:
        if new is not None:
            return g.input(name, *new)
        graph = g._model.graph
        choices = (
            f"Outputs: {_encoder.listed(graph.outputs)}"
            if role == "emission"
            else f"Inputs: {_encoder.listed(graph.inputs)}"
        )
        raise ValueError(f"{role} is {name!r}, but the model has no such tensor. {choices}") from None


def _as_scores(g: build.Graph, emission: ir.Value) -> ir.Value:
    """In float or double. A float16 encoder is widened, so that the transition keeps its precision."""
    if quantizer := _encoder.quantizer_of(emission):
        axis = quantizer.attributes.get_int("axis")
        emission = g.op("DequantizeLinear", emission, *quantizer.inputs[1:], axis=axis)
    if emission.dtype is not None and not emission.dtype.is_floating_point():
        raise ValueError(f"the emission must hold floats, but is {_encoder.listed([emission])}")
    if emission.dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        return emission
    widened = g.op("Cast", emission, to=ir.DataType.FLOAT)
    widened.dtype = ir.DataType.FLOAT
    return widened


def _weights(transition: Any, labels: list[str] | None, scheme: str | None, constrain: bool) -> np.ndarray:
    if transition is None or constrain:
        if labels is None:
            raise ValueError(
                "constraints need labels" if constrain else "give a transition, or labels to make one from"
            )
        return transitions.constrain(transition, labels, scheme=scheme)
    packed = transitions._packed(transition)
    if labels is not None and len(labels) != packed.shape[1]:
        raise ValueError(f"there are {len(labels)} labels, but transition has {packed.shape[1]} tags")
    return packed


def _confidence(g: build.Graph, marginals: ir.Value, path: ir.Value, tag_count: int, pad_value: int) -> ir.Value:
    """The marginal of each decoded tag. In padding, any tag's is 0."""
    tags = path if 0 <= pad_value < tag_count else g.op("Where", g.op("Equal", path, pad_value), 0, path)
    return g.op("Squeeze", g.op("GatherElements", marginals, g.op("Unsqueeze", tags, [2]), axis=2), [2])


def _add_outputs(g: build.Graph, outputs: dict[str, ir.Value], keep_outputs: bool) -> None:
    graph = g._model.graph
    if not keep_outputs:
        graph.outputs.clear()
    taken, named = {value.name for value in (*graph.inputs, *graph.outputs)}, {}
    for name, value in outputs.items():
        free = name
        while free in taken:
            free = f"crf_{free}"
        if free != name:
            warnings.warn(f"the model already has {name!r}, so the new output is named {free!r}", stacklevel=4)
        named[free] = value
    g._finish(named)


def attach(
    model: ir.Model,
    transition: Any,
    *,
    emission: str | None,
    mask: str | Literal[False] | None,
    lengths: str | None,
    time_major: bool | None,
    allowed: str | None,
    add_inputs: bool,
    labels: Labels | None,
    scheme: str | None,
    constrain: bool,
    marginals: bool,
    n_best: int | None,
    spans: bool,
    pad_value: int,
    keep_outputs: bool,
) -> None:
    names = None if labels is None else read_labels(labels)
    if spans and names is None:
        raise ValueError("spans need labels")
    weights = _weights(transition, names, scheme, constrain)
    tags, g = weights.shape[1], build.Graph(model)

    source = _encoder.find_emission(model.graph, tags) if emission is None else _tensor(g, emission, "emission", None)
    if source.type is None:
        find_missing_types(model, [source])
    shape = _encoder.shape_of(source) or (None, None, None)
    if len(shape) != 3:
        raise ValueError(f"the emission must be [B,T,{tags}] or [T,B,{tags}], but is {_encoder.listed([source])}")
    bounds = _encoder.find_bound(model.graph) if mask is None and lengths is None else {}
    if mask:
        bounds["mask"] = _tensor(g, mask, "mask", (bool, list(shape[:2])) if add_inputs else None)
    if lengths:
        bounds["lengths"] = _tensor(g, lengths, "lengths", (np.int64, [None]) if add_inputs else None)
    if time_major is None:
        time_major = _encoder.is_time_major(source, bounds.get("lengths"))

    def batch_first(value: ir.Value) -> ir.Value:
        return g.op("Transpose", value, perm=[1, 0, 2]) if time_major else value

    if "mask" in bounds and time_major != _encoder.is_transposed(bounds["mask"], source):
        bounds["mask"] = g.op("Transpose", bounds["mask"], perm=[1, 0])
    if "lengths" in bounds and len(_encoder.shape_of(bounds["lengths"]) or ()) == 2:
        bounds["lengths"] = g.op("Squeeze", bounds["lengths"], [1])
    scores = batch_first(_as_scores(g, source))
    shared: dict[str, Any] = {"mask": g._flags(bounds.get("mask"), "mask"), "lengths": bounds.get("lengths")}
    if allowed is not None:
        flags = _tensor(g, allowed, "allowed", (bool, [*shape[:2], tags]) if add_inputs else None)
        scores = g.op("Where", g._flags(batch_first(flags), "allowed"), scores, g._value(-np.inf, scores.dtype))
    packed = g._value(weights, scores.dtype)

    outputs: dict[str, ir.Value] = {}
    outputs["path"], outputs["score"] = build.crf_decoding(g, scores, packed, pad_value=pad_value, **shared)
    if marginals:
        outputs["marginals"], outputs["log_partition"] = build.crf_marginals(g, scores, packed, **shared)
        outputs["confidence"] = _confidence(g, outputs["marginals"], outputs["path"], tags, pad_value)
    if n_best is not None:
        ranked = build.crf_n_best(g, scores, packed, n_best, pad_value=pad_value, **shared)
        outputs["n_best_paths"], outputs["n_best_scores"] = ranked
    if names is not None:
        model.metadata_props["ortops.labels"] = json.dumps(names, ensure_ascii=False)
        if spans:
            outputs["spans"] = build.tag_spans(g, outputs["path"], names, scheme=scheme, **shared)
            entity_types = parse_labels(names, scheme).entity_types
            model.metadata_props["ortops.entity_types"] = json.dumps(entity_types, ensure_ascii=False)
    _add_outputs(g, outputs, keep_outputs)


def attach_crf(
    model: _files.ModelLike,
    transition: Any,
    *,
    emission: str | None = None,
    mask: str | Literal[False] | None = None,
    lengths: str | None = None,
    time_major: bool | None = None,
    allowed: str | None = None,
    add_inputs: bool = False,
    labels: Labels | None = None,
    scheme: str | None = None,
    constrain: bool = False,
    marginals: bool = False,
    n_best: int | None = None,
    spans: bool = False,
    pad_value: int = 0,
    keep_outputs: bool = True,
) -> onnx.ModelProto:
    """Adds the outputs `path` [B,T] and `score` [B]. All new outputs have the batch first.

    Args:
        transition: [K+2,K], from `ortops.transitions`. None uses only the constraints of `labels`.
        emission: The tensor of scores. Left out, the one output that fits.
        mask, lengths: The tensor that marks the steps to keep. Left out, the one input named like either.
            `mask=False` decodes every step.
        time_major: The emission is [T,B,K]. Left out, true only if the axes' names say so. A mask is taken to be in
            the emission's order, unless its axes' names say otherwise.
        allowed: A tensor like the emission that is 0 for each tag that a step must not have.
        add_inputs: If the model lacks the `mask`, `lengths` or `allowed` named, add it as an input.
        labels: A list, a config.json or a text file. They are stored in the metadata as `ortops.labels`.
        scheme: The tagging scheme, if it cannot be inferred from the labels.
        constrain: Forbid what the scheme forbids, on top of `transition`.
        marginals: Add `marginals` [B,T,K], `log_partition` [B], and each decoded tag's marginal, `confidence` [B,T].
        n_best: Add `n_best_paths` [B,T,n] and `n_best_scores` [B,n].
        spans: Add `spans` [M,4], and the names of their entity types in the metadata as `ortops.entity_types`.
        pad_value: The tag written where there is no step.
        keep_outputs: False drops the model's own outputs.
    """
    options = {name: value for name, value in locals().items() if name != "model"}
    loaded = _files.load(model)
    attach(loaded, **options)
    return _files.to_proto(loaded)
