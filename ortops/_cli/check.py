"""Check a model, and name the node at fault."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops import _api


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)


def run(arguments: argparse.Namespace) -> None:
    _api.check(arguments.model)
    print(f"{arguments.model}: ok")
