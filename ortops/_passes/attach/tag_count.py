"""Makes the transition, the labels and the emission agree on the number of tags."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import listed
from ortops._passes.attach.encoder import width_of


def without_end_tags(
    transition: np.ndarray, labels: list[str] | None, emissions: Sequence[ir.Value]
) -> tuple[np.ndarray, list[str] | None]:
    """Leaves START and STOP out, if the emission has no columns for them."""
    tags = transition.shape[1]
    widths = {width_of(emission) for emission in emissions}
    if tags in widths:
        return transition, labels
    is_narrower = tags - 2 in widths
    if None in widths:
        is_narrower = labels is not None and len(labels) == tags - 2
    is_end = np.isneginf(transition).all(axis=0)
    if not is_narrower or is_end.sum() != 2:
        return transition, labels

    first, second = np.flatnonzero(is_end)
    warnings.warn(
        f"the transition has {tags} tags and the emission {tags - 2}, so tags {first} and "
        f"{second}, START and STOP, are left out; the others keep their order, numbered from 0",
        stacklevel=5,
    )
    real = np.flatnonzero(~is_end)
    if labels is not None and len(labels) == tags:
        labels = [labels[tag] for tag in real]
    rows = np.concatenate([[0, 1], real + 2])
    return transition[np.ix_(rows, real)], labels


def check_label_count(labels: Sequence[str], emissions: Sequence[ir.Value]) -> None:
    """`emissions` are the tensors that may be the emission."""
    widths = [width_of(emission) for emission in emissions]
    if not widths or None in widths or len(labels) in widths:
        return
    raise ValueError(
        f"there are {len(labels)} labels, but the emission has "
        f"{' or '.join(map(str, dict.fromkeys(widths)))} tags: {listed(emissions)}. Give a label "
        "for each of its columns, any padding tag included, or name another tensor as the emission"
    )
