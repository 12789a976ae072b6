import concurrent.futures
import itertools
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortops
from ortops import build
from ortops._tagger.windows import batches_of, windows_of
from tests.support import DATA, threads
from tests.tagger.toys import KINDS, LABELS, capitals, encoder, table_of, tokenizer

rng = np.random.default_rng(0)


@pytest.fixture(scope="module", params=KINDS)
def tagger(request):
    return ortops.Tagger(capitals(request.param), threads(1), window=24)


def names(tagger, text):
    (found,) = tagger.tag([text])
    for entity in found:
        assert (text[entity.begin : entity.end], entity.type) == (entity.text, "PER")
        assert 0.5 < entity.confidence <= 1
    return [entity.text for entity in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Kofi Annan met Li.", ["Kofi Annan", "Li"]),
        ("  to (Paris), or Rome", ["Paris", "Rome"]),
        ("é Jose\u0301 and Andre\u0301s", ["Jose\u0301", "Andre\u0301s"]),
        ("😀 a 👩\u200d👩\u200d👧 Ann 👍🏽 Bo", ["Ann", "Bo"]),
        ("to Paris😀 or Rome❤\ufe0fa", ["Paris", "Rome"]),
        ("北京Li北京", ["Li"]),
        ("a\tAnn\tLee\r\nb\r\nBo\r\n", ["Ann", "Lee", "Bo"]),
        ("Ann\r\nLee\r\n \r\nBo\nLi\fKo", ["Ann\r\nLee", "Bo\nLi", "Ko"]),
        ("\x1bto\u200bRome\x85of\vOslo\0", ["Rome", "Oslo"]),
        ("a </s> b <s> Ann", ["Ann"]),
        ("a \ud83d b Ann", ["Ann"]),
        ("", []),
        (" \t\r\n", []),
    ],
)
def test_entities_are_whole_words(tagger, text, expected):
    assert names(tagger, text) == expected


@given(text=st.text(st.sampled_from("Ab ,\t\n\u0301\u200d😀北<s>\u00a0") | st.characters()))
def test_words_never_overlap_nor_cut_off_an_accent(tagger, text):
    (words,) = tagger.words([text])
    edges = [edge for word in words for edge in (word.begin, word.end)]
    assert edges == sorted(edges)
    for word in words:
        assert word.text == text[word.begin : word.end] == word.text.strip() != ""
        assert text[word.end : word.end + 1] != "\u0301"


def test_no_entity_is_cut_or_doubled_at_a_seam(tagger):
    text = " ".join(rng.choice(["Ann", "Bartholomew", "Li", "of", "a"], 3000))
    assert names(tagger, text) == re.findall(r"[A-Z]\w+(?: [A-Z]\w+)*", text)


def test_results_keep_their_order_across_groups_and_threads(tagger):
    texts = [f"{'a ' * (n % 37)}{chr(65 + n % 26)}x" if n % 5 else "" for n in range(1200)]
    expected = [[text[-2:]] if text else [] for text in texts]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for found in pool.map(tagger.tag, [texts, tuple(texts), iter(texts)]):
            assert [[entity.text for entity in each] for each in found] == expected
    assert tagger.tag([]) == []


def test_text_that_is_split_into_words(tagger):
    words = ["to", "New", "York,x", "", "a b", "Rome"]
    found, nothing = tagger.tag([words, []])
    assert [(e.text, e.begin, e.end) for e in found] == [("New York,x", 1, 3), ("Rome", 5, 6)]
    assert nothing == []
    (tagged,) = tagger.words([words])
    assert [word.text for word in tagged] == words
    assert [word.label for word in tagged] == ["O", "B-PER", "I-PER", "O", "O", "B-PER"]


def with_context(table):
    """Each piece's scores depend on its neighbours', padding included."""
    g = build.Graph()
    ids = g.input("tokens", np.int32, ["B", "T"])
    g.input("mask", bool, ["B", "T"])
    x = g.op("Transpose", g.op("Gather", table, ids), perm=[0, 2, 1])
    mixed = g.op("Conv", x, rng.standard_normal((3, 3, 3), np.float32), pads=[1, 1])
    return g.model(scores=g.op("Transpose", mixed, perm=[0, 2, 1]))


def test_windows_give_what_the_file_gives_on_the_whole_text(backend):
    """This CRF was made for all pieces, special tokens too, as many BERT-CRFs are."""
    made = tokenizer("wordpiece")
    table = rng.standard_normal((made.get_vocab_size(), 3), np.float32)
    options = {"labels": LABELS, "tokenizer": made, "marginals": True}
    model = ortops.attach_crf(with_context(table), rng.standard_normal((5, 3)), **options)
    texts = [" ".join(rng.choice(["Ann", "of", "a", "Bo"], count)) for count in (1, 2, 5, 6, 70)]
    found = ortops.Tagger(model, window=14, backend=backend).words(texts)

    session = ortops.session(model)
    for text, words in zip(texts, found, strict=True):
        encoding = made.encode(text)
        ids = np.int32([encoding.ids])
        feed = {"tokens": ids, "mask": np.ones(ids.shape, bool)}
        (path,), (confidence,) = session.run(["path", "confidence"], feed)
        first = [encoding.word_to_tokens(word)[0] for word in range(len(text.split()))]
        assert [word.label for word in words] == [LABELS[tag] for tag in path[first]]
        np.testing.assert_allclose([w.confidence for w in words], confidence[first], atol=1e-5)


