"""Turns an exported encoder into the tagger, and says how to check that."""

from __future__ import annotations

import dataclasses
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._api.attach import attach_in_place, warn_of_padding
from ortops._graph.load import load
from ortops._graph.save import to_proto
from ortops._ops import our_nodes, version_for
from ortops._ops.spec import DOMAIN
from ortops._passes.attach.encoder import find_bounds
from ortops._passes.attach.options import AttachOptions
from ortops._weights.packing import constrain
from ortops.torch._export.checking import MODELS_MASK, Checker
from ortops.torch._export.exporters import Axes
from ortops.torch._export.recurrences import guard_recurrences
from ortops.torch._export.resizing import BATCH, STEPS, marks_padding, starts_late
from ortops.torch._export.trials import Trials
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._library import to_numpy

EMISSION = "emission"


def assemble(
    path: Path,
    emission: str,
    encoder: UpToDecoder,
    trials: Trials,
    options: AttachOptions,
    *,
    keeps_padding: bool,
) -> tuple[onnx.ModelProto, Checker]:
    """With `keeps_padding`, the file does not stop at the longest row where the model does."""
    model = load(path)
    graph = model.graph
    _declare_inputs(graph, trials)
    _declare_outputs(graph, trials, keeps_padding)
    model.opset_imports.pop(DOMAIN, None)
    if nodes := our_nodes(graph):
        model.opset_imports[DOMAIN] = version_for(nodes)

    asked = options
    options = dataclasses.replace(options, emission=emission, time_major=False)
    options = _with_bound(options, graph, encoder)
    bound = options.mask or options.lengths or None
    bound_is_time_major = trials.axes.get(bound or "", {}).get(1) == BATCH
    while len(graph.outputs) > 1:  # The mask stays, as an inner tensor.
        graph.outputs.pop()
    transition = None if encoder.layer is None else encoder.layer.transition
    choices = attach_in_place(model, transition, options)
    if not encoder.reaches_layer:
        warn_of_padding(choices, asked)
    _drop_what_is_unused(model)
    guard_recurrences(model)

    if transition is None or options.constrain:
        transition = _quietly_constrained(transition, options)
    first = int(options.keep_outputs)
    roles = {options.mask: "mask", options.lengths: "lengths", options.allowed: "allowed"}
    proto = to_proto(model)
    checker = Checker(
        transition=transition,
        decoder=None if encoder.layer is None else encoder.layer.decoder,
        outputs=(proto.graph.output[first].name, proto.graph.output[first + 1].name),
        bound=bound,
        bound_is_time_major=bound_is_time_major,
        invert_mask=bool(options.invert_mask),
        added_inputs={
            name: role for name, role in roles.items() if name and name not in trials.axes
        },
        allowed=options.allowed,
    )
    if options.mask:
        _check_polarity(checker.kept(trials.checks[0]), options, encoder)
    return proto, checker


def _check_polarity(kept: np.ndarray, options: AttachOptions, encoder: UpToDecoder) -> None:
    """`kept` are the steps of the sample that the file decodes."""
    if options.invert_mask is False or not starts_late(kept):
        return
    if options.invert_mask:
        warnings.warn(
            f"with invert_mask=True, {options.mask!r} keeps the first step of no row of the "
            "sample. Leave that out if the mask is true at the steps to keep",
            stacklevel=2,
        )
        return
    remedy = "pass invert_mask=True"
    if options.mask == MODELS_MASK and encoder.reaches_layer:
        remedy = "invert it in forward"
    message = (
        f"in the sample, {options.mask!r} is false at the start of every row and true only at the "
        f"end. If it is true at the padding, {remedy}; invert_mask=False confirms it as it is"
    )
    if marks_padding(kept):
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


def _quietly_constrained(transition: np.ndarray | None, options: AttachOptions) -> np.ndarray:
    assert options.labels is not None
    with warnings.catch_warnings():  # Attaching has given them.
        warnings.simplefilter("ignore")
        return constrain(transition, options.labels, scheme=options.scheme, outside=options.outside)


def _dims(shape: tuple[int, ...], axes: Axes, name: str) -> ir.Shape:
    return ir.Shape([axes[name].get(axis, size) for axis, size in enumerate(shape)])


def _declare_inputs(graph: ir.Graph, trials: Trials) -> None:
    """All of the sample's, in order: an exporter drops a mask that only the decoder will use."""
    exported = {value.name: value for value in graph.inputs}
    graph.inputs.clear()
    for name, tensor in trials.example.items():
        dtype = ir.DataType.from_numpy(to_numpy(tensor).dtype)
        value = exported.get(name) or ir.Value(name=name, type=ir.TensorType(dtype))
        value.shape = _dims(tuple(tensor.shape), trials.axes, name)
        graph.inputs.append(value)


def _declare_outputs(graph: ir.Graph, trials: Trials, keeps_padding: bool) -> None:
    """The exporters give them the example's sizes, or names that say nothing."""
    for node in graph:
        for value in node.outputs:
            value.shape = None
    alike = [trial for trial in trials.checks if not keeps_padding or trial is not trials.wide]
    sizes = [(trial.emission.shape[1], trial.inputs) for trial in alike]
    with_steps = [
        (name, axis)
        for name, axes in trials.axes.items()
        for axis, kind in axes.items()
        if kind == STEPS
    ]
    follows_inputs = any(
        all(steps == inputs[name].shape[axis] for steps, inputs in sizes)
        for name, axis in with_steps
    )
    has_batch = any(BATCH in axes.values() for axes in trials.axes.values())
    batch, _, tags = trials.checks[0].emission.shape
    dims = [BATCH if has_batch else batch, STEPS if follows_inputs else "decoded_steps", tags]
    for value, rank in zip(graph.outputs, (3, 2), strict=False):
        value.shape = ir.Shape(dims[:rank])


def _with_bound(options: AttachOptions, graph: ir.Graph, encoder: UpToDecoder) -> AttachOptions:
    """The user's choice, or the mask that forward gives its layer or returns, or an input."""
    if options.mask is not None or options.lengths is not None:
        return options
    if encoder.reaches_layer and options.invert_mask:
        raise ValueError(
            "forward itself tells its CRF layer which steps to keep, so there is no mask to "
            "invert. Leave invert_mask out, or name an input with mask="
        )
    if len(graph.outputs) > 1:
        return dataclasses.replace(options, mask=MODELS_MASK)
    if encoder.reaches_layer:
        return dataclasses.replace(options, mask=False)
    bounds = find_bounds(graph, knows_polarity=options.invert_mask is not None)
    if bounds.lengths is not None:
        return dataclasses.replace(options, lengths=bounds.lengths.name)
    return dataclasses.replace(options, mask=False if bounds.mask is None else bounds.mask.name)


def _drop_what_is_unused(model: ir.Model) -> None:
    """Such as the labels that only the loss took."""
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    for value in list(model.graph.inputs):
        if not value.uses():
            model.graph.inputs.remove(value)
