"""What a tagging scheme forbids, as a transition."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Set

import numpy as np

from ortops._labels.schemes import LETTERS, NO_TYPE, Tagging, TagRole

_OPENS = (TagRole.BEGIN, TagRole.INSIDE)
_EXTENDS = (TagRole.INSIDE, TagRole.END)
_LENGTHS = {1: "one token", 2: "two tokens", 3: "three tokens or more"}


@dataclasses.dataclass(frozen=True)
class _Grammar:
    """How the entities of one type are spelt."""

    name: str  # In quotes, for messages.
    roles: frozenset[TagRole]  # Those that it has a label for.
    first: frozenset[TagRole]  # Those that may start an entity.
    last: frozenset[TagRole]

    def entities(self, length: int) -> Iterator[tuple[TagRole, ...]]:
        for roles in itertools.product(self.roles, repeat=length):
            is_joined = all(a in _OPENS and b in _EXTENDS for a, b in itertools.pairwise(roles))
            if is_joined and roles[0] in self.first and roles[-1] in self.last:
                yield roles


def _grammar(name: str, present: Set[TagRole], scheme: str | None) -> _Grammar:
    """Where a letter is missing, those that are there take over its job."""
    letters = present
    if scheme is not None and present != {TagRole.INSIDE}:
        letters = {TagRole(1 + at) for at in range(len(LETTERS[scheme]))}
    first = {TagRole.BEGIN, TagRole.SINGLE}
    if TagRole.BEGIN not in letters or scheme == "IOB1":
        first.add(TagRole.INSIDE)
    if TagRole.BEGIN not in letters and not {TagRole.INSIDE, TagRole.SINGLE} <= letters:
        first.add(TagRole.END)
    last = {TagRole.END, TagRole.SINGLE}
    if TagRole.END not in letters:
        last |= {TagRole.BEGIN, TagRole.INSIDE}
    if TagRole.SINGLE not in letters:
        last.add(TagRole.BEGIN)
    return _Grammar(repr(name), frozenset(present), frozenset(first), frozenset(last))


def _grammars(tagging: Tagging) -> list[_Grammar]:
    present: dict[str, set[TagRole]] = {name: set() for name in tagging.entity_types}
    for role, entity_type in zip(tagging.roles, tagging.types, strict=True):
        if entity_type != NO_TYPE:
            present[tagging.entity_types[entity_type]].add(role)
    return [_grammar(name, present[name], tagging.scheme) for name in tagging.entity_types]


def allowed_moves(tagging: Tagging, opened_by_i: Set[int] = frozenset()) -> np.ndarray:
    """Flags [K+2,K], laid out like a transition. The types `opened_by_i` may start with I too."""
    grammars = _grammars(tagging)
    _check_reachable(tagging, grammars)
    pairs = list(zip(tagging.roles, tagging.types, strict=True))
    may_start = np.array([kind == NO_TYPE or role in grammars[kind].first for role, kind in pairs])
    may_stop = np.array([kind == NO_TYPE or role in grammars[kind].last for role, kind in pairs])
    roles = np.array(tagging.roles)
    may_start |= np.isin(tagging.types, list(opened_by_i))
    same_type = np.equal.outer(tagging.types, tagging.types)
    within_entity = same_type & np.outer(np.isin(roles, _OPENS), np.isin(roles, _EXTENDS))
    between_entities = np.outer(may_stop, may_start)
    if tagging.scheme == "IOB1":  # There, B only parts two entities of one type.
        is_begin = roles == TagRole.BEGIN
        between_entities[:, is_begin] &= same_type[:, is_begin]
        may_start &= ~is_begin

    moves = within_entity | between_entities
    # A move sees two tags, so it cannot know what an X is part of.
    moves[tagging.continuations, :] = True
    moves[:, tagging.continuations] = True
    return np.vstack([may_start, may_stop, moves])


def _check_reachable(tagging: Tagging, grammars: list[_Grammar]) -> None:
    """The model may give a label that the constraints rule out, and its entity is then lost."""
    only_inside = [each.name for each in grammars if each.roles == {TagRole.INSIDE}]
    with_begin = [each.name for each in grammars if each.roles == {TagRole.BEGIN, TagRole.INSIDE}]
    if tagging.scheme is None and only_inside and with_begin:
        raise ValueError(
            f"entities of type {', '.join(only_inside)} start with I, as they have no B. If those "
            f"of type {', '.join(with_begin)} do too, pass scheme='IOB1' (--scheme), and else 'BIO'"
        )
    usable = [
        {role for n in _LENGTHS for roles in each.entities(n) for role in roles}
        for each in grammars
    ]
    stranded = [
        label
        for label, role, kind in zip(tagging.labels, tagging.roles, tagging.types, strict=True)
        if kind != NO_TYPE and role not in usable[kind]
    ]
    if stranded:
        raise ValueError(
            f"under {tagging.describe()}, no path can reach {', '.join(stranded)}. Name another "
            "scheme= (--scheme) or none, or name labels that are never given in outside= "
            "(--outside)"
        )


def impossible_lengths(tagging: Tagging) -> Iterator[str]:
    """In words, those for which some type lacks a letter."""
    # A type with one label, B or S, says by that that its entities have one token.
    longer = [
        each for each in _grammars(tagging) if each.roles not in ({TagRole.BEGIN}, {TagRole.SINGLE})
    ]
    for length, words in _LENGTHS.items():
        if lacking := [each.name for each in longer if not any(each.entities(length))]:
            yield f"no entity of type {', '.join(lacking)} can have {words}"
