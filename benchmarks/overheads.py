"""What a call costs beside its arithmetic, what threads gain, and how time grows with size."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np
import onnx_ir as ir
import peers
from problems import Problem, shape_name
from timing import microseconds

import ortops
from ortops import build

Row = tuple[str, str]  # What was measured, and the result.


def measure(rounds: int) -> Iterator[Row]:
    yield from _one_sentence(rounds)
    yield from _unpad(rounds)
    yield from _threads(rounds)
    yield from _portable(rounds)
    yield from _growth(rounds)


def _call(
    feed: dict[str, np.ndarray], write: Callable[[build.Graph], ir.Value], backend: str = "native"
) -> Callable[[], list[np.ndarray]]:
    """A run of the model that `write` makes."""
    g = peers.graph_for(feed)
    session = ortops.session(g.model(result=write(g)), peers.options(), backend=backend)
    return functools.partial(session.run, ["result"], feed)


def _best_times(rounds: int, *calls: Callable[[], object]) -> np.ndarray:
    times = [[microseconds(call, 0.1) for call in calls] for _ in range(3 * rounds)]
    return np.min(times, axis=0)


def _one_sentence(rounds: int) -> Iterator[Row]:
    problem = Problem.random(1, 32, 9)
    feed = {"x": problem.emission, "lengths": problem.lengths}

    def decode(g: build.Graph) -> ir.Value:
        path, _ = build.crf_decoding(g, "x", problem.transition, lengths="lengths")
        return path

    identity = _call(feed, lambda g: g.op("Identity", "x"))
    base, ours = _best_times(rounds, identity, _call(feed, decode))
    yield (
        "1,32,9, against `Identity` with the same inputs",
        f"{ours:.1f} µs against {base:.1f}: {ours - base:+.1f} µs",
    )


def _unpad(rounds: int) -> Iterator[Row]:
    problem = Problem.random(32, 128, 768, ragged=True)
    feed = {"x": problem.emission, "lengths": problem.lengths}
    kept = problem.emission[problem.mask]

    def unpad(g: build.Graph) -> ir.Value:
        rows, _ = build.sequence_unpad(g, "x", "lengths")
        return rows

    calls = [_call(feed, unpad, backend) for backend in ("native", "extensions")]
    for call in calls:
        np.testing.assert_array_equal(call()[0], kept)
    plain_copy = functools.partial(np.copyto, np.empty_like(kept), kept)
    copy, native, extensions = _best_times(rounds, plain_copy, *calls)
    yield (
        "SequenceUnpad at 32,128,768, against one copy of the kept bytes",
        f"{copy / native:.0%} of its speed",
    )
    yield (
        "The same on the extensions back end, against native",
        f"{extensions / native:.1f}x the time",
    )


def _threads(rounds: int) -> Iterator[Row]:
    decoders: dict[str, peers.Decoder] = {
        "one": peers.ours,
        "two": functools.partial(peers.ours, threads=2),
    }
    for shape in ((64, 256, 64), (32, 128, 17), (32, 128, 9), (1, 32, 9)):
        times = peers.compare(Problem.random(*shape), decoders, rounds)
        gain = times["one"] / times["two"]
        yield f"Two threads at {shape_name(*shape)}", f"{gain:.2f}x the speed of one"


def _portable(rounds: int) -> Iterator[Row]:
    decoders: dict[str, peers.Decoder] = {
        "two Scans": peers.two_scans,
        "portable": functools.partial(peers.ours, backend="portable"),
    }
    for shape in ((1, 32, 9), (32, 128, 9), (32, 128, 57)):
        times = peers.compare(Problem.random(*shape), decoders, rounds)
        ratio = times["portable"] / times["two Scans"]
        yield (
            f"Portable back end at {shape_name(*shape)}",
            f"{ratio:.2f}x the time of two plain Scans",
        )


def _growth(rounds: int) -> Iterator[Row]:
    def best_time(run: peers.Decoder, steps: int) -> float:
        return min(run(Problem.random(1, steps, 17)).microseconds for _ in range(rounds))

    ops: dict[str, peers.Decoder] = {
        "CrfDecoding": peers.ours,
        "CrfMarginals": functools.partial(peers.ours, op=build.crf_marginals),
        "CrfNBest": functools.partial(peers.ours, op=build.crf_n_best, n=5),
    }
    for name, run in ops.items():
        short = best_time(run, 100_000)
        long = best_time(run, 1_000_000)
        yield (
            f"{name} at 1,T,17, as T goes from 100,000 to a million",
            f"{long / short:.1f}x the time",
        )
