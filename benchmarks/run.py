"""Checks that ortops and its peers agree, then times them side by side. Prints tables and draws a plot."""

from __future__ import annotations

import argparse
import importlib.util
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import onnxruntime
import overheads
import peers
import plot
import whole_model
from peers import Problem, Result

from ortops import build
from ortops._backends.native import instruction_sets

Decoders = Mapping[str, Callable[[Problem], Result]]
HEADLINE = [(32, 128, 9), (32, 128, 17), (32, 128, 57), (32, 128, 64), (8, 256, 256)]
TAGS, BATCHES = [2, 5, 9, 17, 33, 57, 128, 256, 512, 1024], [1, 8, 32, 256]
SLOW_MICROSECONDS = 1e5  # A decoder that is slower than this is timed only once.
SWEEP_PAIRS = 2**26  # Large problems get fewer steps, so that the slowest peer takes seconds.


def compare(problem: Problem, decoders: Decoders, rounds: int) -> dict[str, float]:
    """Each decoder's best time. They take turns, so that a busy spell on the machine does not fall on one alone."""
    times: dict[str, float] = {}
    expected = None
    for name, decode in [*decoders.items()] * rounds:
        if (name == "two Scans" and not problem.mask.all()) or times.get(name, 0) > SLOW_MICROSECONDS:
            continue
        elapsed, tags = decode(problem)
        expected = tags if expected is None else expected
        # pytorch-crf adds in another order, so a near-tie may go the other way.
        if (tags != expected).mean() > (0.002 if name == "pytorch-crf" else 0):
            raise SystemExit(f"{name} disagrees with {next(iter(decoders))} at {problem.emission.shape}")
        times[name] = min(elapsed, times.get(name, np.inf))
    return times


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    names = list(header)
    print(f"\n### {title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def cells(problem: Problem, times: Mapping[str, float], others: Iterable[str], ceiling: float) -> list[str]:
    ours = times["ortops"]
    ratios = [f"{times[name]:,.0f} ({times[name] / ours:,.1f}x)" if name in times else "-" for name in others]
    return [f"{ours:,.0f}", f"{problem.pairs / ours / ceiling:.0%}", *ratios]


def find_peers(paddle: peers.Paddle | None) -> dict[str, Callable[[Problem], Result]]:
    found: dict[str, Callable[[Problem], Result]] = {}
    if paddle:
        found["Paddle"] = paddle
    else:
        print("Missing peer: Paddle. Pass --paddle-python with a Python that has paddlepaddle 2.6.2.")
    found["two Scans"] = peers.two_scans
    if importlib.util.find_spec("torchcrf"):
        found["pytorch-crf"] = peers.pytorch_crf
    else:
        print("Missing peer: pytorch-crf.")
    return found


def headline_problems(data: Path | None) -> dict[str, Problem]:
    problems = {",".join(map(str, shape)): Problem.random(*shape) for shape in HEADLINE}
    if data:
        problems["LAC, ragged, K=49"] = Problem.recorded(data / "lac_crf.npz")
        problems["usaddress, ragged, K=29"] = Problem.recorded(data / "crfsuite.npz")
        if importlib.util.find_spec("jieba"):
            problems["jieba's HMM, ragged, K=256"] = Problem.part_of_speech(data / "jieba_sentences.jsonl")
    else:
        print("Missing data: the real models' scores. Set ORTOPS_DATA.")
    return problems


def other_ops(rounds: int) -> Iterable[list[str]]:
    problem = Problem.random(32, 128, 57)
    variants: dict[str, Callable[[], Result]] = {
        "CrfDecoding": lambda: peers.ours(problem),
        "transition fed at run time": lambda: peers.ours(problem, fed=True),
        "double": lambda: peers.ours(Problem.random(32, 128, 57, dtype=np.float64)),
        "float16": lambda: peers.ours(Problem.random(32, 128, 57, dtype=np.float16)),
        "extensions back end": lambda: peers.ours(problem, "extensions"),
        "CrfNBest, n=5": lambda: peers.ours(problem, op=build.crf_n_best, n=5),
        "CrfMarginals": lambda: peers.ours(problem, op=build.crf_marginals),
    }
    if importlib.util.find_spec("hmmlearn"):
        variants["hmmlearn's marginals"] = lambda: peers.hmmlearn_marginals(problem)
        np.testing.assert_allclose(variants["CrfMarginals"]()[1], variants["hmmlearn's marginals"]()[1], atol=1e-5)
    else:
        print("Missing peer: hmmlearn.")
    times = np.min([[variant()[0] for variant in variants.values()] for _ in range(rounds)], axis=0)
    return [[name, f"{time:,.0f}", f"{time / times[0]:.2f}x"] for name, time in zip(variants, times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle-python", help="a Python that has paddlepaddle 2.6.2")
    parser.add_argument("--data", type=Path, default=os.environ.get("ORTOPS_DATA"), help="the real models' folder")
    parser.add_argument("--plot", type=Path, default=peers.HERE.parent / "docs" / "viterbi.png")
    parser.add_argument("--smoke", action="store_true", help="a few shapes, once each")
    arguments = parser.parse_args()
    rounds, sets = 1 if arguments.smoke else 10, instruction_sets()
    chosen = os.environ.get("ORTOPS_ISA") or sets[0]
    has_paddle = arguments.paddle_python and Path(arguments.paddle_python).exists()
    paddle = peers.Paddle(arguments.paddle_python) if has_paddle else None
    ceiling, others = peers.Ceiling(chosen), find_peers(paddle)
    print(f"{platform.machine()}, {chosen}, onnxruntime {onnxruntime.__version__}")
    decoders = {"ortops": peers.ours, **others}
    columns = ["ortops, µs", "Of the ceiling", *(f"{name}, µs" for name in others)]

    problems = headline_problems(None if arguments.smoke else arguments.data)
    results = {}
    for name, problem in problems.items():
        ceiling.measure()
        results[name] = compare(problem, decoders, rounds)
    print(f"Ceiling: {ceiling.measure() / 1e3:.1f} G pairs/s")
    rows: Iterable[list[str]] = (
        [name, *cells(problems[name], times, others, ceiling.rate)] for name, times in results.items()
    )
    table("Viterbi on one thread", ["B,T,K", *columns], rows)

    forced = {name: peers.on_instruction_set(name) for name in sets}
    rows = (
        [name, *(f"{t:,.0f}" for t in compare(problems[name], forced, rounds).values())] for name in list(problems)[:5]
    )
    table("Instruction sets, µs", ["B,T,K", *sets], rows)
    table("Other types and ops at 32,128,57", ["What", "µs", "Against CrfDecoding"], other_ops(rounds))
    table("Overheads and threads", ["What", "Result"], overheads.measure(rounds, compare))
    if arguments.data and not arguments.smoke:
        rates = whole_model.sentences_per_second(arguments.data, paddle, rounds)
        rows = ([str(n), f"{a:,.0f}", f"{b:,.0f}" if b else "-", f"{a / b:.2f}x" if b else "-"] for n, a, b in rates)
        table("The whole LAC model, sentences a second", ["Batch", "ortops", "Paddle's predictor", "Ratio"], rows)

    points: list[plot.Point] = []

    def sweep() -> Iterable[list[str]]:
        for batch in BATCHES[:2] if arguments.smoke else BATCHES:
            for ragged in (False, True) if batch > 1 else (False,):
                for tags in TAGS[:2] if arguments.smoke else TAGS:
                    steps = int(np.clip(SWEEP_PAIRS // (batch * tags**2), 3, 128))
                    problem = Problem.random(batch, steps, tags, ragged)
                    times = compare(problem, decoders, min(rounds, 2))
                    points.extend((batch, ragged, name, tags, problem.pairs / time) for name, time in times.items())
                    yield [f"{batch},{steps},{tags}{', ragged' * ragged}", *cells(problem, times, others, ceiling.rate)]

    table("Sweep", ["B,T,K", *columns], sweep())
    plot.draw(points, ceiling.rate, chosen, arguments.plot)
    print(f"\nDrew {arguments.plot}")


if __name__ == "__main__":
    main()
