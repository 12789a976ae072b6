"""The rules by which a plain classifier's scores become entities, in the Tagger and in the file."""

import itertools
import re
import sys

import numpy as np
import onnx
import pytest

import ortops
from ortops._graph.load import load
from ortops._graph.save import to_proto
from ortops._labels.schemes import labels_as_runs, parse_labels
from ortops._passes.word_decoder import Rules
from ortops._passes.word_outputs import add_word_decoder
from ortops._signature.metadata import TextSettings
from ortops._tagger.feeding import row_of
from ortops._tagger.pieces import Splitter
from tests.processes import python
from tests.support import stock_session, threads
from tests.tagger.toys import KINDS, LABELS, capitals, encoder, table_of, tokenizer

SCHEMES = {
    "BIO": ["O", "B-a", "I-a", "B-b", "I-b"],
    "IOB1": ["O", "B-a", "I-a", "B-b", "I-b"],
    "BIOES": ["B-a", "I-a", "E-a", "S-a", "O", "B-b", "I-b", "E-b", "S-b"],
    "runs": ["O", "aa", "bb"],
}


def exported(table, labels=LABELS, kind="wordpiece", tokens="first", scheme=None):
    """As `ortops export` ends its files."""
    proto = encoder(table)
    proto.graph.node[-1].output[0] = proto.graph.output[0].name = "emission"
    model = load(proto)
    spelt = labels_as_runs(labels) or labels
    transition = ortops.transitions.constrain(None, spelt, scheme=scheme)
    settings = TextSettings(tokenizer(kind).to_str(), scheme=scheme, tokens=tokens, window=400)
    rules = Rules(parse_labels(spelt, scheme), transition, tokens)
    add_word_decoder(model, rules, Splitter(settings.tokenizer).kinds, labels, settings)
    return to_proto(model)


def scoring(given, labels=LABELS, kind="wordpiece"):
    """A table in which the other pieces are surely outside."""
    made = tokenizer(kind)
    chances = np.full((made.get_vocab_size(), len(labels)), 1e-4)
    chances[:, labels.index("O")] = 1
    for piece, by_label in given.items():
        chances[made.token_to_id(piece)] = [by_label.get(label, 1e-4) for label in labels]
    return np.log(chances, dtype=np.float32)


def found(model, text):
    return [each.text for each in ortops.Tagger(model).tag([text])[0]]


