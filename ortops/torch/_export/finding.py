"""Finds where a model's scores go: to a CRF layer, or out of `forward`."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import nn

from ortops._labels.reading import read_labels
from ortops._passes.attach.options import AttachOptions
from ortops.torch._export import orientation, results
from ortops.torch._export.sample import Sample
from ortops.torch._export.watching import LOSS, UpToDecoder, choose_entry, several_layers
from ortops.torch._layers.find import (
    CrfLayer,
    decoder_names,
    holds_moves,
    looks_like_crf,
    probe_layer,
)


def find_decoder(
    model: nn.Module,
    sample: Sample,
    layer: nn.Module | None,
    transition: np.ndarray | None,
    options: AttachOptions,
) -> UpToDecoder:
    layers = [layer] if layer is not None else list(filter(looks_like_crf, model.modules()))
    watched = layers
    if transition is not None and layer is None:  # Then any module's decoder may be the one.
        layers = layers or [each for each in model.modules() if holds_moves(each, transition)]
        watched = [each for each in model.modules() if each in layers or decoder_names(each)]
    places = [(each, name) for each in watched for name in decoder_names(each)]
    places += [(each, LOSS) for each in layers if each is not model]
    found = UpToDecoder(model, sample, places)

    visits, result = found.run_whole(sample.inputs)
    found.entry = entry = choose_entry(visits)
    if entry is not None:
        seen = (getattr(entry.module, entry.method), entry.call) if found.calls_decoder else None
        found.layer = probe_layer(entry.module, seen, transition)
    elif len(layers) > 1:
        raise several_layers(layers)
    elif layers:
        found.layer = probe_layer(layers[0], None, transition)
    elif transition is not None:
        found.layer = CrfLayer(transition, None)

    if found.layer is not None and found.layer.decoder is not None:
        found.time_major = found.layer.decoder.time_major
    else:
        found.time_major = entry is not None and not getattr(entry.module, "batch_first", True)
    if entry is None:
        _read_result(found, results.by_name(result), options)
    if options.time_major is not None:
        found.time_major = options.time_major
    return found


def _read_result(found: UpToDecoder, outputs: dict[str, Any], options: AttachOptions) -> None:
    """Where no layer is called, the sample's result shows which part is what."""
    layer = found.layer
    if layer is not None:
        tags = layer.transition.shape[1]
    elif options.labels is not None:
        tags = len(read_labels(options.labels))
    else:
        raise ValueError(
            f"{type(found.model).__name__} has no CRF layer that is known. Pass transition=, or "
            "labels= to decode under their scheme's constraints alone"
        )
    emission = results.emission_name(outputs, tags, options.emission)
    scores = outputs[emission]
    bound = None
    if options.mask is None and options.lengths is None:
        bound = results.bound_name(outputs, scores)
    found.result_names = emission, bound

    inputs = found.sample.inputs
    rest = [value for name, value in outputs.items() if name not in found.result_names]
    if layer is not None and layer.decoder is None and results.returned_tags(rest, inputs):
        doubt = layer.doubt or "forward returns tags, but no decoder was found"
        found.layer = CrfLayer(layer.transition, None, doubt)
    if options.time_major is None:
        found.time_major = orientation.is_time_major(
            lambda other: found.reach(other).emission, inputs, scores, found.time_major
        )
