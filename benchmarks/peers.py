"""ortops and what it is timed against, each as a function from a problem to a `Result`."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import onnxruntime
from problems import Problem, split_transition
from timing import microseconds

import ortops
from ortops import build

_SLOW_MICROSECONDS = 1e5  # A decoder that is slower than this is timed only once.
# The share of tags that may differ. pytorch-crf adds in another order, so a near-tie may go the
# other way.
_TOLERATED = {"pytorch-crf": 0.002}


class Result(NamedTuple):
    microseconds: float
    output: np.ndarray  # Packed, with a row for each step. A decoder's is its tags.


Decoder = Callable[[Problem], Result]


def compare(problem: Problem, decoders: Mapping[str, Decoder], rounds: int) -> dict[str, float]:
    """Each decoder's best time. Exits unless all give the first one's tags.

    They take turns, so that a busy spell on the machine does not fall on one alone.
    """
    first_name = next(iter(decoders))
    times: dict[str, float] = {}
    expected = None
    for _ in range(rounds):
        for name, decode in decoders.items():
            if decode is two_scans and not problem.mask.all():
                continue
            if times.get(name, 0) > _SLOW_MICROSECONDS:
                continue
            elapsed, tags = decode(problem)
            if expected is None:
                expected = tags
            if (tags != expected).mean() > _TOLERATED.get(name, 0):
                raise SystemExit(f"{name} disagrees with {first_name} at {problem.emission.shape}")
            times[name] = min(elapsed, times.get(name, np.inf))
    return times


def options(threads: int = 1) -> onnxruntime.SessionOptions:
    result = onnxruntime.SessionOptions()
    result.intra_op_num_threads = threads
    return result


def graph_for(feed: Mapping[str, np.ndarray]) -> build.Graph:
    """With an input for each array, whose sizes are all dynamic."""
    g = build.Graph()
    for name, array in feed.items():
        g.input(name, array.dtype, [None] * array.ndim)
    return g


def ours(
    problem: Problem,
    backend: str = "native",
    threads: int = 1,
    op: Callable[..., tuple[ir.Value, ir.Value]] = build.crf_decoding,
    feed_transition: bool = False,
    **attributes: int,
) -> Result:
    """Times session.run, with every input check."""
    feed = {"emission": problem.emission, "lengths": problem.lengths}
    if feed_transition:
        feed["transition"] = problem.transition
    g = graph_for(feed)
    transition = "transition" if feed_transition else problem.transition
    result, _ = op(g, "emission", transition, lengths="lengths", **attributes)
    session = ortops.session(g.model(result=result), options(threads), backend=backend)

    names = ["result"]
    (padded,) = session.run(names, feed)  # The first call packs the transition.
    elapsed = microseconds(lambda: session.run(names, feed))
    return Result(elapsed, padded[problem.mask])


def on_instruction_set(name: str) -> Decoder:
    def decode(problem: Problem) -> Result:
        with mock.patch.dict(os.environ, ORTOPS_ISA=name):
            return ours(problem)

    return decode


# Viterbi as people write it in standard ONNX: full-length batches only, and no checks.
_TWO_SCANS = """<ir_version: 8, opset_import: ["" : 17]>
viterbi (float[B,T,K] emission, float[K] start, float[K] stop, float[K,K] moves)
    => (int64[B,T] path)
<int64 zero = {0}, int64[1] one = {1}, int64[1] two = {2},
 int64[1] end = {2147483647}, int64[1] front = {0}> {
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
  unused, earlier = Scan<num_scan_inputs = 1, scan_input_directions = [1],
      scan_output_directions = [1],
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
    model = onnx.parser.parse_model(_TWO_SCANS)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options())
    start, stop, moves = split_transition(problem.transition)
    feed = {"emission": problem.emission, "start": start, "stop": stop, "moves": moves}

    elapsed = microseconds(lambda: session.run(None, feed))
    (path,) = session.run(None, feed)
    return Result(elapsed, path.ravel())


def pytorch_crf(problem: Problem) -> Result:
    import torch
    import torchcrf

    torch.set_num_threads(1)
    layer = torchcrf.CRF(problem.tags, batch_first=True).requires_grad_(False)
    start, stop, moves = split_transition(problem.transition)
    layer.start_transitions.data = torch.from_numpy(start)
    layer.end_transitions.data = torch.from_numpy(stop)
    layer.transitions.data = torch.from_numpy(moves)
    emission = torch.from_numpy(problem.emission)
    mask = torch.from_numpy(problem.mask)

    elapsed = microseconds(lambda: layer.decode(emission, mask))
    return Result(elapsed, np.concatenate(layer.decode(emission, mask)))


def hmmlearn_marginals(problem: Problem) -> Result:
    """Its faster, scaled forward-backward, in double, without the exp that it needs first."""
    from hmmlearn import _hmmc

    start, stop, moves = split_transition(np.exp(problem.transition.astype(np.float64)))
    sequences = []
    for padded, length in zip(problem.emission, problem.lengths, strict=True):
        rows = np.exp(padded[:length].astype(np.float64))
        rows[-1] *= stop  # An HMM has no stop scores of its own.
        sequences.append(rows)

    def run() -> np.ndarray:
        parts = []
        for rows in sequences:
            _, alpha, scales = _hmmc.forward_scaling(start, moves, rows)
            parts.append(alpha * _hmmc.backward_scaling(start, moves, rows, scales))
        joint = np.concatenate(parts)
        return joint / joint.sum(1, keepdims=True)

    return Result(microseconds(run), run())


class Paddle:
    """Paddle needs its own environment, so it runs in a second process."""

    def __init__(self, python: str) -> None:
        self._worker = subprocess.Popen(
            [python, str(Path(__file__).with_name("paddle_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1", "GLOG_minloglevel": "2"},
        )

    def time(self, budget: float = 0.15, **job: Any) -> Result:
        """The job goes to the worker in a file, which it overwrites with its answer."""
        assert self._worker.stdin
        assert self._worker.stdout
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "job.npz")
            np.savez(path, budget=budget, **job)
            print(path, file=self._worker.stdin, flush=True)
            # This reads lines until that one, past whatever else Paddle prints.
            if "done\n" not in self._worker.stdout:
                raise RuntimeError(
                    "the Paddle process stopped; is paddlepaddle 2.6.2 installed for that Python?"
                )
            with np.load(path) as answer:
                return Result(float(answer["microseconds"]), answer["result"].ravel())

    def __call__(self, problem: Problem) -> Result:
        rows = problem.emission[problem.mask]
        offsets = np.cumsum([0, *problem.lengths])
        return self.time(emission=rows, transition=problem.transition, offsets=offsets)
