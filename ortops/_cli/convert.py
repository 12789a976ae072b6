"""Convert a saved Paddle inference model."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops import paddle
from ortops._cli._common import add_output_arguments, write_output
from ortops._graph.load import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    write_output(load(paddle.convert(arguments.model)), arguments)
