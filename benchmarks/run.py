"""Checks that ortops and its peers agree, then times them. Prints tables and draws a plot."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import overheads
import peers
import pitch
import plot
import whole_model
from ceiling import Ceiling
from peers import Decoder, Result, compare
from problems import SWEEP_BATCHES, SWEEP_TAGS, Problem, shape_name, structured_problems, sweep

from ortops import build
from ortops._runtime.native import instruction_sets

HEADLINE = [(32, 128, 9), (32, 128, 17), (32, 128, 57), (32, 128, 64), (8, 256, 256)]  # B,T,K

Row = Sequence[str]


@dataclasses.dataclass
class Contest:
    """ortops against the peers that are installed, and against the core's ceiling."""

    others: dict[str, Decoder]
    ceiling: Ceiling

    def times(self, problem: Problem, rounds: int) -> dict[str, float]:
        return compare(problem, {"ortops": peers.ours, **self.others}, rounds)

    def header(self) -> Row:
        return ["B,T,K", "ortops, µs", "Of the ceiling", *(f"{name}, µs" for name in self.others)]

    def row(self, title: str, problem: Problem, times: Mapping[str, float]) -> Row:
        ours = times["ortops"]
        share_of_ceiling = problem.pairs / ours / self.ceiling.rate
        cells = [title, f"{ours:,.0f}", f"{share_of_ceiling:.0%}"]
        for name in self.others:
            if name in times:
                cells.append(f"{times[name]:,.0f} ({times[name] / ours:,.1f}x)")
            else:
                cells.append("-")
        return cells


