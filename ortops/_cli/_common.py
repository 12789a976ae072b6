"""What several commands read, write and print."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import onnx_ir as ir

from ortops._api import embed_fallback_in_place
from ortops._graph.load import data_files, load
from ortops._graph.save import check_target, write
from ortops._passes.report import Report

# Those that steer a terminal, end a line, or turn the text's direction.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str, keep: str = "") -> str:
    """With control characters as JSON spells them."""

    def spell(match: re.Match[str]) -> str:
        return match[0] if match[0] in keep else f"\\u{ord(match[0]):04x}"

    return _CONTROL.sub(spell, text)


def one_line(message: object) -> str:
    return escaped(" ".join(str(message).split()))


def print_report(report: Report) -> None:
    for line in report.lines:
        print(one_line(line))
    for message in report.warnings:
        print_warning(message)


def print_warning(message: str) -> None:
    print(f"ortops: warning: {one_line(message)}", file=sys.stderr)


def announcer() -> Callable[[str], None]:
    """Shows each stage of a long command, with the time so far."""
    began = time.monotonic()

    def announce(stage: str) -> None:
        print(f"[{time.monotonic() - began:3.0f} s] {one_line(stage)}", file=sys.stderr, flush=True)

    return announce


def add_output_arguments(parser: argparse.ArgumentParser, *, fallback: bool = False) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, help="The ONNX file to write.")
    parser.add_argument(
        "--fallback",
        action=argparse.BooleanOptionalAction,
        default=fallback,
        help="Put standard ONNX bodies beside our ops, so that the file opens without the library.",
    )


def add_encoding_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", type=_encoding, help="Of texts that are not Unicode.")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name


def check_output(arguments: argparse.Namespace) -> None:
    """Of the files that a command names, only the model may be its output too."""
    if getattr(arguments, "output", None) is None:
        return
    named = []
    for name, value in vars(arguments).items():
        if name not in ("model", "output"):
            named += value if isinstance(value, list) else [value]
    check_target(arguments.output, [path for path in named if isinstance(path, Path)])


def load_to_rewrite(arguments: argparse.Namespace) -> ir.Model:
    """Refuses, before any long work, an output that holds the model's weights."""
    model = load(arguments.model)
    check_target(arguments.output, data_files(model))
    return model


def write_output(
    model: ir.Model, arguments: argparse.Namespace, also_read: Iterable[Path | None] = ()
) -> None:
    """Never over the model's data files, nor over those in `also_read`."""
    check_target(arguments.output, [*data_files(model), *filter(None, also_read)])
    if arguments.fallback:
        embed_fallback_in_place(model)
    data_name = write(model, arguments.output)
    outputs = ", ".join(value.name or "" for value in model.graph.outputs)
    print(one_line(f"wrote {arguments.output}, with outputs {outputs}"))
    if data_name:
        print(one_line(f"its weights are in {data_name}, which must stay beside it"))
