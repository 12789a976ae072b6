"""What needs no CRFsuite: a small recorded model, bad items and damaged files."""

import json
import shutil
import struct
import sys

import numpy as np
import onnx
import pytest

import ortops
from ortops._cli import main
from tests.processes import refusals_under_a_memory_cap
from tests.support import DATA

MODEL = DATA / "places.crfsuite"
RECORDED = json.loads((DATA / "places.json").read_text(encoding="utf-8"))
# The places of the header's fields.
SIZE, VERSION, LABELS, ATTRIBUTES = 4, 12, 20, 24
FEATURES_AT, LABELS_AT, ATTRIBUTES_AT, MOVES_AT, STATES_AT = range(28, 48, 4)


def word(data, at):
    return struct.unpack_from("<I", data, at)[0]


def with_word(data, at, number):
    return data[:at] + struct.pack("<I", number) + data[at + 4 :]


def in_chunk(field, at, number):
    return lambda data: with_word(data, word(data, field) + at, number)


def test_recorded_results(backend):
    model = ortops.crfsuite.convert(MODEL)
    onnx.checker.check_model(model, full_check=True)
    session = ortops.session(model, backend=backend)
    assert [each.name for each in session.get_outputs()] == ["path", "marginals"]
    path, marginals = session.run(None, ortops.crfsuite.feed(RECORDED["sequences"]))
    labels = json.loads(session.get_modelmeta().custom_metadata_map["ortops.labels"])
    assert [labels[tag] for tag in path[:, 0]] == RECORDED["tags"]
    np.testing.assert_allclose(marginals, RECORDED["marginals"], rtol=0, atol=1e-12)


@pytest.mark.parametrize(("sequences", "items"), [([], 0), ([[]], 0), ([[], [[], {}]], 2)])
def test_empty_batches_and_items(sequences, items, backend):
    model = ortops.crfsuite.convert(MODEL, n_best=2, spans=True, constrain=True)
    outputs = ortops.session(model, backend=backend).run(None, ortops.crfsuite.feed(sequences))
    batch = len(sequences)
    assert [x.shape for x in outputs[:5]] == [
        (items, 1),
        (items, 3),
        (items, 2),
        (batch, 2),
        (batch,),
    ]


@pytest.mark.parametrize(
    ("sequences", "kind", "message"),
    [
        ([{"word": "a"}], TypeError, r"sequence 0 is a dict.*feed\(\[sequence\]\)"),
        ([["word=a"]], TypeError, r"item 0 of sequence 0.*string.*feed\(\[sequence\]\)"),
        ([[], [[], {"a": {"b": None}}]], TypeError, "item 1 of sequence 1.*'a:b' is None"),
        ([[{"a": ("b",)}]], TypeError, r"'a' is \('b',\)"),
        ([[{7: 1.0}]], TypeError, "name must be a string, but one is 7"),
        ([[{"a": [1.5]}]], TypeError, "name must be a string, but one is 1.5"),
        ([[["é"], ["a\ud800"]]], ValueError, "item 1 of sequence 0.*half of a character"),
        ([[3]], TypeError, "item 0 of sequence 0"),
        ([[["a"]], [], [[], {"b": np.nan}]], ValueError, "item 1 of sequence 2.*'b' is nan"),
    ],
)
def test_bad_item_is_named(sequences, kind, message):
    with pytest.raises(kind, match=message):
        ortops.crfsuite.feed(sequences)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a CRFsuite model"),
        (lambda data: b"\x80\x04" + data, "not a CRFsuite model.*pickled"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "goes on past its end"),
        (lambda data: with_word(data, VERSION, 101), "version 101"),
        (lambda data: with_word(data, LABELS, 0), "no labels"),
        (lambda data: with_word(data, LABELS, 2**31), "the limit is 4096"),
        (lambda data: with_word(data, LABELS, 4), "should name 4 labels"),
        (lambda data: with_word(data, ATTRIBUTES, 2**32 - 1), "should name 4294967295 attributes"),
        (lambda data: with_word(data, STATES_AT, 2**32 - 1), "no AFRF chunk"),
        (in_chunk(FEATURES_AT, 4, 2**32 - 1), "FEAT chunk.*cannot have"),
        (in_chunk(FEATURES_AT, 8, 2**32 - 1), "features do not take"),
        (in_chunk(FEATURES_AT, 16, 9), "AFRF chunk do not match"),
        (in_chunk(FEATURES_AT, 20, 3), "feature 0 has the label 3"),
        (in_chunk(FEATURES_AT, 28, 0x7FF80000), "feature 0.*the weight nan"),
        (in_chunk(LABELS_AT, 2076, 2**31), "name 0 of the labels"),
        (in_chunk(ATTRIBUTES_AT, 20, 2**32 - 4), "should name"),
        (in_chunk(MOVES_AT, 12, 0), "LFRF chunk do not match"),
        (lambda data: data.replace(b"I-LOC", b"B-LOC"), "two labels have the same name"),
    ],
)
def test_damaged_file_is_named(damage, message, tmp_path):
    path = tmp_path / "bad.crfsuite"
    path.write_bytes(damage(MODEL.read_bytes()))
    with pytest.raises(ValueError, match=f"bad.crfsuite.*{message}"):
        ortops.crfsuite.convert(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_oversized_files_under_a_memory_cap(tmp_path):
    nearly_the_limit = 2**30 - 2**20
    data = with_word(MODEL.read_bytes(), SIZE, 2**30)
    files = {
        tmp_path / "over": (data, 2**34),
        tmp_path / "under": (in_chunk(LABELS_AT, 4, nearly_the_limit)(data), 2**30),
    }
    for path, (start, size) in files.items():
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)  # Sparse, so it takes no room.
    over, under = refusals_under_a_memory_cap("ortops.crfsuite", *files)
    assert "is too large: it has 17179869184 bytes" in over
    assert "too large for the memory" in under


