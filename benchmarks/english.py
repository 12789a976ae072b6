"""The English texts in ORTOPS_DATA, with their entities."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

Span = tuple[int, int, str]  # In characters, and the type.


class Labelled(NamedTuple):
    text: str
    entities: set[Span]


def _joined(sentences: Iterable[Labelled]) -> Labelled:
    text = ""
    entities = set()
    for sentence in sentences:
        text += " " if text else ""
        at = len(text)
        entities |= {(at + begin, at + end, kind) for begin, end, kind in sentence.entities}
        text += sentence.text
    return Labelled(text, entities)


def read() -> dict[str, list[Labelled]]:
    """As sentences, and joined into their documents."""
    path = Path(os.environ["ORTOPS_DATA"], "english_entities.jsonl")
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    documents = [
        [Labelled(row["text"], set(map(tuple, row["entities"]))) for row in group]
        for _, group in itertools.groupby(rows, lambda row: row["document"])
    ]
    return {
        "sentences": list(itertools.chain(*documents)),
        "documents": [_joined(document) for document in documents],
    }
