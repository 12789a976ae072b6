"""Runs a batch that may fail, and says what a check has found."""

from __future__ import annotations

import dataclasses
from typing import Literal

import numpy as np
import onnxruntime

from ortops._runtime.trial import TrialSession
from ortops._signature.reading import Arrays
from ortops._verify.batch import Batch


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: Literal["problem", "tested", "not tested", "note"]
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


def has_problem(findings: list[Finding]) -> bool:
    return any(finding.kind == "problem" for finding in findings)


@dataclasses.dataclass(frozen=True)
class Trial:
    batch: Batch
    outputs: Arrays
    error: str | None = None


def run(
    session: onnxruntime.InferenceSession | TrialSession, feed: Arrays
) -> dict[str, np.ndarray]:
    """The outputs that are tensors, by name. Copies, since a view keeps the session's memory."""
    names = [output.name for output in session.get_outputs()]
    outputs = zip(names, session.run(None, dict(feed)), strict=True)
    return {name: array.copy() for name, array in outputs if isinstance(array, np.ndarray)}


def attempt(session: onnxruntime.InferenceSession, batch: Batch) -> Trial:
    feed = batch.feed()
    try:
        return Trial(batch, run(session, feed))
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        return Trial(batch, {}, str(error))
