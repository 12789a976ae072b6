"""Tests, on one session and one feed, what holds for any right tagger."""

from __future__ import annotations

from collections.abc import Iterator

import onnxruntime

from ortops._signature.inputs import BATCH, STEPS, Signature
from ortops._signature.reading import Arrays
from ortops._verify import sizes
from ortops._verify.batch import of_sample
from ortops._verify.compare import Precision, difference
from ortops._verify.late_steps import check_late_steps
from ortops._verify.rows import check_rows
from ortops._verify.traits import Traits
from ortops._verify.trials import Finding, Trial, has_problem, run


def differences(outputs: Arrays, expected: Arrays, tolerance: float) -> Iterator[str]:
    """Of two runs on one feed, which even a quantised model must repeat."""
    for name, array in expected.items():
        if words := difference(outputs[name], array, Precision(tolerance)):
            yield f"{name!r} {words}"


def check_laws(
    session: onnxruntime.InferenceSession,
    signature: Signature,
    traits: Traits,
    feed: Arrays,
    *,
    allow_fixed_axes: bool = False,
) -> list[Finding]:
    """Raises only if the feed itself fails."""
    outputs = run(session, feed)
    for words in differences(run(session, feed), outputs, traits.precision.tolerance):
        text = f"two runs of one sample disagree, as with dropout left on: {words}"
        return [Finding("problem", text)]

    results: list[list[Finding]] = []
    for batch in of_sample(signature, feed):
        base = Trial(batch, outputs)
        found = list(dict.fromkeys(_check(session, traits, base, allow_fixed_axes)))
        if not has_problem(found):
            if results:
                text = "the laws hold only if the inputs are time-major; name the axes to be sure"
                found.append(Finding("note", text))
            return found
        results.append(found)
    if results:
        return results[0]
    text = "other sizes, rows and neighbours, since the sample is not one level of sequences"
    return [Finding("not tested", f"{text}, or is empty")]


def _check(
    session: onnxruntime.InferenceSession, traits: Traits, base: Trial, allow_fixed_axes: bool
) -> Iterator[Finding]:
    has_rows = BATCH in base.batch.main.axes
    others: list[Trial] = []
    free_axes = []
    for axis in (BATCH, STEPS) if has_rows else (STEPS,):
        unit = sizes.UNITS[axis]
        if allow_fixed_axes or isinstance(sizes.declared_dim(base.batch, axis), int):
            yield Finding("not tested", f"another number of {unit}, which is taken to be fixed")
            continue
        swept = sizes.sweep(session, base, axis)
        found = [*sizes.check_runs(traits, swept), *sizes.check_axes(traits, swept)]
        yield from found
        if has_problem(found):
            continue
        tried = ", ".join(map(str, swept.passed))
        yield Finding("tested", f"the outputs' shapes for {tried} {unit}, along {swept.label}")
        others += swept.passed.values()
        free_axes.append(axis)
        if axis == STEPS and 2 * swept.start in swept.passed:
            yield from check_late_steps(session, base)

    if has_rows:
        yield from check_rows(session, traits, base, free_axes, others)
    else:
        yield Finding("not tested", "other rows and neighbours, since no input has a batch axis")
