"""Builds and runs ceiling.cc, which finds how fast a core could do Viterbi's arithmetic."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_TARGET_FLAGS = {
    "avx512": ["-DORTOPS_VECTOR_BYTES=64", "-mavx512f", "-mavx512dq", "-mfma"],
    "avx2": ["-DORTOPS_VECTOR_BYTES=32", "-mavx2", "-mfma"],
}
_BASELINE_FLAGS = ["-DORTOPS_VECTOR_BYTES=16"]


class Ceiling:
    """The core's best rate of add+max pairs, per microsecond.

    Measure often: a busy spell understates it.
    """

    def __init__(self, instruction_set: str) -> None:
        self.rate = 0.0
        self._folder = tempfile.TemporaryDirectory()
        self._program = Path(self._folder.name, "ceiling")
        compiler = os.environ.get("CXX", "c++")
        flags = ["-std=c++17", "-O2", "-ffp-contract=off", f"-I{_HERE.parent / 'csrc'}"]
        flags += _TARGET_FLAGS.get(instruction_set, _BASELINE_FLAGS)
        subprocess.run([compiler, *flags, _HERE / "ceiling.cc", "-o", self._program], check=True)

    def measure(self) -> float:
        pairs_per_second = float(subprocess.check_output([self._program]))
        self.rate = max(self.rate, pairs_per_second / 1e6)
        return self.rate
