import itertools
import re

import numpy as np
import pytest
from support import assert_same, recorded, run

from ortops import transitions

rng = np.random.default_rng(0)
EMISSION, MATRIX, START, END = (rng.normal(size=shape) for shape in ((4, 5), (5, 5), 5, 5))


def decode(emission, transition):
    return tuple(run("CrfDecoding", [emission, transition])[0].ravel())


def best(score, tags=5):
    """The best path, by another library's own definition of a path's score."""
    return max(itertools.product(range(tags), repeat=4), key=lambda path: EMISSION[range(4), path].sum() + score(path))


def forwards(path):
    return START[path[0]] + sum(MATRIX[a, b] for a, b in itertools.pairwise(path)) + END[path[-1]]


@pytest.mark.parametrize("pack", ["pack", "from_pytorch_crf", "from_allennlp", "from_tensorflow_addons"])
def test_from_to_layouts(pack):
    assert decode(EMISSION, getattr(transitions, pack)(MATRIX, START, END)) == best(forwards)


def test_allennlp_constraint_mask():
    for seed in range(10):
        allowed = np.random.default_rng(seed).random((7, 7)) < 0.7
        expected = best(
            lambda p, ok=allowed: forwards(p) - 1e4 * sum(not ok[m] for m in itertools.pairwise((5, *p, 6)))
        )
        assert decode(EMISSION, transitions.from_allennlp(MATRIX, START, END, allowed)) == expected


def test_flair():
    expected = best(lambda path: sum(MATRIX[b, a] for a, b in itertools.pairwise((3, *path, 4))), tags=3)
    assert decode(EMISSION, transitions.from_flair(MATRIX)) == expected


@pytest.mark.parametrize("case", recorded("viterbi_decode.npz").values())
def test_paddle_viterbi_decode(case):
    transition = transitions.from_paddle_viterbi(case["transitions"], bool(case["include_bos_eos_tag"]))
    path, score = run("CrfDecoding", [case["potentials"], transition, case["lengths"]])
    assert_same([path[:, : case["path"].shape[1]], score], [case["path"], np.where(case["lengths"], case["scores"], 0)])


def test_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(5)
    hmm.startprob_, hmm.emissionprob_ = rng.dirichlet([1] * 5), rng.dirichlet([1] * 7, 5)
    moves = rng.dirichlet([1] * 5, 5) * (1 - np.eye(5))
    hmm.transmat_ = moves / moves.sum(1, keepdims=True)
    seen = rng.integers(0, 7, 200)
    inputs = [np.log(hmm.emissionprob_.T[seen]), transitions.from_hmm(hmm.transmat_, hmm.startprob_)]
    score, path = hmm.decode(seen[:, None])
    assert_same(run("CrfDecoding", inputs), [path[:, None], np.array([score])], 1e-9)
    likelihood, posteriors = hmm.score_samples(seen[:, None])
    assert_same(run("CrfMarginals", inputs), [posteriors, np.array([likelihood])], 1e-9)


# Each scheme as a regular expression over "letter type " words.
GRAMMARS = {
    "BIO": ("BI", r"(O |B(.) (I\2 )*)*"),
    "IOB1": ("BI", r"(O |I(.) ([IB]\2 )*)*"),
    "BIOES": ("BIES", r"(O |S. |B(.) (I\2 )*E\2 )*"),
    "BILOU": ("BILU", r"(O |U. |B(.) (I\2 )*L\2 )*"),
    "BMES": ("BMES", r"(O |S. |B(.) (M\2 )*E\2 )*"),
}
TYPES = {"x": "WORK-OF-ART", "y": "B"}


