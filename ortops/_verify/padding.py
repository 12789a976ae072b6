"""Runs a model before and after its padding is removed, for the speed-up and to catch faults."""

from __future__ import annotations

import time

import numpy as np
import onnx_ir as ir
from onnxruntime import InferenceSession

from ortops._passes.padding import Removal
from ortops._runtime.hosting import open_session, quiet_options
from ortops._signature.reading import Arrays, signature_of
from ortops._verify.batch import made_up
from ortops._verify.compare import difference, precision_of
from ortops._verify.trials import run

_LENGTHS = np.geomspace(3, 54, 32).round().astype(int)  # As of English sentences.
_KEPT = np.arange(_LENGTHS.max()) < _LENGTHS[:, None]
_ROUNDS = 3
_ENOUGH_SECONDS = 3
_TOLERANCE = 1e-2  # Far above rounding, which made-up inputs can make large.


def _open(model: ir.Model) -> InferenceSession:
    return open_session(model, quiet_options(threads=1), None)


def _timed(session: InferenceSession, feed: Arrays) -> tuple[float, Arrays]:
    began = time.perf_counter()
    seconds: list[float] = []
    while len(seconds) < _ROUNDS and time.perf_counter() - began < _ENOUGH_SECONDS:
        start = time.perf_counter()
        outputs = run(session, feed)
        seconds.append(time.perf_counter() - start)
    return min(seconds), outputs


def speed_up(original: ir.Model, packed: ir.Model, removal: Removal, *, is_alone: bool) -> str:
    """In words. Raises ValueError if the results differ where they should not."""
    try:
        feed = made_up(signature_of(packed), _KEPT).feed()
        own_feed = {x.name: feed[x.name] for x in original.graph.inputs if x.name in feed}
        before, expected = _timed(_open(original), own_feed)
    except Exception:  # ONNX Runtime's errors have no narrower base class.
        return "not measured, since the model does not run on made-up inputs"
    after, found = _timed(_open(packed), feed)

    precision = precision_of(packed, _TOLERANCE)
    for name in () if is_alone or precision.is_coarse else expected:
        pair = [found[name], expected[name]]
        if layout := removal.layouts.get(name):
            pair = [layout.by_token(array, *_KEPT.shape)[_KEPT] for array in pair]
        # Tags may differ by a near-tie, and an unlimited result is not one to keep.
        is_number = pair[1].dtype.kind == "f" and np.isfinite(pair[1]).all()
        if is_number and (words := difference(pair[0], pair[1], precision)):
            raise ValueError(f"on a made-up batch, {name!r} {words}. This is a fault of ortops")
    return (
        f"{before / after:.2f}x on one thread, "
        f"for {len(_KEPT)} made-up sequences with {1 - _KEPT.mean():.0%} padding"
    )
