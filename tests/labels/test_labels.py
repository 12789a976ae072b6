"""Label files in the forms that people have them."""

import pytest

from ortops import transitions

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
        '\ufeff{"id2label": {"3": "007", "0": "O", "1": "B-creative work", '
        '"2": "I-地名"}, "layers": 2}'.encode(),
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
        (b"0\tn-B\n1\tnr-B\n1\tPER-B\n", "gives the id 1 to both 'nr-B' and 'PER-B'"),
        (b'{"O": 0, "B-x": 1, "B-y": 1}', "gives the id 1 to both"),
        (b'{"0": "O", "1": "B-x", "1": "B-y"}', "gives '1' twice"),
        (b"{0: 'O', 1: 'B-x', 1: 'B-y'}", "gives 1 twice"),
        (b"no entity\nB-x\nI-x", "line 1: 'no entity' may be a title or a label"),
        (b"NO_TAG\nB-x\nI-x", "'NO_TAG' may be a title or a label"),
        (b"# Ours\npadding label\nO\nB-x", "line 2: 'padding label' may be a title"),
        (b"1 O\n2 B\n", "ids must run from 0 to 1, each once, but 0 is missing"),
        (b"O\n1 B\n2 I\n", "line 1: 'O' is not an id and a label"),
        (b"0,O\nB-x,\n2,I-x\n", "line 2: 'B-x,' is not an id and a label"),
        (b"0,O,\n1,,\n2,I-x,\n", "line 2: '1,,' is not an id and a label"),
        (b"0,NN,noun\n1,VB,verb\n", "the labels may be in column 2 or 3"),
        (b"0,O,1\n1,B,0\n", "the ids may be in column 1 or 3"),
        (b"0,O\n1,B-a,b\n2,I\n", "line 2: .* has more cells than other lines"),
        (b"Class 0\nClass 1\n", "may be an id or part of the label"),
        (b"label\nNN\nVB\n", "may be a header or a label"),
        (b"O 1\nB-x 2\n", "subtract 1 from each id"),
        (b"O\t900\nB-x\t50\n", "if the numbers are counts"),
        (b"{'O', 'B-x'}", "has no order"),
        (b"a:\n- O\n- B\nb: 3", "looks like YAML"),
        (b'{"tags": ["O", "B"], "tag2id": {"B": 0, "O": 1}}', "sets of labels that differ"),
        (b"B-x 1\nI-x 2\n", "0 is missing"),
        (b'{"0": "O", "one": "B"}', "'B' has the id 'one'"),
        (b"O\nB-caf\xe9\n", "not UTF-8"),
        (b'{"hidden_size": 3, "model_type": "bert"}', "has no id2label"),
        (b'{"id2label": {"0": "O"', "not valid JSON"),
    ],
)
def test_bad_label_files(contents, message, tmp_path):
    (tmp_path / "labels").write_bytes(contents)
    with pytest.raises(ValueError, match=f"labels.*{message}"):
        transitions.read_labels(tmp_path / "labels")


BIO = ["O", "B-PER", "I-PER"]
NUMBERED = ["O", "B-Type 1", "I-Type 1", "B-Type 2", "I-Type 2"]
POS = ["NN", ",", '"', ";", "Case=Nom|Number=Sing"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,label\n0,O\n1,B-PER\n2,I-PER\n", BIO),
        ("id label\n0 O\n1 B-PER\n2 I-PER\n", BIO),
        ("Tag;Index\nO;0\n;\nB-PER;1\nI-PER;2\n;\n", BIO),
        ("sep=;\nLabels of model 2;\n\nNr;Etikett\n0,00;O\n1,00;B-PER\n2,00;I-PER", BIO),
        ("0,O,\n1,B-PER,\n2,I-PER,\n", BIO),
        ("O,\nB-PER,\nI-PER,\n", BIO),
        (",label\n0,O\n1,B-PER\n2,I-PER\n", BIO),
        ("0\tO\t512\n1\tB-PER\t30\n2\tI-PER\t1\n", BIO),
        ("0 O 512\n1 B-PER 30\n2 I-PER 1\n", BIO),
        ('0,none,O\n1,"first, of a name",B-PER\n2,rest,I-PER\n', BIO),
        ("0,O,\n1,B-PER,a note\n2,I-PER,\n", BIO),
        ("O,none\nB-PER,first\nI-PER,rest\n", BIO),
        ("label\nO\nB-PER\nI-PER\n", BIO),
        ("count,tag\n0,O\n1,B-PER\n2,I-PER\n", BIO),
        ("id,name,tag\n0,noun,NN\n1,verb,VB\n", ["NN", "VB"]),
        ("label,meaning\nNN,noun\nVB,verb\n", ["NN", "VB"]),
        ("\n".join(NUMBERED), NUMBERED),
        ("\n".join(["Labels", *NUMBERED]), NUMBERED),
        ("O\nB-Type 0\nB-Type 1", ["O", "B-Type 0", "B-Type 1"]),
        ("".join(f"{tag} {label}\n" for tag, label in enumerate(NUMBERED)), NUMBERED),
        ("".join(f"{label} {tag}\n" for tag, label in enumerate(NUMBERED)), NUMBERED),
        ("\n".join(POS), POS),
        ("".join(f"{tag}\t{label}\n" for tag, label in enumerate(POS)), POS),
        ("".join(f"{tag},{label}\n" for tag, label in enumerate(POS)), POS),
        ("A=x|B=y\nA=y|B=y\n", ["A=x|B=y", "A=y|B=y"]),
        (str(BIO), BIO),
        ("['O' 'B-PER'\n 'I-PER']", BIO),
        ("O|B-PER|I-PER", BIO),
        ("O\nB-PER  # first\nI-PER  # rest\n", BIO),
        ("O\nB-PER,\nI-PER\n", BIO),
        ("O\tOutside\nB-PER\tStart of a name\nI-PER\tInside a name\n", BIO),
        (f"labels = {BIO}\n", BIO),
        (str(dict(enumerate(BIO))), BIO),
        ("O, B-PER, I-PER\n", BIO),
        ("B-PER I-PER O", ["B-PER", "I-PER", "O"]),
        ("[PAD],O,[SEP]", ["[PAD]", "O", "[SEP]"]),
        ("B-creative work", ["B-creative work"]),
        ("labels: [O, B-PER, I-PER]", BIO),
        ("labels:\n  - O\n  - 'B-PER'\n  - I-PER  # The rest.\n", BIO),
        ('{"tag2id": {"B-PER": 1, "O": 0, "I-PER": 2}, "size": 3}', BIO),
        ('[{"0": "O", "1": "B"}, {"B": 1, "O": 0}]', ["O", "B"]),
        ("O\nO\nB-x", ["O", "O", "B-x"]),
        ('{"id2label": ["O", "B-PER", "I-PER"]}', BIO),
        ('{"label2id": {"B-PER": "1", "O": "0", "I-PER": "2"}}', BIO),
        ('{"B-PER": "1", "O": "0", "I-PER": "2"}', BIO),
    ],
)
def test_tables_and_lists(text, expected, tmp_path):
    (tmp_path / "labels.txt").write_text(text)
    assert transitions.read_labels(tmp_path / "labels.txt") == expected


@pytest.mark.parametrize("title", ["My own labels", "# v2", "Types:", "Our model\n", "ner_tag"])
def test_title_that_can_be_no_label(title, tmp_path):
    (tmp_path / "labels.txt").write_text(f"{title}\nO\nB-PER\nI-PER")
    assert transitions.read_labels(tmp_path / "labels.txt") == BIO
