"""The `ortops` command."""

from __future__ import annotations

import argparse
import inspect
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import onnx_ir as ir
import onnxruntime

import ortops
import ortops.paddle
from ortops import _attach, _files, _verify
from ortops._models import BACKENDS
from ortops._passes import lower


def _one_line(message: object) -> str:
    return " ".join(str(message).split())


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is not a NumPy .npy or .npz file of plain arrays, or is truncated") from None


def _transition(path: Path) -> np.ndarray:
    arrays = _arrays(path)
    parts = {name.rpartition(".")[2]: array for name, array in arrays.items()}
    # Two layers in one file must not be mixed up.
    if sum(name.rpartition(".")[2] == "transitions" for name in arrays) == 1 and len(arrays) > 1:
        return ortops.transitions.pack(
            parts["transitions"], parts.get("start_transitions"), parts.get("end_transitions")
        )
    if len(arrays) == 1 or "transition" in arrays:
        return arrays.get("transition", next(iter(arrays.values())))
    raise ValueError(
        f"{path} must hold 'transition', or the 'transitions' of one CRF layer, but has {', '.join(arrays)}"
    )


def _write(model: ir.Model, arguments: argparse.Namespace) -> None:
    if arguments.fallback:
        lower.embed_fallback(model)
    _files.write(model, arguments.output)
    print(f"wrote {arguments.output}, with outputs {', '.join(value.name or '' for value in model.graph.outputs)}")


def _attach_command(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in list(inspect.signature(ortops.attach_crf).parameters)[2:]}
    model = _files.load(arguments.model)
    _attach.attach(model, arguments.transition and _transition(arguments.transition), **options)
    _write(model, arguments)


def _lower_command(arguments: argparse.Namespace) -> None:
    model = _files.load(arguments.model)
    if not arguments.fallback:
        lower.lower(model)
    _write(model, arguments)


def _convert_command(arguments: argparse.Namespace) -> None:
    _write(_files.load(ortops.paddle.convert(arguments.model)), arguments)


def _check_command(arguments: argparse.Namespace) -> None:
    ortops.check(arguments.model)
    print(f"{arguments.model}: ok")


def _compare_backends(model: ir.Model, arguments: argparse.Namespace) -> Iterator[str]:
    names = [value.name or "" for value in model.graph.outputs]
    samples, expected = [_arrays(path) for path in arguments.inputs], [_arrays(path) for path in arguments.expected]
    for path, sample in zip(arguments.inputs, samples, strict=True):
        _verify.check_sample(model, sample, str(path))
    for path, outputs in zip(arguments.expected, expected, strict=True):
        if not outputs or outputs.keys() - set(names):
            raise ValueError(f"{path} has {list(outputs)}, but the model's outputs are {', '.join(names)}")
    native: list[dict[str, np.ndarray]] = []
    for backend in BACKENDS:
        try:
            session = ortops.session(arguments.model, backend=backend)
        except ImportError as error:
            print(f"{backend}: not run, since {error}")
            continue
        for index, (path, sample) in enumerate(zip(arguments.inputs, samples, strict=True)):
            outputs = dict(zip(names, session.run(None, sample), strict=True))
            if backend == "native":
                native.append(outputs)
                if index == 0 and not arguments.allow_fixed_axes:
                    yield from _verify.secretly_fixed_axes(model, session, sample)
            references = {"native": native[index]} | (
                {str(arguments.expected[index]): expected[index]} if expected else {}
            )
            for source, reference in references.items():
                for difference in _verify.differences(outputs, reference, arguments.tolerance):
                    yield f"{backend} against {source}, on {path}: {difference}"
        print(f"{backend}: opened, and ran {len(samples)} sample(s)")


