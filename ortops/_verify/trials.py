"""Runs a batch that may fail."""

from __future__ import annotations

import dataclasses

import onnxruntime

from ortops._verify.batch import Batch
from ortops._verify.samples import Arrays, run


@dataclasses.dataclass(frozen=True)
class Trial:
    batch: Batch
    outputs: Arrays
    error: str | None = None


def attempt(session: onnxruntime.InferenceSession, batch: Batch) -> Trial:
    feed = batch.feed()
    try:
        return Trial(batch, run(session, feed))
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        return Trial(batch, {}, str(error))
