"""The law that a model runs at other sizes, and that its outputs' axes follow its inputs'."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

import numpy as np
import onnxruntime

from ortops._graph.shapes import Dim, show
from ortops._signature.inputs import BATCH, STEPS
from ortops._verify.batch import Batch
from ortops._verify.pieces import is_like_spans, widths
from ortops._verify.traits import Traits
from ortops._verify.trials import Finding, Trial, attempt

UNITS = {BATCH: "rows", STEPS: "steps"}
# A small sample is doubled up to these, since the export may have been traced on a larger one.
_ENOUGH_ROWS = 16
_ENOUGH_STEPS = 64
_ENOUGH_TOKENS = 1024
_FEW_STEPS = 3  # A token between [CLS] and [SEP]: an LSTM crashes on none.
_RESERVED_POSITIONS = 2  # RoBERTa's table starts with two that no step has.
_NEEDS_A_WINDOW = re.compile(r"running \w*(Conv|Pool|TopK|Pad)\w* node")
_CAUSE = "a Python loop or size may have been traced for the export's sample"


@dataclasses.dataclass(frozen=True)
class Sweep:
    """One batch at several sizes of one axis."""

    unit: str  # "rows" or "steps".
    label: str
    dim: Dim
    start: int
    trials: dict[int, Trial]

    @property
    def passed(self) -> dict[int, Trial]:
        return {n: self.trials[n] for n in sorted(self.trials) if self.trials[n].error is None}

    @property
    def failed(self) -> list[int]:
        """The nearest to the sample's size first, and then the larger."""
        sizes = self.trials.keys() - self.passed.keys()
        return sorted(sizes, key=lambda size: (abs(size - self.start), -size))

    @property
    def last_doubling(self) -> tuple[int, int] | None:
        """The largest size that ran, after the largest that is at most half of it."""
        largest = max(self.passed)
        halves = [size for size in self.passed if 2 * size <= largest]
        if largest == self.start or not halves:
            return None
        return max(halves), largest


def declared_dim(batch: Batch, axis: str) -> Dim:
    return batch.main.shape[batch.main.axes.index(axis)]


def sweep(session: onnxruntime.InferenceSession, base: Trial, axis: str) -> Sweep:
    batch = base.batch
    start = batch.size(axis)
    unit = UNITS[axis]

    def attempt_size(size: int) -> Trial:
        if axis == BATCH:
            return attempt(session, batch.take(BATCH, np.arange(size) % start))
        stretched = batch.stretched(size)
        trial = attempt(session, stretched)
        if trial.error is not None and size < start:
            return attempt(session, stretched.with_small_integers())
        return trial

    trials = {start: base}
    for size in _smaller_sizes(start, unit):
        trials[size] = attempt_size(size)
    good = start
    for size in _larger_sizes(start, unit, batch.rows * batch.steps):
        trials[size] = attempt_size(size)
        if trials[size].error is None:
            good = size
            continue
        # The exact limit tells a table of positions from a frozen size.
        bad = size
        while bad - good > 1:
            middle = (good + bad) // 2
            trials[middle] = attempt_size(middle)
            if trials[middle].error is None:
                good = middle
            else:
                bad = middle
        break

    label = f"axis {batch.main.axes.index(axis)} of input {batch.main.name!r}"
    if batch.offsets:
        label = f"the {unit} of input {batch.offsets[0]!r}"
    return Sweep(unit, label, declared_dim(batch, axis), start, trials)


