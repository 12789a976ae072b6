"""Turns an exported encoder into the tagger."""

from __future__ import annotations

import dataclasses

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import drop_unused_inputs
from ortops._ops import our_nodes, version_for
from ortops._ops.spec import DOMAIN
from ortops._passes.attach import Attached, attach
from ortops._passes.attach.options import AttachOptions
from ortops._passes.recurrences import guard_recurrences
from ortops._runtime.missing_types import fill_types_if_possible
from ortops._signature.inputs import BATCH, FLAGS, STEPS
from ortops._signature.metadata import store_signature
from ortops.torch._export.checking import MODELS_MASK, kept_steps
from ortops.torch._export.sample import as_arrays
from ortops.torch._export.trials import Axes, Trials
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._library import to_numpy


def assemble(
    model: ir.Model,
    encoder: UpToDecoder,
    trials: Trials,
    options: AttachOptions,
    *,
    keeps_padding: bool,
) -> Attached:
    """With `keeps_padding`, the file does not stop at the longest row where the model does."""
    graph = model.graph
    _declare_inputs(graph, trials)
    _declare_outputs(graph, trials, keeps_padding)
    model.opset_imports.pop(DOMAIN, None)
    if nodes := our_nodes(graph):
        model.opset_imports[DOMAIN] = version_for(nodes)

    options = dataclasses.replace(options, emission=graph.outputs[0].name, time_major=False)
    options = _with_models_mask(options, graph, encoder)
    while len(graph.outputs) > 1:  # The mask stays, as an inner tensor.
        graph.outputs.pop()

    transition = None if encoder.layer is None else encoder.layer.transition
    sample = as_arrays(encoder.sample.inputs)
    attached = attach(model, transition, options, fill_types_if_possible, sample)
    drop_unused_inputs(model)  # Such as the labels that only the loss took.
    guard_recurrences(model)
    store_signature(model, attached.signature)

    marker = attached.marker
    if marker is not None and marker.role in FLAGS and options.invert_mask is not False:
        _check_polarity(kept_steps(marker, trials.checks[0]), marker.name, options, encoder)
    return attached


def _check_polarity(
    kept: np.ndarray, name: str, options: AttachOptions, encoder: UpToDecoder
) -> None:
    """`kept` are the steps of the sample that the file decodes."""
    starts_late = not kept[:, 0].any() and (kept[:, 1:] >= kept[:, :-1]).all()
    if not starts_late:
        return
    if options.invert_mask:
        if not kept[:, -1].all():  # Padding on the left would leave no row without steps.
            raise ValueError(
                f"with invert_mask=True, {name!r} keeps the first step of no row of the sample. "
                "Leave that out if the mask is true at the steps to keep"
            )
        return
    remedy = "pass invert_mask=True"
    if name == MODELS_MASK and encoder.entry is not None:
        remedy = "invert it in forward"
    raise ValueError(
        f"in the sample, {name!r} is false at the start of every row and true only at the end. "
        f"If it is true at the padding, {remedy}; invert_mask=False confirms it as it is"
    )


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


def _with_models_mask(
    options: AttachOptions, graph: ir.Graph, encoder: UpToDecoder
) -> AttachOptions:
    """Unless the user names another: the mask that forward gives its layer, or returns."""
    if options.mask is not None or options.lengths is not None:
        return options
    if encoder.entry is not None and options.invert_mask:
        raise ValueError(
            "forward itself tells its CRF layer which steps to keep, so there is no mask to "
            "invert. Leave invert_mask out, or name an input with mask="
        )
    if len(graph.outputs) > 1:
        return dataclasses.replace(options, mask=MODELS_MASK)
    return options if encoder.entry is None else dataclasses.replace(options, mask=False)
