"""Rewrite a model in standard ONNX ops."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops._api.models import lower_in_place
from ortops._cli._common import add_output_arguments, write_output
from ortops._graph.load import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    if not arguments.fallback:
        lower_in_place(model)
    write_output(model, arguments)
