"""Draws the sweep."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Point(NamedTuple):
    batch: int
    ragged: bool
    decoder: str
    tags: int
    rate: float  # Pairs per microsecond.


def draw(points: Sequence[Point], ceiling: float, instruction_set: str, path: Path) -> None:
    """A panel for each batch size, and a colour for each decoder."""
    batches = list(dict.fromkeys(point.batch for point in points))
    decoders = list(dict.fromkeys(point.decoder for point in points))
    figure = Figure(figsize=(3 * len(batches), 3.8), layout="constrained")
    panels = figure.subplots(1, len(batches), sharey=True)
    for panel, batch in zip(panels, batches, strict=True):
        for index, decoder in enumerate(decoders):
            own = [point for point in points if (point.batch, point.decoder) == (batch, decoder)]
            _line(panel, [point for point in own if not point.ragged], f"C{index}.-", decoder)
            _line(panel, [point for point in own if point.ragged], f"C{index}:", None)
        panel.axhline(_billions_a_second(ceiling), color="grey", linestyle="--", label="ceiling")
        panel.set(title=f"batch of {batch}", xlabel="tags")
        panel.grid(alpha=0.3)

    panels[0].set_ylabel("billion add+max pairs a second")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(decoders) + 1)
    figure.suptitle(
        f"Viterbi on one core ({instruction_set}). "
        "Higher is faster; dotted lines are ragged batches."
    )
    draft = path.with_suffix(".draft.png")
    figure.savefig(draft, dpi=90)
    os.replace(draft, path)


def _line(panel: Axes, points: Sequence[Point], style: str, label: str | None) -> None:
    if points:
        tags = [point.tags for point in points]
        rates = [_billions_a_second(point.rate) for point in points]
        panel.loglog(tags, rates, style, label=label)


def _billions_a_second(per_microsecond: float) -> float:
    return per_microsecond / 1e3
