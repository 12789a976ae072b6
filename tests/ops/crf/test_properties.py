"""Seeded random inputs against brute force and against the reference."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ortops._ops import OPS
from ortops._runtime import native
from tests import brute_force
from tests.cases import TABLES
from tests.support import assert_same, run, threads

with_fixtures = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40
)
CRF_OPS = {"CrfDecoding": {}, "CrfNBest": {"n": 7}, "CrfMarginals": {}}


@st.composite
def crf_problems(draw, batches, steps, tags):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    batch, length, size = draw(batches), draw(steps), draw(tags)
    dtype = draw(st.sampled_from([np.float32, np.float64, np.float16]))

    def scores(*shape):
        # Whole numbers tie; the mix of magnitudes ties only after rounding;
        # large emissions allow pruning.
        kinds = [rng.normal(size=shape), rng.integers(-1, 2, shape), 30 * rng.normal(size=shape)]
        values = draw(st.sampled_from([*kinds, rng.choice([1e-4, 2e-4, 4096.0], shape)]))
        return np.where(
            rng.random(shape) < draw(st.sampled_from([0, 0, 0.2, 0.7])), -np.inf, values
        ).astype(dtype)

    return (
        scores(batch, length, size),
        scores(size + 2, size),
        rng.random((batch, length)) < draw(st.sampled_from([1, 0.7])),
    )


@pytest.mark.parametrize("op", CRF_OPS)
@with_fixtures
@given(crf_problems(st.integers(1, 3), st.integers(0, 5), st.integers(1, 3)))
def test_brute_force(op, backend, problem):
    emission, transition, mask = problem
    expected = brute_force.padded(op, emission, transition, mask, **CRF_OPS[op])
    inputs, tolerance = [emission, transition, None, None, mask], 1e-5 * (op == "CrfMarginals")
    assert_same(run(op, inputs, CRF_OPS[op], backend), expected, tolerance)
    assert_same(OPS[op].evaluate(inputs, CRF_OPS[op]), expected, tolerance)


@pytest.mark.parametrize("op", CRF_OPS)
@with_fixtures
@given(crf_problems(st.sampled_from([1, 2, 3, 7, 17, 37]), st.integers(1, 20), st.integers(2, 70)))
def test_every_vector_width_and_thread_count(op, instruction_set, problem):
    emission, transition, mask = problem
    inputs = [emission, transition, None, None, mask]
    alone = run(op, inputs, CRF_OPS[op], options=threads(1))
    assert_same(alone, OPS[op].evaluate(inputs, CRF_OPS[op]), 2e-5 * (op == "CrfMarginals"))
    assert_same(run(op, inputs, CRF_OPS[op], options=threads(3), constants=[1]), alone)


@pytest.mark.parametrize("tags", [129, 256, 1000])
@pytest.mark.parametrize("spread", [1, 20])
def test_many_tags(tags, spread, instruction_set):
    rng = np.random.default_rng(tags)
    emission, transition = (
        spread * rng.normal(size=(67, 3, tags)),
        rng.normal(size=(tags + 2, tags)),
    )
    inputs = [emission.astype("f"), transition.astype("f"), rng.integers(0, 4, 67)]
    assert_same(
        run("CrfDecoding", inputs, options=threads(2)), OPS["CrfDecoding"].evaluate(inputs, {})
    )


def test_every_half_is_widened_exactly(instruction_set):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[halves < np.inf]
    emission = np.full((len(halves), 1, 19), -np.inf, np.float16)
    emission[np.arange(len(halves)), 0, np.arange(len(halves)) % 19] = halves
    _, score = native.run(OPS["CrfDecoding"], [emission, np.zeros((21, 19), np.float16)], {})
    np.testing.assert_array_equal(score, halves.astype(np.float32))


def test_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("ORTOPS_ISA", "mmx")
    with pytest.raises(Exception, match=r"ORTOPS_ISA is 'mmx', but this processor runs .*baseline"):
        run("CrfDecoding", TABLES["CrfDecoding"][0].inputs)
