"""Convert a saved Paddle inference model."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops import paddle
from ortops._cli._common import add_output_arguments, write_output
from ortops._graph.load import load
from ortops._graph.save import check_target
from ortops.paddle._convert import DOMAIN_VERSIONS
from ortops.paddle._program import locate, read_program


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)
    parser.add_argument(
        "--domain-version",
        type=int,
        choices=DOMAIN_VERSIONS,
        default=DOMAIN_VERSIONS[-1],
        help="1 for a library that has only that version. Recurrent layers then work on padding.",
    )


def run(arguments: argparse.Namespace) -> None:
    sources = _files_of(arguments.model)
    check_target(arguments.output, sources)
    converted = paddle.convert(arguments.model, domain_version=arguments.domain_version)
    write_output(load(converted), arguments, also_read=sources)


def _files_of(model: Path) -> list[Path]:
    program, combined_weights = locate(model)
    if combined_weights is not None:
        return [program, combined_weights]
    variables = read_program(program).variables
    weights = [name for name, variable in variables.items() if variable.is_weight]
    return [program, *(program.parent / name for name in weights)]
