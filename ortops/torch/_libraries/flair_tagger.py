"""flair's SequenceTagger, from the tokens' embeddings on."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from flair.data import Sentence
from flair.models import SequenceTagger
from torch import Tensor, nn

from ortops._weights import packing
from ortops.torch._export.sample import Inputs
from ortops.torch._layers.decoder import Paths
from ortops.torch._layers.patching import replaced
from ortops.torch._libraries.common import Crf, LongestFirst, is_close, named_after
from ortops.torch._library import to_numpy

REPAIRS = None
_INPUTS = ("sentence_tensor", "lengths")
_NEVER = -1000  # flair writes -10000 for a move that cannot happen, and training wears it down.


def adapt(tagger: SequenceTagger, sample: Any) -> tuple[nn.Module, Inputs]:
    if getattr(tagger.predict, "__func__", None) is not SequenceTagger.predict:
        raise ValueError(
            f"{type(tagger).__name__} replaces flair's predict, which works on text and cannot be "
            "exported. If it leaves the tags as they are, export a SequenceTagger with its weights"
        )
    inputs = _read_sample(tagger, sample)
    _check_forward(tagger, **inputs)
    return named_after(tagger, _FlairOnTensors)(tagger), inputs


def labels(tagger: SequenceTagger) -> list[str]:
    return tagger.label_dictionary.get_items()


def tensors(tagger: SequenceTagger, sentences: Sequence[Sentence]) -> Inputs:
    if not isinstance(sentences, list | tuple) or not _are_sentences(sentences):
        raise TypeError("sentences must be a list of flair's Sentence")
    lengths = torch.tensor([len(sentence) for sentence in sentences], dtype=torch.int64)
    steps = max([1, *lengths.tolist()])  # A recurrent layer needs a step, if only of padding.
    padded = torch.zeros(len(sentences), steps, tagger.embeddings.embedding_length)

    # As in predict: embeddings may look at the neighbours, and take no empty sentence.
    Sentence.set_context_for_sentences(list(sentences))
    filled = [sentence for sentence in sentences if len(sentence)]
    if filled:
        embedded, _ = tagger._prepare_tensors(filled)  # noqa: SLF001
        padded[lengths > 0] = embedded.to(padded)
    for sentence in filled:
        sentence.clear_embeddings()
    return {"sentence_tensor": padded, "lengths": lengths}


def _are_sentences(items: Sequence[Any]) -> bool:
    return all(isinstance(item, Sentence) for item in items)


def _read_sample(tagger: SequenceTagger, sample: Any) -> Inputs:
    if isinstance(sample, Sentence):
        sample = [sample]
    if isinstance(sample, list | tuple) and _are_sentences(sample):
        sample = tensors(tagger, sample)
    elif isinstance(sample, list | tuple) and len(sample) == len(_INPUTS):
        sample = dict(zip(_INPUTS, sample, strict=True))
    is_named = isinstance(sample, Mapping) and set(sample) == set(_INPUTS)
    if not is_named or not all(isinstance(x, Tensor | np.ndarray) for x in sample.values()):
        raise TypeError(
            "sample must be a list of flair's Sentence, or the tensors sentence_tensor and "
            "lengths in a tuple or a dict"
        )
    lengths = torch.as_tensor(sample["lengths"]).to("cpu", torch.int64)
    if not lengths.any():
        raise ValueError("sample holds no token")
    embedded = torch.as_tensor(sample["sentence_tensor"]).to(tagger.linear.weight)
    rows = lengths > 0
    return {"sentence_tensor": embedded[rows, : lengths.max()], "lengths": lengths[rows]}


class _FlairOnTensors(nn.Module):
    def __init__(self, tagger: SequenceTagger) -> None:
        super().__init__()
        self.tagger = tagger
        decoder = tagger.viterbi_decoder if tagger.use_crf else tagger
        self.crf = named_after(decoder, Crf)(
            _transition(tagger), functools.partial(_decode, tagger)
        )

    def forward(self, sentence_tensor: Tensor, lengths: Tensor) -> Paths:
        order = LongestFirst(lengths)
        steps = order.sort(lengths).clamp(min=1)  # An empty row cannot be packed.
        emission = _emission(self.tagger, order.sort(sentence_tensor), steps)
        return self.crf.decode(order.restore(emission), lengths)


def _emission(tagger: SequenceTagger, sentence_tensor: Tensor, lengths: Tensor) -> Tensor:
    """Runs the real forward up to its last step, which is the only one that changes the layout."""

    def leave(features: Tensor, *_: Any) -> None:
        raise _AtLinear(features)

    last_step = (tagger.crf, "forward") if tagger.use_crf else (tagger, "_get_scores_from_features")
    with replaced(*last_step, leave):
        try:
            tagger.forward(sentence_tensor, lengths)
        except _AtLinear as reached:
            return reached.args[0]
    raise _other_forward(tagger)


class _AtLinear(BaseException):
    """Leaves `forward`, past any `except Exception` of a subclass's."""


def _as_decoded(tagger: SequenceTagger, emission: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """What the decoder takes: [B,T,to,from] scores with a CRF, and the real rows without."""
    if tagger.use_crf:
        return tagger.crf(emission), lengths, tagger.crf.transitions
    is_real = torch.arange(emission.shape[1]) < lengths.unsqueeze(1)
    return (emission[is_real],)


def _check_forward(tagger: SequenceTagger, sentence_tensor: Tensor, lengths: Tensor) -> None:
    """A subclass may go on after the step at which the export leaves."""
    order = LongestFirst(lengths)
    sentence_tensor = order.sort(sentence_tensor)
    lengths = order.sort(lengths)
    ours = _as_decoded(tagger, _emission(tagger, sentence_tensor.clone(), lengths), lengths)
    result = tagger.forward(sentence_tensor, lengths)
    theirs = result if isinstance(result, tuple) else (result,)
    if len(ours) != len(theirs) or not all(map(is_close, ours, theirs)):
        raise _other_forward(tagger)


def _other_forward(tagger: SequenceTagger) -> ValueError:
    last_step = "crf" if tagger.use_crf else "_get_scores_from_features"
    return ValueError(
        f"{type(tagger).__name__}.forward does not return the result of its {last_step} as it is, "
        "and what it does instead would be lost. Change the scores before that step"
    )


def _transition(tagger: SequenceTagger) -> np.ndarray:
    if not tagger.use_crf:  # Then each step takes its best tag.
        tags = len(tagger.label_dictionary)
        return packing.pack(np.zeros((tags, tags), np.float32))
    start = tagger.viterbi_decoder.start_tag
    stop = tagger.viterbi_decoder.stop_tag
    to_from = to_numpy(tagger.crf.transitions)
    if (to_from[start] < _NEVER).all() and (to_from[:, stop] < _NEVER).all():
        return packing.from_flair(to_from, start, stop)
    # Only the weights keep flair's decoder from predicting START and STOP, and these do not.
    return packing.pack(to_from.T, to_from[:, start], to_from[stop])


def _decode(tagger: SequenceTagger, emission: Tensor, lengths: Tensor) -> Paths:
    scores = _as_decoded(tagger, emission, lengths)
    # There is no text here, so a decoder that reads it fails, and is refused.
    if tagger.use_crf:
        rows, _ = tagger.viterbi_decoder.decode(scores, False, None)
    else:
        blanks = [[None] * length for length in lengths.tolist()]
        rows, _ = tagger._standard_inference(*scores, blanks, False)  # noqa: SLF001
    tags = {label: tag for tag, label in enumerate(labels(tagger))}
    return [[tags[label] for label, _ in row] for row in rows]