@pytest.mark.parametrize("scheme", GRAMMARS)
@pytest.mark.parametrize("spelling", ["{letter}-{type}", "{type}-{letter}", "{letter}_{type}"])
def test_constraints_allow_exactly_the_valid_sequences(scheme, spelling):
    letters, grammar = GRAMMARS[scheme]
    words = ["O", *(letter + kind for kind in TYPES for letter in letters)]
    labels = ["O", *(spelling.format(letter=word[0], type=TYPES[word[1]]) for word in words[1:])]
    transition = transitions.constrain(None, labels, scheme=scheme.lower() if scheme == "IOB1" else None)
    assert transitions.entity_types(labels) == list(TYPES.values())
    for length in (1, 2, 3):
        for path in itertools.product(range(len(words)), repeat=length):
            total = transition[0, path[0]] + transition[1, path[-1]] + transition[2:][path[:-1], path[1:]].sum()
            assert (total == 0) == bool(re.fullmatch(grammar, "".join(words[tag] + " " for tag in path))), path


def test_constrain_keeps_the_allowed_weights_and_its_argument():
    given = np.arange(15.0).reshape(5, 3)
    expected = given.copy()
    expected[[0, 2], 2] = -np.inf
    assert_same([transitions.constrain(given, ["O", "B", "I"])], [expected])
    assert np.isfinite(given).all()


def test_unreachable_label_is_a_warning():
    with pytest.warns(UserWarning, match="no path can reach I-PER; if entities start with I, pass scheme='IOB1'"):
        transitions.constrain(None, ["O", "I-PER", "B-LOC", "I-LOC"])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: transitions.constrain(None, ["O", "B-x", "[PAD]", "X"]), r"fit no tagging scheme.*'\[PAD\]', 'X'"),
        (lambda: transitions.constrain(None, ["B-x", "E-x"], scheme="BIO"), "do not fit BIO: 'E-x'"),
        (lambda: transitions.constrain(None, ["B", "I", "E", "U"]), "fit no tagging scheme"),
        (lambda: transitions.constrain(None, ["O"], scheme="IO"), "must be one of BIO"),
        (lambda: transitions.constrain(None, ["O", "O"]), "repeats 'O'"),
        (lambda: transitions.constrain(np.zeros((4, 2)), ["O"]), "1 labels, but transition has 2 tags"),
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


LABELS = ["O", "B-creative work", "I-地名", "007"]


@pytest.mark.parametrize(
    "contents",
    [
        "O\nB-creative work\nI-地名\n007".encode(),
        "\ufeffO \r\n\r\n\tB-creative work\u00a0\r\nI-地名\r007\r\n\r\n".encode(),
        "O\nB-creative work\nI-地名\n007\n".encode("utf-16"),
        "3\t007\n0\tO\n1  B-creative work\n2\tI-地名\n".encode(),
        '"0.0";"O"\n"1.0";"B-creative work"\n"2E+00";"I-地名"\n"3";"007"\n'.encode(),
        "O,0\nB-creative work, 1\nI-地名,2\n007,3\n".encode(),
        '"O"\n"B-creative work"\n"I-地名"\n"007"\n'.encode(),
        '\ufeff{"id2label": {"3": "007", "0": "O", "1": "B-creative work", "2": "I-地名"}, "layers": 2}'.encode(),
        '{"O": 0, "B-creative work": 1, "I-地名": 2, "007": 3}'.encode(),
        '["O", "B-creative work", "I-地名", "007"]'.encode(),
    ],
)
def test_label_files(contents, tmp_path):
    (tmp_path / "labels").write_bytes(contents)
    assert transitions.read_labels(tmp_path / "labels") == LABELS


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\n\n", "one or more labels"),
        (b"1 O\n2 B\n", "ids must run from 0 to 1, each once, but 0 is missing"),
        (b"id label\n0 O\n1 B\n", "line 1: 'id label' is not an id and a label"),
        (b"O\nB-caf\xe9\n", "not UTF-8"),
        (b'{"hidden_size": 3, "model_type": "bert"}', "has no id2label"),
        (b'{"id2label": {"0": "O"', "not valid JSON"),
    ],
)
def test_bad_label_files(contents, message, tmp_path):
    (tmp_path / "labels").write_bytes(contents)
    with pytest.raises(ValueError, match=f"labels.*{message}"):
        transitions.read_labels(tmp_path / "labels")
