"""The batches that are decoded: random ones, and the scores of real models."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ortops import transitions

SWEEP_BATCHES = [1, 8, 32, 256]
SWEEP_TAGS = [2, 5, 9, 17, 33, 57, 128, 256, 512, 1024]
_SWEEP_PAIRS = 2**26  # Large problems get fewer steps, so that the slowest peer takes seconds.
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


def sweep(
    batches: Sequence[int] = SWEEP_BATCHES, tag_counts: Sequence[int] = SWEEP_TAGS
) -> Iterator[tuple[str, Problem]]:
    for batch, ragged, tags in itertools.product(batches, (False, True), tag_counts):
        if ragged and batch == 1:
            continue
        steps = int(np.clip(_SWEEP_PAIRS // (batch * tags**2), 3, 128))
        title = shape_name(batch, steps, tags) + (", ragged" if ragged else "")
        yield title, Problem.random(batch, steps, tags, ragged)


def structured_problems() -> Iterator[tuple[str, Problem]]:
    """Random scores, where only some moves are allowed, or the others all score alike."""

    def only(allowed: np.ndarray, batch: int, steps: int, outside: float = -np.inf) -> Problem:
        problem = Problem.random(batch, steps, len(allowed))
        problem.transition[2:][~allowed] = outside
        return problem

    def ahead(tags: int) -> np.ndarray:
        return np.arange(tags) - np.arange(tags)[:, None]

    for (tags, width), outside in itertools.product([(360, 11), (1202, 25)], (-np.inf, -20)):
        band = np.abs(ahead(tags)) <= width
        yield f"1,1000,{tags}, band of ±{width}, else {outside}", only(band, 1, 1000, outside)
    blocks = np.tile(np.abs(ahead(601)) <= 25, (2, 2))
    yield "1,1000,1202, four bands of ±25", only(blocks, 1, 1000)
    yield "1,1000,512, left to right", only(np.isin(ahead(512), (0, 1, 2)), 1, 1000)
    for letters in ("BI", "BIES"):
        labels = ["O", *(f"{letter}-{kind}" for kind in range(100) for letter in letters)]
        allowed = np.isfinite(transitions.constrain(None, labels)[2:])
        yield f"32,128,{len(labels)}, O and {letters} of 100 types", only(allowed, 32, 128)


def split_transition(transition: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Start scores, stop scores and moves."""
    return transition[0], transition[1], transition[2:]


def shape_name(*sizes: int) -> str:
    return ",".join(map(str, sizes))
