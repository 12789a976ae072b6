"""Rewrite a model in standard ONNX ops."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops._api import lower_in_place
from ortops._cli._common import add_output_arguments, load_to_rewrite, write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load_to_rewrite(arguments)
    if not arguments.fallback:
        lower_in_place(model)
    write_output(model, arguments)
