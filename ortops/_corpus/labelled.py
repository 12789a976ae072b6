"""Reads texts with their right entities."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ortops._corpus import conll, named_format, plain_format
from ortops._corpus.json_lines import json_records
from ortops._corpus.lines import Lines, opened
from ortops._corpus.records import listed, place_of, places_of
from ortops._graph.walk import blaming
from ortops._labels.schemes import NO_TYPE, TagRole, labels_as_runs, misfits, parse_labels
from ortops._tagger.pieces import Text

Span = tuple[int, int, str]  # Its begin and end index the text: characters, or words.
Data = str | os.PathLike | Iterable[Mapping[str, Any]]

_CHUNK_TYPES = {"NP", "VP"}  # CoNLL-2003 has a column of phrases before that of its entities.
_TAGS = ("ner_tags", "tags", "labels")
_TOKENS = "tokens"


class Example(NamedTuple):
    place: str  # For messages.
    text: Text
    spans: frozenset[Span]


class _Tagged(NamedTuple):
    """Its spans depend on how all the file's labels are spelt."""

    place: str
    words: list[str]
    labels: list[str]


@dataclasses.dataclass(frozen=True)
class LabelledReader:
    field: str = "text"
    labels: Sequence[str] | None = None  # The names of tags that are numbers.
    column: int | None = None  # Of CoNLL's labels, from 1.
    encoding: str | None = None

    def read(self, data: Data) -> list[Example]:
        if isinstance(data, str | os.PathLike):
            with contextlib.closing(opened(Path(data), self.encoding)) as lines:
                items = self._of_file(Path(data), lines)
        else:
            items = [self._of_record(f"data[{at}]", each) for at, each in enumerate(data)]
        if not items:
            raise ValueError("the data holds no texts")
        return _with_spans(items)

    def _of_file(self, path: Path, lines: Lines) -> list[Example | _Tagged]:
        kind = plain_format(lines, self.field) or named_format(path, lines) or "conll"
        if kind in ("conll", "tsv"):
            return self._of_conll(lines)
        if kind != "jsonl":
            raise ValueError(f"{lines.name} is a table, but labelled data is CoNLL or JSON Lines")
        return [
            self._of_record(f"{lines.name}, line {record.line}", record.fields)
            for record in json_records(lines, [self.field, _TOKENS])
            if record.fields is not None
        ]

    def _of_conll(self, lines: Lines) -> list[Example | _Tagged]:
        records = list(conll.sentence_records(lines))
        sentences = [record.fields[conll.COLUMNS] for record in records if record.fields]
        if not sentences:
            return []
        with blaming(lines.name):
            column = self._label_column([row for rows in sentences for row in rows])
        return [
            _Tagged(
                f"{lines.name}, line {record.line}",
                list(record.text),
                [self._label(row[column], lines.name) for row in rows],
            )
            for record, rows in zip(records, sentences, strict=True)
        ]

    def _label_column(self, rows: list[list[str]]) -> int:
        width = len(rows[0])
        if self.column is not None:
            if not 1 <= self.column <= width:
                raise ValueError(f"there is no column {self.column}, since it has {width}")
            return self.column - 1
        columns = {at: {row[at][2:] for row in rows} for at in conll.label_columns(rows)}
        of_entities = [at for at, types in columns.items() if types.isdisjoint(_CHUNK_TYPES)]
        filled = [at for at in of_entities if columns[at] != {""}] or of_entities[-1:]
        if len(filled) > 1:
            numbers = " and ".join(str(at + 1) for at in filled)
            raise ValueError(f"the columns {numbers} hold labels; choose one with --column")
        has_bare_labels = width > 1 and any(row[-1] in ("O", "0") for row in rows)
        if not filled and not has_bare_labels:
            raise ValueError("no column holds labels such as O and B-PER; name one with --column")
        return filled[0] if filled else width - 1

    def _label(self, tag: object, place: str) -> str:
        if isinstance(tag, str) and not tag.isdecimal():
            return tag
        if self.labels is None:
            raise ValueError(
                f"{place} has the tag {tag!r}. Give the data's own labels, in the order of their "
                "numbers, as labels= (--labels); the model's order may be another"
            )
        if not str(tag).isdecimal() or int(str(tag)) >= len(self.labels):
            raise ValueError(
                f"{place} has the tag {tag!r}, but there are {len(self.labels)} labels"
            )
        return self.labels[int(str(tag))]

    def _of_record(self, place: str, fields: Mapping[str, Any]) -> Example | _Tagged:
        if not isinstance(fields, Mapping):
            raise TypeError(f"{place} has type {type(fields).__name__}, but must be a dict")
        names = list(fields)

        def value(*choices: str) -> Any:
            is_there = any(places_of(choice, names) for choice in choices)
            with blaming(place):
                return fields[names[place_of(choices, names)]] if is_there else None

        text = value(self.field, _TOKENS)
        entities = value("entities")
        if isinstance(text, str | list) and isinstance(entities, list):
            return Example(place, text, frozenset(_span(each, text, place) for each in entities))
        words = value(_TOKENS, self.field)
        tags = value(*_TAGS)
        if not isinstance(words, list) or not isinstance(tags, list):
            raise ValueError(
                f"{place} has {listed(x for x in names if fields[x] is not None)}, but needs "
                f"{self.field!r} with a list of 'entities', "
                "or lists of 'tokens' and 'ner_tags'"
            )
        if len(words) != len(tags):
            raise ValueError(f"{place} has {len(words)} tokens, but {len(tags)} tags")
        return _Tagged(place, words, [self._label(tag, place) for tag in tags])


