"""Scores a tagger on labelled texts."""

from __future__ import annotations

import collections
import dataclasses
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ortops._corpus.labelled import Data, Example, LabelledReader, Span
from ortops._graph.load import ModelLike
from ortops._labels.reading import Labels, read_labels
from ortops._tagger import Entity, Tagger
from ortops._tagger.pieces import Text
from ortops._tagger.pipeline import check_settings, size_of
from ortops._tagger.tagger import at_each_bias

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CONTEXT = 40  # Characters to each side of a mistake.


@dataclasses.dataclass(frozen=True)
class Scores:
    """An entity is right if its begin, its end and its type are. A share of nothing is 0."""

    precision: float
    recall: float
    f1: float
    coverage: float  # Of the labelled characters but white space, the share in any entity.
    labelled: int
    found: int


@dataclasses.dataclass(frozen=True)
class Mistake:
    place: str
    kind: str  # "missed" or "wrong"
    type: str
    context: str  # With the entity in brackets.


@dataclasses.dataclass(frozen=True)
class Evaluation(Scores):
    types: dict[str, Scores]
    by_confidence: dict[float, Scores]
    by_recall_bias: dict[float, Scores]
    only_in_model: list[str]
    only_in_data: list[str]
    texts_per_second: float
    characters_per_second: float
    mistakes: list[Mistake] = dataclasses.field(repr=False)


def evaluate(
    model: Tagger | ModelLike,
    data: Data,
    *,
    ignore: Collection[str] = (),
    rename: Mapping[str, str] | None = None,
    labels: Labels | None = None,
    min_confidence: float = 0.0,
    recall_bias: float = 0.0,
    sweep: Sequence[float] = (),
) -> Evaluation:
    """`data` is a file of CoNLL or JSON Lines, or such records as dicts.

    Types match in any letter case, after `rename`. `labels` names tags that are numbers. `sweep`
    has further values of `recall_bias` to score, for which the model does not run again.
    """
    examples = LabelledReader(labels=None if labels is None else read_labels(labels)).read(data)
    tagger = model if isinstance(model, Tagger) else Tagger(model)
    ignored = [ignore] if isinstance(ignore, str) else ignore
    return Exam(examples, ignored, rename or {}).sit(tagger, min_confidence, recall_bias, sweep)


@dataclasses.dataclass(frozen=True)
class Exam:
    examples: Sequence[Example]
    ignored: Collection[str] = ()
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def sit(
        self,
        tagger: Tagger,
        min_confidence: float = 0.0,
        recall_bias: float = 0.0,
        sweep: Sequence[float] = (),
    ) -> Evaluation:
        texts = [each.text for each in self.examples]
        biases = list(dict.fromkeys([recall_bias, *sweep]))
        check_settings(min_confidence, biases)
        start = time.perf_counter()
        found = dict(zip(biases, at_each_bias(tagger, texts, biases), strict=True))
        seconds = time.perf_counter() - start

        name_of = self._namer(tagger.entity_types)

        def marking(bias: float, least: float) -> _Marking:
            spans = [_spans(entities, least) for entities in found[bias]]
            return _Marking(self.examples, spans, name_of)

        main = marking(recall_bias, min_confidence)
        of_model = set(filter(None, map(name_of, tagger.entity_types)))
        of_data = {kind for _, _, _, kind in main.labelled}
        return Evaluation(
            **vars(main.scores()),
            types={kind: main.scores(kind) for kind in sorted(of_model | of_data)},
            by_confidence={least: marking(recall_bias, least).scores() for least in THRESHOLDS},
            by_recall_bias={bias: marking(bias, min_confidence).scores() for bias in sweep},
            only_in_model=sorted(of_model - of_data),
            only_in_data=sorted(of_data - of_model),
            texts_per_second=len(texts) / seconds,
            characters_per_second=sum(map(size_of, texts)) / seconds,
            mistakes=main.mistakes(),
        )

    def scores(self, found: Sequence[Collection[Span]]) -> Scores:
        """Of the entities from any other tagger."""
        return _Marking(self.examples, found, self._namer(())).scores()

    def _namer(self, own_types: Iterable[str]) -> Callable[[str], str | None]:
        """Gives each type one spelling, or None if it is ignored."""
        renamed = {old.casefold(): new for old, new in self.renamed.items()}
        ignored = {kind.casefold() for kind in self.ignored}
        spellings = {kind.casefold(): kind for kind in own_types}

        def name_of(kind: str) -> str | None:
            new = renamed.get(kind.casefold(), kind)
            is_ignored = not ignored.isdisjoint({kind.casefold(), new.casefold()})
            return None if is_ignored else spellings.setdefault(new.casefold(), new)

        return name_of


def _spans(entities: Iterable[Entity], min_confidence: float) -> list[Span]:
    return [(x.begin, x.end, x.type) for x in entities if x.confidence >= min_confidence]


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


class _Marking:
    def __init__(
        self,
        examples: Sequence[Example],
        found: Sequence[Collection[Span]],
        name_of: Callable[[str], str | None],
    ) -> None:
        def named(spans: Iterable[Collection[Span]]) -> set[tuple[int, int, int, str]]:
            return {
                (number, begin, end, name)
                for number, own in enumerate(spans)
                for begin, end, kind in own
                if (name := name_of(kind)) is not None
            }

        self._examples = examples
        self.labelled = named(each.spans for each in examples)
        self.found = named(found)
        # An entity of an ignored type is redacted all the same.
        covered = [{at for begin, end, _ in own for at in range(begin, end)} for own in found]
        self._characters: collections.Counter[str] = collections.Counter()
        self._covered: collections.Counter[str] = collections.Counter()
        for number, begin, end, kind in self.labelled:
            for at in range(begin, end):
                size = len(examples[number].text[at].strip())
                self._characters[kind] += size
                self._covered[kind] += size * (at in covered[number])

    def scores(self, only: str | None = None) -> Scores:
        def counts(kind: str) -> bool:
            return only in (None, kind)

        labelled, found = ({x for x in own if counts(x[3])} for own in (self.labelled, self.found))
        right = len(labelled & found)
        covered, characters = (
            sum(count for kind, count in totals.items() if counts(kind))
            for totals in (self._covered, self._characters)
        )
        return Scores(
            precision=_share(right, len(found)),
            recall=_share(right, len(labelled)),
            f1=_share(2 * right, len(labelled) + len(found)),
            coverage=_share(covered, characters),
            labelled=len(labelled),
            found=len(found),
        )

    def mistakes(self) -> list[Mistake]:
        mistakes = []
        for entity in sorted(self.labelled ^ self.found):
            number, begin, end, kind = entity
            example = self._examples[number]
            how = "missed" if entity in self.labelled else "wrong"
            mistakes.append(
                Mistake(example.place, how, kind, _in_context(example.text, begin, end))
            )
        return mistakes


def _in_context(text: Text, begin: int, end: int) -> str:
    before = text[max(begin - _CONTEXT, 0) : begin]
    after = text[end : end + _CONTEXT]
    if isinstance(text, str):
        return f"{before}[{text[begin:end]}]{after}"
    parts = (
        " ".join(before)[-_CONTEXT:],
        f"[{' '.join(text[begin:end])}]",
        " ".join(after)[:_CONTEXT],
    )
    return " ".join(filter(None, parts))