def test_bad_options_are_named(tmp_path):
    with pytest.raises(ValueError, match="n_best is 0"):
        ortops.crfsuite.convert(MODEL, n_best=0)
    with pytest.raises(TypeError, match=r"crf\.modelfile\.name"):
        ortops.crfsuite.convert(object())
    plain = tmp_path / "plain"
    plain.write_bytes(MODEL.read_bytes().replace(b"B-LOC", b"first").replace(b"I-LOC", b"later"))
    with pytest.raises(ValueError, match="need labels with a scheme"):
        ortops.crfsuite.convert(plain, spans=True)


def test_bad_feed_names_the_input():
    feed = ortops.crfsuite.feed([[["a"], ["b"]]]) | {"item_offsets": np.array([0, 1, 1])}
    with pytest.raises(Exception, match=r"offsets item_offsets.*offsets\[2\] is 1"):
        ortops.session(ortops.crfsuite.convert(MODEL)).run(None, feed)


def test_command(tmp_path, capsys):
    model = shutil.copy(MODEL, tmp_path / "model.bin")  # It is known by its contents.
    output = str(tmp_path / "tagger.onnx")
    flags = ["--constrain", "--spans", "--n-best", "2", "--no-marginals", "--fallback"]
    assert main(["convert", str(model), "-o", output, *flags]) == 0
    printed = capsys.readouterr().out
    assert 'labels: ["O", "B-LOC", "I-LOC"]' in printed
    assert "path, n_best_paths, n_best_scores, log_partition, spans" in printed
    assert main(["check", output]) == 0


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (MODEL, ["--keep-padding"], "--keep-padding is for Paddle models"),
        (DATA / "paddle_programs" / "padded_crf", ["--spans"], "--spans is for CRFsuite models"),
        (DATA / "missing.crfsuite", [], "missing.crfsuite: No such file"),
    ],
)
def test_command_refuses(model, flags, message, tmp_path, capsys):
    assert main(["convert", str(model), "-o", str(tmp_path / "out.onnx"), *flags]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_command_keeps_its_input(tmp_path, capsys):
    model = shutil.copy(MODEL, tmp_path)
    assert main(["convert", model, "-o", model]) == 1
    assert "would overwrite the input" in capsys.readouterr().err
