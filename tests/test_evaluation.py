"""Scores by hand, and against seqeval."""

import itertools
import json
import random

import pytest

import ortops
from ortops._cli import main
from ortops._corpus.labelled import LabelledReader
from ortops._evaluation import Exam
from tests.tagger.toys import capitals

# The model finds Ann Lee, Bo, Rome and Li, all as PER.
RECORDS = [
    {"text": "Ann Lee met Bo", "entities": [[0, 7, "PER"], [12, 14, "per"]]},
    {"text": "in Rome with Li wu", "entities": [[3, 7, "LOC"], [13, 18, "PER"]]},
    {"text": "nobody", "entities": []},
]
SENTENCES = [
    [("Ann", "B-PER"), ("Lee", "I-PER"), ("met", "O"), ("Bo", "I-PER")],
    [("in", "O"), ("Rome", "B-LOC"), ("with", "O"), ("Li", "B-PER"), ("wu", "I-PER")],
    [("nobody", "O")],
]
NAMES = ["O", "B-LOC", "B-PER", "I-PER"]


@pytest.fixture(scope="module")
def tagger():
    return ortops.Tagger(capitals())


def conll(spell):
    return "\n".join("".join(f"{spell(*pair)}\n" for pair in each) for each in SENTENCES)


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def tokens(name_of):
    return [
        {"tokens": [x for x, _ in s], "ner_tags": [name_of(x) for _, x in s]} for s in SENTENCES
    ]


FILES = {
    "a.jsonl": json_lines(RECORDS),
    "words.txt": json_lines(tokens(str)),
    "numbers.jsonl": json_lines(tokens(NAMES.index)),
    "test.txt": "-DOCSTART- -X- -X- O\n\n" + conll("{} NN B-NP {}".format),
    "first.tsv": conll(lambda word, label: f"{label}\t{word}"),
    "numbered.iob2": conll(lambda word, label: f"1\t{word}\t{label}\t-\tO"),
    "ontonotes.conll": conll("bc/doc 0 NN {} {}".format),
    "suffix.conll": conll(lambda word, label: f"{word} {'-'.join(label.split('-')[::-1])}"),
    "bare.conll": conll(lambda word, label: f"{word} {label[2:] or 'O'}"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_scores_by_hand(name, tagger, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    result = ortops.evaluate(tagger, tmp_path / name, labels=NAMES)
    assert (result.precision, result.recall, result.f1) == (0.5, 0.5, 0.5)
    assert result.coverage == 14 / 16
    assert (result.types["PER"].precision, result.types["PER"].recall) == (2 / 4, 2 / 3)
    assert (result.types["LOC"].f1, result.types["LOC"].coverage) == (0, 1)
    assert (result.only_in_model, result.only_in_data) == ([], ["LOC"])


def test_settings(tagger):
    assert ortops.evaluate(tagger, RECORDS, ignore=["loc"]).recall == 2 / 3
    assert ortops.evaluate(tagger, RECORDS, rename={"LOC": "PER"}).f1 == 3 / 4
    result = ortops.evaluate(tagger, RECORDS, sweep=[-9, 9])
    assert [each.coverage for each in result.by_recall_bias.values()] == [0, 1]
    for least, scores in result.by_confidence.items():
        found = tagger.tag([each["text"] for each in RECORDS], min_confidence=least)
        assert scores.found == sum(map(len, found))
    assert [(x.kind, x.context) for x in result.mistakes[2:]] == [
        ("wrong", "in Rome with [Li] wu"),
        ("missed", "in Rome with [Li wu]"),
    ]


@pytest.mark.extras
@pytest.mark.parametrize("letters", ["BI", "BIES"])
def test_equal_to_seqeval_on_any_labels(letters, tmp_path):
    metrics = pytest.importorskip("seqeval.metrics")
    dice = random.Random(0)
    labels = ["O", "O", *(f"{letter}-{kind}" for letter in letters for kind in ("A", "X-Y"))]
    lengths = [dice.randint(1, 9) for _ in range(300)]
    right = [dice.choices(labels, k=length) for length in lengths]
    found = [[x if dice.random() < 0.8 else dice.choice(labels) for x in row] for row in right]
    lines = [
        "".join(f"w {a} {b}\n" for a, b in zip(*pair, strict=True))
        for pair in zip(right, found, strict=True)
    ]
    (tmp_path / "a.conll").write_text("\n".join(lines))
    examples, answers = (LabelledReader(column=x).read(tmp_path / "a.conll") for x in (2, 3))
    scores = Exam(examples).scores([each.spans for each in answers])
    expected = metrics.classification_report(right, found, output_dict=True)["micro avg"]
    assert [scores.precision, scores.recall, scores.f1, scores.labelled] == pytest.approx(
        list(expected.values())
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["numbers.jsonl"], "line 1 has the tag 2. Give the data's own labels"),
        ("a B-X B-Y\nb O O\n", "the columns 2 and 3 hold labels"),
        ("a NN\nb VB\n", "no column holds labels"),
        ("a O\n" * 9 + "\nb B-X\nc PERSON\n", "line 11 starts a sentence with the label 'PERSON'"),
        ('{"text": "a"}', "needs 'text' with a list of 'entities'"),
        ('{"text": "a", "entities": [[0, 2, "X"]]}', "needs 0 <= begin < end <= 1"),
        (
            '{"text": "ab", "entities": [{"start": 0, "end": 1, "label": "X", "text": "b"}]}',
            "has 'a'",
        ),
        ('{"tokens": ["a"], "ner_tags": []}', "1 tokens, but 0 tags"),
        ("id,text\n1,a\n", "is a table"),
        ("\n", "holds no texts"),
    ],
)
def test_bad_data(content, message, tagger, tmp_path):
    (tmp_path / "data").write_text(content)
    with pytest.raises(ValueError, match=message):
        ortops.evaluate(tagger, tmp_path / "data")


def test_the_command_scores_what_tag_writes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ortops.save(capitals(), "m.onnx")
    (tmp_path / "a.jsonl").write_text(json_lines({"text": each["text"]} for each in RECORDS))
    assert main(["tag", "m.onnx", "a.jsonl"]) == 0
    (tmp_path / "own.jsonl").write_text(capsys.readouterr().out)
    assert main(["evaluate", "m.onnx", "m.onnx", "--data", "own.jsonl", "--json"]) == 0
    assert [each["f1"] for each in json.loads(capsys.readouterr().out)] == [1, 1]

    (tmp_path / "a.jsonl").write_text(FILES["a.jsonl"])
    assert main(["evaluate", "m.onnx", "--data", "a.jsonl", "--sweep", "--mistakes"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "all 4 50.0% 50.0% 50.0% 87.5%" in printed
    assert "--recall-bias labelled" in printed
    assert "only the data has LOC" in printed
    assert "a.jsonl, line 2: missed LOC: in [Rome] with" in printed


def test_a_stream_reads_little_ahead(tagger):
    read = itertools.count()
    endless = (f"a Bo {next(read)}" for _ in itertools.count())
    assert next(tagger.stream(endless))[0].text == "Bo"
    assert next(read) < 10_000

    results = tagger.stream(["Ann", 5])
    assert ortops.redact("Ann", next(results)) == "[PER]"
    with pytest.raises(TypeError, match=r"texts\[1\]"):
        next(results)
