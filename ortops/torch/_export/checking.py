"""Compares an exported tagger with the eager model, its own decoder, and what forward returns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import show
from ortops._ops.crf import decoding
from ortops._passes.attach import Attached
from ortops._runtime import native
from ortops._runtime.trial import TrialSession
from ortops._signature.inputs import Input
from ortops._verify.compare import are_tied, path_score
from ortops.torch._export import results
from ortops.torch._export.sample import as_arrays
from ortops.torch._export.trials import EagerRun
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._layers.decoder import OwnDecoder, Paths
from ortops.torch._layers.probe import FORBIDDEN

MODELS_MASK = "the mask of forward"  # The tensor that the model hands to its layer, or returns.
_MOST_TAGS_SHOWN = 12
_ROUNDS_OF_TAGS = 16
_AIMED = 100  # Times the largest weight: a score that makes its tag win wherever it may stand.


def kept_steps(marker: Input | None, run: EagerRun) -> np.ndarray:
    """Those [B,T] that the file decodes."""
    rows, steps, _ = run.emission.shape
    arrays = {MODELS_MASK: run.mask, **as_arrays(run.inputs)}
    if marker is None or (array := arrays.get(marker.name)) is None:
        return np.ones((rows, steps), bool)
    return marker.kept(array, steps)[:, :steps]


def first_difference(
    model: ir.Model,
    attached: Attached,
    decoder: OwnDecoder | None,
    runs: Sequence[EagerRun],
    allowed: str | None,
) -> str | None:
    try:
        opened = TrialSession(model)
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        return f"the file does not open ({' '.join(str(error).split())})"
    for run in runs:
        if fault := _difference(opened, attached, decoder, run, allowed):
            batch, steps, _ = run.emission.shape
            words = f"for a batch of {batch} with {steps} steps, {fault}"
            return words if run.advice is None else f"{words}. {run.advice}"
    return None


def _difference(
    opened: TrialSession,
    attached: Attached,
    decoder: OwnDecoder | None,
    run: EagerRun,
    allowed: str | None,
) -> str | None:
    batch, steps, _ = run.emission.shape
    # The model knows nothing of inputs that were added, nor of the tags that are allowed.
    feed = as_arrays(run.inputs)
    if attached.marker is not None and attached.marker.name not in feed:
        feed[attached.marker.name] = attached.marker.marking(np.ones((batch, steps), bool))
    if allowed is not None:
        feed[allowed] = np.ones_like(feed.get(allowed, run.emission != 0))
    try:
        paths, scores = opened.run(
            [attached.outputs[name].name for name in ("path", "score")],
            {each.name: feed[each.name] for each in opened.get_inputs()},
        )
    except Exception as error:
        return f"the file fails ({' '.join(str(error).split())})"
    # The file may keep padding that the model cuts off.
    if len(paths) != batch or paths.shape[1] < steps:
        return f"the file gives a path of shape {show(paths.shape)}"

    kept = kept_steps(attached.marker, run)
    for row, own in enumerate(_own_paths(decoder, attached.transition, run.emission, kept)):
        emission = run.emission[row][kept[row]]
        ours = paths[row, :steps][kept[row]].tolist()
        our_score = path_score(emission, attached.transition, ours)
        own_score = path_score(emission, attached.transition, own)
        # An own score of -inf is a path that the constraints asked for rule out.
        if own_score > -np.inf and not are_tied(our_score, own_score, emission):
            return f"row {row} {_first_other_tags(ours, own)}"
        if not are_tied(our_score, scores[row], emission):
            return (
                f"row {row} scores {scores[row]:.6g} in the file and {our_score:.6g} in the model"
            )
    return None


def _own_paths(
    decoder: OwnDecoder | None, transition: np.ndarray, scores: np.ndarray, kept: np.ndarray
) -> Paths:
    """With the kept steps moved to the front, since few decoders take a mask with holes."""
    counts = kept.sum(1)
    lengths = counts.clip(min=1)
    emission = np.zeros((len(kept), lengths.max(), transition.shape[1]), np.float32)
    emission[np.arange(lengths.max()) < counts[:, None]] = scores[kept]
    if decoder is not None:
        paths = decoder(emission, lengths)
    else:
        inputs = [emission, transition.astype(np.float32), lengths]
        paths = native.run(decoding.OP, inputs, {})[0].tolist()
    return [path[:count] for path, count in zip(paths, counts, strict=True)]


def _first_other_tags(ours: list[int], own: list[int]) -> str:
    if len(ours) <= _MOST_TAGS_SHOWN:
        return f"is {ours} in the file and {own} in the model"
    start = int(np.not_equal(ours, own).argmax())
    shown = slice(start, start + _MOST_TAGS_SHOWN)
    return f"is, from step {start}, {ours[shown]} in the file and {own[shown]} in the model"


def _through_every_tag(transition: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Scores [B,T,K] under which no two paths tie."""
    random = np.random.default_rng(0)
    tags = transition.shape[1]
    aims = random.permutation(np.arange(np.prod(shape)) % tags).reshape(shape)
    largest = np.abs(transition[transition > FORBIDDEN]).max(initial=1)
    scores = np.eye(tags)[aims] * _AIMED * largest + random.random((*shape, tags))
    return scores.astype(np.float32)


def require_the_layers_tags(encoder: UpToDecoder, runs: Sequence[EagerRun]) -> None:
    """What forward does after decoding is not exported, so it must leave the tags as they are.

    The layer is handed scores that lead it through every tag, since a sample may lack the one that
    forward changes.
    """
    layer = encoder.layer
    if layer is None or layer.decoder is None or not encoder.calls_decoder:
        return
    tags = layer.transition.shape[1]
    grids = [np.ones(x.emission.shape[:2], bool) if x.mask is None else x.mask for x in runs]
    usable = [(run, kept) for run, kept in zip(runs, grids, strict=True) if kept.any(1).all()]
    if not usable:
        return

    def merit(candidate: tuple[EagerRun, np.ndarray]) -> tuple[int, int, int]:
        """A few rounds of the tags and a few rows are enough. The longest run costs more."""
        _, kept = candidate
        return min(kept.sum(), _ROUNDS_OF_TAGS * tags), min(len(kept), 3), -kept.size

    run, kept = max(usable, key=merit)
    lengths = kept.sum(1)
    scores = _through_every_tag(layer.transition, kept.shape)
    result = encoder.result_with(run.inputs, layer.decoder.own_result(scores, lengths))
    if results.has_other_tags(result, layer.decoder(scores, lengths), kept, run.inputs):
        raise ValueError(
            "forward returns other tags than its CRF layer gives, as by dropping or renumbering "
            "them, and that step cannot be exported. Pass layer_tags=True to get the layer's own "
            "tags, and do that step to path"
        )
