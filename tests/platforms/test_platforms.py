"""What differs between systems: the library's life, paths, replacing files, and pipes.

CI runs these under Wine too.
"""

import json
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
from ortops._runtime import native
from tests.graph.files import FEED, PATH, ZERO, decoded, encoder, save_external, tagger
from tests.processes import python
from tests.support import DATA, ROOT
from tests.tagger import toys

CHINESE_LABELS = ["O", "B-地名", "I-地名"]


@pytest.fixture
def folder(tmp_path):
    """No one code page has all of these letters."""
    made = tmp_path / "my models, Zoë's 模型 и"
    made.mkdir()
    return made


def command(*arguments, given="", status=0):
    """The installed program, on pipes. Returns what it printed, and its errors."""
    program = shutil.which("ortops", path=sysconfig.get_path("scripts"))
    done = subprocess.run(
        [program, *map(str, arguments)], input=given.encode(), capture_output=True, timeout=300
    )
    assert done.returncode == status, done.stderr
    return done.stdout.decode(), done.stderr.decode()


@pytest.mark.slow
def test_attach_with_external_data(folder):
    source = save_external(encoder(), folder / "编码器 1.onnx", location="权重 w")
    labels = folder / "标签.txt"
    labels.write_text("\n".join(CHINESE_LABELS), encoding="utf-8")
    np.save(folder / "möves.npy", ZERO)
    output = folder / "tägger 模型.onnx"
    flags = ["--transition", folder / "möves.npy", "--labels", labels, "--no-mask"]
    printed, _ = command("attach", source, *flags, "-o", output)
    assert f"wrote {output}" in printed
    (folder / "权重 w").unlink()
    assert decoded(output) == decoded(output, "portable") == PATH

    # The file takes its own place while a session has its data open.
    session = ortops.session(output)
    command("lower", output, "--fallback", "-o", output)
    assert session.run(["path"], FEED)[0].tolist() == decoded(output) == PATH
    assert not list(folder.glob(".ortops-*"))


@pytest.mark.slow
def test_convert(folder):
    paddle = shutil.copytree(DATA / "paddle_programs" / "unpad_gru_crf", folder / "模型")
    crfsuite = shutil.copy(DATA / "places.crfsuite", folder / "地名 1.crfsuite")
    for source in (paddle, crfsuite):
        command("convert", source, "-o", folder / "öut.onnx")
        assert ortops.session(folder / "öut.onnx").get_outputs()


@pytest.mark.slow
def test_chinese_through_pipes(folder):
    table = np.zeros_like(toys.table_of("wordpiece"))
    table[:, 0] = 1
    for letter, tag in (("北", 1), ("京", 2)):
        table[toys.tokenizer("wordpiece").token_to_id(letter), tag] = 9
    options = {"labels": CHINESE_LABELS, "tokenizer": toys.tokenizer("wordpiece")}
    model = folder / "地名.onnx"
    ortops.save(ortops.attach_crf(toys.encoder(table), None, **options), model)
    text = folder / "新闻 1.txt"
    text.write_text("in 北京\r\n", encoding="utf-16", newline="")

    printed, _ = command("tag", model, folder / "新*.txt", "-", given="北京.\n")
    found = [
        (each["text"], each["type"]) for line in printed.splitlines() for each in json.loads(line)
    ]
    assert found == [("北京", "地名")] * 2
    _, errors = command("check", folder / "没有.onnx", status=1)
    assert "没有.onnx" in errors


def test_lib_path_names_the_file():
    printed, _ = command("lib-path")
    assert Path(printed.strip()).samefile(ortops.get_library_path())


def test_file_in_use_is_replaced_whole_or_kept_whole(folder):
    path = folder / "model.onnx"
    ortops.save(encoder(), path)
    before = path.read_bytes()
    with path.open("rb") as reader:
        if os.name == "nt":
            with pytest.raises(PermissionError, match=r"model\.onnx.*open in some program"):
                ortops.save(tagger(), path)
        else:
            ortops.save(tagger(), path)
        assert reader.read() == before
    assert os.listdir(folder) == ["model.onnx"]
    ortops.save(tagger(), path)
    assert onnx.load(path) == tagger()


def test_library_outlives_the_options_and_the_threads():
    """Nothing but ONNX Runtime holds the library here, and it lets go with the options."""
    source = """
import gc, threading
import numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
session = onnxruntime.InferenceSession(sys.argv[2], options)
session._sess_options = session._sess_options_initial = None
del options
gc.collect()
feed = {"emission": np.float32([[[0, 1], [3, 0], [0, 1]]]), "lengths": np.array([3])}
paths = set()
for _ in range(50):  # Each keeps scratch memory, which the library frees when it ends.
    thread = threading.Thread(target=lambda: paths.add(str(session.run(None, feed)[0])))
    thread.start()
    thread.join()
del session
gc.collect()
print(paths)
"""
    model = ROOT / "docs" / "examples" / "decoder.onnx"
    assert python(source, ortops.get_library_path(), model, fresh=True) == "{'[[0 0 1]]'}\n"


def test_instruction_sets_are_those_that_numpy_sees():
    core = "numpy._core" if np.__version__ >= "2" else "numpy.core"
    features = sys.modules[f"{core}._multiarray_umath"].__cpu_features__
    needs = {"avx512": ["AVX512F", "AVX512DQ"], "avx2": ["AVX2", "FMA3"], "baseline": []}
    expected = [name for name, each in needs.items() if all(map(features.get, each))]
    assert native.instruction_sets() == expected


def test_forced_instruction_set_is_read_anew(monkeypatch):
    assert decoded(tagger()) == PATH
    monkeypatch.setenv("ORTOPS_ISA", "mmx")
    with pytest.raises(Exception, match="ORTOPS_ISA is 'mmx'"):
        decoded(tagger())


@pytest.mark.parametrize("backend", ["native", "extensions"], indirect=True)
@pytest.mark.parametrize("fault", ["has no library", "does not load"])
def test_without_a_library_the_portable_back_end_is_named(fault, backend, tmp_path, monkeypatch):
    model = tagger()
    if fault == "has no library":
        monkeypatch.delenv("ORTOPS_LIBRARY", raising=False)
        monkeypatch.setattr(native, "__file__", str(tmp_path / "ortops" / "_runtime" / "native.py"))
        monkeypatch.setattr(native, "sys", type("sys", (), {"path": [], "platform": sys.platform}))
    else:
        (tmp_path / "other.dll").write_bytes(b"for another processor")
        monkeypatch.setenv("ORTOPS_LIBRARY", str(tmp_path / "other.dll"))
    with pytest.raises(OSError, match=f'{fault}.*backend="portable"'):
        ortops.session(model, backend=backend)
    assert decoded(model, "portable") == PATH
