"""Writes the nodes that take a plain classifier's scores for pieces to tags for words.

An exported file and the Tagger both run these nodes, so they find the same entities:

1. Viterbi finds the best tags that keep to the scheme, for the words or for all the pieces.
2. A step that it leaves outside gets its best entity tag back, if the classifier gives one type
   of entity a probability over 0.5.
3. Each word joins the entity of its first piece that has one, and the tags are spelt again.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    cast,
    column,
    flat,
    join,
    part,
    reduce,
    repeated,
    running_total,
    where_true,
)
from ortops._graph.writer import Tensor, Writer, as_value
from ortops._labels.schemes import NO_TYPE, Tagging
from ortops._labels.spelling import extensions, spellings
from ortops._ops.building import write_op
from ortops._ops.crf import tag_spans
from ortops._ops.crf.decoding import crf_decoding
from ortops._ops.crf.marginals import crf_marginals
from ortops._ops.spec import BOOL, INT64
from ortops._signature.pieces import PieceKind

LIKELY = 0.5


@dataclasses.dataclass(frozen=True)
class Rules:
    tagging: Tagging
    transition: np.ndarray  # The constraints.
    tokens: str  # "first" or "all": the pieces that the model labels.
    adds_letters: bool = True  # Whether the chances of B-PER, I-PER and the like add up.


class Words(NamedTuple):
    """The first five have an entry for each word."""

    firsts: ir.Value  # Its first piece.
    ends: ir.Value  # After its last piece that is not blank.
    tags: ir.Value
    confidences: ir.Value
    marginals: ir.Value
    offsets: ir.Value  # Of each sequence's words.
    spans: ir.Value  # In words.
    score: ir.Value
    log_partition: ir.Value


def _previous(g: Writer, x: ir.Value, first: Tensor) -> ir.Value:
    return part(g, join(g, first, x), 0, -1)


def _is_start(g: Writer, offsets: ir.Value) -> ir.Value:
    """Flags for the steps at which a sequence starts, and one more for the end of all."""
    size = g.op("Add", part(g, offsets, -1), 1)
    ones = repeated(g, 1, g.op("Shape", offsets))
    return cast(g, g.op("ScatterElements", repeated(g, 0, size), offsets, ones), BOOL)


class _Grouping:
    """Each word's pieces, from `firsts` up to `limits`."""

    def __init__(self, g: Writer, is_first: ir.Value, offsets: ir.Value) -> None:
        self._g = g
        self.firsts = where_true(g, is_first)
        self.offsets = g.op("Gather", running_total(g, is_first), offsets)
        is_edge = g.op("Or", join(g, is_first, False), _is_start(g, offsets))
        self._limits = self._next(is_edge, g.op("Add", self.firsts, 1))

    def _next(self, flags: ir.Value, start: ir.Value) -> ir.Value:
        g = self._g
        places = join(g, where_true(g, flags), g.op("Shape", flags))
        return g.op("Gather", places, g.op("Gather", running_total(g, flags), start))

    def first(self, flags: ir.Value, otherwise: ir.Value) -> ir.Value:
        """Each word's first piece with the flag."""
        found = self._next(flags, self.firsts)
        return self._g.op("Where", self._g.op("Less", found, self._limits), found, otherwise)

    def last(self, flags: ir.Value) -> ir.Value:
        """Its last such piece, or else its first piece."""
        g = self._g
        places = join(g, -1, where_true(g, flags))
        found = g.op("Gather", places, g.op("Gather", running_total(g, flags), self._limits))
        return g.op("Max", found, self.firsts)


class _Steps:
    """Decodes sequences of steps, and restores those that the constraints drop."""

    def __init__(self, g: Writer, scores: ir.Value, offsets: ir.Value, rules: Rules) -> None:
        assert scores.dtype is not None
        tagging = rules.tagging
        transition = as_value(g, rules.transition, scores.dtype)
        path, self.score = crf_decoding(g, scores, transition, offsets=offsets)
        self.marginals, self.log_partition = crf_marginals(g, scores, transition, offsets=offsets)
        decoded = flat(g, path)

        chances = _entity_chances(g, scores, rules)
        is_outside = g.op("Equal", g.op("Gather", tagging.types, decoded), NO_TYPE)
        is_restored = g.op("And", is_outside, _is_likely(g, chances))
        is_of_likely_type = g.op("Greater", chances, as_value(g, LIKELY, scores.dtype))
        candidates = g.op("Mul", _own_chances(g, scores), cast(g, is_of_likely_type, scores.dtype))
        best = g.op("ArgMax", candidates, axis=1, keepdims=0)
        self.tags = g.op("Where", is_restored, best, decoded)
        sureness = g.op("Where", column(g, is_restored), chances, self.marginals)
        confidences = flat(g, g.op("GatherElements", sureness, column(g, self.tags), axis=1))
        # Rounding may take a probability just past 1.
        self.confidences = g.op("Min", confidences, as_value(g, 1, scores.dtype))

        pairs = g.op("Add", g.op("Mul", _previous(g, self.tags, 0), len(tagging.labels)), self.tags)
        is_apart = g.op("Gather", ~extensions(tagging).ravel(), pairs)
        self.opens = g.op("Or", is_apart, part(g, _is_start(g, offsets), 0, -1))


