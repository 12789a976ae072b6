import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

import ortops
from tests.support import ROOT, json_lines, threads

if importlib.util.find_spec("jieba") is None:
    pytest.skip("needs the lac extra", allow_module_level=True)

SCRIPT = ROOT / "models" / "lac.py"
SENTENCE = "李明去年在上海交通大学学习计算机科学"
TAGGED = "李明/PER 去年/TIME 在/p 上海交通大学/ORG 学习/v 计算机/n 科学/n"


def lac(folder, *arguments, stdin=b"", stderr=subprocess.PIPE):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, cwd=folder, input=stdin, stdout=subprocess.PIPE, stderr=stderr)


def test_all_tags_match_paddle(shared_data, backend, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "models")
    module = importlib.import_module("lac")
    model = module.build_model()
    tagger = ortops.Tagger(model, threads(1), window=module.WINDOW, backend=backend)
    sentences = json_lines(shared_data / "jieba_sentences.jsonl")
    assert len(sentences) == 500
    found = tagger.words([list(sentence["text"]) for sentence in sentences])
    for sentence, characters in zip(sentences, found, strict=True):
        assert [tagger.labels.index(each.label) for each in characters] == sentence["tags"]
        pairs = zip(sentence["words"], sentence["labels"], strict=True)
        assert module.annotated(characters) == " ".join(map("/".join, pairs))

    ids = sentences[0]["ids"]
    feed = {"ids": np.array([ids, ids]), "lengths": np.int32([len(ids), 0])}
    tags, offsets = ortops.session(model, backend=backend).run(None, feed)
    assert (tags.tolist(), offsets.tolist()) == (sentences[0]["tags"], [0, len(ids), len(ids)])


def test_sentence_argument(tmp_path):
    assert lac(tmp_path, SENTENCE).stdout.decode() == TAGGED + "\n"
    assert (tmp_path / "lac.onnx").is_file()


@pytest.mark.slow
def test_file_and_standard_input(tmp_path):
    text = f"{SENTENCE}\r\n\r\n\r\n {SENTENCE}"
    (tmp_path / "in.txt").write_bytes(text.encode("utf-16"))
    for done in (
        lac(tmp_path, "in.txt", "--batch-size", "1"),
        lac(tmp_path, stdin=text.encode("utf-8-sig")),
    ):
        assert (done.stdout.decode(), b"sentences" in done.stderr) == (
            f"{TAGGED}\n\n\n{TAGGED}\n",
            False,
        )


@pytest.mark.slow
def test_progress_bar_on_a_terminal(tmp_path):
    termios, fcntl = pytest.importorskip("termios"), pytest.importorskip("fcntl")
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, bytes([24, 0, 80, 0, 0, 0, 0, 0]))
    lac(tmp_path, stdin=SENTENCE.encode(), stderr=terminal)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"1 sentences" in shown.read(4096)


@pytest.mark.slow
def test_bad_files(tmp_path):
    (tmp_path / "gbk.txt").write_bytes(SENTENCE.encode("gbk"))
    for name, message in (
        ("gbk.txt", "gbk.txt is not UTF-8 text"),
        ("missing.txt", "No such file"),
    ):
        done = lac(tmp_path, "--file", name)
        assert (done.returncode, message in done.stderr.decode(), b"Traceback" in done.stderr) == (
            1,
            True,
            False,
        )


@pytest.mark.slow
def test_model_is_never_saved_over_the_text(tmp_path):
    (tmp_path / "a.txt").write_text(SENTENCE, encoding="utf-8")
    done = lac(tmp_path, "-f", "a.txt", "-o", "./a.txt")
    assert (done.returncode, b"would overwrite the text" in done.stderr) == (1, True)
    assert (tmp_path / "a.txt").read_text(encoding="utf-8") == SENTENCE
