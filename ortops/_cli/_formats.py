"""How `ortops tag` writes one text's result."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Callable, Sequence

from ortops._tagger.results import Tagged

# Those that steer a terminal, end a line, or turn the text's direction.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COLOURS = (33, 36, 32, 35, 34, 31)
_DIGITS = 4

Format = Callable[[Tagged, Sequence[str]], str]  # Takes the model's entity types too.


def _escaped(text: str, keep: str = "") -> str:
    """As JSON spells them."""

    def spell(match: re.Match[str]) -> str:
        return match[0] if match[0] in keep else f"\\u{ord(match[0]):04x}"

    return _CONTROL.sub(spell, text)


def _json_line(tagged: Tagged, types: Sequence[str]) -> str:
    entities = [
        dataclasses.asdict(entity) | {"confidence": round(entity.confidence, _DIGITS)}
        for entity in tagged.entities()
    ]
    return _escaped(json.dumps(entities, ensure_ascii=False))


def _conll(tagged: Tagged, types: Sequence[str]) -> str:
    return "".join(f"{_escaped(word.text)}\t{_escaped(word.label)}\n" for word in tagged.words())


def _highlighted(tagged: Tagged, types: Sequence[str]) -> str:
    pieces = tagged.pieces

    def shown(begin: int, end: int) -> str:
        return _escaped(pieces.cut(begin, end), keep="\t\n")

    parts = []
    done = 0
    for entity in tagged.entities():
        marked = f"[{shown(entity.begin, entity.end)} {_escaped(entity.type)}]"
        if not os.environ.get("NO_COLOR"):
            colour = _COLOURS[types.index(entity.type) % len(_COLOURS)]
            marked = f"\x1b[1;{colour}m{marked}\x1b[0m"
        parts += [shown(done, entity.begin), marked]
        done = entity.end
    parts.append(shown(done, len(pieces.text)))
    between = "" if isinstance(pieces.text, str) else " "
    return between.join(filter(None, parts))


FORMATS: dict[str, Format] = {"jsonl": _json_line, "conll": _conll, "highlight": _highlighted}
