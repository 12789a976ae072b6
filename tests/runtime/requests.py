"""A served model and its requests, for the tests and for the processes that they start."""

import numpy as np
import pytest

import ortops
from ortops import build
from ortops._ops import OPS
from tests.support import assert_same, threads

TAGS = 21
TRANSITION = np.random.default_rng(0).normal(size=(TAGS + 2, TAGS)).astype("f")


def model():
    """Two branches, for the parallel execution mode to run side by side."""
    g = build.Graph()
    x, lengths = g.input("x", np.float32, ["B", "T", TAGS]), g.input("lengths", np.int64, ["B"])
    return g.model(
        path=build.crf_decoding(g, x, TRANSITION, lengths=lengths)[0],
        tags=build.unpad_and_decode(g, x, TRANSITION, lengths)[0],
    )


def request(number, batch=40, steps=30):
    """A feed, and its outputs or its error's pattern. Every third is bad, each in its own way."""
    rng = np.random.default_rng(number)
    x, lengths = (
        rng.normal(size=(batch, steps, TAGS)).astype("f"),
        rng.integers(0, steps + 1, batch),
    )
    if number % 3 == 2:
        lengths[0] = 1000 + number
        return {"x": x, "lengths": lengths}, rf"lengths\[0\] is {1000 + number}, but"
    path = OPS["CrfDecoding"].evaluate([x, TRANSITION, lengths], {})[0]
    return {"x": x, "lengths": lengths}, [path, path[np.arange(steps) < lengths[:, None]]]


def expect(call, expected, backend):
    if isinstance(expected, str):
        with pytest.raises(
            Exception, match="lengths must be from 0 to T" if backend == "portable" else expected
        ):
            call()
    else:
        assert_same(call(), expected)


def resident_megabytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * 4096 / 1e6


def answer_in_worker(backend, number):
    feed, expected = request(number)
    expect(
        lambda: ortops.session(model(), threads(2), backend=backend).run(None, feed),
        expected,
        backend,
    )
    return number
