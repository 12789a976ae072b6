"""The command's flags and messages."""

import shutil
import weakref

import numpy as np
import pytest

import ortops
from ortops import build
from ortops._cli import main
from ortops._runtime import sessions
from tests.passes.encoders import EXPECTED, FEED, MASKED, TRANSITION, encoder
from tests.support import DATA, recorded
from tests.tagger.toys import LABELS, capitals, tokenizer


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    ortops.save(ortops.attach_crf(encoder(MASKED), TRANSITION), "tagger.onnx")
    np.savez("in.npz", **FEED)
    np.savez("out.npz", path=EXPECTED[0], score=EXPECTED[1])
    np.savez("flat.npz", **{name: array.ravel() for name, array in FEED.items()})
    np.savez("far.npz", **{name: array + 1000 for name, array in FEED.items()})
    capfd.readouterr()
    return lambda command: (main(command.split()), *capfd.readouterr())


def test_says_what_was_tested(cli):
    pytest.importorskip("onnxruntime_extensions")
    status, printed, _ = cli("verify tagger.onnx --inputs in.npz --expected out.npz")
    assert status == 0
    assert "tested: the outputs' shapes for 1, 2, 3, 4, 5, 8, 16 rows" in printed
    assert "tested: 'logits', 'path', 'score' in other rows" in printed
    assert "not tested" not in printed


def test_without_a_sample_one_is_made_up(cli):
    status, printed, _ = cli("verify tagger.onnx")
    assert status == 0
    assert "tested: native runs a made-up batch" in printed
    assert "tested: each sequence alone" in printed


def test_file_with_a_tokenizer_is_run_on_text(cli):
    options = {"labels": LABELS, "tokenizer": tokenizer("bpe")}
    ortops.save(capitals(), "good.onnx")
    status, printed, _ = cli("verify good.onnx")
    assert (status, "tested: portable runs built-in text" in printed) == (0, True)

    g = build.Graph(encoder(MASKED))
    centred = g.op("Sub", "logits", g.op("ReduceMean", "logits", axes=[1]))
    leaky = ortops.attach_crf(g.model(centred=centred), None, emission="centred", **options)
    ortops.save(leaky, "leaks.onnx")
    status, printed, _ = cli("verify leaks.onnx")
    assert (status, "depends on a sequence's padding" in printed) == (1, True)


def test_model_that_never_ran_is_not_called_ok(cli):
    printed = cli(f"verify {DATA / 'v2' / 'PackedGru.onnx'} --allow-fixed-axes")[1]
    assert printed.endswith("not verified, since it never ran; give --inputs\n")


def test_wrong_output(cli):
    np.savez("out.npz", path=EXPECTED[0][::-1])
    status, printed, _ = cli("verify tagger.onnx --inputs in.npz --expected out.npz")
    assert status == 1
    assert "problem: native against out.npz, on in.npz: 'path' differs in" in printed


def test_what_is_frozen(cli):
    g = build.Graph()
    ids = g.input("ids", np.int64, [1, "steps"])
    tags = g.op("Expand", [7], g.op("Shape", ids))
    ortops.save(g.model(tags=tags, traced=g.op("Reshape", ids, [1, 3])), "a.onnx")
    np.savez("ids.npz", ids=np.ones((1, 3), np.int64))
    status, printed, _ = cli("verify a.onnx --inputs ids.npz")
    assert (status, printed.count("problem:")) == (1, 3)
    assert "output 'tags' does not depend" in printed
    assert "axis 0 frozen at 1" in printed
    assert "axis 1 of input 'ids' is frozen inside the graph" in printed
    assert cli("verify a.onnx --inputs ids.npz --allow-fixed-axes")[1].count("problem:") == 1


@pytest.mark.parametrize("name", ["padded_crf", "unpad_gru_crf", "bilstm_crf"])
def test_converted_paddle_model(cli, name):
    shutil.copytree(DATA / "paddle_programs" / name, "saved")
    assert cli("convert saved -o a.onnx")[0] == 0
    case = next(iter(recorded(f"paddle_programs/{name}.npz").values()))
    np.savez("words.npz", **{key[3:]: x for key, x in case.items() if key.startswith("in/")})
    status, printed, _ = cli("verify a.onnx --inputs words.npz")
    assert status == 0, printed
    assert "in other rows" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--inputs out.npz", "out.npz has 'path', but the model's inputs are"),
        ("--inputs flat.npz", "'input_ids' has shape [24], but the model takes [batch,steps]"),
        ("--inputs far.npz", "out of data bounds"),
        ("--inputs in.npz --expected in.npz", "the model's outputs are"),
        ("--expected out.npz", "one --expected file for each"),
    ],
)
def test_bad_samples(cli, arguments, message):
    status, _, error = cli(f"verify tagger.onnx {arguments}")
    assert (status, error.count("\n")) == (1, 1)
    assert message in error


def test_one_session_at_a_time(cli, monkeypatch):
    open_session = sessions.open_loaded
    alive = weakref.WeakSet()

    def only_session(*arguments, **options):
        assert not alive
        session = open_session(*arguments, **options)
        alive.add(session)
        return session

    monkeypatch.setattr(sessions, "open_loaded", only_session)
    assert cli("verify tagger.onnx --inputs in.npz")[0] == 0


@pytest.mark.parametrize(
    ("ratio", "training", "status"), [(0.5, True, 1), (0.5, False, 0), (0, True, 0)]
)
def test_dropout(cli, ratio, training, status):
    g = build.Graph()
    x = g.input("x", np.float32, ["batch", "steps", 3])
    dropped = g.op("Dropout", x, np.array(ratio, np.float32), np.array(training))
    ortops.save(g.model(y=g.op("Relu", dropped)), "a.onnx")
    result = cli("verify a.onnx")
    assert result[0] == status
    assert ("is in training mode" in result[1]) == bool(status)


def test_ragged_and_unnamed_arrays(cli):
    np.savez("ragged.npz", path=np.array([[1], [1, 2]], object))
    assert "pad them" in cli("verify tagger.onnx --inputs in.npz --expected ragged.npz")[2]
    np.savez("unnamed.npz", *FEED.values())
    assert "does not name its arrays" in cli("verify tagger.onnx --inputs unnamed.npz")[2]
