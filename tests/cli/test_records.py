"""`ortops tag` on JSON Lines, CSV, TSV and CoNLL, as people save them."""

import csv
import io
import json
import random
from pathlib import Path

import pytest

import ortops
from ortops._cli import main
from tests.tagger.toys import capitals

ROWS = [("007", 'met "Bo",\r\nand Ann Lee'), ("8", "é nobody")]
FOUND = [[(5, 7), (15, 22)], []]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ortops.save(capitals(), "m.onnx")


@pytest.fixture
def tag(capfdbinary):
    def run(name, content, *flags, encoding="utf-8"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        status = main(["tag", "m.onnx", name, *flags])
        return status, *(each.decode() for each in capfdbinary.readouterr())

    return run


def parsed(printed):
    return [json.loads(line) for line in printed.split("\n")[:-1]]


def stretches(entities):
    return [(each["begin"], each["end"]) for each in entities]


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


CLEAN = table([("id", "text"), *ROWS])
TABLES = {
    "clean.csv": CLEAN,
    "UPPER.CSV": table([("id", "Text"), *ROWS], quoting=csv.QUOTE_ALL),
    "semicolons.csv": "sep=;\r\n" + table([("id", "text"), *ROWS], delimiter=";"),
    "tabs.tsv": table([("id", "text"), *ROWS], delimiter="\t", lineterminator="\n"),
    "title.csv": "notes, march\n\n" + CLEAN,
    "spreadsheet.csv": table(
        [("notes", "", ""), ("id", "text", ""), (*ROWS[0], ""), [""] * 3, ROWS[1]]
    ),
    "spaces.csv": CLEAN.replace("id,", "id, ").replace("7,", "7, ").replace("8,", "8, "),
    "records.jsonl": "\n\n".join(json.dumps({"id": a, " TEXT": b}) for a, b in ROWS),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", pytest.param("utf-16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TABLES)
def test_records_keep_their_fields_and_their_order(tag, name, encoding):
    status, out, errors = tag(name, TABLES[name], encoding=encoding)
    assert (status, errors) == (0, "")
    records = [list(record.values()) for record in parsed(out)]
    assert [tuple(values[:-1]) for values in records] == ROWS
    assert [stretches(values[-1]) for values in records] == FOUND


@pytest.mark.parametrize("name", TABLES)
def test_redacting_changes_nothing_else(tag, name):
    expected = TABLES[name].replace("Bo", "[PER]").replace("Ann Lee", "[PER]")
    assert tag(name, TABLES[name], "--format", "redact") == (0, expected, "")


@pytest.mark.parametrize("flags", [[], ["--whole"], ["--words"]])
def test_redacting_plain_text(tag, flags):
    text = "a  Ann Lee\r\n\x1b b\rBo \n\n\tLi"
    expected = "a  [PER]\r\n\x1b b\r[PER] \n\n\t[PER]"
    assert tag("a.txt", text, "--format", "redact", *flags) == (0, expected, "")


@pytest.mark.parametrize("seed", range(3))
def test_random_tables_against_the_csv_module(tag, seed):
    dice = random.Random(seed)

    def cell():
        return "".join(dice.choices(["a", " Bo ", '"', ",", ";", "\n", "\r\n", " ", "\t"], k=4))

    rows = [("before", "text", "after"), *((cell(), cell(), "x") for _ in range(60))]
    content = table(rows, delimiter=",;\t"[seed])
    assert [tuple(x.values())[:3] for x in parsed(tag("a.csv", content)[1])] == rows[1:]
    redacted = io.StringIO(tag("a.csv", content, "--format", "redact")[1], newline="")
    for found, row in zip(csv.reader(redacted, delimiter=",;\t"[seed]), rows, strict=True):
        assert (found[0], found[2]) == (row[0], row[2])
        assert "Bo" not in found[1]
        assert found[1].count('"') == row[1].count('"')


def test_tables_with_no_quoting(tag):
    _, out, _ = tag("a.tsv", 'id\ttext\n1\t"so," said Bo\n')
    assert parsed(out)[0]["text"] == '"so," said Bo'
    _, out, _ = tag("a.csv", 'text\nso, Bo\n"a, b"\n')
    assert [record["text"] for record in parsed(out)] == ["so, Bo", "a, b"]


def test_no_field_is_overwritten_or_respelt(tag):
    _, out, _ = tag(
        "a.jsonl", '{"n": 1.10, "big": 1e999, "body": "Bo", "entities": 3}', "--field", "body"
    )
    assert out.startswith(
        '{"n": 1.10, "big": 1e999, "body": "Bo", "entities": 3, "ortops_entities"'
    )
    _, out, _ = tag("a.csv", ",a,a,text\n1,2,3,b\n")
    assert parsed(out) == [{"": "1", "a": "2", "a_2": "3", "text": "b", "entities": []}]
    assert parsed(tag("a.jsonl", '{"text": null}')[1]) == [{"text": None, "entities": []}]


CONLL = {
    "2003": "-DOCSTART- -X- -X- O\n\n# SYM O O\nAnn N B-NP B-PER\nLee N I-NP I-PER\n\n\nBo X O O",
    "numbered": "# text = O a\n1\t#\tO\n2-3\tAnnLee\tO\n2\tAnn\tO\n3\tLee\tO\n\t\t\n1\tBo\tB-X\n",
    "labels first": "O\t#\r\nB-PER\tAnn\r\nI-PER\tLee\r\n \r\nO\tBo\r\n",
    "header": "Token  Tag\n#  O\nAnn  B-PER\nLee  I-PER\n\nBo  O\n",
    "words alone": "#\nAnn\nLee\n\nBo\n",
}


@pytest.mark.parametrize("layout", CONLL)
def test_conll(tag, layout):
    _, out, errors = tag("a.conll", CONLL[layout])
    assert (list(map(stretches, parsed(out))), errors) == ([[(1, 3)], [(0, 1)]], "")


@pytest.mark.parametrize(
    ("content", "kind"),
    [(CLEAN, "csv"), (TABLES["records.jsonl"], "jsonl"), (CONLL["2003"], "conll")],
)
def test_records_are_not_taken_for_plain_text(tag, content, kind):
    status, out, errors = tag("a.txt", content)
    assert (status, out, f"--input-format {kind}" in errors) == (1, "", True)
    assert len(parsed(tag("a.txt", content, "--input-format", kind)[1])) == 2
    assert tag("a.txt", content, "--input-format", "text")[::2] == (0, "")


def test_a_doubtful_table_gets_a_warning_and_prose_none(tag):
    assert "may be csv" in tag("a.txt", "id,note\n1,Bo\n")[2]
    assert tag("a.txt", "Call, text, or write\nBo, Ann, or Li\n")[::2] == (0, "")


@pytest.mark.parametrize(
    ("name", "content", "good", "message"),
    [
        ("a.csv", "id,note\n1,text\n", 0, "has no field 'text'; name one of 'id', 'note'"),
        ("a.csv", "1,Ann,text\n2,Bo,voice\n", 0, "is no header"),
        ("a.csv", "Text,TEXT\na,b\n", 0, "several fields like 'Text'"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", 1, "line 3, has 3 fields, but the header has 2"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', 1, "line 3, is not valid CSV"),
        ("a.csv", b"id,text\n" + b"1,a\n" * 9000 + b"2,\xe9\n", 9000, "line 9002, is not UTF-8"),
        ("a.txt", "a\nb".encode("utf-16") + b"\x00\xd8a\x00", 1, "line 2, is not UTF-16"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"\n', 1, "line 2, is not a JSON object"),
        ("a.json", '[{"text": "a"}]', 0, "jq -c"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}\n', 1, "line 2, has no field 'text'"),
        ("a.jsonl", '{"text": "Bo", "text": "a"}\n', 0, "several fields"),
        ("a.jsonl", '{"text": 5}\n', 0, "has no string"),
        ("a.jsonl", "[" * 100_000, 0, "line 1, is n"),
        ("a.conll", "a O\n\nNew York B-LOC\n", 1, "line 3, has 3 column(s)"),
    ],
    ids=range(14),
)
def test_a_bad_record_comes_after_the_good_results(tag, name, content, good, message):
    status, out, errors = tag(name, content)
    assert (status, len(parsed(out))) == (1, good)
    assert message in errors


def test_several_files_can_be_told_apart(tag):
    Path("b.txt").write_text("a\nBo\n")
    first, _, empty, (entity,) = parsed(tag("a.csv", CLEAN, "b.txt")[1])
    assert (first["file"], first["line"], empty) == ("a.csv", 2, [])
    assert (entity["file"], entity["line"]) == ("b.txt", 2)

    assert tag("a.csv", CLEAN, "b.txt", "--format", "redact", "--output-dir", "out") == (0, "", "")
    assert Path("out/b.txt").read_text() == "a\n[PER]\n"
    assert b"Ann" not in Path("out/a.csv").read_bytes()
    assert "would overwrite" in tag("a.csv", CLEAN, "--format", "redact", "--output-dir", ".")[2]
    assert tag("a.csv", CLEAN + '9,"a', "--output-dir", "bad")[0] == 1
    assert list(Path("bad").iterdir()) == []


def test_confidence_and_bias(tag):
    def found(*flags):
        return [each["text"] for each in parsed(tag("a.txt", "Ann Lee a Bo", *flags)[1])[0]]

    assert found("--min-confidence", "0.9") == ["Bo"]
    assert found("--recall-bias", "-9") == []
    assert " ".join(found("--recall-bias", "9")) == "Ann Lee a Bo"
    _, out, _ = tag("a.txt", "Ann Lee a Bo", "--min-confidence", "0.9", "--format", "conll")
    assert out.split()[1::2] == ["O", "O", "O", "B-PER"]
    assert "from 0 to 1" in tag("a.txt", "a", "--min-confidence", "80")[2]


def test_no_name_slips_past_redaction(tag):
    def redacted(name, content, *more):
        return tag(name, content, *more, "--format", "redact")

    assert redacted("a.csv", "for Ann\nid,text\n1,Bo")[1] == "for [PER]\nid,text\n1,[PER]"
    assert redacted("b.txt", "a \x1b[1mBo\x1b[0m")[1] == "a \x1b[1m[PER]\x1b[0m"
    assert redacted("c.txt", "Li", "b.txt")[1].startswith("[PER]\na ")
    tagged = tag("a.jsonl", '{"text": "Bo"}')[1]
    assert "spells out its names in 'entities'" in redacted("a.jsonl", tagged)[2]
    with pytest.raises(ValueError, match="give the string that was tagged"):
        ortops.redact("so Bo", ortops.Tagger("m.onnx").tag([["so", "Bo"]])[0])
