"""Rewrite a float model in int8, and compare the two."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops._cli._batches import read_sample
from ortops._cli._common import (
    add_encoding_argument,
    add_output_arguments,
    announcer,
    load_to_rewrite,
    print_report,
    write_output,
)
from ortops._quantize import quantize
from ortops._quantize.samples import tokenizer_beside
from ortops._signature.metadata import TextSettings
from ortops._signature.tokenizer import read_tokenizer
from ortops._verify.files import read_feed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser, fallback=True)
    samples = parser.add_mutually_exclusive_group()
    samples.add_argument(
        "--sample", type=Path, metavar="FILE", help="Texts of the model's own kind, one a line."
    )
    samples.add_argument(
        "--inputs",
        type=Path,
        nargs="+",
        metavar="NPZ",
        help="Samples, with an array for each input.",
    )
    parser.add_argument(
        "--tokenizer",
        type=Path,
        metavar="PATH",
        help="A tokenizer.json or a model's folder, to try a model that holds none on text.",
    )
    add_encoding_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load_to_rewrite(arguments)
    samples: list | None = None
    if arguments.sample:
        samples = read_sample(arguments.sample, arguments.encoding)
    elif arguments.inputs:
        samples = [read_feed(model, path) for path in arguments.inputs]
    if arguments.tokenizer:
        settings: TextSettings | None = read_tokenizer(arguments.tokenizer)
    else:
        settings = tokenizer_beside(arguments.model, model)
    small, report = quantize(model, samples, settings, announcer())
    print_report(report)
    write_output(small, arguments)