@given(pieces=st.integers(0, 400), capacity=st.integers(1, 60))
def test_windows_own_each_piece_once(pieces, capacity):
    windows = list(windows_of(0, pieces, capacity))
    owned = [at for window in windows for at in range(window.own_start, window.own_stop)]
    assert owned == list(range(pieces))
    for window in windows:
        assert 0 <= window.start <= window.own_start < window.own_stop <= window.stop <= pieces
        assert window.size <= capacity
    assert sorted(itertools.chain(*batches_of(windows, 2, may_pad=True))) == windows


def attached(model=None, transition=None, **options):
    options = {"labels": LABELS, "tokenizer": tokenizer("wordpiece"), **options}
    return ortops.attach_crf(model or encoder(table_of("wordpiece")), transition, **options)


def test_time_major_model_and_fallback_file():
    model = encoder(table_of("wordpiece"), time_major=True)
    model = ortops.embed_fallback(attached(model, mask="first_pieces", add_inputs=True))
    assert names(ortops.Tagger(model), "a Bo Li b") == ["Bo Li"]


def test_labels_with_no_scheme_mark_runs():
    options = {"mask": "first_pieces", "add_inputs": True, "labels": ["O", "LOC", "PER"]}
    tagger = ortops.Tagger(attached(transition=np.zeros((5, 3)), **options))
    assert (names(tagger, "a Bo Li b"), tagger.entity_types) == (["Bo Li"], ["LOC", "PER"])


@pytest.mark.parametrize("version", [1, 2])
def test_stored_file(version):
    """A tiny model with random weights, and the entities that the release which wrote it found."""
    recorded = json.loads((DATA / f"ner_v{version}.json").read_text(encoding="utf-8"))
    found = ortops.Tagger(DATA / f"ner_v{version}.onnx").tag(list(recorded))
    assert sum(map(len, found)) > 3
    for entities, expected in zip(found, recorded.values(), strict=True):
        got = [{name: getattr(entity, name) for name in expected[0]} for entity in entities]
        assert got == [pytest.approx(each, abs=1e-4) for each in expected]


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        ("Ann", TypeError, r"one string, but must be a list of them: pass \[text\]"),
        (["a", None], TypeError, r"texts\[1\] has type NoneType"),
        ([b"Ann"], TypeError, r"texts\[0\] has type bytes"),
        ([["a", 3]], TypeError, r"texts\[0\]\[1\] has type int"),
        (["a", "a" * 5_000_001], ValueError, r"texts\[1\] has 5,000,001 characters"),
    ],
)
def test_bad_texts(tagger, texts, error, message):
    with pytest.raises(error, match=message):
        tagger.tag(texts)


def with_an_input_more(name="pos_tags"):
    g = build.Graph(encoder(table_of("wordpiece")))
    return g.model(sum=g.op("Add", g.input(name, np.int64, ["B", "T"]), 1))


def without_the_first_step():
    g = build.Graph(encoder(table_of("wordpiece")))
    return g.model(cut=g.op("Slice", "logits", [1], [999], [1]))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ortops.Tagger(attached(tokenizer=None)), "holds no tokenizer and labels"),
        (lambda: ortops.Tagger(ortops.lower(capitals())), "A lowered file has none"),
        (lambda: ortops.Tagger(capitals(), window=2), "must be at least 3"),
        (lambda: attached(transition=np.zeros((5, 3)), labels=None), "a tokenizer needs labels"),
        (lambda: attached(with_an_input_more("pad_mask"), mask=False), "true at the padding"),
        (lambda: attached(tokenizer=DATA / "README.md"), "not in the format of a tokenizer.json"),
        (
            lambda: attached(with_an_input_more(), mask="attention_mask"),
            "this model has .*pos_tags",
        ),
        (
            lambda: ortops.Tagger(attached(without_the_first_step(), emission="cut", mask=False)),
            "needs a score for every piece",
        ),
        (
            lambda: ortops.Tagger(attached(encoder(table_of("wordpiece")[:5]))).tag(["z"]),
            "the tokenizer may not be its own",
        ),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_a_transition_of_zeros_keeps_the_models_own_tags():
    options = {"labels": LABELS, "tokenizer": tokenizer("wordpiece")}
    model = ortops.attach_crf(encoder(table_of("wordpiece")), np.zeros((5, 3)), **options)
    (words,) = ortops.Tagger(model).words(["a Bo"])
    assert [word.label for word in words] == ["O", "I-PER"]
