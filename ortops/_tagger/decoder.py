"""Decodes whole texts, and reads each word's tag and the entities off the paths."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import flat
from ortops._labels.schemes import labels_as_runs, parse_labels
from ortops._passes.extend import add_outputs, new_model
from ortops._signature.metadata import TextSettings
from ortops._tagger.encoder import Opener
from ortops._tagger.pieces import Pieces
from ortops._tagger.results import Tagged


class Scored(NamedTuple):
    """A text's joined windows."""

    pieces: Pieces
    emission: np.ndarray  # For the steps that are decoded.
    steps: np.ndarray  # Their positions among the pieces. A special token's is outside those.

    def word_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The words that have a decoded piece, and the step of the first."""
        words = self.pieces.words
        first = np.searchsorted(self.steps, [word.first_piece for word in words])
        past_last = np.searchsorted(self.steps, [word.end_piece for word in words])
        scored = np.flatnonzero(first < past_last)
        return scored, first[scored]


class Decoder:
    def __init__(
        self, transition: np.ndarray, labels: list[str], settings: TextSettings, open_model: Opener
    ) -> None:
        if len(labels) != transition.shape[1]:
            raise ValueError(f"the model has {transition.shape[1]} tags, but {len(labels)} labels")
        self._labels = labels
        spelt = labels_as_runs(labels, settings.outside) or labels
        self.entity_types = parse_labels(spelt, settings.scheme, settings.outside).entity_types
        self._session = open_model(_model(transition, spelt, settings))

    def decode(self, texts: Sequence[Scored]) -> Iterator[Tagged]:
        offsets = np.cumsum([0, *(len(text.steps) for text in texts)])
        scored, steps = zip(*(text.word_steps() for text in texts), strict=True)
        word_offsets = np.cumsum([0, *map(len, scored)])
        feed = {
            "emission": np.concatenate([text.emission for text in texts]),
            "offsets": offsets,
            "word_steps": np.concatenate(steps) + np.repeat(offsets[:-1], np.diff(word_offsets)),
            "word_offsets": word_offsets,
        }
        tags, confidences, all_spans = self._session.run(None, feed)

        spans: list[list[tuple[int, int, str]]] = [[] for _ in texts]
        for number, first, past_last, entity_type in all_spans.tolist():
            spans[number].append((first, past_last, self.entity_types[entity_type]))
        for number, (begin, end) in enumerate(itertools.pairwise(word_offsets)):
            labels = [self._labels[tag] for tag in tags[begin:end].tolist()]
            pieces = texts[number].pieces
            yield Tagged(pieces, scored[number], labels, confidences[begin:end], spans[number])


def _model(transition: np.ndarray, labels: list[str], settings: TextSettings) -> ir.Model:
    model = new_model()
    g = build.Graph(model)
    emission = g.input("emission", transition.dtype, ["steps", len(labels)])
    offsets = g.input("offsets", np.int64, ["edges"])
    word_steps = g.input("word_steps", np.int64, ["words"])
    word_offsets = g.input("word_offsets", np.int64, ["edges"])

    weights = g.constant(transition)
    path, _ = build.crf_decoding(g, emission, weights, offsets=offsets)
    marginals, _ = build.crf_marginals(g, emission, weights, offsets=offsets)
    of_path = flat(g, g.op("GatherElements", marginals, path, axis=1))
    # Rounding may take a probability just past 1.
    confidences = g.op("Min", g.op("Gather", of_path, word_steps), transition.dtype.type(1))
    tags = g.op("Gather", flat(g, path), word_steps)
    spans = build.tag_spans(
        g, tags, labels, offsets=word_offsets, scheme=settings.scheme, outside=settings.outside
    )
    add_outputs(model, {"tags": tags, "confidences": confidences, "spans": spans})
    return model
