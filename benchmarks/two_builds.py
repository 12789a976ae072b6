"""Times this build of the library against another, such as the last release's, on one thread.

They take turns, and must give the same results. A ratio above 1 means that this build is faster.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from peers import graph_for, options
from problems import Problem, shape_name, structured_problems, sweep
from timing import microseconds

import ortops
from ortops import build

_BUDGET_SECONDS = 0.02  # For each turn.


class Case(NamedTuple):
    title: str
    problem: Problem
    op: Any = build.crf_decoding
    attributes: dict[str, int] | None = None


def chosen_cases() -> Iterator[Case]:
    for shape in [(1, 10000, 4), (1, 10000, 9), (1, 10000, 57), (1, 200, 1024), (1, 100, 2048)]:
        yield Case(shape_name(*shape), Problem.random(*shape))
    yield from itertools.starmap(Case, structured_problems())
    for shape in [(32, 128, 9), (32, 128, 17), (32, 128, 57), (1, 32, 9), (1, 200_000, 17)]:
        yield Case(f"marginals, {shape_name(*shape)}", Problem.random(*shape), build.crf_marginals)
    for title, problem in structured_problems():
        if np.isneginf(problem.transition).any():
            yield Case(f"marginals, {title}", problem, build.crf_marginals)
    for shape, n in [((32, 128, 57), 5), ((1, 2000, 9), 64), ((1, 2000, 9), 1024)]:
        title = f"{n} best, {shape_name(*shape)}"
        yield Case(title, Problem.random(*shape), build.crf_n_best, {"n": n})


def compare(case: Case, libraries: list[str], rounds: int) -> list[float]:
    """Each library's best time."""
    feed = {"emission": case.problem.emission, "lengths": case.problem.lengths}
    g = graph_for(feed)
    attributes = case.attributes or {}
    rows, totals = case.op(g, "emission", case.problem.transition, lengths="lengths", **attributes)
    model = g.model(rows=rows, totals=totals).SerializeToString()
    sessions = []
    for library in libraries:
        own_options = options()
        own_options.register_custom_ops_library(library)
        sessions.append(onnxruntime.InferenceSession(model, own_options))

    tolerance = 1e-5 if case.op is build.crf_marginals else 0
    for ours, theirs in zip(*(session.run(None, feed) for session in sessions), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=case.title)

    def time(session: onnxruntime.InferenceSession) -> float:
        return microseconds(lambda: session.run(None, feed), _BUDGET_SECONDS)

    return np.min([[time(session) for session in sessions] for _ in range(rounds)], 0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the path of the other library")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sweep", action="store_true", help="the shapes of the sweep instead")
    parser.add_argument("--only", default="", help="only the cases whose title has this")
    arguments = parser.parse_args()
    cases = itertools.starmap(Case, sweep()) if arguments.sweep else chosen_cases()
    print("| What | This build, µs | The other, µs | Ratio |\n|---|---|---|---|")
    for case in cases:
        if arguments.only in case.title:
            libraries = [ortops.get_library_path(), arguments.other]
            ours, theirs = compare(case, libraries, arguments.rounds)
            print(
                f"| {case.title} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