def _verify_command(arguments: argparse.Namespace) -> None:
    if arguments.expected and len(arguments.expected) != len(arguments.inputs):
        raise ValueError("give one --expected file for each --inputs file")
    ortops.check(arguments.model)
    model = _files.load(arguments.model, to_rewrite=False)
    problems = [*_verify.constant_outputs(model), *([] if arguments.allow_fixed_axes else _verify.fixed_axes(model))]
    try:
        for problem in _compare_backends(model, arguments):
            problems.append(problem)
    finally:
        for problem in problems:
            print(f"problem: {_one_line(problem)}")
    if problems:
        raise ValueError(f"{arguments.model} has {len(problems)} problem(s)")
    print(f"{arguments.model}: ok")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ortops", description="CRF decoding and ragged-sequence operators for ONNX Runtime.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], None], doc: str, writes: bool = False) -> Any:
        sub = commands.add_parser(name, help=doc, description=doc)
        sub.set_defaults(run=run)
        if name != "lib-path":
            sub.add_argument("model", type=Path)
        if writes:
            sub.add_argument("-o", "--output", type=Path, required=True, help="the ONNX file to write")
            sub.add_argument(
                "--fallback", action="store_true", help="keep our ops, with standard ONNX bodies beside them"
            )
        return sub.add_argument

    add = command("attach", _attach_command, "add a CRF decoder to a model that stops at emissions", writes=True)
    add("--transition", type=Path, metavar="FILE", help="a [K+2,K] .npy, or an .npz of pytorch-crf's three parameters")
    add("--emission", metavar="NAME", help="the tensor of scores (default: the one output that fits)")
    add("--mask", metavar="NAME", help="the tensor that is not 0 at the steps to keep")
    add("--no-mask", dest="mask", action="store_const", const=False, help="decode every step")
    add("--lengths", metavar="NAME", help="the tensor of sequence lengths")
    add("--time-major", action=argparse.BooleanOptionalAction, help="the emission is [T,B,K]")
    add("--allowed", metavar="NAME", help="a tensor like the emission that is 0 for each forbidden tag")
    add("--add-inputs", action="store_true", help="add the mask, lengths or allowed as an input if the model lacks it")
    add("--labels", type=Path, metavar="FILE", help="config.json, or text with a label, or an id and a label, a line")
    add("--scheme", help="BIO, IOB1, BIOES, BILOU or BMES (default: inferred)")
    add("--constrain", action="store_true", help="forbid invalid tag sequences (the default without --transition)")
    add("--marginals", action="store_true", help="add the outputs marginals, log_partition and confidence")
    add("--n-best", type=int, metavar="N", help="add the outputs n_best_paths and n_best_scores")
    add("--spans", action="store_true", help="add the output spans")
    add("--pad-value", type=int, default=0, metavar="TAG", help="the tag where there is no step (default: 0)")
    add("--drop-outputs", dest="keep_outputs", action="store_false", help="drop the model's own outputs")

    command("convert", _convert_command, "convert a saved Paddle inference model", writes=True)
    command("lower", _lower_command, "rewrite a model in standard ONNX ops", writes=True)
    command("check", _check_command, "check a model, and name the node at fault")

    add = command("verify", _verify_command, "compare the back ends, and look for frozen outputs and axes")
    add("--inputs", type=Path, nargs="+", default=[], metavar="NPZ", help="samples, with an array for each input")
    add(
        "--expected",
        type=Path,
        nargs="+",
        default=[],
        metavar="NPZ",
        help="for each sample, some or all of its outputs",
    )
    add("--tolerance", type=float, default=1e-4, help="for floats, relative and absolute (default: 1e-4)")
    add("--allow-fixed-axes", action="store_true", help="do not report a frozen batch or length")

    command("lib-path", lambda _: print(ortops.get_library_path()), "print the path of the C++ library")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    onnxruntime.set_default_logger_severity(4)  # It would log each error as well as raise it.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"ortops: warning: {message}", file=sys.stderr)
            arguments.run(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"ortops: {_one_line(reason) or type(error).__name__}", file=sys.stderr)
        return 1
    return 0
