"""Finds the CRF layer, exports what feeds it, attaches our decoder, and checks the result."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ortops._passes.attach.options import AttachOptions, takes_attach_options
from ortops._tagging.labels import read_labels
from ortops._tagging.weights import as_transition
from ortops.torch._export import exporters
from ortops.torch._export.assembly import EMISSION, assemble
from ortops.torch._export.checking import MODELS_MASK
from ortops.torch._export.sample import Sample
from ortops.torch._export.tracing import Tracing
from ortops.torch._export.trials import Trials
from ortops.torch._export.watching import Encoder
from ortops.torch._layers.patching import for_inference
from ortops.torch._libraries import adapt

_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_MOST_LINES_SHOWN = 6
_PICKS_STEPS = re.compile(
    r"\w*(valid|subword|first|head|start|label_mask|word_mask)\w*", re.IGNORECASE
)


@takes_attach_options(keep_outputs=False)
def export(
    model: nn.Module,
    sample: Sequence[Any] | Mapping[str, Any] | Tensor,
    *,
    transition: ArrayLike | None = None,
    layer: nn.Module | None = None,
    **options: Any,
) -> onnx.ModelProto:
    """An unchanged tagger as one ONNX model, with the outputs of `ortops.attach_crf`.

    `sample` is a tuple of `forward`'s arguments, or a dict of them by name. The inputs take those
    names, with the batch and the length dynamic. The result has been run against the model and its
    own decoder at other sizes; if they differ, ValueError says what was frozen.

    `transition` gives the [K+2,K] weights of a layer that is not known, and `layer` picks one of
    several. Here `emission` names a result of `forward`, and `keep_outputs` adds that as an output.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")
    labels = options.get("labels")
    labels = None if labels is None else read_labels(labels)
    chosen = AttachOptions(**{"keep_outputs": False, **options, "labels": labels})
    weights = None if transition is None else as_transition(transition)

    with for_inference(model):
        model, sample, chosen = adapt(_unwrapped(model), sample, chosen)
        arguments = Sample(model, sample)
        encoder = Encoder(model, arguments, layer=layer, transition=weights, options=chosen)
        trials = Trials(encoder, arguments.inputs)
        return _export_and_check(encoder, trials, chosen)


def _unwrapped(model: nn.Module) -> nn.Module:
    """Out of DataParallel and torch.compile, whose own `forward` names no arguments."""
    inner = model.module if isinstance(model, _WRAPPERS) else getattr(model, "_orig_mod", None)
    return model if inner is None else _unwrapped(inner)


def _export_and_check(encoder: Encoder, trials: Trials, options: AttachOptions) -> onnx.ModelProto:
    emission = EMISSION
    while emission in trials.example:
        emission = f"crf_{emission}"
    outputs = [emission] if trials.checks[0].mask is None else [emission, MODELS_MASK]
    tracing = Tracing()
    faults = []
    for is_traced in (True, False):
        with tempfile.TemporaryDirectory(prefix="ortops-") as folder:
            path = Path(folder, "encoder.onnx")
            try:
                if is_traced:
                    exporters.by_tracing(
                        encoder, trials.example, trials.axes, outputs, path, tracing
                    )
                else:
                    exporters.by_dynamo(encoder, trials.example, trials.axes, outputs, path)
            except Exception as error:  # The exporters raise whatever they meet.
                faults.append(f"torch could not export it ({_first_line(error)})")
                continue
            proto, checker = assemble(path, emission, encoder, trials, options)
        fault = checker.first_difference(proto, trials.checks)
        if fault is None:
            return proto
        faults.append(fault)
    raise ValueError(
        _explain(type(encoder.model).__name__, faults, tracing.frozen_lines(), list(trials.example))
    )


def _first_line(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0] if lines else ''}"


def _explain(name: str, faults: list[str], lines: list[str], inputs: list[str]) -> str:
    traced, captured = faults
    parts = [f"{name} cannot be exported faithfully: {traced}."]
    if lines:
        parts.append("These lines take values out of tensors, which were frozen at the sample's:")
        parts += [f"  {line}" for line in lines[:_MOST_LINES_SHOWN]]
    else:
        parts.append("A size or a value of the sample may have been frozen into the graph.")
    pickers = [each for each in inputs if _PICKS_STEPS.fullmatch(each)]
    if lines and pickers:
        parts.append(
            f"A Python loop that moves the steps marked in {pickers[0]} to the front is not "
            "needed: "
            "ortops takes a mask with holes. Return the scores of all steps from forward, and pass "
            f"mask={pickers[0]!r}. Each tag then lands at its own position."
        )
    parts.append(f"With torch's other exporter, {captured}.")
    return "\n".join(parts)
