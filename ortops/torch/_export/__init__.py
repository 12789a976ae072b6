"""Finds the CRF layer, exports what feeds it, attaches our decoder, and checks the result."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ortops._labels.reading import read_labels
from ortops._passes.attach.options import AttachOptions, takes_attach_options
from ortops._weights.arrays import as_transition
from ortops.torch._export import exporters, results
from ortops.torch._export.assembly import EMISSION, assemble
from ortops.torch._export.checking import MODELS_MASK, Checker
from ortops.torch._export.sample import Sample
from ortops.torch._export.tracing import Tracing
from ortops.torch._export.trials import Trials
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._layers.patching import for_inference
from ortops.torch._libraries import adapt

_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_MOST_LINES_SHOWN = 6
_TRIALS_OF_WHOLE_MODEL = 3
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

    with _in_the_users_terms(), for_inference(model):
        model, sample, chosen = adapt(_unwrapped(model), sample, chosen)
        arguments = Sample(model, sample)
        encoder = UpToDecoder(model, arguments, layer=layer, transition=weights, options=chosen)
        trials = Trials(encoder, arguments.inputs)
        return _export_and_check(encoder, trials, chosen)


@contextlib.contextmanager
def _in_the_users_terms() -> Iterator[None]:
    """Gives each warning once, although both exporters may run, and names no inner tensor."""

    def reworded(message: object) -> str:
        return str(message).replace(repr(MODELS_MASK), "the model's mask")

    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
    except ValueError as error:
        if MODELS_MASK in str(error):
            error.args = (reworded(error),)
        raise
    finally:
        for message, category in {reworded(x.message): x.category for x in caught}.items():
            warnings.warn(message, category, stacklevel=4)


def _unwrapped(model: nn.Module) -> nn.Module:
    """Out of DataParallel and torch.compile, whose own `forward` names no arguments."""
    inner = model.module if isinstance(model, _WRAPPERS) else getattr(model, "_orig_mod", None)
    return model if inner is None else _unwrapped(inner)


def _export_and_check(
    encoder: UpToDecoder, trials: Trials, options: AttachOptions
) -> onnx.ModelProto:
    emission = EMISSION
    while emission in trials.example:
        emission = f"crf_{emission}"
    outputs = [emission] if trials.checks[0].mask is None else [emission, MODELS_MASK]
    first = Tracing()
    faults = []
    for tracing in _ways_to_export(first):
        with tempfile.TemporaryDirectory(prefix="ortops-") as folder:
            path = Path(folder, "encoder.onnx")
            try:
                if tracing is None:
                    exporters.by_dynamo(encoder, trials.example, trials.axes, outputs, path)
                else:
                    exporters.by_tracing(
                        encoder, trials.example, trials.axes, outputs, path, tracing
                    )
            except Exception as error:  # The exporters raise whatever they meet.
                faults.append(f"torch could not export it ({_first_line(error)})")
                continue
            keeps_padding = tracing is not None and tracing.keeps_padding
            proto, checker = assemble(
                path, emission, encoder, trials, options, keeps_padding=keeps_padding
            )
        fault = checker.first_difference(proto, trials.checks)
        if fault is None:
            _warn_of_other_tags(encoder, trials, checker)
            return proto
        faults.append(fault)
    name = type(encoder.model).__name__
    raise ValueError(_explain(name, faults, first.frozen_lines(), encoder.sample))


def _ways_to_export(first: Tracing) -> Iterator[Tracing | None]:
    """None stands for the dynamo exporter."""
    yield first
    if first.keeps_padding:
        yield Tracing(stops_at_longest=True)
    yield None


def _warn_of_other_tags(encoder: UpToDecoder, trials: Trials, checker: Checker) -> None:
    if encoder.layer is None or not encoder.may_return_tags:
        return
    # The model knows nothing of the constraints that were asked for.
    checker = dataclasses.replace(checker, transition=encoder.layer.transition)
    for trial in trials.checks[:_TRIALS_OF_WHOLE_MODEL]:
        result = encoder.result(trial.inputs)
        if results.has_other_tags(result, checker.own_paths(trial), trial.inputs):
            cause = (
                "What forward does after decoding, such as dropping or renumbering tags, is left "
                "out: do the same to path"
            )
            if encoder.layer.decoder is None:
                cause = "Either forward changes them after decoding, or the transition is wrong"
            warnings.warn(f"forward returns other tags than path holds. {cause}", stacklevel=2)
            return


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
    pickers = [each for each in sample.inputs if _PICKS_STEPS.fullmatch(each)]
    if lines and pickers:
        parts.append(
            f"A Python loop that moves the steps marked in {pickers[0]} to the front is not "
            "needed: "
            "ortops takes a mask with holes. Return the scores of all steps from forward, and pass "
            f"mask={pickers[0]!r}. Each tag then lands at its own position."
        )
    parts.append(f"With torch's other exporter, {captured}.")
    return "\n".join(parts)
