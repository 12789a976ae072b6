"""The batches that are decoded: random ones, and the scores of real models."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

_PART_OF_SPEECH_SENTENCES = 100


@dataclasses.dataclass
class Problem:
    emission: np.ndarray  # [B,T,K]
    transition: np.ndarray  # [K+2,K]: start scores, stop scores, then moves.
    lengths: np.ndarray  # [B]

    @classmethod
    def random(
        cls, batch: int, steps: int, tags: int, ragged: bool = False, dtype: DTypeLike = np.float32
    ) -> Problem:
        rng = np.random.default_rng(0)
        emission = rng.normal(size=(batch, steps, tags))
        transition = rng.normal(size=(tags + 2, tags))
        lengths = rng.integers(1, steps + 1, batch) if ragged else np.full(batch, steps)
        return cls(emission.astype(dtype), transition.astype(dtype), lengths)

    @classmethod
    def packed(cls, rows: np.ndarray, transition: np.ndarray, lengths: ArrayLike) -> Problem:
        lengths = np.asarray(lengths)
        emission = np.zeros((len(lengths), lengths.max(), rows.shape[1]), rows.dtype)
        problem = cls(emission, transition, lengths)
        problem.emission[problem.mask] = rows
        return problem

    @classmethod
    def recorded(cls, path: Path) -> Problem:
        with np.load(path) as data:
            return cls.packed(data["emission"], data["transition"], np.diff(data["offsets"]))

    @classmethod
    def part_of_speech(cls, sentences: Path) -> Problem:
        """jieba's trained HMM tagger, whose 256 states each emit only some characters."""
        from jieba.posseg import emit_P, start_P, trans_P

        states = sorted(emit_P)
        stop_scores = dict.fromkeys(states, 0)
        tables = [start_P, stop_scores, *(trans_P[state] for state in states)]
        scores = [[table.get(state, -np.inf) for state in states] for table in tables]
        with np.errstate(over="ignore"):  # jieba writes -3.14e100 for -inf.
            transition = np.array(scores, np.float32)

        known = {character for state in states for character in emit_P[state]}
        rows = []
        lengths = []
        for line in sentences.read_text(encoding="utf-8").splitlines()[:_PART_OF_SPEECH_SENTENCES]:
            text = [character for character in json.loads(line)["text"] if character in known]
            lengths.append(len(text))
            for character in text:
                rows.append([emit_P[state].get(character, -np.inf) for state in states])
        return cls.packed(np.array(rows, np.float32), transition, lengths)

    @property
    def tags(self) -> int:
        return self.emission.shape[2]

    @property
    def mask(self) -> np.ndarray:
        return np.arange(self.emission.shape[1]) < self.lengths[:, None]

    @property
    def pairs(self) -> int:
        """How many add+max pairs a plain Viterbi does."""
        return int((self.lengths - 1).sum()) * self.tags**2


def split_transition(transition: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Start scores, stop scores and moves."""
    return transition[0], transition[1], transition[2:]


def shape_name(*sizes: int) -> str:
    return ",".join(map(str, sizes))
