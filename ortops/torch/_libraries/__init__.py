"""Taggers whose `forward` takes text, or whose decoder is no method of a layer."""

from __future__ import annotations

import dataclasses
import importlib
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from torch import nn

from ortops._passes.attach.options import AttachOptions
from ortops._passes.report import Report
from ortops.torch._layers.patching import for_inference
from ortops.torch._library import to_numpy

# For each adapter, where its library defines the tagger. Only the adapter imports the library.
_TAGGERS = {
    "flair_tagger": ("flair.models.sequence_tagger_model", "SequenceTagger"),
    "stanza_tagger": ("stanza.models.ner.model", "NERTagger"),
}


def adapt(
    model: nn.Module, sample: Any, options: AttachOptions, report: Report
) -> tuple[nn.Module, Any, AttachOptions]:
    """A module on tensors that hands its scores to a layer, with its sample and its options."""
    adapter = _adapter(model)
    if adapter is None:
        return model, sample, options
    on_tensors, inputs = adapter.adapt(model, sample)
    if adapter.REPAIRS and not options.constrain and any(map(_is_in_entity, adapter.labels(model))):
        report.warnings.append(adapter.REPAIRS)
    if options.labels is None:
        options = dataclasses.replace(options, labels=adapter.labels(model))
    return on_tensors, inputs, options


def _is_in_entity(label: str) -> bool:
    return label.startswith(("B-", "I-", "E-"))


def feed(model: nn.Module, sentences: Sequence[Any]) -> dict[str, np.ndarray]:
    """The inputs of an exported flair or stanza tagger, with a row for each sentence, in order.

    A sentence is a `Sentence` for flair, and a list of words for stanza.
    """
    adapter = _adapter(model)
    if adapter is None:
        raise TypeError(
            f"model is a {type(model).__name__}, but must be flair's SequenceTagger or stanza's "
            "NERTagger. The inputs of any other export are the arguments of forward"
        )
    with for_inference(model):
        inputs = adapter.tensors(model, sentences)
    return {name: to_numpy(tensor) for name, tensor in inputs.items()}


def _adapter(model: nn.Module) -> ModuleType | None:
    for adapter, (module, name) in _TAGGERS.items():
        if module in sys.modules and isinstance(model, getattr(sys.modules[module], name)):
            return importlib.import_module(f"{__name__}.{adapter}")
    return None
