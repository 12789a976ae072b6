"""Tagging schemes: what each label means."""

from __future__ import annotations

import collections
import dataclasses
import enum
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple


class TagRole(enum.IntEnum):
    """A tag's place in an entity. The numbers are those of TagSpans' attribute `roles`."""

    OUTSIDE = 0
    BEGIN = 1
    INSIDE = 2
    END = 3
    SINGLE = 4


NO_TYPE = -1
# The letters for BEGIN, INSIDE, END and SINGLE.
LETTERS = {"BIO": "BI", "IOB1": "BI", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
_ALIASES = {"IOB2": "BIO", "IOBES": "BIOES", "BIOUL": "BILOU"}
_ROLES = {
    letter: TagRole(1 + at) for letters in LETTERS.values() for at, letter in enumerate(letters)
}

_BRACKETED = re.compile(r"\[.*\]|<.*>", re.DOTALL)
_PREFIX = re.compile(r"(?P<letter>[A-Za-z])(?:[-_](?P<type>.*))?", re.DOTALL)
_SUFFIX = re.compile(r"(?:(?P<type>.*)[-_])?(?P<letter>[A-Za-z])", re.DOTALL)
_PLACEHOLDER = re.compile(r"(label|class|tag)?[ _-]?\d+", re.IGNORECASE)
_LIKE_OUTSIDE = re.compile(
    r"0|-|_|n/?a|nil|null|other|out(side)?|no(ne|n?t?[ _-].*)?", re.IGNORECASE
)
_OTHER_JOINT = re.compile(r"[BIESLUM][.:/ ].+|.+[.:/][BIESLUM]")


@dataclasses.dataclass(frozen=True)
class Tagging:
    """The lists have an entry for each tag, except `entity_types`."""

    scheme: str | None  # None if the user named none. Then each type follows its own letters.
    labels: list[str]
    letters: list[str]  # In capitals; empty outside.
    types: list[int]  # Indexes entity_types, or NO_TYPE.
    entity_types: list[str]
    continuations: list[int]  # The tags labelled X, which are part of whatever precedes them.

    @property
    def roles(self) -> list[TagRole]:
        return [_ROLES.get(letter, TagRole.OUTSIDE) for letter in self.letters]

    @property
    def word_roles(self) -> list[TagRole]:
        """Under these, TagSpans finds each tag together with the continuations that follow it."""
        tags = range(len(self.labels))
        return [TagRole.INSIDE if tag in self.continuations else TagRole.BEGIN for tag in tags]

    @property
    def opening_roles(self) -> list[TagRole]:
        """The tags' roles at the start of a sequence, where there is nothing to extend."""
        instead = {TagRole.INSIDE: TagRole.BEGIN, TagRole.END: TagRole.SINGLE}
        return [instead.get(role, role) for role in self.roles]

    def describe(self) -> str:
        """As in "BIO", or "O with BIES for PER; BIS for LOC"."""
        if self.scheme is not None:
            return self.scheme
        letters: dict[str, set[str]] = collections.defaultdict(set)
        for letter, entity_type in zip(self.letters, self.types, strict=True):
            if letter:
                letters[self.entity_types[entity_type]].add(letter)
        types_by_letters = collections.defaultdict(list)
        for name, used in letters.items():
            types_by_letters["".join(sorted(used, key=_ROLES.__getitem__))].append(name)
        if len(types_by_letters) == 1:
            (only,) = types_by_letters
            return next((name for name in LETTERS if LETTERS[name] == only), f"the letters {only}")
        groups = [f"{used} for {', '.join(names)}" for used, names in types_by_letters.items()]
        return f"the letters {'; '.join(groups)}" if groups else "no entities"


class _Parsed(NamedTuple):
    """The labels under one spelling."""

    parts: dict[str, tuple[str, str]]  # A label's letter as it is written, and its type.
    misfits: list[str]

    def doubt(self) -> tuple[int, int, int]:
        """Labels such as s-B fit both spellings. The right one has capitals, or fewer types."""
        small_letters = sum(letter.islower() for letter, _ in self.parts.values())
        types = {entity_type for _, entity_type in self.parts.values()}
        return len(self.misfits), small_letters, len(types)


def _read(labels: Iterable[str], spelling: re.Pattern[str], alphabets: Sequence[str]) -> _Parsed:
    """The letters of one type must all come from one alphabet."""
    by_type = collections.defaultdict(list)
    misfits = []
    for label in labels:
        if match := spelling.fullmatch(label):
            by_type[match["type"] or ""].append((label, match["letter"]))
        else:
            misfits.append(label)
    parts = {}
    for entity_type, members in by_type.items():
        letters = [letter.upper() for _, letter in members]
        alphabet = max(alphabets, key=lambda known: sum(letter in known for letter in letters))
        for label, letter in members:
            if letter.upper() in alphabet:
                parts[label] = (letter, entity_type)
            else:
                misfits.append(label)
    return _Parsed(parts, misfits)


def _may_be_in_entity(label: str) -> bool:
    return label.upper() not in ("O", "X") and not _BRACKETED.fullmatch(label)


def _best_reading(labels: Iterable[str], alphabets: Sequence[str]) -> _Parsed:
    in_entities = list(filter(_may_be_in_entity, labels))
    readings = [_read(in_entities, spelling, alphabets) for spelling in (_PREFIX, _SUFFIX)]
    return min(readings, key=_Parsed.doubt)


def misfits(labels: Iterable[str]) -> list[str]:
    """The labels that fit no scheme."""
    return _best_reading(labels, list(LETTERS.values())).misfits


def labels_as_runs(labels: list[str], outside: Collection[str] = ()) -> list[str] | None:
    """For labels that follow no scheme, such as PER or NOUN: a spelling where a run is an entity.

    None if they seem meant for a scheme.
    """
    typed = [label for label in labels if _may_be_in_entity(label) and label not in outside]
    has_no_scheme = 2 * len(misfits(typed)) > len(typed)  # A few fit by chance, as S or B_X do.
    if not has_no_scheme or any(map(_OTHER_JOINT.fullmatch, typed)):
        return None
    is_typed = {*typed, "X"} - set(outside)  # Among parts of speech, X is one like any other.
    return [f"I-{label}" if label in is_typed else label for label in labels]


def require_real_labels(labels: list[str], outside: Collection[str] = ()) -> None:
    """Refuses those that would put every word in an entity by mistake."""
    runs = labels_as_runs(labels, outside)
    if runs is None or any(map(str.__eq__, runs, labels)):  # Then one of them is outside.
        return
    if all(map(_PLACEHOLDER.fullmatch, labels)):
        raise ValueError(
            f"labels such as {labels[0]!r} are placeholders, and would put every word in an "
            "entity. Give those that the model was trained with, in the order of their ids, as "
            "labels= (--labels) when you export or attach"
        )
    for label in filter(_LIKE_OUTSIDE.fullmatch, labels):
        raise ValueError(
            f"none of the labels is O, so every word would be in an entity. If {label!r} stands "
            "for none, name it in outside= (--outside) when you export or attach"
        )


def _known_scheme(scheme: str) -> str:
    name = _ALIASES.get(scheme.upper(), scheme.upper())
    if name not in LETTERS:
        raise ValueError(f"scheme is {scheme!r}, but must be one of {', '.join(LETTERS)}")
    return name


def _remedy(reading: _Parsed, scheme: str | None) -> str:
    odd = reading.misfits
    if not reading.parts and all(map(_PLACEHOLDER.fullmatch, odd)):
        return (
            "These are the placeholders of a config that was saved without real labels; "
            "give the labels that the model was trained with, in the order of their ids"
        )
    if scheme is not None and not misfits([*reading.parts, *odd]):
        return "Name the scheme that has their letters, or leave it out to have it inferred"
    if any(map(_OTHER_JOINT.fullmatch, odd)):
        return "Join the letter and the type with a hyphen, as in B-PER"
    if not reading.parts and len(odd) > 1:
        return (
            "No label has a scheme's letter. If each run of one label is an entity, write I- in "
            "front, as in I-PER. Tags such as parts of speech have no spans and no constraints: "
            "give a transition, and ask for neither"
        )
    types = {entity_type for _, entity_type in reading.parts.values()} - {""}
    matches = [spelling.fullmatch(label) for label in odd for spelling in (_PREFIX, _SUFFIX)]
    if any(match and match["type"] in types for match in matches):
        return "Rename them so that each type has the letters of one of BIO, BIOES, BILOU and BMES"
    return "If one is in no entity, name it in outside= (--outside)"


def parse_labels(
    labels: list[str], scheme: str | None = None, outside: Iterable[str] = ()
) -> Tagging:
    """`outside` names labels that are in no entity, whatever they look like."""
    outside = {outside} if isinstance(outside, str) else set(outside)
    if unknown := outside - set(labels):
        raise ValueError(f"outside names {min(unknown)!r}, which is not one of the labels")
    if scheme is not None:
        scheme = _known_scheme(scheme)
    alphabets = list(LETTERS.values()) if scheme is None else [LETTERS[scheme]]
    reading = _best_reading((label for label in labels if label not in outside), alphabets)
    if reading.misfits:
        problem = "fit no tagging scheme" if scheme is None else f"do not fit {scheme}"
        shown = ", ".join(
            repr(label) for label in dict.fromkeys(labels) if label in reading.misfits
        )
        raise ValueError(f"these labels {problem}: {shown}. {_remedy(reading, scheme)}")

    letters = []
    types = []
    numbers: dict[str, int] = {}
    for label in labels:
        letter, entity_type = reading.parts.get(label, ("", ""))
        letters.append(letter.upper())
        types.append(numbers.setdefault(entity_type, len(numbers)) if letter else NO_TYPE)
    continuations = [
        tag for tag, label in enumerate(labels) if label.upper() == "X" and label not in outside
    ]
    return Tagging(scheme, labels, letters, types, list(numbers), continuations)