def table(title: str, header: Row, rows: Iterable[Row]) -> None:
    """In Markdown. Each row is printed as soon as it is measured."""
    print(f"\n### {title}\n")
    print(f"| {' | '.join(header)} |")
    print(f"{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def find_peers(paddle: peers.Paddle | None) -> dict[str, Decoder]:
    found: dict[str, Decoder] = {}
    if paddle:
        found["Paddle"] = paddle
    else:
        print(
            "Missing peer: Paddle. Pass --paddle-python with a Python that has paddlepaddle 2.6.2."
        )
    found["two Scans"] = peers.two_scans
    if importlib.util.find_spec("torchcrf"):
        found["pytorch-crf"] = peers.pytorch_crf
    else:
        print("Missing peer: pytorch-crf.")
    return found


def real_problems(data: Path | None) -> dict[str, Problem]:
    if data is None:
        print("Missing data: the real models' scores. Set ORTOPS_DATA.")
        return {}
    problems = {
        "LAC, ragged, K=49": Problem.recorded(data / "lac_crf.npz"),
        "usaddress, ragged, K=29": Problem.recorded(data / "crfsuite.npz"),
    }
    if importlib.util.find_spec("jieba"):
        sentences = data / "jieba_sentences.jsonl"
        problems["jieba's HMM, ragged, K=256"] = Problem.part_of_speech(sentences)
    return problems


def report_headline(contest: Contest, problems: Mapping[str, Problem], rounds: int) -> None:
    times = {}
    for title, problem in problems.items():
        contest.ceiling.measure()
        times[title] = contest.times(problem, rounds)
    print(f"Ceiling: {contest.ceiling.measure() / 1e3:.1f} G pairs/s")
    rows = [contest.row(title, problem, times[title]) for title, problem in problems.items()]
    table("Viterbi on one thread", contest.header(), rows)


def report_instruction_sets(problems: Mapping[str, Problem], rounds: int) -> None:
    decoders = {name: peers.on_instruction_set(name) for name in instruction_sets()}

    def rows() -> Iterator[Row]:
        for title, problem in problems.items():
            times = compare(problem, decoders, rounds)
            yield [title, *(f"{time:,.0f}" for time in times.values())]

    table("Instruction sets, µs", ["B,T,K", *decoders], rows())


def report_structure(rounds: int) -> None:
    def rows() -> Iterator[Row]:
        for title, problem in structured_problems():
            dense = Problem.random(*problem.emission.shape)
            ours, on_dense = (
                compare(each, {"": peers.ours}, rounds)[""] for each in (problem, dense)
            )
            yield [title, f"{ours:,.0f}", f"{on_dense / ours:.1f}x"]

    table("Structured transitions", ["B,T,K", "µs", "Against a dense one"], rows())
    if not importlib.util.find_spec("librosa"):
        print("Missing peer: librosa.")
        return
    times = compare(pitch.problem(), {"ortops": peers.ours, "librosa": pitch.by_librosa}, rounds)
    ratio = times["librosa"] / times["ortops"]
    print(f"\npYIN's problem, in double: {times['ortops']:,.0f} µs; librosa takes {ratio:.0f}x")


def report_other_ops(rounds: int) -> None:
    shape = (32, 128, 57)
    problem = Problem.random(*shape)
    variants: dict[str, Callable[[], Result]] = {
        "CrfDecoding": lambda: peers.ours(problem),
        "transition fed at run time": lambda: peers.ours(problem, feed_transition=True),
        "double": lambda: peers.ours(Problem.random(*shape, dtype=np.float64)),
        "float16": lambda: peers.ours(Problem.random(*shape, dtype=np.float16)),
        "extensions back end": lambda: peers.ours(problem, "extensions"),
        "CrfNBest, n=5": lambda: peers.ours(problem, op=build.crf_n_best, n=5),
        "CrfMarginals": lambda: peers.ours(problem, op=build.crf_marginals),
    }
    if importlib.util.find_spec("hmmlearn"):
        variants["hmmlearn's marginals"] = lambda: peers.hmmlearn_marginals(problem)
        ours = variants["CrfMarginals"]().output
        theirs = variants["hmmlearn's marginals"]().output
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    else:
        print("Missing peer: hmmlearn.")

    times = dict.fromkeys(variants, np.inf)
    for _ in range(rounds):
        for name, run in variants.items():
            times[name] = min(times[name], run().microseconds)
    base = times["CrfDecoding"]
    rows = [[name, f"{time:,.0f}", f"{time / base:.2f}x"] for name, time in times.items()]
    header = ["What", "µs", "Against CrfDecoding"]
    table(f"Other types and ops at {shape_name(*shape)}", header, rows)


def report_whole_model(data: Path, paddle: peers.Paddle | None, rounds: int) -> None:
    def row(rates: whole_model.Rates) -> Row:
        def beside(other: float | None) -> str:
            return "-" if other is None else f"{other:,.0f} ({rates.ours / other:.2f}x)"

        gain = f"{rates.two_threads / rates.ours:.2f}x"
        ours = f"{rates.ours:,.0f}"
        return [str(rates.batch), ours, beside(rates.paddle), gain]

    header = ["Batch", "ortops", "Paddle's predictor", "Two threads"]
    rows = map(row, whole_model.sentences_per_second(data, paddle, rounds))
    table("The whole LAC model, sentences a second", header, rows)


def report_sweep(
    contest: Contest, batches: Sequence[int], tag_counts: Sequence[int], rounds: int
) -> list[plot.Point]:
    points = []

    def rows() -> Iterator[Row]:
        for title, problem in sweep(batches, tag_counts):
            batch, _, tags = problem.emission.shape
            ragged = title.endswith("ragged")
            times = contest.times(problem, rounds)
            for decoder, time in times.items():
                points.append(plot.Point(batch, ragged, decoder, tags, problem.pairs / time))
            yield contest.row(title, problem, times)

    table("Sweep", contest.header(), rows())
    return points


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle-python", help="a Python that has paddlepaddle 2.6.2")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("ORTOPS_DATA"), help="the real models' folder"
    )
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs/viterbi.png")
    parser.add_argument("--smoke", action="store_true", help="a few shapes, once each")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    rounds = 1 if arguments.smoke else 10
    data = None if arguments.smoke else arguments.data
    instruction_set = os.environ.get("ORTOPS_ISA") or instruction_sets()[0]
    paddle = None
    if arguments.paddle_python and Path(arguments.paddle_python).exists():
        paddle = peers.Paddle(arguments.paddle_python)
    contest = Contest(find_peers(paddle), Ceiling(instruction_set))
    print(f"{platform.machine()}, {instruction_set}, onnxruntime {onnxruntime.__version__}")

    random_problems = {shape_name(*shape): Problem.random(*shape) for shape in HEADLINE}
    report_headline(contest, random_problems | real_problems(data), rounds)
    report_instruction_sets(random_problems, rounds)
    if not arguments.smoke:
        report_structure(rounds=3)
    report_other_ops(rounds)
    table("Overheads and threads", ["What", "Result"], overheads.measure(rounds))
    if data is not None:
        report_whole_model(data, paddle, rounds)

    if arguments.smoke:
        points = report_sweep(contest, SWEEP_BATCHES[:2], SWEEP_TAGS[:2], rounds=1)
    else:
        points = report_sweep(contest, SWEEP_BATCHES, SWEEP_TAGS, rounds=2)
    plot.draw(points, contest.ceiling.rate, instruction_set, arguments.plot)
    print(f"\nDrew {arguments.plot}")


if __name__ == "__main__":
    main()
