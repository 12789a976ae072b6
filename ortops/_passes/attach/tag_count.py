"""Makes the transition, the labels and the emission agree on the tags."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import listed
from ortops._passes.attach.emission import width_of
from ortops._passes.report import Report
from ortops._weights.end_tags import is_real


def fitted(
    transition: np.ndarray, labels: list[str] | None, emissions: Sequence[ir.Value], report: Report
) -> tuple[np.ndarray, list[str] | None]:
    """Leaves START and STOP out, if the emission has no columns for them."""
    tags = transition.shape[1]
    is_end = np.isneginf(transition.max(axis=0))
    if is_end.sum() != 2:
        return transition, labels
    if labels and len(labels) == tags and is_end[-2:].all() and any(map(is_real, labels[-2:])):
        raise ValueError(
            f"the transition has no path through {labels[-2]!r} and {labels[-1]!r}, as if they "
            "were START and STOP. Give from_flair its start_tag and stop_tag, or use pack if the "
            "matrix has none. To rule them out on purpose, put their labels in brackets"
        )

    widths = {width_of(emission) for emission in emissions}
    is_narrower = tags - 2 in widths
    if None in widths:
        is_narrower = labels is not None and len(labels) == tags - 2
    if tags in widths or not is_narrower:
        return transition, labels
    first, second = np.flatnonzero(is_end)
    report.add(
        "tags",
        f"{first} and {second} of the transition, START and STOP, are left out, as in the emission",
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
