"""The loops for structured transitions, lone sequences and long ones, against the reference."""

import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ortops import transitions
from ortops._ops import OPS
from tests.processes import python
from tests.support import assert_same, run, threads

CRF_OPS = {"CrfDecoding": {}, "CrfNBest": {"n": 4}, "CrfMarginals": {}}
SHAPES = {
    "band": lambda tags, ahead: abs(ahead) <= 3,
    "blocks of bands": lambda tags, ahead: abs((ahead + 2) % (len(tags) // 2) - 2) <= 2,
    "left to right": lambda tags, ahead: (ahead >= 0) & (ahead <= 2),
    "beats": lambda tags, ahead: (ahead == 1) | (tags % 9 == 0) & (tags[:, None] % 9 == 8),
    "scheme": lambda tags, ahead: (tags % 4 == 0) | (ahead == 0) | (ahead == 1),
}


def scores(rng, *shape, ties=False):
    return rng.integers(-1, 2, shape).astype(float) if ties else rng.normal(size=shape)


def assert_as_reference(op, inputs, attributes):
    got = run(op, inputs, attributes, options=threads(1), constants=[1])
    assert_same(got, OPS[op].evaluate(inputs, attributes), 2e-5 * (op == "CrfMarginals"))


@pytest.mark.parametrize("op", CRF_OPS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    shape=st.sampled_from(list(SHAPES)),
    size=st.integers(48, 150),
    outside=st.sampled_from([-np.inf, -np.inf, -708.0, -5.0, -1.0]),
    ties=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float32, np.float64]),
    lengths=st.lists(st.integers(0, 12), min_size=1, max_size=5),
)
def test_structured_transition(op, instruction_set, shape, size, outside, ties, dtype, lengths):
    rng = np.random.default_rng(size)
    tags = np.arange(size)
    transition = scores(rng, size + 2, size, ties=ties)
    transition[2:][~SHAPES[shape](tags, tags - tags[:, None])] = outside
    emission = 3 * scores(rng, len(lengths), 12, size, ties=ties)
    emission[rng.random(emission.shape) < 0.1] = -np.inf
    inputs = [emission.astype(dtype), transition.astype(dtype), np.array(lengths)]
    assert_as_reference(op, inputs, CRF_OPS[op])


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("size", [*range(1, 21), 57, 200, 333])
def test_one_sequence(size, ties, instruction_set):
    rng = np.random.default_rng(size)
    inputs = [scores(rng, 67, size, ties=ties), scores(rng, size + 2, size, ties=ties)]
    assert_as_reference("CrfDecoding", [x.astype(np.float32) for x in inputs], {})


def test_paths_that_never_meet(instruction_set):
    """Each piece of the walk back starts from a wrong guess, and must be walked again whole."""
    emission = np.zeros((100, 20), np.float32)
    emission[:-1, 3] = 1
    emission[-1, 7] = 1000
    transition = np.vstack([np.zeros((2, 20)), np.where(np.eye(20), 0, -1e4)]).astype(np.float32)
    path, _ = run("CrfDecoding", [emission, transition])
    assert (path == 7).all()


def test_many_ranks(instruction_set):
    rng = np.random.default_rng(0)
    inputs = [scores(rng, 2, 12, 3, ties=True), scores(rng, 5, 3, ties=True), np.array([12, 4])]
    assert_as_reference("CrfNBest", inputs, {"n": 203})


def test_marginals_of_a_sequence_in_parts(instruction_set):
    """A forced tag every so often cuts it into short sequences with the same marginals."""
    rng = np.random.default_rng(0)
    count, length, size = 150, 999, 17
    emission = rng.normal(size=(count, length, size)).astype(np.float32)
    emission[:, -1, 1:] = -np.inf
    emission[:, :, 5] = -np.inf
    transition = rng.normal(size=(size + 2, size)).astype(np.float32)
    transition[0] = transition[2]  # Starting is as following tag 0.
    transition[1] = 0
    mask = rng.random((count, length)) < 0.99
    mask[:, -1] = True
    parts, totals = run("CrfMarginals", [emission, transition, None, None, mask])
    joined = [emission.reshape(1, -1, size), transition, None, None, mask.reshape(1, -1)]
    whole, (total,) = run("CrfMarginals", joined)
    np.testing.assert_allclose(whole.reshape(parts.shape), parts, atol=1e-5)
    np.testing.assert_allclose(total, totals.sum(dtype=float), rtol=1e-6)
    assert not whole[..., 5].any()


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_marginals_of_a_million_steps_take_little_more_than_their_output():
    source = """
        import resource
        import numpy as np
        from tests.support import run

        emission = np.random.default_rng(0).standard_normal((1_000_000, 17), np.float32)
        run("CrfMarginals", [emission[:9], emission[:19]])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        run("CrfMarginals", [emission, emission[:19]])
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    assert int(python(source)) < 200_000


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore")
def test_pitch_track_equals_librosas():
    sequence = pytest.importorskip("librosa.sequence")
    glide = sequence.transition_local(120, 11, window="triangle")
    moves = np.kron(sequence.transition_loop(2, 0.99), glide)
    rng = np.random.default_rng(0)
    frames = rng.random((60, 240)) * (rng.random((60, 240)) < 0.02)  # Often none within reach.
    tiny = np.finfo(float).tiny
    path, _ = run(
        "CrfDecoding", [np.log(frames + tiny), transitions.from_hmm(moves + tiny)], constants=[1]
    )
    assert path.ravel().tolist() == sequence.viterbi(frames.T, moves).tolist()
