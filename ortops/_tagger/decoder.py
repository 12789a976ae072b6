"""Decodes sections, in double, and gives each word its tag and its place in an entity."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import flat, running_total, where_true
from ortops._labels.schemes import NO_TYPE, Tagging
from ortops._passes.extend import add_outputs, new_model
from ortops._passes.word_decoder import Rules, decode_words
from ortops._signature.metadata import TextSettings
from ortops._tagger.encoder import Opener
from ortops._tagger.pieces import Pieces
from ortops._tagger.results import FOUND, UNSCORED


class Scored(NamedTuple):
    """A section's joined windows."""

    pieces: Pieces
    emission: np.ndarray  # For the steps that are decoded.
    steps: np.ndarray  # Their positions among the pieces. A special token's is outside those.
    kinds: np.ndarray  # Theirs too.

    def word_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The words that have a decoded piece, and the step of the first."""
        first, past_last = np.searchsorted(self.steps, self.pieces.words[:, :2].T)
        scored = np.flatnonzero(first < past_last)
        return scored, first[scored]


class Decoder:
    def __init__(
        self,
        transition: np.ndarray,
        tagging: Tagging,
        settings: TextSettings,
        tokens: str | None,
        open_model: Opener,
    ) -> None:
        """`tokens` are those that a plain classifier labels. A trained CRF has None."""
        self._tagging = tagging
        self._session = open_model(_model(transition, tagging, settings, tokens))
        self._inputs = [each.name for each in self._session.get_inputs()]

    def decode(self, sections: Sequence[Scored], recall_bias: float) -> Iterator[np.ndarray]:
        """For each, its words as an array of `FOUND`."""
        offsets = np.cumsum([0, *(len(each.steps) for each in sections)])
        scored, steps = zip(*(each.word_steps() for each in sections), strict=True)
        word_offsets = np.cumsum([0, *(len(each.pieces.words) for each in sections)])
        numbers = np.concatenate(list(map(np.add, scored, word_offsets)))
        word_steps = np.concatenate(list(map(np.add, steps, offsets)))
        is_first = np.zeros(offsets[-1], bool)
        is_first[word_steps] = True
        emission = np.concatenate([each.emission for each in sections], dtype=np.float64)
        emission += recall_bias * np.not_equal(self._tagging.types, NO_TYPE)
        feed = {
            "emission": emission,
            "kinds": np.concatenate([each.kinds for each in sections], dtype=np.int64),
            "is_first": is_first,
            "offsets": offsets,
        }
        firsts, tags, confidences, spans, own_offsets = self._session.run(
            None, {name: feed[name] for name in self._inputs}
        )

        found = np.zeros(word_offsets[-1], FOUND)
        found["begin"], found["end"] = np.vstack([each.pieces.words for each in sections])[:, 2:].T
        found["type"] = NO_TYPE
        found["tag"] = UNSCORED
        # The decoder leaves out a word that the model labels X, as part of the one before it.
        found["tag"][numbers] = next(iter(self._tagging.continuations), UNSCORED)
        places = np.searchsorted(word_steps, firsts)
        found["tag"][numbers[places]] = tags
        found["confidence"][numbers[places]] = confidences
        places = np.append(places, len(numbers))
        for section, first, past_last, entity_type in spans.tolist():
            begin = numbers[places[own_offsets[section] + first]]
            end = numbers[places[own_offsets[section] + past_last] - 1] + 1
            words = found[begin : min(end, word_offsets[section + 1])]
            words["type"] = entity_type
            words["opens"][0] = True
        return (found[begin:end] for begin, end in itertools.pairwise(word_offsets))


def _model(
    transition: np.ndarray, tagging: Tagging, settings: TextSettings, tokens: str | None
) -> ir.Model:
    model = new_model()
    g = build.Graph(model)
    emission = g.input("emission", np.float64, ["steps", len(tagging.labels)])
    is_first = g.input("is_first", bool, ["steps"])
    offsets = g.input("offsets", np.int64, ["edges"])
    weights = transition.astype(np.float64)
    if tokens is not None:
        kinds = g.input("kinds", np.int64, ["steps"])
        rules = Rules(tagging, weights, tokens, settings.adds_letters)
        words = decode_words(g, emission, kinds, is_first, offsets, rules)
        results = words.firsts, words.tags, words.confidences, words.spans, words.offsets
    else:
        firsts = where_true(g, is_first)
        word_offsets = g.op("Gather", running_total(g, is_first), offsets)
        path, _ = build.crf_decoding(g, emission, weights, offsets=offsets)
        marginals, _ = build.crf_marginals(g, emission, weights, offsets=offsets)
        of_path = flat(g, g.op("GatherElements", marginals, path, axis=1))
        # Rounding may take a probability just past 1.
        confidences = g.op("Min", g.op("Gather", of_path, firsts), np.float64(1))
        tags = g.op("Gather", flat(g, path), firsts)
        spans = build.tag_spans(
            g,
            tags,
            tagging.labels,
            offsets=word_offsets,
            scheme=tagging.scheme,
            outside=settings.outside,
        )
        results = firsts, tags, confidences, spans, word_offsets
    names = ("firsts", "tags", "confidences", "spans", "word_offsets")
    add_outputs(model, dict(zip(names, results, strict=True)))
    return model
