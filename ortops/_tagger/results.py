"""What the Tagger finds."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

import numpy as np

from ortops._labels.schemes import NO_TYPE, Tagging
from ortops._tagger.pieces import Text

UNSCORED = -1  # As a tag.
# A word. It `opens` an entity, or else is in none or in that of the word before it.
FOUND = np.dtype(
    [
        ("begin", "i4"),
        ("end", "i4"),
        ("tag", "i4"),
        ("type", "i4"),
        ("confidence", "f4"),
        ("opens", "?"),
    ]
)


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


def _checked(entity: object) -> Entity:
    if not isinstance(entity, Entity):
        raise TypeError(f"redact takes one text's Entity objects, not a {type(entity).__name__}")
    return entity


def redact(text: str, entities: Iterable[Entity]) -> str:
    """With `[TYPE]` in place of each entity, and all else as it was."""
    parts = []
    done = 0
    for entity in sorted(map(_checked, entities), key=lambda each: each.begin):
        if text[entity.begin : entity.end] != entity.text:
            raise ValueError(
                f"the text does not have an entity's text from {entity.begin} to {entity.end}; "
                "give the string that was tagged"
            )
        parts += [text[done : entity.begin], f"[{entity.type}]"]
        done = max(done, entity.end)
    return "".join(parts) + text[done:]


@dataclasses.dataclass(frozen=True)
class Tagged:
    """One text, with all its words or only those in entities."""

    text: Text
    found: np.ndarray  # Of `FOUND`.
    tagging: Tagging
    labels: list[str]  # As the model has them.

    def entities(self) -> list[Entity]:
        inside = self.found[self.found["type"] != NO_TYPE]
        firsts = np.flatnonzero(inside["opens"])
        lasts = np.append(firsts[1:], len(inside))[: len(firsts)] - 1
        scored = np.where(inside["tag"] == UNSCORED, 1, inside["confidence"])
        fields = (
            inside["type"][firsts],
            inside["begin"][firsts],
            inside["end"][lasts],
            np.minimum.reduceat(scored, firsts),
        )
        return [
            Entity(self.cut(begin, end), self.tagging.entity_types[kind], begin, end, confidence)
            for kind, begin, end, confidence in zip(*(x.tolist() for x in fields), strict=True)
        ]

    def confident(self, least: float) -> Tagged:
        """The words of less confident entities become outside."""
        if not least:
            return self
        is_doubtful = np.array([each.confidence < least for each in self.entities()], bool)
        inside = np.flatnonzero(self.found["type"] != NO_TYPE)
        dropped = inside[is_doubtful[self.found["opens"][inside].cumsum() - 1]]
        found = self.found.copy()
        found["type"][dropped] = NO_TYPE
        found["tag"][dropped] = UNSCORED
        found["confidence"][dropped] = 0
        return dataclasses.replace(self, found=found)

    def words(self) -> list[Word]:
        """One that the model never saw, such as an empty one, is outside with confidence 0."""
        labels = dict(enumerate(self.labels)) | {UNSCORED: "O"}
        return [
            Word(self.cut(begin, end), labels[tag], begin, end, confidence)
            for begin, end, tag, confidence in self.found[
                ["begin", "end", "tag", "confidence"]
            ].tolist()
        ]

    def cut(self, begin: int, end: int) -> str:
        part = self.text[begin:end]
        return part if isinstance(part, str) else " ".join(part)
