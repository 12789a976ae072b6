"""The CRF ops against other systems' results, and at sizes that brute force cannot reach."""

import numpy as np
import pytest

import ortops
from ortops import build, transitions
from tests.support import assert_same, run


def test_lac_emissions(shared_data, backend):
    data = np.load(shared_data / "lac_crf.npz")
    path, _ = run(
        "CrfDecoding",
        [data["emission"], data["transition"], None, data["offsets"]],
        backend=backend,
    )
    assert_same([path], [data["path"]])


def test_crfsuite(shared_data, backend):
    data = np.load(shared_data / "crfsuite.npz")
    inputs = [data["emission"], data["transition"], None, data["offsets"]]
    path, score = run("CrfDecoding", inputs, backend=backend)
    marginals, log_partition = run("CrfMarginals", inputs, backend=backend)
    paths, scores = run("CrfNBest", inputs, {"n": 3}, backend)
    assert_same([path, paths[:, :1], scores[:, 0]], [data["path"], data["path"], score])
    np.testing.assert_allclose(marginals, data["marginals"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(
        np.exp(score - log_partition), data["path_probability"], rtol=0, atol=1e-4
    )


@pytest.mark.parametrize("spread", [1, 300, 3000])
def test_marginals_over_100000_steps(spread, instruction_set):
    """With no preference between moves, each step's marginals are its own softmax."""
    emission = (spread * np.random.default_rng(0).normal(size=(100_000, 9))).astype("f")
    emission[::3, 2] = -np.inf
    transition = transitions.pack(np.tile(np.linspace(-spread, 0, 9, dtype="f"), (9, 1)))
    scores = emission + np.where(np.arange(len(emission))[:, None] > 0, transition[2], 0).astype(
        "d"
    )
    totals = np.logaddexp.reduce(scores, axis=1, keepdims=True)
    marginals, log_partition = run("CrfMarginals", [emission, transition])
    np.testing.assert_allclose(marginals, np.exp(scores - totals), rtol=0, atol=1e-6)
    np.testing.assert_allclose(log_partition, totals.sum(), rtol=1e-6)


@pytest.mark.slow
def test_long_constrained_marginals_match_the_reference(backend):
    labels = ["O", "B-a", "I-a", "B-b", "I-b"]
    rng = np.random.default_rng(1)
    transition = transitions.constrain(rng.normal(size=(7, 5)).astype("f"), labels)
    emission = (rng.choice([1, 200], (100_000, 1)) * rng.normal(size=(100_000, 5))).astype("f")
    emission[50, 1:3] = -np.inf
    outputs = run("CrfMarginals", [emission, transition], backend=backend)
    assert_same(outputs, run("CrfMarginals", [emission, transition], backend="reference"), 1e-5)
    assert outputs[0][[0, 0, 50, 51], [2, 4, 1, 2]].tolist() == [0, 0, 0, 0]


def test_all_paths_add_up_to_the_partition(backend):
    rng = np.random.default_rng(2)
    inputs = [rng.normal(size=(5, 4)), rng.normal(size=(6, 4))]
    paths, scores = run("CrfNBest", inputs, {"n": 4**5}, backend)
    assert len(set(map(tuple, paths.T))) == 4**5
    assert (np.diff(scores) <= 0).all()
    np.testing.assert_allclose(
        np.logaddexp.reduce(scores, axis=1), run("CrfMarginals", inputs, backend=backend)[1]
    )


@pytest.mark.extras
@pytest.mark.parametrize("letters", ["BI", "BIES", "BILU", "BMES"])
@pytest.mark.parametrize("suffix", [False, True])
def test_spans_match_seqeval_on_any_tags(letters, suffix, backend):
    get_entities = pytest.importorskip("seqeval.metrics.sequence_labeling").get_entities

    def spell(alphabet):
        pairs = [(letter, kind) for kind in ("PER", "WORK-OF-ART") for letter in alphabet]
        return ["O", *("-".join(pair[::-1] if suffix else pair) for pair in pairs)]

    labels, theirs = (
        spell(letters),
        spell("BIES"[: len(letters)]),
    )  # Its default mode knows only these letters.
    rng = np.random.default_rng(0)
    path, mask = rng.integers(0, len(labels), (200, 12)), rng.random((200, 12)) < 0.8
    g = build.Graph()
    model = g.model(
        spans=build.tag_spans(g, g.input("path", np.int64, ["B", "T"]), labels, mask=mask)
    )
    (spans,) = ortops.session(model, backend=backend).run(None, {"path": path})
    expected = [
        [
            b,
            np.flatnonzero(keep)[first],
            np.flatnonzero(keep)[last] + 1,
            transitions.entity_types(labels).index(kind),
        ]
        for b, keep in enumerate(mask)
        for kind, first, last in get_entities([theirs[tag] for tag in path[b, keep]], suffix)
    ]
    assert spans.tolist() == expected
