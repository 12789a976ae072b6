"""Tagging schemes: what each label means, and which label may follow which."""

from __future__ import annotations

import dataclasses
import enum
import re


class Role(enum.IntEnum):
    """A tag's place in an entity. The numbers are those of TagSpans' attribute `roles`."""

    OUTSIDE = 0
    BEGIN = 1
    INSIDE = 2
    END = 3
    SINGLE = 4


# The letters for BEGIN, INSIDE, END and SINGLE, in the order in which schemes are tried.
_LETTERS = {"BIO": "BI", "IOB1": "BI", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
_ALIASES = {"IOB2": "BIO", "IOBES": "BIOES", "BIOUL": "BILOU"}
_PREFIX = re.compile(r"(?P<letter>[A-Z])(?:[-_](?P<type>.+))?", re.DOTALL)
_SUFFIX = re.compile(r"(?:(?P<type>.+)[-_])?(?P<letter>[A-Z])", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Tagging:
    scheme: str
    labels: list[str]
    roles: list[Role]
    types: list[int]  # Indexes entity_types; -1 outside.
    entity_types: list[str]

    def allows(self, before: int | None, after: int | None) -> bool:
        """Whether tag `after` may follow tag `before`.

        None stands for either end of the sequence.
        """
        first, second = (
            Role.OUTSIDE if tag is None else self.roles[tag] for tag in (before, after)
        )
        is_open = first in (Role.BEGIN, Role.INSIDE)
        adjoins = (
            is_open
            and before is not None
            and after is not None
            and self.types[before] == self.types[after]
        )
        if self.scheme == "IOB1":
            return adjoins or second != Role.BEGIN
        if second in (Role.INSIDE, Role.END):
            return adjoins
        return self.scheme == "BIO" or not is_open


def _read(labels: list[str], scheme: str, pattern: re.Pattern[str]) -> tuple[Tagging, list[str]]:
    """The labels under one scheme and one spelling, and those that do not fit."""
    roles, types, misfits = [], [], []
    entity_types: dict[str, int] = {}
    for label in labels:
        match = pattern.fullmatch(label)
        if match and match["letter"] in _LETTERS[scheme]:
            roles.append(Role(_LETTERS[scheme].index(match["letter"]) + 1))
            types.append(entity_types.setdefault(match["type"] or "", len(entity_types)))
        else:
            roles.append(Role.OUTSIDE)
            types.append(-1)
            if label != "O":
                misfits.append(label)
    return Tagging(scheme, labels, roles, types, list(entity_types)), misfits


def parse_labels(labels: list[str], scheme: str | None = None) -> Tagging:
    schemes = list(_LETTERS) if scheme is None else [_ALIASES.get(scheme.upper(), scheme.upper())]
    if schemes[0] not in _LETTERS:
        raise ValueError(f"scheme is {scheme!r}, but must be one of {', '.join(_LETTERS)}")
    readings = [
        _read(labels, candidate, pattern) for candidate in schemes for pattern in (_PREFIX, _SUFFIX)
    ]
    # Labels such as B-E fit both spellings; the right one finds fewer types.
    tagging, misfits = min(
        readings, key=lambda reading: (len(reading[1]), len(reading[0].entity_types))
    )
    if misfits:
        tried = (
            f"do not fit {tagging.scheme}"
            if scheme
            else f"fit no tagging scheme (the nearest is {tagging.scheme})"
        )
        raise ValueError(f"these labels {tried}: {', '.join(map(repr, misfits))}")
    return tagging
