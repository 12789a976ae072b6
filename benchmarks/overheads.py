"""What a call costs beside its arithmetic, what threads gain, and how time grows with size."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import peers
from peers import Problem
from timing import microseconds

import ortops
from ortops import build


def _call(
    feed: dict[str, np.ndarray], write: Callable[[build.Graph], Any], backend: str = "native"
) -> Callable[[], Any]:
    g = build.Graph()
    for name, array in feed.items():
        g.input(name, array.dtype, [None] * array.ndim)
    return functools.partial(
        ortops.session(g.model(result=write(g)), peers.options(), backend=backend).run, ["result"], feed
    )


def _best(rounds: int, *calls: Callable[[], object]) -> np.ndarray:
    return np.min([[microseconds(call, 0.1) for call in calls] for _ in range(3 * rounds)], axis=0)


def _one_sentence(rounds: int) -> Iterator[list[str]]:
    problem = Problem.random(1, 32, 9)
    feed = {"x": problem.emission, "lengths": problem.lengths}
    identity = _call(feed, lambda g: g.op("Identity", "x"))
    decode = _call(feed, lambda g: build.crf_decoding(g, "x", problem.transition, lengths="lengths")[0])
    base, ours = _best(rounds, identity, decode)
    yield [
        "1,32,9, against `Identity` with the same inputs",
        f"{ours:.1f} µs against {base:.1f}: {ours - base:+.1f} µs",
    ]


def _unpad(rounds: int) -> Iterator[list[str]]:
    problem = Problem.random(32, 128, 768, ragged=True)
    feed, kept = {"x": problem.emission, "lengths": problem.lengths}, problem.emission[problem.mask]
    calls = [
        _call(feed, lambda g: build.sequence_unpad(g, "x", "lengths")[0], name) for name in ("native", "extensions")
    ]
    for call in calls:
        np.testing.assert_array_equal(call()[0], kept)
    copy, native, extensions = _best(rounds, functools.partial(np.copyto, np.empty_like(kept), kept), *calls)
    yield ["SequenceUnpad at 32,128,768, against one copy of the kept bytes", f"{copy / native:.0%} of its speed"]
    yield ["The same on the extensions back end, against native", f"{extensions / native:.1f}x the time"]


def measure(rounds: int, compare: Callable[..., dict[str, float]]) -> Iterator[list[str]]:
    yield from _one_sentence(rounds)
    yield from _unpad(rounds)
    threads = {"one": peers.ours, "two": functools.partial(peers.ours, threads=2)}
    for shape in ((64, 256, 64), (32, 128, 17), (32, 128, 9), (1, 32, 9)):
        times = compare(Problem.random(*shape), threads, rounds)
        yield [f"Two threads at {','.join(map(str, shape))}", f"{times['one'] / times['two']:.2f}x the speed of one"]
    graphs = {"two Scans": peers.two_scans, "portable": functools.partial(peers.ours, backend="portable")}
    for shape in ((1, 32, 9), (32, 128, 9), (32, 128, 57)):
        times = compare(Problem.random(*shape), graphs, rounds)
        ratio = times["portable"] / times["two Scans"]
        yield [f"Portable back end at {','.join(map(str, shape))}", f"{ratio:.2f}x the time of two plain Scans"]
    ops: dict[str, dict[str, Any]] = {
        "CrfDecoding": {},
        "CrfMarginals": {"op": build.crf_marginals},
        "CrfNBest": {"op": build.crf_n_best, "n": 5},
    }
    for name, op in ops.items():
        short, long = (
            min(peers.ours(Problem.random(1, n, 17), **op)[0] for _ in range(rounds)) for n in (10**5, 10**6)
        )
        yield [f"{name} at 1,T,17, as T goes from 100,000 to a million", f"{long / short:.1f}x the time"]
