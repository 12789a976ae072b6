"""What a tagging scheme forbids, as a transition."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ortops._tagging.labels import Labels, read_labels
from ortops._tagging.schemes import Role, Tagging, parse_labels
from ortops._tagging.weights import as_transition


def constrain(
    transition: ArrayLike | None, labels: Labels, *, scheme: str | None = None
) -> np.ndarray:
    """A copy with -inf for every start, move and stop that the tagging scheme forbids.

    None stands for all zeros. `scheme` is BIO, IOB1, BIOES, BILOU or BMES. Left out, it is
    inferred, and B and I alone mean BIO.
    """
    tagging = parse_labels(read_labels(labels), scheme)
    tags = range(len(tagging.labels))
    if transition is None:
        transition = np.zeros((len(tags) + 2, len(tags)), np.float32)
    packed = as_transition(transition, tags)

    starts = [tagging.allows(None, tag) for tag in tags]
    stops = [tagging.allows(tag, None) for tag in tags]
    moves = [[tagging.allows(before, after) for after in tags] for before in tags]
    packed[~np.array([starts, stops, *moves])] = -np.inf
    _warn_of_unreachable_labels(tagging)
    return packed


def _warn_of_unreachable_labels(tagging: Tagging) -> None:
    pairs = zip(tagging.roles, tagging.types, strict=True)
    begun = {entity_type for role, entity_type in pairs if role == Role.BEGIN}
    stranded = [
        label
        for tag, label in enumerate(tagging.labels)
        if not tagging.allows(None, tag) and tagging.types[tag] not in begun
    ]
    if not stranded:
        return
    message = f"under {tagging.scheme}, no path can reach {', '.join(stranded)}"
    if tagging.scheme == "BIO":
        message += "; if entities start with I, pass scheme='IOB1'"
    warnings.warn(message, stacklevel=3)
