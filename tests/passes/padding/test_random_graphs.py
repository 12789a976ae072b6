"""Whatever the graph, the pass keeps its results or refuses. It never sees a batch."""

import collections

import numpy as np
import pytest

import ortops
from tests.passes.padding.checks import op_counts
from tests.passes.padding.random_graphs import RandomEncoder
from tests.support import threads

GRAPHS_IN_A_TEST = 15
SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 10))]


def batches(random):
    """Padded on the right, on the left, and with holes. Ids in the padding are anything."""
    for steps in (1, random.integers(2, 9), random.integers(9, 130)):
        lengths = random.integers(0, steps + 1, (random.integers(1, 5), 1))
        right = np.arange(steps) < lengths
        for kept in (right, right[:, ::-1], random.random(right.shape) < 0.7):
            ids = random.integers(0, 40, kept.shape)
            yield {"input_ids": ids, "attention_mask": kept.astype(np.int64)}


def packed_models(first_seed, **options):
    """Goes on until some attention is packed, and checks that the pass does not just refuse."""
    counts = collections.Counter()
    for number in range(2 * GRAPHS_IN_A_TEST):
        if number >= GRAPHS_IN_A_TEST and counts["attention"]:
            break
        seed = first_seed * GRAPHS_IN_A_TEST + number
        encoder = RandomEncoder(seed)
        original = encoder.model()
        try:
            packed = ortops.remove_padding(original, **options)
        except ValueError as error:
            refusal = str(error)
        else:
            counts["packed"] += 1
            counts["attention"] += op_counts(packed)["MaskedAttention"]
            yield encoder, *(ortops.session(each, threads(1)) for each in (original, packed))
            continue
        assert "(node '" in refusal, (seed, encoder.story)
    assert counts["packed"] >= GRAPHS_IN_A_TEST // 5
    assert counts["attention"]


def assert_near(found, expected, encoder):
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-5, err_msg=str(encoder.story))


@pytest.mark.parametrize("seed", SEEDS)
def test_results_stay_the_same(seed):
    for encoder, before, after in packed_models(seed):
        for feed in batches(encoder.random):
            kept = feed["attention_mask"] == 1
            results = encoder.is_by_token, after.run(None, feed), before.run(None, feed)
            for is_by_token, found, expected in zip(*results, strict=True):
                assert found.shape == expected.shape
                counts = kept[..., None] | (expected == -1e9) if is_by_token else True
                assert_near(found * counts, expected * counts, encoder)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_row_as_if_alone(seed):
    for encoder, before, after in packed_models(seed, as_if_alone=True):
        for feed in batches(encoder.random):
            kept = feed["attention_mask"] == 1
            together = after.run(None, feed)
            for row in np.flatnonzero(kept.any(1)):
                alone = before.run(
                    None, {name: x[row, kept[row]][None] for name, x in feed.items()}
                )
                for is_by_token, found, expected in zip(
                    encoder.is_by_token, together, alone, strict=True
                ):
                    assert_near(
                        found[row, kept[row]] if is_by_token else found[row], expected[0], encoder
                    )
