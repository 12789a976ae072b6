"""`ortops tag`, in this process where that will do, and else through real pipes and terminals."""

import json
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import ortops
from ortops._cli import main, tag
from tests.tagger.toys import LABELS, capitals, encoder, table_of, tokenizer

TEXT = "é Kofi Annan met Li.\n\n北京 a\tBo"
FOUND = [[("Kofi Annan", 2, 12), ("Li", 17, 19)], [], [("Bo", 5, 7)]]
COMMAND = [sys.executable, "-m", "ortops", "tag", "m.onnx"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ortops.save(capitals(), "m.onnx")
    Path("a.txt").write_text(TEXT, encoding="utf-8")


@pytest.fixture
def cli(capfd):
    return lambda *arguments: (main(["tag", "m.onnx", *arguments]), *capfd.readouterr())


def entities(printed):
    rows = map(json.loads, printed.splitlines())
    return [[(each["text"], each["begin"], each["end"]) for each in row] for row in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_line_of_json_for_each_line(cli, encoding, line_end):
    Path("b.txt").write_bytes(f"{TEXT}\n".replace("\n", line_end).encode(encoding))
    status, out, errors = cli("a.txt", "--threads", "1", "b.txt")
    assert (status, entities(out), errors) == (0, FOUND + FOUND, "")


def test_other_inputs_and_formats(cli):
    assert entities(cli("a.txt", "--whole")[1]) == [[*FOUND[0], ("Bo", 27, 29)]]
    assert entities(cli("a.txt", "--words")[1]) == [
        [("Kofi Annan", 1, 3), ("Li.", 4, 5)],
        [],
        [("Bo", 2, 3)],
    ]
    conll = "é O|Kofi B-PER|Annan I-PER|met O|Li B-PER|. O|||北 O|京 O|a O|Bo B-PER||"
    assert cli("a.txt", "--format", "CoNLL")[1] == conll.replace(" ", "\t").replace("|", "\n")


def test_wildcard_that_no_shell_expanded(cli):
    assert entities(cli("?.tx*")[1]) == FOUND


def test_control_characters_are_escaped(cli):
    Path("a.txt").write_text("a\x1b[2j Ann\u2028Lee \x9b\u202e", encoding="utf-8")
    shown = "a\\u001b[2j \x1b[1;33m[Ann\\u2028Lee PER]\x1b[0m \\u009b\\u202e\n"
    assert cli("a.txt", "--format", "highlight")[1] == shown
    assert entities(cli("a.txt")[1]) == [[("Ann\u2028Lee", 6, 13)]]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("é Ann".encode("cp1252"), "b.txt, line 1, is not UTF-8 text"),
        (b"\x89PNG\r\n\x1a\n\0\0", "b.txt, line 1, is not UTF-8 text"),
        (b"a" * 5_000_001, "b.txt, line 1, has more than 5,000,000 characters"),
        (None, "b.txt: no such file; to tag a sentence"),
    ],
    ids=["cp1252", "binary", "long", "missing"],
)
def test_bad_files(cli, contents, message):
    if contents is not None:
        Path("b.txt").write_bytes(contents)
    status, _, errors = cli("b.txt")
    assert (status, message in errors) == (1, True)


def test_named_encoding(cli):
    Path("b.txt").write_bytes("é Ann".encode("cp1252"))
    assert entities(cli("b.txt", "--encoding", "cp1252")[1]) == [[("Ann", 2, 5)]]


def test_attach_stores_a_tokenizer(cli, capfd):
    onnx.save(encoder(table_of("bpe")), "encoder.onnx")
    tokenizer("bpe").save("tokenizer.json")
    Path("labels.txt").write_text("\n".join(LABELS))
    attach = (
        "attach encoder.onnx --labels labels.txt --tokenizer . --mask first_pieces --add-inputs"
    )
    assert main(f"{attach} -o tokenizer.json".split()) == 1
    assert main(f"{attach} -o m.onnx".split()) == 0
    assert "'first_pieces': first pieces" in capfd.readouterr().out
    assert entities(cli("a.txt")[1]) == FOUND


def test_answers_each_line_of_a_pipe_and_ends_quietly_when_it_closes():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(COMMAND, env=ascii_only, bufsize=0, **pipes) as process:
        for name in ("José", "Bo"):
            process.stdin.write(f"a {name}\n".encode())
            assert json.loads(process.stdout.readline())[0]["text"] == name
        process.stdout.close()
        process.stdin.write(b"Ann\n")
        assert process.wait(60) == 0
        # ONNX Runtime may say this under Wine, when it looks for graphics cards.
        assert process.stderr.read().strip() in (b"", b"Failed to create DXGI factory.")


def test_terminal_gets_colour_and_a_progress_bar(monkeypatch):
    termios = pytest.importorskip("termios")
    fcntl = pytest.importorskip("fcntl")
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, bytes([24, 0, 80, 0, 0, 0, 0, 0]))
    with open(terminal, "w", encoding="utf-8") as written, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", written)
        patch.setattr(sys, "stderr", written)
        patch.setattr(tag, "_SECONDS_BEFORE_BAR", 0)
        assert main(["tag", "m.onnx", "a.txt"]) == 0
    with open(screen, "rb", buffering=0) as read:
        shown = read.read(4096).decode()
    assert "\x1b[1;33m[Kofi Annan PER]\x1b[0m met" in shown
    assert " characters/s" in shown
