"""The `ortops` command. Each subcommand is a module: its docstring, `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib.metadata
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

import onnxruntime

from ortops._cli import (
    attach,
    check,
    convert,
    evaluate,
    export,
    lib_path,
    lower,
    quantize,
    remove_padding,
    tag,
    verify,
)
from ortops._cli._common import check_output, one_line
from ortops._process import catch_ctrl_c
from ortops._runtime.hosting import ONLY_FATAL
from ortops._text import set_output_encodings

_COMMANDS = {
    "export": export,
    "tag": tag,
    "evaluate": evaluate,
    "attach": attach,
    "convert": convert,
    "remove-padding": remove_padding,
    "quantize": quantize,
    "lower": lower,
    "check": check,
    "verify": verify,
    "lib-path": lib_path,
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {one_line(message)} (see --help)\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ortops", description="CRF decoding and ragged-sequence operators for ONNX Runtime."
    )
    version = importlib.metadata.version("ortops")
    parser.add_argument("--version", action="version", version=f"ortops {version}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        _declare(commands.add_parser(name, help=module.__doc__), module)
    return parser


def _declare(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    parser.description = command.__doc__
    parser.set_defaults(run=command.run)
    command.add_arguments(parser)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    if not argv or argv[0] not in _COMMANDS:
        return make_parser().parse_args(argv)
    # Only a parser with no subcommands takes flags among its files.
    parser = _Parser(prog=f"ortops {argv[0]}")
    _declare(parser, _COMMANDS[argv[0]])
    return parser.parse_intermixed_args(argv[1:])


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def main(argv: Sequence[str] | None = None) -> int:
    set_output_encodings()
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    # It would log each error as well as raise it.
    onnxruntime.set_default_logger_severity(ONLY_FATAL)
    try:
        catch_ctrl_c()
        check_output(arguments)
        arguments.run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        print(f"ortops: {one_line(_reason(error))}", file=sys.stderr)
        return 1
    return 0
