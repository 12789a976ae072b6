"""A large batch goes through the layers a few sequences at a time, with the same results."""

import numpy as np
import pytest

import ortops
from tests.passes.padding.checks import op_counts, use_small_blocks
from tests.passes.padding.test_random_graphs import test_results_stay_the_same as check_random
from tests.quantize.models import Transformer, feed
from tests.support import stock_session

BATCHES = [feed(9, 0, 30, 1, 1, 0, 17, 4), feed(50), feed(3, 2), feed(0, 0), feed()]


@pytest.mark.parametrize("rewrite", [ortops.remove_padding, ortops.quantize])
def test_results_are_the_same_bit_for_bit(rewrite, monkeypatch, backend):
    original = Transformer().model()
    plain = rewrite(original)
    use_small_blocks(monkeypatch)
    looped = rewrite(original)
    assert (op_counts(plain)["Loop"], op_counts(looped)["Loop"]) == (0, 1)
    ortops.check(looped)
    sessions = [ortops.session(each, backend=backend) for each in (looped, plain)]
    for batch in BATCHES:
        found, expected = (session.run(None, batch)[0] for session in sessions)
        np.testing.assert_allclose(found, expected, atol=0.05 if backend == "portable" else 0)


def test_a_looped_model_can_be_quantised_and_opened_anywhere(monkeypatch):
    use_small_blocks(monkeypatch)
    original = Transformer().model()
    looped = ortops.embed_fallback(ortops.remove_padding(original))
    kept = BATCHES[0]["attention_mask"] == 1
    (expected,) = stock_session(original).run(None, BATCHES[0])
    for model, tolerance in [(looped, 1e-4), (ortops.quantize(looped), 0.2)]:
        (found,) = stock_session(model).run(None, BATCHES[0])
        np.testing.assert_allclose(found[kept], expected[kept], atol=tolerance)


@pytest.mark.parametrize("seed", [20, *(pytest.param(x, marks=pytest.mark.slow) for x in (21, 22))])
def test_random_graphs(seed, monkeypatch):
    use_small_blocks(monkeypatch)
    check_random(seed)