def _smaller_sizes(start: int, unit: str) -> set[int]:
    least = 1 if unit == "rows" else _FEW_STEPS
    return {size for size in (least, max(least, start // 2), start - 1) if 0 < size < start}


def _larger_sizes(start: int, unit: str, tokens: int) -> list[int]:
    enough = _ENOUGH_ROWS if unit == "rows" else _ENOUGH_STEPS
    factors = [2]
    while start * factors[-1] < enough and tokens * factors[-1] * 2 <= _ENOUGH_TOKENS:
        factors.append(2 * factors[-1])
    return sorted({start + 1, *(start * factor for factor in factors)})


def ends_with_a_table(traits: Traits, steps: int) -> bool:
    return any(0 <= size - steps <= _RESERVED_POSITIONS for size in traits.position_tables)


def check_runs(traits: Traits, swept: Sweep) -> Iterator[Finding]:
    failed = swept.failed
    largest = max(swept.passed)
    if swept.unit == "steps":
        if max(failed, default=0) > largest and ends_with_a_table(traits, largest):
            failed = [size for size in failed if size < largest]
            yield Finding(
                "not tested",
                f"more than {largest} steps, where the model's table of positions ends",
            )
        for size in [size for size in failed if size < swept.start]:
            if _NEEDS_A_WINDOW.search(swept.trials[size].error or ""):
                failed.remove(size)
                yield Finding("not tested", f"{size} steps, too few for one of the model's windows")
    for size in failed[:1]:
        yield Finding(
            "problem",
            f"{swept.label} is frozen inside the graph, "
            f"since size {size} fails: {swept.trials[size].error}",
        )


def check_axes(traits: Traits, swept: Sweep) -> Iterator[Finding]:
    doubling = swept.last_doubling
    if doubling is None:
        return
    half, largest = doubling
    is_stuck = _ignores_rows if swept.unit == "rows" else _ignores_steps
    for name, before in swept.passed[half].outputs.items():
        if len({trial.outputs[name].ndim for trial in swept.passed.values()}) > 1:
            continue  # A squeeze, at size 1.
        after = swept.passed[largest].outputs[name]
        if after.size and is_stuck(traits, swept, name, before.shape, after.shape):
            yield Finding(
                "problem",
                f"output {name!r} does not follow {swept.label}: it is {show(before.shape)} for "
                f"{half} {swept.unit} and {show(after.shape)} for {largest}; {_CAUSE}",
            )


def _is_declared_to_follow(traits: Traits, swept: Sweep, name: str) -> bool:
    return isinstance(swept.dim, str) and swept.dim in (traits.outputs[name] or ())


def _ignores_rows(
    traits: Traits, swept: Sweep, name: str, before: tuple[int, ...], after: tuple[int, ...]
) -> bool:
    if before != after:
        return False
    if _is_declared_to_follow(traits, swept, name):
        return True
    base = swept.trials[swept.start]
    if base.outputs[name].size == 1:
        return False  # A loss, or the longest length.
    has_grown = any(trial.outputs[name].shape != after for trial in swept.passed.values())
    return has_grown or not {base.batch.rows, *widths(base.batch)}.isdisjoint(after)


def _ignores_steps(
    traits: Traits, swept: Sweep, name: str, before: tuple[int, ...], after: tuple[int, ...]
) -> bool:
    trials = list(swept.passed.values())
    has_one_width = len({trial.outputs[name].shape[1:] for trial in trials}) == 1
    are_spans = has_one_width and all(is_like_spans(x.outputs[name], x.batch) for x in trials)
    is_declared = _is_declared_to_follow(traits, swept, name)
    if are_spans and not is_declared:
        return False  # More steps need not hold more entities.
    stuck = [axis for axis in range(len(after)) if before[axis] == after[axis]]
    for axis in stuck:
        if _was_following(swept, name, axis, after[axis]):
            return not ends_with_a_table(traits, after[axis])
    if any(trial.outputs[name].shape != after for trial in trials):
        return False
    return is_declared or _looks_per_step(swept.trials[swept.start], name)


def _was_following(swept: Sweep, name: str, axis: int, final: int) -> bool:
    """Whether an axis kept up with the steps until it reached its final size."""
    shortfalls = []
    for steps, trial in swept.passed.items():
        size = trial.outputs[name].shape[axis]
        batch = trial.batch
        wholes = (*widths(batch), batch.lengths.sum(), batch.rows * steps)
        if 1 < size < final and size in wholes:
            return True
        if size > 0 and 0 <= steps - size <= 2:  # Without [CLS] and [SEP].
            shortfalls.append(steps - size)
    return len(shortfalls) > len(set(shortfalls))


def _looks_per_step(base: Trial, name: str) -> bool:
    """Tags [B,T] or scores [B,T,K], as against a pooled [B,H] whose H happens to be T."""
    array = base.outputs[name]
    has_features = array.dtype.kind == "f"
    leading = list(array.shape[:-1] if has_features else array.shape)
    if BATCH in base.batch.main.axes:
        if base.batch.rows not in leading:
            return False
        leading.remove(base.batch.rows)
    return any(size > 1 and size in widths(base.batch) for size in leading[:1])