@pytest.mark.parametrize("tokens", ["first", "all"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SCHEMES)
def test_random_scores(name, kind, tokens):
    """No likely word is lost, the tags keep to the scheme, and the file finds the same."""
    random = np.random.default_rng(0)
    labels = SCHEMES[name]
    scheme = None if name == "runs" else name
    table = 3 * random.standard_normal((tokenizer(kind).get_vocab_size(), len(labels)), np.float32)
    table[:, labels.index("O")] += 2
    model = exported(table, labels, kind, tokens, scheme)
    spellings = [
        "".join(random.choice(list("abcdefgHIJK北,"), random.integers(1, 4))) for _ in range(150)
    ]
    texts = [
        " ".join(spellings[begin:end]) for begin, end in itertools.pairwise([0, 1, 5, 60, 150])
    ]
    tagger = ortops.Tagger(model, threads(1))

    splitter = Splitter(tokenizer(kind).to_str())
    split = [next(splitter.split(text)) for text in texts]
    rows = [row_of(splitter, each.ids, each.is_first) for each in split]
    kept = np.arange(400) < np.array([len(row.ids) for row in rows])[:, None]
    feed = {"input_ids": np.zeros(kept.shape, np.int64), "first_pieces": np.zeros_like(kept)}
    feed["input_ids"][kept] = np.concatenate([row.ids for row in rows])
    feed["first_pieces"][kept] = np.concatenate([row.is_first for row in rows])
    feed["attention_mask"] = kept.astype(np.int64)
    path, spans = stock_session(ortops.embed_fallback(model)).run(["path", "spans"], feed)

    spelt = labels_as_runs(labels) or labels
    transition = ortops.transitions.constrain(None, spelt, scheme=scheme)
    chances = np.exp(table) / np.exp(table).sum(1, keepdims=True)
    by_type = [chances[:, [x.endswith(type_) for x in labels]].sum(1) for type_ in "ab"]
    is_likely = np.maximum(*by_type) > 0.5
    for row, (text, pieces) in enumerate(zip(texts, split, strict=True)):
        (words,), (entities,) = tagger.words([text]), tagger.tag([text])
        tags = [labels.index(word.label) for word in words]
        assert path[row, feed["first_pieces"][row]].tolist() == tags
        assert np.isfinite([transition[0, tags[0]], *transition[2:][tags[:-1], tags[1:]]]).all()
        for word, (first, end, *_) in zip(words, pieces.words, strict=True):
            own = [x for x in pieces.ids[first:end] if tokenizer(kind).id_to_token(x).strip("▁Ġ")]
            if is_likely[own if tokens == "all" else own[:1]].any():
                assert word.label != "O"

        begins = {first + 1: begin for first, _, begin, _ in pieces.words.tolist()}
        ends = {past_last + 1: end for _, past_last, _, end in pieces.words.tolist()}
        in_file = [
            (begins[a], ends[b], tagger.entity_types[c]) for _, a, b, c in spans[spans[:, 0] == row]
        ]
        assert in_file == [(each.begin, each.end, each.type) for each in entities]


def test_i_with_no_b_is_restored_with_its_own_confidence():
    model = exported(scoring({"J": {"I-PER": 0.8, "O": 0.2}}))
    ((entity,),) = ortops.Tagger(model).tag(["ask Jones now"])
    assert (entity.text, entity.confidence) == ("Jones", pytest.approx(0.8, abs=1e-3))


def test_letters_of_one_type_add_up():
    assert found(exported(scoring({"J": {"B-PER": 0.3, "I-PER": 0.3, "O": 0.4}})), "a Jo") == ["Jo"]


@pytest.mark.parametrize("labelled", ["▁", "<unk>"])
def test_either_a_bare_space_or_the_piece_after_it_has_the_label(labelled):
    (other,) = {"▁", "<unk>"} - {labelled}
    table = scoring({labelled: {"B-PER": 1}, other: dict.fromkeys(LABELS, 0.3)}, kind="unigram")
    assert found(exported(table, kind="unigram"), "a é b") == ["é"]


def test_word_labelled_x_is_part_of_the_one_before():
    labels = [*LABELS, "X"]
    model = exported(scoring({"J": {"B-PER": 1}, "/": {"X": 1}, "k": {"X": 1}}, labels), labels)
    assert found(model, "a J/k b / J") == ["J/k", "J"]


def test_amount_is_one_word():
    (words,) = ortops.Tagger(capitals("bpe")).words(["pay 3.148,25, or 7.Ann"])
    assert [word.text for word in words] == ["pay", "3.148,25", ",", "or", "7", ".", "Ann"]


def test_labels_keep_to_the_scheme_after_an_empty_line():
    (words,) = ortops.Tagger(capitals()).words(["Ann Lee\n\nBo Li"])
    assert [word.label for word in words] == ["B-PER", "I-PER"] * 2


@pytest.mark.parametrize("transition", [None, np.full((5, 3), 7.0)], ids=["plain", "CRF"])
def test_small_lead_counts_anywhere_in_a_long_text(transition):
    table = np.tile(np.float32([1000, 0, 0]), (len(table_of("wordpiece")), 1))
    table[tokenizer("wordpiece").token_to_id("B")] = [999.9, 1000, 0]
    options = {"labels": LABELS, "tokenizer": tokenizer("wordpiece")}
    model = ortops.attach_crf(encoder(table), transition, **options)
    (entities,) = ortops.Tagger(model).tag(["a a a a B " * 9000])
    assert [each.begin for each in entities] == list(range(8, 90_000, 10))
    assert np.ptp([each.confidence for each in entities]) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_no_word_is_lost_or_doubled_between_parts_and_sections(kind):
    random = np.random.default_rng(0)
    spellings = ["Ann", "Bartholomew", "of", "a", "北", ",", "x" * 90, "\n", " " * 5000]
    text = " ".join(random.choice(spellings, 4000, p=[*[0.1249] * 8, 0.0008]))
    tagger = ortops.Tagger(capitals(kind), threads(1))
    for given in (text, text.split()):
        assert [word.text for word in tagger.words([given])[0]] == text.split()
    expected = re.findall(r"[A-Z][a-z]+(?: +(?:\n +)?[A-Z][a-z]+)*", text)
    assert [each.text for each in tagger.tag([text])[0]] == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("text", ["a" * 20_000, "北京" * 6000], ids=["one word", "no spaces"])
def test_text_without_spaces_is_covered(kind, text):
    (words,) = ortops.Tagger(capitals(kind)).words([f"{text} Bo"])
    assert "".join(word.text for word in words) == f"{text}Bo"
    assert words[-1].label == "B-PER"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
def test_memory_does_not_grow_with_the_text(tmp_path):
    onnx.save(capitals(), tmp_path / "ner.onnx")
    source = """
        import ortops

        def peak_after(text):
            tagger.tag([text])
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

        tagger = ortops.Tagger(sys.argv[1])
        short, long = "北" * 50_000, "北" * 600_000
        before = peak_after(short)
        print(peak_after(long) - before)
    """
    assert int(python(source, tmp_path / "ner.onnx")) < 10_000  # Kilobytes.
