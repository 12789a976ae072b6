"""Check a model, and name the node at fault."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops import _api
from ortops._cli._common import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)


def run(arguments: argparse.Namespace) -> None:
    _api.check(arguments.model)
    print(one_line(f"{arguments.model}: ok"))
