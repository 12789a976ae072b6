"""Tests, on one session and one feed, what holds for any right tagger."""

from __future__ import annotations

from collections.abc import Iterator

import onnxruntime

from ortops._verify import sizes
from ortops._verify.findings import Finding
from ortops._verify.late_steps import check_late_steps
from ortops._verify.layout import readings
from ortops._verify.rows import check_rows
from ortops._verify.samples import Arrays, differences, run
from ortops._verify.signature import Signature
from ortops._verify.trials import Trial


def check_laws(
    session: onnxruntime.InferenceSession,
    signature: Signature,
    feed: Arrays,
    *,
    tolerance: float = 1e-4,
    allow_fixed_axes: bool = False,
) -> list[Finding]:
    """Raises only if the feed itself fails."""
    outputs = run(session, feed)
    for difference in differences(run(session, feed), outputs, tolerance):
        text = f"two runs of one sample disagree, as with dropout left on: {difference}"
        return [Finding("problem", text)]
    results: list[list[Finding]] = []
    for batch in readings(signature, feed):
        base = Trial(batch, outputs)
        found = list(dict.fromkeys(_check(session, signature, base, tolerance, allow_fixed_axes)))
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


def has_problem(findings: list[Finding]) -> bool:
    return any(finding.kind == "problem" for finding in findings)


def _check(
    session: onnxruntime.InferenceSession,
    signature: Signature,
    base: Trial,
    tolerance: float,
    allow_fixed_axes: bool,
) -> Iterator[Finding]:
    has_rows = bool(base.batch.layout.row_axes)
    others: list[Trial] = []
    may_resize = False
    for unit in ("rows", "steps") if has_rows else ("steps",):
        if allow_fixed_axes or isinstance(sizes.declared_dim(signature, base.batch, unit), int):
            yield Finding("not tested", f"another number of {unit}, which is taken to be fixed")
            continue
        swept = sizes.sweep(session, signature, base, unit)
        found = [*sizes.check_runs(signature, swept), *sizes.check_axes(signature, swept)]
        yield from found
        if has_problem(found):
            continue
        tried = ", ".join(map(str, swept.passed))
        yield Finding("tested", f"the outputs' shapes for {tried} {unit}, along {swept.label}")
        others += swept.passed.values()
        if unit == "rows":
            may_resize = True
        elif 2 * swept.start in swept.passed:
            yield from check_late_steps(session, base)
    if has_rows:
        yield from check_rows(
            session, signature, base, tolerance, may_resize=may_resize, others=others
        )
    else:
        yield Finding("not tested", "other rows and neighbours, since no input has a batch axis")
