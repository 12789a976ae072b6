"""The public class."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import NoReturn

import onnxruntime

from ortops._graph.load import ModelLike
from ortops._tagger.pieces import Text
from ortops._tagger.pipeline import MAX_CHARACTERS, Pipeline, size_of
from ortops._tagger.results import Entity, Word


class Tagger:
    """Finds entities in texts of any length, with a model that holds its tokenizer and labels.

    Threads may share one. `window` is the most pieces that the model sees at once, with its
    special tokens; left out, the file says. `sess_options` and `backend` are those of
    `ortops.session`.
    """

    def __init__(
        self,
        model: ModelLike,
        sess_options: onnxruntime.SessionOptions | None = None,
        *,
        window: int | None = None,
        backend: str = "native",
    ) -> None:
        self._pipeline = Pipeline(model, sess_options, window, backend)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Tagger holds an ONNX Runtime session, which cannot be pickled or copied. Share it "
            "among threads, or open one in each process, as in a pool's initializer"
        )

    @property
    def labels(self) -> list[str]:
        return list(self._pipeline.labels)

    @property
    def entity_types(self) -> list[str]:
        return list(self._pipeline.entity_types)

    def tag(self, texts: Iterable[Text]) -> list[list[Entity]]:
        """Each text's entities. A text is a string, or a list of words."""
        self._pipeline.require_entities()
        return [tagged.entities() for tagged in self._pipeline.run(_checked(texts))]

    def words(self, texts: Iterable[Text]) -> list[list[Word]]:
        """Each text's words, with their labels."""
        return [tagged.words() for tagged in self._pipeline.run(_checked(texts), all_words=True)]


def _checked(texts: Iterable[Text]) -> list[Text]:
    """All of them, before any long work."""
    if isinstance(texts, str):
        raise TypeError("texts is one string, but must be a list of them: pass [text]")
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise TypeError(f"texts has type {type(texts).__name__}, but must be a list of strings")
    checked = []
    for number, given in enumerate(texts):
        text = _as_text(given, f"texts[{number}]")
        if size_of(text) > MAX_CHARACTERS:
            raise ValueError(
                f"texts[{number}] has {size_of(text):,} characters, but the limit is "
                f"{MAX_CHARACTERS:,}; split it, for example at paragraphs"
            )
        checked.append(text)
    return checked


def _as_text(given: object, name: str) -> Text:
    if isinstance(given, str):
        return given
    if isinstance(given, bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise TypeError(
            f"{name} has type {type(given).__name__}, but must be a string or a list of words"
        )
    words = list(given)
    for at, word in enumerate(words):
        if not isinstance(word, str):
            raise TypeError(f"{name}[{at}] has type {type(word).__name__}, but must be a string")
    return words
