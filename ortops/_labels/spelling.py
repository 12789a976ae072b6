"""Reads entities off tags, and spells them again so that they keep to the scheme."""

from __future__ import annotations

import itertools

import numpy as np

from ortops._labels.schemes import NO_TYPE, Tagging, TagRole

_B, _I, _E, _S = TagRole.BEGIN, TagRole.INSIDE, TagRole.END, TagRole.SINGLE
# By whether a word opens its entity and whether it closes it: the roles that will do, best first.
_PREFERRED = {
    (True, True): (_S, _B, _E, _I),
    (True, False): (_B, _I, _S, _E),
    (False, True): (_E, _I, _S, _B),
    (False, False): (_I, _B, _E, _S),
}


def extensions(tagging: Tagging) -> np.ndarray:
    """Flags [K,K]: whether the second tag extends the first one's entity, as TagSpans reads it."""
    roles = np.array(tagging.roles)
    same_type = np.equal.outer(tagging.types, tagging.types)
    return same_type & np.outer(np.isin(roles, (_B, _I)), np.isin(roles, (_I, _E)))


def spellings(tagging: Tagging) -> np.ndarray:
    """[K,2,2,2]: the tag for a word that opens its entity, closes it, and follows its type."""
    tags = range(len(tagging.labels))
    roles = tagging.roles
    table = np.empty((len(tags), 2, 2, 2), np.int64)
    of_type: dict[int, dict[TagRole, int]] = {}
    for tag in reversed(tags):
        of_type.setdefault(tagging.types[tag], {})[roles[tag]] = tag
    for tag, opens, closes, follows in itertools.product(tags, *[(False, True)] * 3):
        choices = of_type[tagging.types[tag]] | {roles[tag]: tag}
        needs_opener = opens and (follows or tagging.scheme != "IOB1")
        wanted = (
            (TagRole.OUTSIDE,)
            if tagging.types[tag] == NO_TYPE
            else _PREFERRED[bool(needs_opener), bool(closes)]
        )
        table[tag, +opens, +closes, +follows] = next(choices[x] for x in wanted if x in choices)
    return table
