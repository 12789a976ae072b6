import itertools

import numpy as np
import pytest

from ortops import transitions
from tests.support import assert_same, recorded, run

rng = np.random.default_rng(0)
EMISSION, MATRIX, START, END = (rng.normal(size=shape) for shape in ((4, 5), (5, 5), 5, 5))


def decode(emission, transition):
    return tuple(run("CrfDecoding", [emission, transition])[0].ravel())


def best(score, tags=5):
    """The best path, by another library's own definition of a path's score."""
    return max(
        itertools.product(range(tags), repeat=4),
        key=lambda path: EMISSION[range(4), path].sum() + score(path),
    )


def forwards(path):
    return START[path[0]] + sum(MATRIX[a, b] for a, b in itertools.pairwise(path)) + END[path[-1]]


@pytest.mark.parametrize(
    "pack", ["pack", "from_pytorch_crf", "from_allennlp", "from_tensorflow_addons"]
)
def test_from_to_layouts(pack):
    assert decode(EMISSION, getattr(transitions, pack)(MATRIX, START, END)) == best(forwards)


def test_allennlp_constraint_mask():
    for seed in range(10):
        allowed = np.random.default_rng(seed).random((7, 7)) < 0.7
        expected = best(
            lambda p, ok=allowed: (
                forwards(p) - 1e4 * sum(not ok[m] for m in itertools.pairwise((5, *p, 6)))
            )
        )
        assert decode(EMISSION, transitions.from_allennlp(MATRIX, START, END, allowed)) == expected


def test_flair():
    expected = best(
        lambda path: sum(MATRIX[b, a] for a, b in itertools.pairwise((3, *path, 4))), tags=3
    )
    assert decode(EMISSION, transitions.from_flair(MATRIX)) == expected


@pytest.mark.parametrize("case", recorded("viterbi_decode.npz").values())
def test_paddle_viterbi_decode(case):
    transition = transitions.from_paddle_viterbi(
        case["transitions"], bool(case["include_bos_eos_tag"])
    )
    path, score = run("CrfDecoding", [case["potentials"], transition, case["lengths"]])
    assert_same(
        [path[:, : case["path"].shape[1]], score],
        [case["path"], np.where(case["lengths"], case["scores"], 0)],
    )


@pytest.mark.extras
def test_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(5)
    hmm.startprob_, hmm.emissionprob_ = rng.dirichlet([1] * 5), rng.dirichlet([1] * 7, 5)
    moves = rng.dirichlet([1] * 5, 5) * (1 - np.eye(5))
    hmm.transmat_ = moves / moves.sum(1, keepdims=True)
    seen = rng.integers(0, 7, 200)
    inputs = [
        np.log(hmm.emissionprob_.T[seen]),
        transitions.from_hmm(hmm.transmat_, hmm.startprob_),
    ]
    score, path = hmm.decode(seen[:, None])
    assert_same(run("CrfDecoding", inputs), [path[:, None], np.array([score])], 1e-9)
    likelihood, posteriors = hmm.score_samples(seen[:, None])
    assert_same(run("CrfMarginals", inputs), [posteriors, np.array([likelihood])], 1e-9)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda: transitions.constrain(None, ["O", "B-x", "PAD", "Y"]),
            r"fit no tagging scheme.*'PAD', 'Y'",
        ),
        (
            lambda: transitions.constrain(None, ["B-x", "E-x"], scheme="BIO"),
            "do not fit BIO: 'E-x'",
        ),
        (lambda: transitions.constrain(None, ["B", "I", "E", "U"]), "fit no tagging scheme"),
        (lambda: transitions.constrain(None, ["O"], scheme="IO"), "must be one of BIO"),
        (
            lambda: transitions.constrain(np.zeros((4, 2)), ["O"]),
            "1 labels, but transition has 2 tags",
        ),
        (lambda: transitions.constrain(MATRIX, list("OBIES")), r"must be \[K\+2,K\]"),
        (lambda: transitions.pack(EMISSION), r"matrix has shape \[4,5\]"),
        (lambda: transitions.pack(MATRIX, START[:1]), r"start has shape \[1\], but must be \[5\]"),
        (lambda: transitions.pack([[np.nan]]), r"matrix\[0,0\] is nan"),
        (lambda: transitions.from_hmm(MATRIX), "must hold probabilities"),
        (lambda: transitions.from_flair(MATRIX, 4, -1), "must be two of the 5 tags"),
    ],
)
def test_errors(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize(
    ("transmat", "cause"),
    [
        ([[1, 0], [0, 0]], "row 1 sums to 0; for other weights"),
        ([[1, 0.5], [0, 0.5]], "row 0 sums to 1.5; its columns do"),
        ([[0, -1], [-1, 0]], "has -1; for logarithms"),
    ],
)
def test_hmm_that_is_no_distribution_names_the_cause(transmat, cause):
    with pytest.raises(ValueError, match=cause):
        transitions.from_hmm(transmat)
