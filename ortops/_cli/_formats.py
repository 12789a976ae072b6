"""How `ortops tag` writes one text's result."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Sequence

from ortops._cli._common import escaped
from ortops._tagger.results import Tagged

_COLOURS = (33, 36, 32, 35, 34, 31)
_DIGITS = 4

Format = Callable[[Tagged, Sequence[str]], str]  # Takes the model's entity types too.


def _json_line(tagged: Tagged, types: Sequence[str]) -> str:
    entities = [
        dataclasses.asdict(entity) | {"confidence": round(entity.confidence, _DIGITS)}
        for entity in tagged.entities()
    ]
    return escaped(json.dumps(entities, ensure_ascii=False))


def _conll(tagged: Tagged, types: Sequence[str]) -> str:
    return "".join(f"{escaped(word.text)}\t{escaped(word.label)}\n" for word in tagged.words())


def _highlighted(tagged: Tagged, types: Sequence[str]) -> str:
    def shown(begin: int, end: int) -> str:
        return escaped(tagged.cut(begin, end), keep="\t\n")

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
    return between.join(filter(None, parts))


FORMATS: dict[str, Format] = {"jsonl": _json_line, "conll": _conll, "highlight": _highlighted}
