"""Print the path of the C++ library."""

from __future__ import annotations

import argparse

from ortops._runtime.native import get_library_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> None:
    print(get_library_path())
