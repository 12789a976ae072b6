"""Peak memory for a 400 MB tagger, as a multiple of a plain ONNX Runtime session's. Needs Linux.

Each figure is the peak resident size of a fresh process that imports ortops, opens the model and
runs it once. The plain session imports ortops too, for the library's path.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import ortops

WIDTH = 1024
WORDS = 23000
LAYERS = 75
TAGS = 9

SCRIPT = """
import pathlib, re, numpy, onnx, onnxruntime, ortops
path = {path!r}
model = {model}
def run(session):
    session.run(None, dict(ids=numpy.zeros((1, 8), numpy.int64)))
{action}
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
PLAIN = """
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(ortops.get_library_path())
given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
run(onnxruntime.InferenceSession(given, options, ["CPUExecutionProvider"]))
"""
ACTIONS = {
    "native": "run(ortops.session(model))",
    "extensions": "run(ortops.session(model, backend='extensions'))",
    "portable": "run(ortops.session(model, backend='portable'))",
    "`check`": "ortops.check(model)",
}
# The file, and how it is given.
FORMS = {
    "Path, one file": ("inside.onnx", "path"),
    "Path, external data": ("external.onnx", "path"),
    "Bytes": ("inside.onnx", "pathlib.Path(path).read_bytes()"),
    "`ModelProto`": ("inside.onnx", "onnx.load(path)"),
}


def _write_models(folder: Path) -> None:
    random = np.random.default_rng(0)

    def weight(rows: int, columns: int) -> np.ndarray:
        return random.random((rows, columns), np.float32) / WIDTH * 2

    g = ortops.build.Graph()
    hidden = g.op("Gather", weight(WORDS, WIDTH), g.input("ids", np.int64, ["batch", "steps"]))
    for _ in range(LAYERS):
        hidden = g.op("MatMul", hidden, weight(WIDTH, WIDTH))
    emission = g.op("MatMul", hidden, weight(WIDTH, TAGS))
    path, _ = ortops.build.crf_decoding(g, emission, weight(TAGS + 2, TAGS))
    model = g.model(path=path)
    onnx.save(model, folder / "inside.onnx")
    onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="weights")


def _peak_megabytes(path: Path, model: str, action: str) -> float:
    script = SCRIPT.format(path=str(path), model=model, action=action)
    kibibytes = int(subprocess.check_output([sys.executable, "-c", script]))
    return kibibytes * 1024 / 1e6


def main() -> None:
    print(f"| Given as | Plain session | {' | '.join(ACTIONS)} |")
    print("|---" * (len(ACTIONS) + 2) + "|")
    with tempfile.TemporaryDirectory() as folder:
        _write_models(Path(folder))
        for name, (file, model) in FORMS.items():
            path = Path(folder, file)
            plain = _peak_megabytes(path, model, PLAIN)
            peaks = [_peak_megabytes(path, model, action) for action in ACTIONS.values()]
            ratios = " | ".join(f"{peak / plain:.2f}" for peak in peaks)
            print(f"| {name} | {plain:.0f} MB | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
