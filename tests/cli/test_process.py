"""What the command does to its own process, and what it leaves on the disk."""

import importlib.metadata
import os
import signal
import stat
import subprocess
import sys

import onnx
import pytest

import ortops
from ortops._cli import main
from tests.passes.encoders import encoder
from tests.processes import outcome, python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and file modes")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ortops {importlib.metadata.version('ortops')}\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["-m", "ortops", "--version"], "1"), (["-c", "import ortops"], "None")],
)
def test_telemetry_is_off_before_the_runtime_loads_in_the_command_only(
    arguments, expected, tmp_path
):
    # The hook ends the process there, so that nothing is ever sent.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def hook(event, what):\n"
        "    if event == 'import' and what[0] in ('onnx', 'onnxruntime'):\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True)\n"
        "        os._exit(0)\n"
        "sys.addaudithook(hook)\n"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    del env["ORT_DISABLE_TELEMETRY"]
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert done.stdout.strip() == expected


@posix_only
def test_ctrl_c_during_the_imports_is_quiet():
    done = outcome("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.argv = ["ortops"]
        sys.addaudithook(lambda _, x: x[:1] == ("onnxruntime",) and signal.raise_signal(2))
        import ortops
    """)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")


def with_data(folder, mode):
    path = folder / "m.onnx"
    onnx.save(encoder(), path, save_as_external_data=True, location="weights")
    for each in folder.iterdir():
        each.chmod(mode)
    return path


@posix_only
@pytest.mark.parametrize("rename", [1, 2], ids=["of the data", "of the model"])
def test_sigterm_while_saving_leaves_the_folder_as_it_was(rename, tmp_path):
    path = with_data(tmp_path, 0o644)
    source = """
        import itertools, signal, ortops
        renames = itertools.count(1)
        def hook(event, _):
            if event == "os.rename" and next(renames) == int(sys.argv[2]):
                signal.raise_signal(signal.SIGTERM)
        sys.addaudithook(hook)
        ortops.save(sys.argv[1], sys.argv[1])
    """
    assert outcome(source, path, rename).returncode == -signal.SIGTERM
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "weights"]


@posix_only
def test_a_programs_own_handler_stays(tmp_path):
    source = """
        import signal, ortops
        signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        sys.addaudithook(lambda event, _: event == "os.rename" and signal.raise_signal(15))
        ortops.save(sys.argv[1], sys.argv[2])
    """
    assert "handled" in python(source, with_data(tmp_path, 0o644), tmp_path / "copy.onnx")
    ortops.check(tmp_path / "copy.onnx")


@posix_only
@pytest.mark.parametrize(("before", "after"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)])
def test_weights_are_for_no_more_eyes_than_before(before, after, tmp_path):
    path = with_data(tmp_path, before)
    (tmp_path / "out").mkdir()
    umask = os.umask(0o022)
    try:
        assert main(["lower", str(path), "-o", str(tmp_path / "out" / "new.onnx")]) == 0
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(x.stat().st_mode) for x in (tmp_path / "out").iterdir()] == [after] * 2


def test_messages_escape_control_characters(capsys):
    assert main(["check", "a\x1b[2J.onnx"]) == 1
    assert "a\\u001b[2J.onnx" in capsys.readouterr().err
