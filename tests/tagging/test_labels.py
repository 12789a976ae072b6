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
