"""The flags that `tag` and `evaluate` share."""

from __future__ import annotations

import argparse
import errno
from pathlib import Path

import onnxruntime

from ortops._cli._common import add_encoding_argument
from ortops._runtime.sessions import BACKENDS


def add_tagging_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field", default="text", metavar="NAME", help="The field of a record that holds its text."
    )
    parser.add_argument(
        "--min-confidence",
        type=float,
        default=0.0,
        metavar="P",
        help="Leave out the entities whose confidence is lower, from 0 to 1.",
    )
    parser.add_argument(
        "--recall-bias",
        type=float,
        default=0.0,
        metavar="X",
        help="Added to the scores of entities' tags: over 0 finds more, and under 0 fewer.",
    )
    add_encoding_argument(parser)
    parser.add_argument(
        "--window",
        type=int,
        metavar="N",
        help="The most pieces that the model sees at once. Left out, the file says.",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="Left out, one for each core.")
    parser.add_argument("--backend", choices=BACKENDS, default="native")


def require_model(path: Path) -> None:
    if not path.exists():
        advice = "no such file; `ortops export` writes one from a hub name or a folder"
        raise FileNotFoundError(errno.ENOENT, advice, str(path))


def session_options(arguments: argparse.Namespace) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    if arguments.threads is not None:
        if arguments.threads < 1:
            raise ValueError(f"--threads is {arguments.threads}, but must be at least 1")
        options.intra_op_num_threads = arguments.threads
    return options
