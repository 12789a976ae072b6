"""Axes with no names are told apart by the recurrence that reads them."""

import itertools

import numpy as np
import pytest

import ortops
from ortops import build
from tests.passes.encoders import IDS, MASK, TABLE, TRANSITION
from tests.support import assert_same, run

WEIGHTS = np.random.default_rng(0).standard_normal((2, 1, 3, 3), np.float32)


def turned(g, x):
    return g.op("Transpose", x, perm=[1, 0, 2])


@pytest.mark.parametrize(("inputs", "outputs"), list(itertools.product(["TB", "BT"], repeat=2)))
def test_order_follows_the_recurrence(inputs, outputs):
    g = build.Graph()
    x = g.op("Gather", TABLE, g.input("ids", np.int64, [None, None]))
    g.input("mask", bool, [None, None])
    hidden = g.op("RNN", x if inputs == "TB" else turned(g, x), *WEIGHTS, hidden_size=3)
    hidden = g.op("Squeeze", hidden, [1])
    model = g.model(logits=hidden if outputs == "TB" else turned(g, hidden))

    feed = {"ids": IDS, "mask": MASK}
    if inputs == "TB":
        feed = {name: array.T.copy() for name, array in feed.items()}
    logits, *decoded = ortops.session(ortops.attach_crf(model, TRANSITION)).run(None, feed)
    emission = logits if outputs == "BT" else logits.transpose(1, 0, 2).copy()
    assert_same(decoded, run("CrfDecoding", [emission, TRANSITION, MASK.sum(1)]))


def test_emission_of_a_time_major_model_that_nothing_tells():
    g = build.Graph()
    x = g.input("x", np.float32, ["T", "B", 3])
    g.input("mask", bool, ["T", "B"])
    model = g.model(logits=g.op("Tile", x, g.op("Min", g.op("Shape", x), 1)))
    with pytest.raises(ValueError, match=r"which axis of 'logits'.*--time-major"):
        ortops.attach_crf(model, TRANSITION)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_usual_order_is_refused_if_the_model_reads_along_the_first_axis(time_axis):
    g = build.Graph()
    x = g.op("Gather", TABLE, g.input("ids", np.int64, [None, None]))
    g.input("mask", bool, [None, None])
    model = g.model(logits=g.op("CumSum", x, time_axis))
    if time_axis == 0:
        with pytest.raises(ValueError, match=r"reads along the first.*time_major=True"):
            ortops.attach_crf(model, TRANSITION)
    attached = ortops.attach_crf(model, TRANSITION, time_major=True if time_axis == 0 else None)
    feed = {"ids": IDS, "mask": MASK} if time_axis else {"ids": IDS.T.copy(), "mask": MASK.T.copy()}
    expected = run("CrfDecoding", [TABLE[IDS].cumsum(1), TRANSITION, MASK.sum(1)])
    assert_same(ortops.session(attached).run(["path", "score"], feed), expected, 1e-5)
