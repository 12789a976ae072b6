"""embed_fallback models under onnxruntime-web's WebAssembly build, which cannot load a library."""

import base64
import json
import os
import subprocess

import numpy as np
import pytest
from cases import TABLES
from support import ROOT, assert_same, one_node

import ortops

# JavaScript has no arrays of 16-bit floats.
NAMES = {
    np.dtype(name): name for name in "float32 float64 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
}


def encode(array):
    return {"type": NAMES[array.dtype], "dims": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def decode(tensor):
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["dims"])


@pytest.mark.parametrize("op", TABLES)
def test_case_table(op, tmp_path):
    if not (modules := os.environ.get("ORTOPS_NODE_MODULES")):
        pytest.skip("ORTOPS_NODE_MODULES does not name a node_modules folder with onnxruntime-web")
    cases, jobs = [], []
    for case in TABLES[op]:
        if case.inputs[0].dtype not in NAMES or case.name.startswith("paddle"):
            continue
        model, feed = one_node(op, case.inputs, case.attributes)
        try:
            ortops.save(ortops.embed_fallback(model), path := tmp_path / f"{len(jobs)}.onnx")
        except ValueError as error:
            assert str(error).endswith(case.expected)  # noqa: PT017
            continue
        cases.append(case)
        jobs.append({"model": str(path), "feed": {name: encode(array) for name, array in feed.items()}})
    command, environment = ["node", ROOT / "tests" / "run_in_wasm.cjs"], os.environ | {"NODE_PATH": modules}
    answers = json.loads(subprocess.check_output(command, input=json.dumps(jobs), text=True, env=environment))
    for case, answer in zip(cases, answers, strict=True):
        assert isinstance(answer, str) == isinstance(case.expected, str), (case.name, answer)
        if not isinstance(answer, str):
            assert_same([decode(tensor) for tensor in answer], case.expected, case.tolerance)
