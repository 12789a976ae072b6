"""embed_fallback models under onnxruntime-web's WebAssembly build, which cannot load a library."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ortops
from tests.cases import TABLES
from tests.support import assert_failed_check, assert_same, one_node

pytestmark = pytest.mark.extras

# JavaScript has no arrays of 16-bit floats.
NAMES = {
    np.dtype(name): name
    for name in "float32 float64 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
}


def encode(array):
    return {
        "type": NAMES[array.dtype],
        "dims": array.shape,
        "data": base64.b64encode(array.tobytes()).decode(),
    }


def decode(tensor):
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["dims"])


@pytest.fixture(scope="module")
def ask():
    """Takes a model's path and a feed. One process serves all, since it is slow to start."""
    if not (modules := os.environ.get("ORTOPS_NODE_MODULES")):
        pytest.skip("ORTOPS_NODE_MODULES does not name a node_modules folder with onnxruntime-web")
    # The optimising compiler would spend longer on the runtime than it could save.
    command = ["node", "--liftoff-only", Path(__file__).with_name("run_in_wasm.cjs")]
    environment = os.environ | {"NODE_PATH": modules}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as node:

        def ask(path, feed):
            job = {"model": str(path), "feed": {name: encode(x) for name, x in feed.items()}}
            print(json.dumps(job), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield ask
    assert node.returncode == 0


@pytest.mark.parametrize("op", TABLES)
def test_case_table(op, ask, tmp_path):
    paths = {}  # Of each model's fallback version. Many cases make the same model.
    for case in TABLES[op]:
        if case.inputs[0].dtype not in NAMES or case.is_bulk:
            continue
        model, feed = one_node(op, case.inputs, case.attributes)
        if not case.is_good and case.check is None:
            with pytest.raises(ValueError, match=re.escape(f"{op}: {case.expected}") + "$"):
                ortops.embed_fallback(model)
            continue
        serialized = model.SerializeToString()
        if serialized not in paths:
            paths[serialized] = tmp_path / f"{len(paths)}.onnx"
            ortops.save(ortops.embed_fallback(model), paths[serialized])
        answer = ask(paths[serialized], feed)
        assert isinstance(answer, list) == case.is_good, (case.name, answer)
        if case.is_good:
            assert_same([decode(tensor) for tensor in answer], case.expected, case.tolerance)
        else:
            assert_failed_check(answer, op, case.check)
