"""Joins the words of a text's sections, and ends entities where the text's layout does."""

from __future__ import annotations

import numpy as np

from ortops._labels.schemes import NO_TYPE, Tagging
from ortops._labels.spelling import spellings
from ortops._tagger.pieces import Text
from ortops._tagger.results import FOUND, UNSCORED
from ortops._tagger.words import parts_entities


class Gatherer:
    """For one text after another."""

    def __init__(self, tagging: Tagging, *, all_words: bool) -> None:
        self._all_words = all_words
        self._spellings = spellings(tagging) if all_words else None
        self._continuations = tagging.continuations
        self._parts: list[np.ndarray] = []
        self._last_type = NO_TYPE

    def add(self, words: np.ndarray) -> None:
        if len(words):
            words["opens"][0] |= words["type"][0] not in (NO_TYPE, self._last_type)
            self._last_type = words["type"][-1]
        self._parts.append(words.copy() if self._all_words else words[words["type"] != NO_TYPE])

    def finish(self, text: Text) -> np.ndarray:
        found = (
            self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts, dtype=FOUND)
        )
        self._parts = []
        self._last_type = NO_TYPE
        if isinstance(text, str):
            goes_on = (found["type"] != NO_TYPE) & ~found["opens"]
            for at in np.flatnonzero(goes_on).tolist():
                if parts_entities(text[found["end"][at - 1] : found["begin"][at]]):
                    found["opens"][at] = True
                    self._spell_again(found, at - 1)
                    self._spell_again(found, at)
        return found

    def _spell_again(self, found: np.ndarray, at: int) -> None:
        word = found[at]
        if self._spellings is None or word["tag"] in (UNSCORED, *self._continuations):
            return
        later = found[at + 1 : at + 2]
        closes = not ((later["type"] == word["type"]) & ~later["opens"]).any()
        follows = at > 0 and found["type"][at - 1] == word["type"]
        word["tag"] = self._spellings[word["tag"], int(word["opens"]), int(closes), int(follows)]
