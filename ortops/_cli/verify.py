"""Compare the back ends, and look for frozen outputs, sizes and loops, and for mixed rows."""

from __future__ import annotations

import argparse
import gc
from collections.abc import Iterator
from pathlib import Path

import onnxruntime

from ortops import _api
from ortops._cli._common import one_line, read_arrays
from ortops._graph.load import load
from ortops._verify import frozen, samples
from ortops._verify.findings import Finding
from ortops._verify.laws import check_laws, has_problem
from ortops._verify.samples import Arrays
from ortops._verify.signature import Signature, signature_of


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
    for line in _report(arguments):
        print(one_line(line))
        if isinstance(line, Finding) and line.kind == "problem":
            count += 1
    if count:
        raise ValueError(f"{arguments.model} has {count} problem(s)")
    print(f"{arguments.model}: ok")


def _report(arguments: argparse.Namespace) -> Iterator[Finding | str]:
    gc.collect()  # A graph is full of cycles, which keep its weights in memory.
    signature, problems = _inspect(arguments.model, arguments.allow_fixed_axes)
    yield from (Finding("problem", text) for text in problems)

    feeds = [_read_sample(signature, path) for path in arguments.inputs]
    # For each sample, the outputs to compare with, by where they come from.
    references: list[dict[str, Arrays]] = [{} for _ in feeds]
    for known, path in zip(references, arguments.expected, strict=False):
        known[str(path)] = _read_expected(list(signature.outputs), path)
    for backend in _api.BACKENDS:
        gc.collect()
        yield from _on_backend(backend, arguments, signature, feeds, references)

    if not feeds:
        yield Finding("not tested", "results, other sizes, rows and neighbours; give --inputs")
    elif not arguments.expected:
        yield Finding("not tested", "agreement with the original model; give --expected")


def _inspect(path: Path, allow_fixed_axes: bool) -> tuple[Signature, list[str]]:
    """All that needs the graph, so that it is gone before a session opens."""
    model = load(path, to_rewrite=False)
    signature = signature_of(model)
    problems = [*frozen.constant_outputs(model), *frozen.training_dropouts(model)]
    if not allow_fixed_axes:
        problems += frozen.fixed_axes(signature)
        problems += frozen.constant_lengths(model)
    return signature, problems


def _on_backend(
    backend: str,
    arguments: argparse.Namespace,
    signature: Signature,
    feeds: list[Arrays],
    references: list[dict[str, Arrays]],
) -> Iterator[Finding | str]:
    try:
        session = _api.session(arguments.model, backend=backend)
    except ImportError as error:
        yield f"{backend}: not run, since {error}"
        return
    gc.collect()
    for path, feed, known in zip(arguments.inputs, feeds, references, strict=True):
        outputs = samples.run(session, feed)
        for source, reference in known.items():
            for difference in samples.differences(outputs, reference, arguments.tolerance):
                yield Finding("problem", f"{backend} against {source}, on {path}: {difference}")
        known.setdefault("native", outputs)  # That back end runs first.
    if backend == "native":
        yield from _laws(session, signature, feeds, arguments)
    yield f"{backend}: opened, and ran {len(feeds)} sample(s)"


def _laws(
    session: onnxruntime.InferenceSession,
    signature: Signature,
    feeds: list[Arrays],
    arguments: argparse.Namespace,
) -> list[Finding]:
    found: list[Finding] = []
    for feed in feeds:
        found += check_laws(
            session,
            signature,
            feed,
            tolerance=arguments.tolerance,
            allow_fixed_axes=arguments.allow_fixed_axes,
        )
        if has_problem(found):
            break  # The other samples would say the same in other numbers.
    return list(dict.fromkeys(found))


def _read_named(path: Path, names: list[str]) -> Arrays:
    arrays = read_arrays(path)
    unnamed = arrays.keys() & {"", "arr_0"}
    if unnamed - set(names):
        raise ValueError(
            f"{path} does not name its arrays; save each under its name in the model "
            f"({', '.join(names)}), as in numpy.savez(file, name=array)"
        )
    return arrays


def _read_sample(signature: Signature, path: Path) -> Arrays:
    sample = _read_named(path, [each.name for each in signature.inputs])
    samples.check_sample(signature, sample, str(path))
    return sample


def _read_expected(outputs: list[str], path: Path) -> Arrays:
    expected = _read_named(path, outputs)
    if not expected or expected.keys() - set(outputs):
        raise ValueError(
            f"{path} has {list(expected)}, but the model's outputs are {', '.join(outputs)}"
        )
    return expected
