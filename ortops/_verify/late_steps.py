"""The law that steps beyond the sample's length count as the earlier ones do."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnxruntime

from ortops._signature.inputs import BATCH, STEPS, Role
from ortops._verify.trials import Finding, Trial, attempt

_MANY_TAGS = 12


def check_late_steps(session: onnxruntime.InferenceSession, base: Trial) -> Iterator[Finding]:
    """Finds an output of the right shape that is filled in only up to the sample's length."""
    start = base.batch.steps
    for each in base.batch.signature:
        if BATCH in each.axes and STEPS not in each.axes and each.role is not Role.LENGTHS:
            return  # Such an input may choose the steps that count.
    lengths = base.batch.lengths
    batch = base.batch.resized(lengths * 2 * start // max(lengths.max(), 1), 2 * start)
    full_rows = batch.lengths == batch.steps
    steps = np.arange(batch.steps)
    is_late = steps >= start
    plain = attempt(session, batch)
    early = attempt(session, batch.reordered(np.where(is_late, steps, steps[::-1]), full_rows))
    late = attempt(session, batch.reordered(np.where(is_late, steps[::-1], steps), full_rows))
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
