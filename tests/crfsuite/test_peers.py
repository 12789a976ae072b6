"""Against python-crfsuite, on usaddress's model and on models that sklearn-crfsuite trains."""

import enum
import itertools
import json
import random

import numpy as np
import pytest

import ortops
import ortops.crfsuite
from tests.support import stock_session, threads

pycrfsuite = pytest.importorskip("pycrfsuite")
sklearn_crfsuite = pytest.importorskip("sklearn_crfsuite")
usaddress = pytest.importorskip("usaddress")
pytestmark = pytest.mark.extras

WORDS = {
    "O": ["the", "über", "在", "a b", "x:y", "", "🙂"],
    "B-LOC": ["Zürich", "北京", "São", "the"],
    "I-LOC": ["Paulo", "市", "über"],
    "B-人名": ["李", "Zoë", "São"],
}


def item(word, chance):
    """Of every form."""
    form = chance.randrange(8)
    if form == 0:
        return chance.choice([[], {}])
    if form == 1:
        return [f"word:{word}", "bias", "bias", word.encode()]
    return {
        "bias": 1.0,
        "word": word,
        "length": len(word),
        "is_title": word.istitle(),
        "noise": chance.gauss(0, 1),
        "letters": list(word),
        "kinds": {(letter.isalpha() and "letter") or "other" for letter in word},
        "ends": {"first": word[:1], "last": {"letter": word[-1:], "is_ascii": word.isascii()}},
    }


def corpus(seed, count):
    chance = random.Random(seed)
    labels = [chance.choices(list(WORDS), k=chance.randint(1, 9)) for _ in range(count)]
    return [[item(chance.choice(WORDS[y]), chance) for y in row] for row in labels], labels


def train(path, **settings):
    crf = sklearn_crfsuite.CRF(model_filename=str(path), max_iterations=25, **settings)
    crf.fit(*corpus(0, 120))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("crfsuite") / "model.crfsuite", c1=0.05, c2=0.1)


def opened(path):
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    return tagger


def labels_of(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["ortops.labels"])


def assert_equals_crfsuite(session, path, sequences):
    tagger = opened(path)
    labels = labels_of(session)
    assert labels == tagger.labels()
    tags = []
    marginals = []
    for sequence in sequences:
        tags += tagger.tag(sequence)
        marginals += [[tagger.marginal(y, at) for y in labels] for at in range(len(sequence))]
    got_path, got_marginals = session.run(None, ortops.crfsuite.feed(sequences))
    assert got_path.shape == (len(tags), 1)
    assert [labels[tag] for tag in got_path[:, 0]] == tags
    np.testing.assert_allclose(got_marginals, marginals, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"c1": 0.3},
        {"all_possible_states": True, "all_possible_transitions": True},
        {"algorithm": "l2sgd"},
        {"algorithm": "ap"},
        {"algorithm": "pa"},
        {"algorithm": "arow"},
        {"min_freq": 1e9},  # No attribute is left.
    ],
    ids=str,
)
def test_trained_model(settings, tmp_path):
    path = train(tmp_path / "model", **settings)
    sequences, _ = corpus(1, 60)
    sequences[3:3] = [[], [[]], [["never seen"], {"nor": "this"}]]
    assert_equals_crfsuite(ortops.session(ortops.crfsuite.convert(path)), path, sequences)


def test_every_back_end_and_host(trained, backend):
    model = ortops.crfsuite.convert(trained)
    sequences, _ = corpus(2, 20)
    assert_equals_crfsuite(ortops.session(model, backend=backend), trained, sequences)
    assert_equals_crfsuite(stock_session(ortops.embed_fallback(model)), trained, sequences)


def test_usaddress():
    chance = random.Random(0)
    words = "12 4120B N Main St. Ave, Apt #4 PO Box New York, NY IL 60601 & Café (rear)".split()
    texts = [" ".join(chance.choices(words, k=chance.randint(1, 12))) for _ in range(300)]
    sequences = [usaddress.tokens2features(usaddress.tokenize(text)) for text in texts]
    session = ortops.session(ortops.crfsuite.convert(usaddress.MODEL_PATH))
    assert_equals_crfsuite(session, usaddress.MODEL_PATH, list(filter(None, sequences)))