def _own_chances(g: Writer, scores: ir.Value) -> ir.Value:
    return g.op("Softmax", scores, axis=1)


def _entity_chances(g: Writer, scores: ir.Value, rules: Rules) -> ir.Value:
    """For each tag, the classifier's probability for its type, under any letter. 0 outside."""
    types = np.array(rules.tagging.types)
    is_of_type = np.equal.outer(types, np.arange(max(types.max(), 0) + 1))
    if not rules.adds_letters:
        is_of_type = np.diag(types != NO_TYPE)
    by_type = g.op("MatMul", _own_chances(g, scores), as_value(g, is_of_type, scores.dtype))
    return g.op("MatMul", by_type, as_value(g, is_of_type.T, scores.dtype))


def _is_likely(g: Writer, chances: ir.Value) -> ir.Value:
    return g.op("Greater", reduce(g, "Max", chances, 1), as_value(g, LIKELY, chances.dtype))


def decode_words(
    g: Writer,
    scores: ir.Value,
    kinds: ir.Value,
    is_first: ir.Value,
    offsets: ir.Value,
    rules: Rules,
) -> Words:
    """The inputs have a row for each piece, without special tokens. `kinds` holds `PieceKind`s."""
    tagging = rules.tagging
    kind_table = np.arange(len(PieceKind))
    is_content = g.op("Gather", ~np.isin(kind_table, PieceKind.blanks()), kinds)
    if tagging.continuations:
        # A word that the model labels X is part of the word before it.
        is_x = np.isin(np.arange(len(tagging.labels)), tagging.continuations)
        best = g.op("ArgMax", scores, axis=1, keepdims=0)
        is_first = g.op("And", is_first, g.op("Gather", ~is_x, best))
        scores = g.op("Add", scores, as_value(g, np.where(is_x, -np.inf, 0), scores.dtype))
    words = _Grouping(g, is_first, offsets)

    if rules.tokens == "first" or tagging.continuations:
        hands_on = g.op("Gather", np.isin(kind_table, PieceKind.handing_on()), kinds)
        may_stand_in = g.op("And", _previous(g, hands_on, False), is_content)
        is_candidate = g.op("Or", is_first, may_stand_in)
        # Of these, the model was trained on one. It is the one that names an entity, or is sure.
        place = words.firsts
        for chances in (_own_chances(g, scores), _entity_chances(g, scores, rules)):
            place = words.first(g.op("And", is_candidate, _is_likely(g, chances)), place)
        chosen = g.op("Gather", scores, place)
        steps = _Steps(g, chosen, words.offsets, rules)
        results = [steps.tags, steps.confidences, steps.marginals]
        opens = steps.opens
    else:
        steps = _Steps(g, scores, offsets, rules)
        in_entity = g.op("Gather", np.not_equal(tagging.types, NO_TYPE), steps.tags)
        speaks = g.op("And", in_entity, is_content)
        picked = words.first(speaks, words.first(is_content, words.firsts))
        results = [
            g.op("Gather", x, picked) for x in (steps.tags, steps.confidences, steps.marginals)
        ]
        numbers = g.op("CumSum", cast(g, steps.opens, INT64), 0)
        of_word_before = _previous(g, g.op("Gather", numbers, words.last(speaks)), -1)
        opens = g.op("Not", g.op("Equal", g.op("Gather", numbers, picked), of_word_before))

    tags, confidences, marginals = results
    tags = _spelt(g, tags, opens, words.offsets, tagging)
    bounds = [None, words.offsets]
    (spans,) = write_op(g, tag_spans.OP, [tags, *bounds], roles=tagging.roles, types=tagging.types)
    ends = g.op("Add", words.last(is_content), 1)
    totals = steps.score, steps.log_partition
    return Words(words.firsts, ends, tags, confidences, marginals, words.offsets, spans, *totals)


def _spelt(
    g: Writer, tags: ir.Value, opens: ir.Value, offsets: ir.Value, tagging: Tagging
) -> ir.Value:
    types = g.op("Gather", tagging.types, tags)
    has_word_before = g.op("Not", part(g, _is_start(g, offsets), 0, -1))
    follows = g.op("And", g.op("Equal", types, _previous(g, types, NO_TYPE)), has_word_before)
    opens = g.op("Or", opens, g.op("Not", follows))
    closes = part(g, join(g, opens, True), 1)
    index = tags
    for flags in (opens, closes, follows):
        index = g.op("Add", g.op("Mul", index, 2), cast(g, flags, INT64))
    return g.op("Gather", spellings(tagging).ravel(), index)
