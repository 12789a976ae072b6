"""What ortops is timed against. Each decoder returns its time in microseconds and its tags, packed."""

from __future__ import annotations

import dataclasses
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from timing import microseconds

import ortops
from ortops import build

HERE = Path(__file__).parent
Result = tuple[float, np.ndarray]


@dataclasses.dataclass
class Problem:
    emission: np.ndarray  # [B,T,K]
    transition: np.ndarray
    lengths: np.ndarray

    @classmethod
    def random(cls, batch: int, steps: int, tags: int, ragged: bool = False, dtype: Any = np.float32) -> Problem:
        rng = np.random.default_rng(0)
        emission, transition = rng.normal(size=(batch, steps, tags)), rng.normal(size=(tags + 2, tags))
        lengths = rng.integers(1, steps + 1, batch) if ragged else np.full(batch, steps)
        return cls(emission.astype(dtype), transition.astype(dtype), lengths)

    @classmethod
    def recorded(cls, path: Path) -> Problem:
        with np.load(path) as data:
            rows, lengths, transition = data["emission"], np.diff(data["offsets"]), data["transition"]
        problem = cls(np.zeros((len(lengths), lengths.max(), rows.shape[1]), rows.dtype), transition, lengths)
        problem.emission[problem.mask] = rows
        return problem

    @classmethod
    def part_of_speech(cls, sentences: Path) -> Problem:
        """jieba's trained HMM tagger, whose 256 states each emit only some characters."""
        from jieba.posseg import emit_P, start_P, trans_P

        states = sorted(emit_P)
        known = {character for state in states for character in emit_P[state]}
        lines = sentences.read_text(encoding="utf-8").splitlines()[:100]
        texts = [[character for character in json.loads(line)["text"] if character in known] for line in lines]
        rows = [start_P, dict.fromkeys(states, 0), *(trans_P[state] for state in states)]
        with np.errstate(over="ignore"):  # jieba writes -3.14e100 for -inf.
            transition = np.array([[row.get(state, -np.inf) for state in states] for row in rows], np.float32)
        lengths = np.array([len(text) for text in texts])
        problem = cls(np.zeros((len(texts), lengths.max(), len(states)), np.float32), transition, lengths)
        problem.emission[problem.mask] = [[emit_P[s].get(c, -np.inf) for s in states] for text in texts for c in text]
        return problem

    @property
    def mask(self) -> np.ndarray:
        return np.arange(self.emission.shape[1]) < self.lengths[:, None]

    @property
    def pairs(self) -> int:
        return int((self.lengths - 1).sum()) * self.emission.shape[2] ** 2


def options(threads: int = 1) -> onnxruntime.SessionOptions:
    result = onnxruntime.SessionOptions()
    result.intra_op_num_threads = threads
    return result


def ours(
    problem: Problem,
    backend: str = "native",
    threads: int = 1,
    op: Any = build.crf_decoding,
    fed: bool = False,
    **more: Any,
) -> Result:
    """Times session.run, with every input check."""
    g = build.Graph()
    feed = {"emission": problem.emission, "lengths": problem.lengths} | (
        {"transition": problem.transition} if fed else {}
    )
    for name, array in feed.items():
        g.input(name, array.dtype, [None] * array.ndim)
    first, _ = op(g, "emission", "transition" if fed else problem.transition, lengths="lengths", **more)
    session = ortops.session(g.model(result=first), options(threads), backend=backend)
    names = ["result"]
    return microseconds(lambda: session.run(names, feed)), session.run(names, feed)[0][problem.mask]


def on_instruction_set(name: str) -> Callable[[Problem], Result]:
    def decode(problem: Problem) -> Result:
        with mock.patch.dict(os.environ, ORTOPS_ISA=name):
            return ours(problem)

    return decode


