"""The public class."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NoReturn

import onnxruntime

from ortops._graph.load import ModelLike
from ortops._tagger.pieces import Text
from ortops._tagger.pipeline import MAX_CHARACTERS, Pipeline, check_settings, size_of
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

    def tag(
        self, texts: Iterable[Text], *, min_confidence: float = 0.0, recall_bias: float = 0.0
    ) -> list[list[Entity]]:
        """Each text's entities. A text is a string, or a list of words.

        `recall_bias` is added to the scores of entities' tags before decoding, so over 0 it finds
        more. Entities whose confidence is under `min_confidence` are left out.
        """
        checked = list(_checked(texts))  # All of them, before any long work.
        return list(self.stream(checked, min_confidence=min_confidence, recall_bias=recall_bias))

    def stream(
        self, texts: Iterable[Text], *, min_confidence: float = 0.0, recall_bias: float = 0.0
    ) -> Iterator[list[Entity]]:
        """As `tag`, but it reads only about 16,000 pieces ahead of its results.

        An error in `texts` is raised after the results of those before it.
        """
        check_settings(min_confidence, [recall_bias])
        self._pipeline.require_entities()
        checked = _checked(texts)
        errors: list[Exception] = []

        def up_to_an_error() -> Iterator[Text]:
            try:
                yield from checked
            except Exception as error:  # It is raised below.
                errors.append(error)

        def results() -> Iterator[list[Entity]]:
            for tagged in self._pipeline.run(up_to_an_error(), recall_bias=recall_bias):
                yield tagged.confident(min_confidence).entities()
            if errors:
                raise errors[0]

        return results()

    def words(self, texts: Iterable[Text], *, recall_bias: float = 0.0) -> list[list[Word]]:
        """Each text's words, with their labels."""
        check_settings(0, [recall_bias])
        results = self._pipeline.run(list(_checked(texts)), all_words=True, recall_bias=recall_bias)
        return [tagged.words() for tagged in results]


def at_each_bias(
    tagger: Tagger, texts: Iterable[Text], biases: Sequence[float]
) -> list[list[list[Entity]]]:
    """What `tag` gives with each, for one run of the model."""
    pipeline = tagger._pipeline  # noqa: SLF001
    pipeline.require_entities()
    found: list[list[list[Entity]]] = [[] for _ in biases]
    for number, tagged in pipeline.sweep(list(_checked(texts)), biases):
        found[number].append(tagged.entities())
    return found


def _checked(texts: Iterable[Text]) -> Iterator[Text]:
    if isinstance(texts, str):
        raise TypeError("texts is one string, but must be a list of them: pass [text]")
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable):
        raise TypeError(f"texts has type {type(texts).__name__}, but must be a list of strings")
    return (_within_limit(given, f"texts[{number}]") for number, given in enumerate(texts))


def _within_limit(given: object, name: str) -> Text:
    text = _as_text(given, name)
    if size_of(text) > MAX_CHARACTERS:
        raise ValueError(
            f"{name} has {size_of(text):,} characters, but the limit is "
            f"{MAX_CHARACTERS:,}; split it, for example at paragraphs"
        )
    return text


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
