"""The law that steps beyond the sample's length count as the earlier ones do."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnxruntime

from ortops._verify.findings import Finding
from ortops._verify.trials import Trial, attempt

_MANY_TAGS = 12


def check_late_steps(session: onnxruntime.InferenceSession, base: Trial) -> Iterator[Finding]:
    """Finds an output of the right shape that is filled in only up to the sample's length."""
    layout = base.batch.layout
    start = base.batch.steps
    if layout.row_axes.keys() - layout.step_axes.keys() - set(layout.lengths):
        return  # Such an input may choose the steps that count.
    batch = base.batch.stretch(2 * start, source_steps=int(base.batch.lengths.max()))
    full_rows = batch.lengths == batch.steps
    steps = np.arange(batch.steps)
    is_late = steps >= start
    plain = attempt(session, batch)
    early = attempt(session, batch.reorder(np.where(is_late, steps, steps[::-1]), full_rows))
    late = attempt(session, batch.reorder(np.where(is_late, steps[::-1], steps), full_rows))
    if plain.error or early.error or late.error:
        return
    for name, array in plain.outputs.items():
        if array.shape == base.outputs[name].shape or batch.steps not in array.shape:
            continue
        if early.outputs[name].shape != array.shape:
            continue
        if _ignores_late_steps(array, early.outputs[name], late.outputs[name], start):
            yield Finding(
                "problem",
                f"output {name!r} ignores the tokens after the first {start} steps; "
                "the length may have been cut to the sample's",
            )


def _ignores_late_steps(plain: np.ndarray, early: np.ndarray, late: np.ndarray, start: int) -> bool:
    if late.tobytes() != plain.tobytes():
        return False
    if plain.dtype.kind == "f":
        return early.tobytes() != plain.tobytes()
    # Tags can stay as they are by chance. Steps that were never filled in also hold one value.
    axis = plain.shape.index(2 * start)
    tails = np.stack([plain, early]).take(range(start, 2 * start), axis + 1)
    return int(np.count_nonzero(early != plain)) >= _MANY_TAGS and len(np.unique(tails)) == 1
