"""Finds out from a classifier's own tags how it was trained: which pieces, scheme and window.

What it finds only tunes the decoder. Under any of them, a word that the model is sure of is kept.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ortops._labels.schemes import NO_TYPE, Tagging, TagRole
from ortops._labels.spelling import extensions
from ortops._signature.pieces import PieceKind
from ortops._tagger.feeding import Row, row_of
from ortops._tagger.pieces import Pieces, Splitter
from ortops._tagger.windows import batches_of, usual_window, windows_of

_FEWEST_ENTITIES = 3  # To tell anything by.
_MOST_PIECES = 4096  # Of the sample that are read.
_LONGEST_WINDOW_TRIED = 2048
_USUAL_LIMIT = 512  # A model that takes more was made for long texts.
_CLEAR_GAIN = 0.05  # As a share of the entities' words.


@dataclasses.dataclass(frozen=True)
class _Read:
    pieces: Pieces
    tags: np.ndarray  # The best for each piece.

    @property
    def word_tags(self) -> np.ndarray:
        return self.tags[self.pieces.words[:, 0]]


class Habits:
    def __init__(
        self,
        score: Callable[[list[Row]], np.ndarray],
        splitter: Splitter,
        tagging: Tagging,
        texts: Sequence[str],
        limit: int | None,
    ) -> None:
        """`score` gives rows' scores [B,T,K], and takes at most `limit` pieces in each."""
        self._score = score
        self._splitter = splitter
        self._tagging = tagging
        self._types = np.array(tagging.types)
        self._limit = limit
        self._usual = usual_window(limit)
        parts: list[Pieces] = []
        for pieces in itertools.chain.from_iterable(map(splitter.split, texts)):
            parts.append(pieces)
            if sum(len(each.ids) for each in parts) > _MOST_PIECES:
                break
        self._sample = self._read(parts, self._usual)
        self._joins = extensions(tagging)
        self.entity_count = len(self._openers())
        self.has_evidence = self.entity_count >= _FEWEST_ENTITIES

    def _read(self, texts: list[Pieces], window: int) -> list[_Read]:
        frame = self._splitter.frame
        reads = [_Read(pieces, np.zeros_like(pieces.ids)) for pieces in texts]
        windows = [
            each
            for number, pieces in enumerate(texts)
            for each in windows_of(number, len(pieces.ids), window - frame.size)
        ]
        for batch in batches_of(windows, frame.size, may_pad=True):
            ids = [texts[each.section].ids[each.start : each.stop] for each in batch]
            scores = self._score([row_of(self._splitter, x, np.zeros(len(x), bool)) for x in ids])
            for each, best in zip(batch, scores.argmax(2), strict=True):
                own = np.arange(each.own_start, each.own_stop)
                reads[each.section].tags[own] = best[own - each.start + frame.before]
        return reads

    def _openers(self) -> list[int]:
        """The tags of the entities' first words, where the word before is of another type."""
        openers = []
        for each in self._sample:
            types = self._types[each.word_tags]
            is_opener = (types != NO_TYPE) & (types != np.append(NO_TYPE, types[:-1]))
            openers += each.word_tags[is_opener].tolist()
        return openers

    def types_that_start_with_i(self) -> set[int]:
        """Among those that have a B and an I and nothing else."""
        roles = self._tagging.roles
        counts = collections.Counter((self._types[tag], roles[tag]) for tag in self._openers())
        plain = {TagRole.BEGIN, TagRole.INSIDE}
        return {
            kind
            for kind in range(len(self._tagging.entity_types))
            if {roles[tag] for tag in np.flatnonzero(self._types == kind)} == plain
            and counts[kind, TagRole.INSIDE] > counts[kind, TagRole.BEGIN]
        }

    def is_iob1(self) -> bool:
        """IOB1 and BIO have the same labels, but in IOB1 a B only parts two entities of a type."""
        letters = self._tagging.letters
        used = {letters[tag] for tag in self._openers()}
        has_both = {"B", "I"} <= set(letters) <= {"B", "I", ""}
        return has_both and used == {"I"} and self.has_evidence

    def labels_all_pieces(self, moves: np.ndarray) -> bool:
        """Whether its tags keep to the scheme at least as well on all pieces as on first ones.

        `moves` are those that the scheme allows.
        """
        if self._tagging.continuations:
            return False

        def faults(tags: np.ndarray) -> int:
            inner = int(np.count_nonzero(~moves[2:][tags[:-1], tags[1:]]))
            return inner + (not moves[0, tags[0]]) + (not moves[1, tags[-1]])

        on_first = on_all = long_words = 0
        for each in self._sample:
            is_content = ~np.isin(self._splitter.kinds[each.pieces.ids], PieceKind.blanks())
            on_first += faults(each.word_tags)
            on_all += faults(each.tags[is_content])
            for first, end in each.pieces.words[:, :2]:
                tags = each.tags[first:end][is_content[first:end]]
                if len(tags) > 1 and (self._types[tags] != NO_TYPE).any():
                    long_words += 1
                    on_all += not self._joins[tags[:-1], tags[1:]].all()
        return long_words >= _FEWEST_ENTITIES and on_all <= on_first

    def window(self) -> int:
        """By how much of what it finds in each text alone it finds when they are run together."""
        if not self.has_evidence:
            return self._usual
        best = self._usual
        found = self._share_found(best)
        shorter = best // 2
        if (
            shorter > 2 * self._splitter.frame.size
            and self._share_found(shorter) > found + _CLEAR_GAIN
        ):
            return shorter
        # A longer window costs time, which only a model made for long texts is likely to repay.
        limit = self._limit or _USUAL_LIMIT
        needed = found + (-_CLEAR_GAIN / 2 if limit > _USUAL_LIMIT else _CLEAR_GAIN)
        while 2 * best <= min(limit, _LONGEST_WINDOW_TRIED):
            if needed > 1 or self._share_found(2 * best) < needed:
                break
            best *= 2
        return best

    def _share_found(self, window: int) -> float:
        parts: list[_Read] = []
        for each in itertools.cycle(self._sample):
            if len(parts) >= len(self._sample) and sum(len(x.tags) for x in parts) >= window:
                break
            parts.append(each)
        whole = functools.reduce(Pieces.joined, (each.pieces for each in parts))
        expected = self._types[np.concatenate([each.word_tags for each in parts])]
        found = self._types[self._read([whole], window)[0].word_tags]
        return float(np.mean((found == expected)[expected != NO_TYPE]))