def _span(entity: Any, text: Text, place: str) -> Span:
    parts = entity
    if isinstance(entity, Mapping):
        kind = entity.get("type", entity.get("label"))
        parts = entity.get("begin", entity.get("start")), entity.get("end"), kind
    if not isinstance(parts, list | tuple) or list(map(type, parts)) != [int, int, str]:
        raise ValueError(f"{place} has the entity {entity}, but needs a begin, an end and a type")
    begin, end, kind = parts
    if not 0 <= begin < end <= len(text):
        raise ValueError(
            f"{place} has the entity {entity}, but needs 0 <= begin < end <= {len(text)}"
        )
    spelt = text[begin:end] if isinstance(text, str) else " ".join(text[begin:end])
    if isinstance(entity, Mapping) and entity.get("text", spelt) != spelt:
        raise ValueError(f"{place} has the entity {entity}, but there its text has {spelt!r}")
    return begin, end, kind


def _with_spans(items: Sequence[Example | _Tagged]) -> list[Example]:
    """Labels are read as conlleval and seqeval read them: an I with no B before it opens one."""
    tagged = [item for item in items if isinstance(item, _Tagged)]
    labels = list(dict.fromkeys(label for item in tagged for label in item.labels))
    spelt = labels_as_runs(labels) or labels
    for label in [*misfits(spelt), *(each for each in labels if "=" in each)]:
        place = next(item.place for item in tagged if label in item.labels)
        raise ValueError(
            f"{place} starts a sentence with the label {label!r}, which fits no scheme"
        )
    tagging = parse_labels(spelt)
    meanings = dict(zip(labels, zip(tagging.roles, tagging.types, strict=True), strict=True))

    def spans(item: _Tagged) -> frozenset[Span]:
        found: list[Span] = []
        open_type = NO_TYPE
        for at, (role, kind) in enumerate(meanings[label] for label in item.labels):
            goes_on = role in (TagRole.INSIDE, TagRole.END) and kind == open_type
            if kind != NO_TYPE:
                found.append(
                    (found.pop()[0] if goes_on else at, at + 1, tagging.entity_types[kind])
                )
            open_type = kind if role in (TagRole.BEGIN, TagRole.INSIDE) else NO_TYPE
        return frozenset(found)

    return [x if isinstance(x, Example) else Example(x.place, x.words, spans(x)) for x in items]