# Viterbi as people write it in standard ONNX: full-length batches only, and no checks.
_TWO_SCANS = """<ir_version: 8, opset_import: ["" : 17]>
viterbi (float[B,T,K] emission, float[K] start, float[K] stop, float[K,K] moves) => (int64[B,T] path)
<int64 zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {2147483647}, int64[1] front = {0}> {
  by_time = Transpose<perm = [1, 0, 2]>(emission)
  first = Gather(by_time, zero)
  alpha0 = Add(first, start)
  rest = Slice(by_time, one, end)
  alpha, pointers = Scan<num_scan_inputs = 1,
      body = forward (float[B,K] a, float[B,K] x) => (float[B,K] b, int64[B,K] p) {
    column = Unsqueeze(a, two)
    sums = Add(column, moves)
    best = ReduceMax<axes = [1], keepdims = 0>(sums)
    p = ArgMax<axis = 1, keepdims = 0>(sums)
    b = Add(best, x)
  }>(alpha0, rest)
  totals = Add(alpha, stop)
  last = ArgMax<axis = 1>(totals)
  unused, earlier = Scan<num_scan_inputs = 1, scan_input_directions = [1], scan_output_directions = [1],
      body = back (int64[B,1] t, int64[B,K] q) => (int64[B,1] u, int64[B,1] v) {
    u = GatherElements<axis = 1>(q, t)
    v = Identity(u)
  }>(last, pointers)
  final = Unsqueeze(last, front)
  tags = Concat<axis = 0>(earlier, final)
  flat = Squeeze(tags, two)
  path = Transpose<perm = [1, 0]>(flat)
}"""


def two_scans(problem: Problem) -> Result:
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(_TWO_SCANS).SerializeToString(), options())
    start, stop, moves = problem.transition[0], problem.transition[1], problem.transition[2:]
    feed = {"emission": problem.emission, "start": start, "stop": stop, "moves": moves}
    return microseconds(lambda: session.run(None, feed)), session.run(None, feed)[0].ravel()


def pytorch_crf(problem: Problem) -> Result:
    import torch
    import torchcrf

    torch.set_num_threads(1)
    layer = torchcrf.CRF(problem.emission.shape[2], batch_first=True).requires_grad_(False)
    transition = torch.from_numpy(problem.transition)
    layer.start_transitions.data, layer.end_transitions.data = transition[0], transition[1]
    layer.transitions.data = transition[2:]
    emission, mask = torch.from_numpy(problem.emission), torch.from_numpy(problem.mask)
    return microseconds(lambda: layer.decode(emission, mask)), np.concatenate(layer.decode(emission, mask))


def hmmlearn_marginals(problem: Problem) -> Result:
    """Its faster, scaled forward-backward, in double, without the exp that it needs first."""
    from hmmlearn import _hmmc

    odds = np.exp(problem.transition.astype(np.float64))
    sequences = [np.exp(rows[:n].astype(np.float64)) for rows, n in zip(problem.emission, problem.lengths, strict=True)]
    for rows in sequences:
        rows[-1] *= odds[1]

    def run() -> np.ndarray:
        parts = []
        for rows in sequences:
            _, alpha, scales = _hmmc.forward_scaling(odds[0], odds[2:], rows)
            parts.append(alpha * _hmmc.backward_scaling(odds[0], odds[2:], rows, scales))
        joint = np.concatenate(parts)
        return joint / joint.sum(1, keepdims=True)

    return microseconds(run), run()


class Paddle:
    """Paddle needs its own environment, so it runs in a second process."""

    def __init__(self, python: str) -> None:
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOG_minloglevel": "2"}
        command = [python, str(HERE / "paddle_worker.py")]
        self._worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def time(self, budget: float = 0.15, **job: Any) -> Result:
        assert self._worker.stdin
        assert self._worker.stdout
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "job.npz"), budget=budget, **job)
            print(path, file=self._worker.stdin, flush=True)
            if "done\n" not in self._worker.stdout:
                raise RuntimeError("the Paddle process stopped; is paddlepaddle 2.6.2 installed for that Python?")
            with np.load(path) as answer:
                return float(answer["microseconds"]), answer["result"].ravel()

    def __call__(self, problem: Problem) -> Result:
        offsets = np.cumsum([0, *problem.lengths])
        return self.time(emission=problem.emission[problem.mask], transition=problem.transition, offsets=offsets)


class Ceiling:
    """The core's best rate of add+max pairs, per microsecond. Measure often: a busy spell understates it."""

    def __init__(self, instruction_set: str) -> None:
        targets = {"avx512": (64, "-mavx512f -mavx512dq -mfma"), "avx2": (32, "-mavx2 -mfma")}
        width, flags = targets.get(instruction_set, (16, ""))
        self._folder = tempfile.TemporaryDirectory()
        self._program = str(Path(self._folder.name, "ceiling"))
        compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", "-ffp-contract=off", *flags.split()]
        source = [f"-DORTOPS_VECTOR_BYTES={width}", f"-I{HERE.parent / 'csrc'}", str(HERE / "ceiling.cc")]
        subprocess.run([*compiler, *source, "-o", self._program], check=True)
        self.rate = 0.0

    def measure(self) -> float:
        self.rate = max(self.rate, float(subprocess.check_output([self._program])) / 1e6)
        return self.rate
