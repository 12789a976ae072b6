"""Finds the CRF layer, exports what feeds it, attaches our decoder, and checks the result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ortops._graph.save import read_weights, to_proto
from ortops._labels.reading import read_labels
from ortops._passes.attach.options import AttachOptions, takes_attach_options
from ortops._passes.experts import Experts, write_experts
from ortops._passes.report import Report
from ortops._process import scratch_folder
from ortops._signature.inputs import Role
from ortops._signature.names import role_by_name
from ortops._weights.arrays import as_transition
from ortops.torch._export import exporters
from ortops.torch._export.assembly import assemble
from ortops.torch._export.checking import MODELS_MASK, first_difference, require_the_layers_tags
from ortops.torch._export.finding import find_decoder
from ortops.torch._export.sample import Sample
from ortops.torch._export.tracing import Tracing
from ortops.torch._export.trials import Trials, choose_trials
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._layers.patching import for_inference
from ortops.torch._libraries import adapt

_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_MOST_LINES_SHOWN = 6


@takes_attach_options(keep_outputs=False)
def export(
    model: nn.Module,
    sample: Sequence[Any] | Mapping[str, Any] | Tensor,
    *,
    transition: ArrayLike | None = None,
    layer: nn.Module | None = None,
    check_transition: bool = True,
    layer_tags: bool = False,
    **options: Any,
) -> onnx.ModelProto:
    """An unchanged tagger as one ONNX model, with the outputs of `ortops.attach_crf`.

    `sample` is a tuple of `forward`'s arguments, or a dict of them by name. The inputs take those
    names, with the batch and the length dynamic. The result has been run against the model and its
    own decoder at other sizes; if they differ, ValueError says what was frozen.

    `transition` gives the [K+2,K] weights of a layer that is not known, and `layer` picks one of
    several. `check_transition=False` takes a transition that no decoder of the model can confirm.
    `layer_tags=True` exports the layer's tags from a `forward` that goes on to change them.
    Here `emission` names a result of `forward`, and `keep_outputs` adds that as an output.
    """
    exported, report = export_with_report(
        model, sample, transition, layer, check_transition, layer_tags, **options
    )
    report.log()
    return to_proto(exported)


def export_with_report(
    model: nn.Module,
    sample: Any,
    transition: ArrayLike | None,
    layer: nn.Module | None = None,
    check_transition: bool = True,
    layer_tags: bool = False,
    *,
    shares_weights: bool = False,
    experts: Mapping[int, Experts] | None = None,
    **options: Any,
) -> tuple[ir.Model, Report]:
    """With `shares_weights`, the result reads the module's own weights, and nothing is folded.

    The layers of `experts` are checked, but stay draft nodes in the result.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")
    labels = options.get("labels")
    labels = None if labels is None else read_labels(labels)
    chosen = AttachOptions(**{"keep_outputs": False, **options, "labels": labels})
    weights = None if transition is None else as_transition(transition)

    report = Report()
    with for_inference(model):
        model, sample, chosen = adapt(_unwrapped(model), sample, chosen, report)
        encoder = find_decoder(model, Sample(model, sample), layer, weights, chosen)
        if check_transition and encoder.layer is not None and encoder.layer.doubt:
            raise ValueError(
                f"the transition cannot be checked: {encoder.layer.doubt}. Pass the module that "
                "decodes as layer=. Or make sure that the matrix is [from, to], and pass "
                "check_transition=False"
            )
        trials = choose_trials(encoder, report)
        if not layer_tags:
            require_the_layers_tags(encoder, trials.checks)
        return _export_and_check(encoder, trials, chosen, report, shares_weights, experts), report


def _unwrapped(model: nn.Module) -> nn.Module:
    """Out of DataParallel and torch.compile, whose own `forward` names no arguments."""
    inner = model.module if isinstance(model, _WRAPPERS) else getattr(model, "_orig_mod", None)
    return model if inner is None else _unwrapped(inner)


def _export_and_check(
    encoder: UpToDecoder,
    trials: Trials,
    options: AttachOptions,
    report: Report,
    shares_weights: bool,
    experts: Mapping[int, Experts] | None,
) -> ir.Model:
    emission = "emission"
    while emission in trials.example:
        emission = f"crf_{emission}"
    outputs = [emission] if trials.checks[0].mask is None else [emission, MODELS_MASK]
    first = Tracing()
    faults = []
    for tracing in _ways_to_export(first):
        with scratch_folder() as folder:
            path = folder / "encoder.onnx"
            arguments = encoder, trials.example, trials.axes, outputs, path
            try:
                if tracing is None:
                    model = exporters.by_dynamo(*arguments)
                else:
                    model = exporters.by_tracing(*arguments, tracing, shares_weights=shares_weights)
            except Exception as error:  # The exporters raise whatever they meet.
                faults.append(f"torch could not export it ({_first_line(error)})")
                continue
            keeps_padding = tracing is not None and tracing.keeps_padding
            attached = assemble(model, encoder, trials, options, keeps_padding=keeps_padding)
            read_weights(model)
        decoder = None if encoder.layer is None else encoder.layer.decoder
        runnable = model.clone() if experts else model
        write_experts(runnable, experts or {})
        fault = first_difference(runnable, attached, decoder, trials.checks, options.allowed)
        if fault is None:
            report.extend(attached.report)
            return model
        faults.append(fault)
    name = type(encoder.model).__name__
    raise ValueError(_explain(name, faults, first.frozen_lines(), encoder.sample))


def _ways_to_export(first: Tracing) -> Iterator[Tracing | None]:
    """None stands for the dynamo exporter."""
    yield first
    if first.keeps_padding:
        yield Tracing(stops_at_longest=True)
    yield None


def _first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0] if lines else ''}"


def _explain(name: str, faults: list[str], lines: list[str], sample: Sample) -> str:
    traced, *_, captured = faults
    parts = [f"{name} cannot be exported faithfully: {traced}."]
    if lines:
        parts.append("These lines take values out of tensors, which were frozen at the sample's:")
        parts += [f"  {line}" for line in lines[:_MOST_LINES_SHOWN]]
    else:
        parts.append("A size or a value of the sample may have been frozen into the graph.")
    if sample.lists:
        parts.append(
            f"{sample.lists[0]} is a list. `len`, `max` and making a tensor of it are followed, "
            "but indexing it or looping over it freezes its items."
        )
    pickers = [each for each in sample.inputs if role_by_name(each) is Role.FIRST_PIECES]
    if lines and pickers:
        parts.append(
            f"A Python loop that moves the steps marked in {pickers[0]} to the front is not "
            "needed: "
            "ortops takes a mask with holes. Return the scores of all steps from forward, and pass "
            f"mask={pickers[0]!r}. Each tag then lands at its own position."
        )
    parts.append(f"With torch's other exporter, {captured}.")
    return "\n".join(parts)
