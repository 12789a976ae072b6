"""Compare the back ends, and look for frozen outputs, sizes and loops, and for mixed rows."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops import _api
from ortops._cli._common import one_line
from ortops._verify.files import Verification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--inputs",
        type=Path,
        nargs="+",
        default=[],
        metavar="NPZ",
        help="Samples, with an array for each input. Left out, one is made up.",
    )
    parser.add_argument(
        "--expected",
        type=Path,
        nargs="+",
        default=[],
        metavar="NPZ",
        help="For each sample, some or all of its outputs.",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="For floats, relative and absolute (default: 1e-4).",
    )
    parser.add_argument(
        "--allow-fixed-axes", action="store_true", help="Do not report a frozen batch or length."
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.expected and len(arguments.expected) != len(arguments.inputs):
        raise ValueError("give one --expected file for each --inputs file")
    _api.check(arguments.model)
    verification = Verification(arguments.model, arguments.tolerance, arguments.allow_fixed_axes)
    count = 0
    for finding in verification.findings(arguments.inputs, arguments.expected):
        print(one_line(finding))
        count += finding.kind == "problem"
    if count:
        raise ValueError(f"{arguments.model} has {count} problem(s)")
    verdict = "ok" if verification.has_run else "not verified, since it never ran; give --inputs"
    print(one_line(f"{arguments.model}: {verdict}"))
