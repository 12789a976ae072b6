"""The manual's examples for Node."""

import os
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest

import ortops
from ortops._cli import main
from tests.support import ROOT
from tests.tagger.toys import capitals

pytestmark = pytest.mark.extras
EXAMPLES = ROOT / "docs" / "examples"


def test_example_tags_as_the_library_does(tmp_path):
    modules = os.environ.get("ORTOPS_NODE_MODULES")
    if not modules:
        pytest.skip("ORTOPS_NODE_MODULES does not name a node_modules with onnxruntime-node")
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(EXAMPLES / "tag_with_node.mjs", tmp_path)
    model = str(tmp_path / "everywhere.onnx")
    assert main(["lower", str(EXAMPLES / "decoder.onnx"), "--fallback", "-o", model]) == 0
    done = subprocess.run(["node", script, model], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr

    emission = np.float32([[[0, 1], [3, 0], [0, 1]], [[0, 2], [0, 0], [0, 0]]])
    feed = {"emission": emission, "lengths": np.array([3, 1])}
    (path,) = ortops.session(EXAMPLES / "decoder.onnx").run(["path"], feed)
    printed = [list(map(int, line.split())) for line in done.stdout.splitlines()]
    assert printed == [path[0].tolist(), path[1, :1].tolist()] == [[0, 0, 1], [1]]


def test_documents_on_a_pipe(tmp_path):
    if not shutil.which("node"):
        pytest.skip("needs Node")
    ortops.save(capitals(), tmp_path / "ner.onnx")
    (tmp_path / "a.txt").write_text("😀 Ann Lee\u2028" + "and so on.\n" * 20_000 + "Bo", "utf-8")
    (tmp_path / "b.txt").write_text('{"text": "Li"}')
    line = ["node", EXAMPLES / "tag_on_a_pipe.mjs", "ner.onnx", "a.txt", "b.txt"]
    path = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(
        line, cwd=tmp_path, env=os.environ | path, capture_output=True, timeout=120
    )
    assert done.stdout.decode().splitlines() == ["PER Ann Lee", "PER Bo", "PER Li"], done.stderr
