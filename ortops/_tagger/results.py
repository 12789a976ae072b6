"""What the Tagger finds."""

from __future__ import annotations

import dataclasses

import numpy as np

from ortops._tagger.pieces import Pieces


@dataclasses.dataclass(frozen=True, slots=True)
class Entity:
    """`begin` and `end` index the caller's string, or list of words."""

    text: str
    type: str
    begin: int
    end: int
    confidence: float  # The lowest among its words.


@dataclasses.dataclass(frozen=True, slots=True)
class Word:
    """`begin` and `end` index the caller's string, or list of words."""

    text: str
    label: str
    begin: int
    end: int
    confidence: float  # The probability of that label, over all the text's taggings.


@dataclasses.dataclass(frozen=True)
class Tagged:
    """One text. The arrays have an entry for each word that the model has scored."""

    pieces: Pieces
    scored: np.ndarray  # Those words' numbers.
    labels: list[str]
    confidences: np.ndarray
    spans: list[tuple[int, int, str]]  # From one scored word to before another, and the type.

    def entities(self) -> list[Entity]:
        found = []
        for first, past_last, entity_type in self.spans:
            begin = self.pieces.words[self.scored[first]].begin
            end = self.pieces.words[self.scored[past_last - 1]].end
            confidence = float(self.confidences[first:past_last].min())
            found.append(Entity(self.pieces.cut(begin, end), entity_type, begin, end, confidence))
        return found

    def words(self) -> list[Word]:
        """One that the model never saw, such as an empty one, is outside with confidence 0."""
        results = zip(self.labels, self.confidences.tolist(), strict=True)
        by_number = dict(zip(self.scored.tolist(), results, strict=True))
        found = []
        for number, word in enumerate(self.pieces.words):
            label, confidence = by_number.get(number, ("O", 0.0))
            text = self.pieces.cut(word.begin, word.end)
            found.append(Word(text, label, word.begin, word.end, confidence))
        return found
