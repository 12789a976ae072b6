"""No command overwrites a file that it reads, but for the ONNX model itself."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import ortops
from ortops._cli import main
from tests.graph.files import PATH, ZERO, decoded, encoder, save_external, tagger
from tests.support import DATA

ATTACH = "attach encoder.onnx --transition w.npy --labels labels.txt"


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_external(encoder(), "encoder.onnx", "encoder.data")
    save_external(tagger(), "tagger.onnx", "tagger.data")
    np.save("w.npy", ZERO)
    Path("labels.txt").write_text("O\nB-PER\nI-PER\n")
    shutil.copytree(DATA / "paddle_programs" / "padded_crf", "combined")
    shutil.copytree(DATA / "paddle_programs" / "unpad_gru_crf", "separate")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "file"),
    [
        (ATTACH, "encoder.data"),
        (ATTACH, "w.npy"),
        (ATTACH, "labels.txt"),
        ("lower tagger.onnx", "tagger.data"),
        ("convert combined", "combined/inference.pdmodel"),
        ("convert combined/inference.pdmodel", "combined/inference.pdiparams"),
        ("convert separate/__model__", "separate/__model__"),
        ("convert separate", "separate/crfw"),
    ],
)
def test_inputs_are_kept(command, file, link, capsys):
    before = Path(file).read_bytes()
    if link:
        link(file, "link")
    assert main([*command.split(), "-o", "link" if link else file]) == 1
    assert "would overwrite the input" in capsys.readouterr().err
    assert Path(file).read_bytes() == before


def test_save_keeps_the_sources_data():
    with pytest.raises(ValueError, match="would overwrite the input"):
        ortops.save("tagger.onnx", "tagger.data")
    assert decoded("tagger.onnx") == PATH


@pytest.mark.parametrize("external", [False, True])
def test_model_may_replace_itself(external):
    if not external:
        ortops.save(tagger(), "tagger.onnx")
    assert main(["lower", "tagger.onnx", "-o", "tagger.onnx"]) == 0
    assert os.path.exists("tagger.onnx.data") == external
    assert decoded("tagger.onnx") == PATH
