"""Compare the back ends, and look for frozen outputs and axes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from ortops import _api
from ortops._cli._common import one_line, read_arrays
from ortops._graph.load import load
from ortops._verify import frozen
from ortops._verify.samples import Arrays, check_sample, differences


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--inputs",
        type=Path,
        nargs="+",
        default=[],
        metavar="NPZ",
        help="Samples, with an array for each input.",
    )
    parser.add_argument(
        "--expected",
        type=Path,
        nargs="+",
        default=[],
        metavar="NPZ",
        help="For each sample, some or all of its outputs.",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="For floats, relative and absolute (default: 1e-4).",
    )
    parser.add_argument(
        "--allow-fixed-axes", action="store_true", help="Do not report a frozen batch or length."
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.expected and len(arguments.expected) != len(arguments.inputs):
        raise ValueError("give one --expected file for each --inputs file")
    _api.check(arguments.model)
    count = 0
    for problem in _problems(arguments):
        print(f"problem: {one_line(problem)}")
        count += 1
    if count:
        raise ValueError(f"{arguments.model} has {count} problem(s)")
    print(f"{arguments.model}: ok")


def _problems(arguments: argparse.Namespace) -> Iterator[str]:
    model = load(arguments.model, to_rewrite=False)
    yield from frozen.constant_outputs(model)
    if not arguments.allow_fixed_axes:
        yield from frozen.fixed_axes(model)

    names = [value.name or "" for value in model.graph.outputs]
    samples = [_read_sample(model, path) for path in arguments.inputs]
    # For each sample, the outputs to compare with, by where they come from.
    references: list[dict[str, Arrays]] = [{} for _ in samples]
    for known, path in zip(references, arguments.expected, strict=False):
        known[str(path)] = _read_expected(names, path)

    for backend in _api.BACKENDS:
        try:
            session = _api.session(arguments.model, backend=backend)
        except ImportError as error:
            print(f"{backend}: not run, since {error}")
            continue
        for path, sample, known in zip(arguments.inputs, samples, references, strict=True):
            outputs = dict(zip(names, session.run(None, sample), strict=True))
            for source, reference in known.items():
                for difference in differences(outputs, reference, arguments.tolerance):
                    yield f"{backend} against {source}, on {path}: {difference}"
            known.setdefault("native", outputs)  # That back end runs first.
        if backend == "native" and samples and not arguments.allow_fixed_axes:
            yield from frozen.secretly_fixed_axes(model, session, samples[0])
        print(f"{backend}: opened, and ran {len(samples)} sample(s)")


def _read_sample(model: ir.Model, path: Path) -> Arrays:
    sample = read_arrays(path)
    check_sample(model, sample, str(path))
    return sample


def _read_expected(outputs: list[str], path: Path) -> Arrays:
    expected = read_arrays(path)
    if not expected or expected.keys() - set(outputs):
        raise ValueError(
            f"{path} has {list(expected)}, but the model's outputs are {', '.join(outputs)}"
        )
    return expected