def test_feed_flattens_as_python_crfsuite_does():
    class Shape(str, enum.Enum):
        ROUND = "round"

    items = [
        {"a": np.float32(0.5), "b": np.True_, "c": np.int64(-3), "d": np.str_("x"), "e": b"y"},
        {b"key": {"inner": ["p", b"q"], "empty": {}}, Shape.ROUND: Shape.ROUND, "no": False},
        ("tuple", "of names"),
        {"set"},
        {"cut\0short": 2.0},
    ]
    feed = ortops.crfsuite.feed([iter(items)])
    pairs = list(zip(feed["attributes"], feed["values"], strict=True))
    ours = [dict(pairs[begin:end]) for begin, end in itertools.pairwise(feed["item_offsets"])]
    assert ours == pycrfsuite.ItemSequence(items).items()

    with pytest.raises(ValueError, match="sequence 0 is an ItemSequence"):
        ortops.crfsuite.feed([pycrfsuite.ItemSequence(items)])
    again = ortops.crfsuite.feed([pycrfsuite.ItemSequence(items).items()])
    assert again["attributes"].tolist() == feed["attributes"].tolist()


def test_names_that_are_not_utf8(tmp_path):
    sequences = [[["café".encode("latin-1")], [b"\xff"], ["café"]]]
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append(sequences[0], ["a", "b", "c"])
    trainer.train(str(tmp_path / "model"))
    model = ortops.crfsuite.convert(tmp_path / "model")
    assert_equals_crfsuite(ortops.session(model), tmp_path / "model", sequences)


def test_n_best_against_every_path(trained):
    tagger = opened(trained)
    sequence = [{"word": word, "noise": at / 3} for at, word in enumerate(["São", "über", "李"])]
    tagger.set(sequence)
    paths = itertools.product(tagger.labels(), repeat=len(sequence))
    ranked = sorted(((tagger.probability(list(path)), path) for path in paths), reverse=True)[:5]

    session = ortops.session(ortops.crfsuite.convert(trained, n_best=5, marginals=False))
    _, best, scores, log_partition = session.run(None, ortops.crfsuite.feed([sequence]))
    labels = np.array(labels_of(session))
    assert [tuple(labels[path]) for path in best.T] == [path for _, path in ranked]
    np.testing.assert_allclose(np.exp(scores[0] - log_partition), [p for p, _ in ranked])


def test_constraints_and_spans(trained):
    seqeval = pytest.importorskip("seqeval.metrics.sequence_labeling")
    sequences, _ = corpus(3, 40)
    feed = ortops.crfsuite.feed(sequences)

    def tagged(**options):
        session = ortops.session(ortops.crfsuite.convert(trained, spans=True, **options))
        path, _, spans = session.run(None, feed)
        rows = np.split(np.array(labels_of(session))[path[:, 0]], feed["offsets"][1:-1])
        types = json.loads(session.get_modelmeta().custom_metadata_map["ortops.entity_types"])
        return [row.tolist() for row in rows], spans, types

    def stray_insides(rows):
        pairs = [pair for row in rows for pair in itertools.pairwise(["O", *row])]
        return sum(tag == "I-LOC" and not before.endswith("LOC") for before, tag in pairs)

    assert stray_insides(tagged()[0]) > 0
    rows, spans, types = tagged(constrain=True)
    assert stray_insides(rows) == 0
    expected = [
        (index, begin, last + 1, kind)
        for index, row in enumerate(rows)
        for kind, begin, last in seqeval.get_entities(row)
    ]
    assert [(*span[:3], types[span[3]]) for span in spans.tolist()] == expected


def test_a_million_attributes_stay_sparse(tmp_path):
    path = tmp_path / "large.crfsuite"
    trainer = pycrfsuite.Trainer("lbfgs", {"max_iterations": 1}, verbose=False)
    sequences = [
        [[f"{row}.{at}.{each}" for each in range(100)] for at in range(10)] for row in range(1000)
    ]
    for row, sequence in enumerate(sequences):
        trainer.append(sequence, [f"L{(row + at) % 40}" for at in range(10)])
    trainer.train(str(path))
    assert int.from_bytes(path.read_bytes()[24:28], "little") == 1_000_000

    ortops.save(ortops.crfsuite.convert(path), tmp_path / "large.onnx")
    assert (tmp_path / "large.onnx").stat().st_size < path.stat().st_size
    session = ortops.session(tmp_path / "large.onnx", threads(1))
    assert_equals_crfsuite(session, path, sequences[::200])
