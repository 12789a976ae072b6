"""Tells whether a decoder is Viterbi under a given transition."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ortops._ops.crf import decoding
from ortops._runtime import native
from ortops._verify.compare import path_score

_MOST_MOVES = 4096
_RANDOM_ROWS = 24  # At each spread of the scores.
_STEPS = 9
FORBIDDEN = -1000  # Layers write such numbers for moves that must not happen.


@dataclasses.dataclass(frozen=True)
class RandomScores:
    emission: np.ndarray  # [B,T,K]
    lengths: np.ndarray

    @classmethod
    def for_transition(cls, transition: np.ndarray) -> RandomScores:
        """Random scores weigh the transition's numbers.

        Aimed ones show any one move that is banned.
        """
        random = np.random.default_rng(0)
        tags = transition.shape[1]
        usual = transition[transition > FORBIDDEN]
        spread = max(float(usual.std()), 1e-3) if usual.size else 1.0
        spreads = np.repeat([0.3 * spread, spread, 4 * spread, 1], _RANDOM_ROWS)
        noise = random.normal(size=(len(spreads), _STEPS, tags)) * spreads[:, None, None]
        noise_lengths = 1 + np.arange(len(spreads)) % _STEPS

        # Each tag alone, and then each pair of tags.
        moves = random.permutation(tags * tags)[:_MOST_MOVES]
        firsts = np.concatenate([np.arange(tags), moves // tags])
        seconds = np.concatenate([np.arange(tags), moves % tags])
        aimed = np.zeros((len(firsts), _STEPS, tags), np.float32)
        aimed[:, :2] = random.normal(size=(len(firsts), 2, tags))
        rows = np.arange(len(firsts))
        aimed[rows, 0, firsts] = aimed[rows, 1, seconds] = 20 + 20 * spread
        aimed_lengths = np.where(rows < tags, 1, 2)
        return cls(
            np.concatenate([noise.astype(np.float32), aimed]),
            np.concatenate([noise_lengths, aimed_lengths]),
        )

    def difference(
        self,
        paths: Sequence[Sequence[int]],
        transition: np.ndarray,
        *,
        may_forbid_more: bool = False,
    ) -> str | None:
        """How the decoder's paths differ from ours, other than at a near-tie.

        With `may_forbid_more`, a path that the transition rules out is not held against it.
        """
        inputs = [self.emission, transition.astype(np.float32), self.lengths.astype(np.int64)]
        best, scores = native.run(decoding.OP, inputs, {})
        for row, theirs in enumerate(paths):
            ours = best[row, : self.lengths[row]].tolist()
            if ours == list(theirs) or scores[row] < FORBIDDEN:  # No path is meant to be taken.
                continue
            our_score = path_score(self.emission[row], transition, ours)
            their_score = path_score(self.emission[row], transition, theirs)
            if may_forbid_more and their_score < FORBIDDEN:
                continue
            if their_score < our_score - 1e-5 * (1 + abs(our_score)):
                return f"on random scores it gave {list(theirs)} where ours gave {ours}"
        return None
