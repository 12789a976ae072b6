"""`check` refuses a constant transition that would fail every run."""

import numpy as np
import pytest

import ortops
from ortops import build


def tagger(write, value):
    g = build.Graph()
    transition = np.zeros((4, 2), np.float32)
    transition[3, 1] = value
    x = g.input("x", np.float32, ["B", "T", 2])
    return g.model(path=build.crf_decoding(g, x, write(g, transition))[0])


@pytest.mark.parametrize(
    "write",
    [
        lambda g, weights: weights,
        lambda g, weights: g.op("Concat", weights[:2], g.op("Neg", -weights[2:]), axis=0),
    ],
    ids=["stored", "computed"],
)
def test_nan_and_infinity(write):
    ortops.check(tagger(write, -np.inf))
    for value, shown in ((np.nan, "NaN"), (np.inf, r"\+inf")):
        with pytest.raises(
            ValueError, match=rf"node 'CrfDecoding': .*transition\[3,1\] is {shown}"
        ):
            ortops.check(tagger(write, value))


def test_transition_that_depends_on_an_input_is_left_to_the_run():
    model = tagger(lambda g, weights: g.op("Min", weights, g.input("cap", "f", [])), np.inf)
    ortops.check(model)
    feed = {"x": np.zeros((1, 1, 2), "f"), "cap": np.array(0, "f")}
    assert ortops.session(model).run(None, feed)[0].tolist() == [[0]]
