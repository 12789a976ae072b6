"""Draws the sweep."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

# Batch size, whether ragged, decoder, tags, pairs per microsecond.
Point = tuple[int, bool, str, int, float]


def draw(points: Sequence[Point], ceiling: float, instruction_set: str, path: Path) -> None:
    batches, names = (list(dict.fromkeys(point[column] for point in points)) for column in (0, 2))
    figure = Figure(figsize=(3 * len(batches), 3.8), layout="constrained")
    panels = figure.subplots(1, len(batches), sharey=True)
    for panel, batch in zip(panels, batches, strict=True):
        for colour, name in enumerate(names):
            for ragged in (False, True):
                line = [(tags, rate / 1e3) for *key, tags, rate in points if key == [batch, ragged, name]]
                if line:
                    style = f"C{colour}:" if ragged else f"C{colour}.-"
                    panel.loglog(*zip(*line, strict=True), style, label=None if ragged else str(name))
        panel.axhline(ceiling / 1e3, color="grey", linestyle="--", label="ceiling")
        panel.set(title=f"batch of {batch}", xlabel="tags")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("billion add+max pairs a second")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(names) + 1)
    figure.suptitle(f"Viterbi on one core ({instruction_set}). Higher is faster; dotted lines are ragged batches.")
    draft = path.with_suffix(".draft.png")
    figure.savefig(draft, dpi=90)
    os.replace(draft, path)
