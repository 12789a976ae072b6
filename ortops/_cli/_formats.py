"""How `ortops tag` writes one text's result."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Callable, Container
from typing import NamedTuple

from ortops._cli._common import escaped
from ortops._corpus.records import Record
from ortops._tagger.results import Tagged, redact

_COLOURS = (33, 36, 32, 35, 34, 31)
_DIGITS = 4


class Answer(NamedTuple):
    record: Record
    tagged: Tagged
    file: str
    is_one_of_several: bool

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.record.line},"


def _unused(name: str, taken: Container[str]) -> str:
    return _unused(f"ortops_{name}", taken) if name in taken else name


def _json_line(answer: Answer) -> str:
    record = answer.record
    source = {"file": answer.file, "line": record.line} if answer.is_one_of_several else {}
    entities = [
        dataclasses.asdict(entity) | {"confidence": round(entity.confidence, _DIGITS)}
        for entity in answer.tagged.entities()
    ]
    if record.as_json is None:
        line = json.dumps([entity | source for entity in entities], ensure_ascii=False)
    else:
        added = source | {"entities": entities}
        added = {_unused(name, record.fields or ()): value for name, value in added.items()}
        members = json.dumps(added, ensure_ascii=False).removeprefix("{")
        line = f"{record.as_json.removesuffix('}')}, {members}"
    return escaped(line, keep="\t") + "\n"  # JSON has a real tab only outside its strings.


def _redacted(answer: Answer) -> str:
    record = answer.record
    text = record.text
    if not isinstance(text, str):
        raise ValueError(f"{answer.place} holds a list of words, but redact needs a string")
    for name, value in (record.fields or {}).items():
        is_own_output = name.endswith("entities") and isinstance(value, list)
        if is_own_output and any(isinstance(each, dict) and "text" in each for each in value):
            raise ValueError(
                f"{answer.place} spells out its names in {name!r}; remove that field first"
            )
    entities = answer.tagged.entities()
    if not isinstance(answer.tagged.text, str):
        words = [match.span() for match in re.finditer(r"\S+", text)]
        spans = [(words[each.begin][0], words[each.end - 1][1]) for each in entities]
        entities = [
            dataclasses.replace(each, text=text[begin:end], begin=begin, end=end)
            for each, (begin, end) in zip(entities, spans, strict=True)
        ]
    return record.before + record.spell(redact(text, entities)) + record.after


def _conll(answer: Answer) -> str:
    words = answer.tagged.words()
    return "".join(f"{escaped(word.text)}\t{escaped(word.label)}\n" for word in words) + "\n"


def _highlighted(answer: Answer) -> str:
    tagged = answer.tagged
    types = tagged.tagging.entity_types

    def shown(begin: int, end: int) -> str:
        return escaped(tagged.cut(begin, end).replace("\r\n", "\n"), keep="\t\n")

    parts = []
    done = 0
    for entity in tagged.entities():
        marked = f"[{shown(entity.begin, entity.end)} {escaped(entity.type)}]"
        if not os.environ.get("NO_COLOR"):
            colour = _COLOURS[types.index(entity.type) % len(_COLOURS)]
            marked = f"\x1b[1;{colour}m{marked}\x1b[0m"
        parts += [shown(done, entity.begin), marked]
        done = entity.end
    parts.append(shown(done, len(tagged.text)))
    between = "" if isinstance(tagged.text, str) else " "
    source = escaped(f"{answer.file}:{answer.record.line}: ") if answer.is_one_of_several else ""
    return source + between.join(filter(None, parts)) + "\n"


FORMATS: dict[str, Callable[[Answer], str]] = {
    "jsonl": _json_line,
    "redact": _redacted,
    "conll": _conll,
    "highlight": _highlighted,
}
