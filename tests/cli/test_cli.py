import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortops
from ortops._cli import main
from tests.passes.encoders import EXPECTED, FEED, LABELS, MASKED, TRANSITION, encoder
from tests.support import DATA, assert_same, stock_session


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    onnx.save(encoder(MASKED), "encoder.onnx")
    ortops.save(ortops.attach_crf("encoder.onnx", TRANSITION), "tagger.onnx")
    np.save("w.npy", TRANSITION)
    np.savez("in.npz", **FEED)
    np.savez("out.npz", path=EXPECTED[0], score=EXPECTED[1])
    Path("labels.txt").write_text("\r\n".join(LABELS), encoding="utf-8-sig")
    return lambda command: (main(command.split()), *capfd.readouterr())


def test_closed_pipe_before_the_model_is_written_is_a_failure(cli, monkeypatch):
    def write(text):
        raise BrokenPipeError(32, "Broken pipe")

    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "write", write)
        status = main("attach encoder.onnx --transition w.npy -o a.onnx".split())
    assert (status, Path("a.onnx").exists()) == (1, False)


def test_attach_lower_check_verify(cli):
    parts = {
        "start_transitions": TRANSITION[0],
        "end_transitions": TRANSITION[1],
        "transitions": TRANSITION[2:],
    }
    np.savez("crf.npz", **{f"crf.{name}": array for name, array in parts.items()})
    assert cli("attach encoder.onnx --transition crf.npz -o a.onnx")[0] == 0
    assert cli("lower a.onnx -o b.onnx")[0] == cli("lower a.onnx --fallback -o c.onnx")[0] == 0
    for name in ("b.onnx", "c.onnx"):
        assert_same(stock_session(onnx.load(name)).run(["path", "score"], FEED), EXPECTED)
    for name in ("a.onnx", "b.onnx", "c.onnx"):
        assert cli(f"check {name}") == (0, f"{name}: ok\n", "")
        assert cli(f"verify {name} --inputs in.npz --expected out.npz")[::2] == (0, "")


def test_attach_offers_every_output(cli):
    _, printed, _ = cli(
        "attach encoder.onnx --labels labels.txt --marginals --n-best 3 --spans "
        "--drop-outputs -o a.onnx"
    )
    assert printed.endswith(
        "outputs path, score, marginals, log_partition, confidence, "
        "n_best_paths, n_best_scores, spans\n"
    )
    assert cli("verify a.onnx --inputs in.npz")[0] == 0


def test_convert(cli):
    shutil.copytree(DATA / "paddle_programs" / "bilstm_crf", "saved")
    assert cli("convert saved -o a.onnx")[0] == 0
    np.savez("words.npz", **{"words": np.array([[1], [2]]), "words.offsets": np.array([0, 2])})
    assert cli("verify a.onnx --inputs words.npz")[0] == 0


@pytest.mark.slow
def test_both_entry_points():
    program = shutil.which("ortops", path=sysconfig.get_path("scripts"))
    for command in ([sys.executable, "-m", "ortops"], [program]):
        printed = subprocess.check_output([*command, "lib-path"], encoding="utf-8")
        assert printed == ortops.get_library_path() + "\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check missing.onnx", "missing.onnx: No such file"),
        ("check .", "Is a directory"),
        ("lower cut.onnx -o kept.onnx", "cut.onnx is not an ONNX model, or is truncated"),
        ("lower empty -o kept.onnx", "empty is not an ONNX model"),
        ("verify labels.txt", "labels.txt is not an ONNX model"),
        ("lower tagger.onnx -o nowhere/a.onnx", "there is no folder"),
        ("lower tagger.onnx -o .", "not a regular file"),
        ("attach encoder.onnx --transition labels.txt -o kept.onnx", "labels.txt is not a NumPy"),
        ("attach encoder.onnx --transition in.npz -o kept.onnx", "must hold 'transition'"),
        ("attach encoder.onnx --transition square.npy -o kept.onnx", "transition has shape [3,3]"),
        ("attach encoder.onnx --transition w.npy --mask m -o kept.onnx", "mask is 'm'"),
        ("attach encoder.onnx --labels missing.txt -o kept.onnx", "missing.txt: No such file"),
        ("convert . -o kept.onnx", "no Paddle inference model"),
    ],
)
def test_one_clear_line_and_no_damage(cli, command, message):
    Path("cut.onnx").write_bytes(Path("tagger.onnx").read_bytes()[:-40])
    Path("kept.onnx").write_text("precious")
    Path("empty").touch()
    np.save("square.npy", TRANSITION[2:])
    files = set(os.listdir())
    status, _, error = cli(command)
    assert (status, error.count("\n")) == (1, 1)
    assert message in error
    assert (Path("kept.onnx").read_text(), set(os.listdir())) == ("precious", files)


def test_failed_write_keeps_the_old_file(cli, monkeypatch):
    def disk_full(model, path):
        path.write_bytes(b"0123456789")
        raise OSError(28, "No space left on device")

    before, files = Path("tagger.onnx").read_bytes(), set(os.listdir())
    monkeypatch.setattr("ortops._graph.save._write_in_one", disk_full)
    assert cli("lower tagger.onnx -o tagger.onnx")[0] == 1
    assert (Path("tagger.onnx").read_bytes(), set(os.listdir())) == (before, files)
