"""Add a CRF decoder to a model that stops at emissions."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from ortops._api import attach_in_place
from ortops._cli._attach_flags import add_attach_flags, attach_options
from ortops._cli._common import (
    add_output_arguments,
    load_to_rewrite,
    one_line,
    print_report,
    write_output,
)
from ortops._labels.reading import labels_file, read_labels
from ortops._signature.tokenizer import tokenizer_file
from ortops._weights.crf_layer import read_transition
from ortops._weights.files import weight_file
from ortops._weights.layouts import LAYOUTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)
    parser.add_argument(
        "--transition",
        type=Path,
        metavar="FILE",
        help="The weights of the CRF layer or of the whole model: "
        ".safetensors, .pt, .bin, .npz, or a [K+2,K] .npy.",
    )
    parser.add_argument(
        "--layout",
        type=str.lower,
        choices=LAYOUTS,
        help="How those weights are laid out, if their names and values do not tell.",
    )
    parser.add_argument("--layer", metavar="PREFIX", help="Which CRF layer, if there are several.")
    add_attach_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.transition is None and (arguments.layout or arguments.layer):
        raise ValueError("--layout and --layer describe a --transition, but none is given")
    model = load_to_rewrite(arguments)
    options = attach_options(arguments)
    also_read = []
    labels = None
    if arguments.labels is not None:
        also_read.append(labels_file(arguments.labels))
        labels = read_labels(arguments.labels)
    if arguments.tokenizer is not None:
        also_read.append(tokenizer_file(arguments.tokenizer))
    transition = None
    if arguments.transition is not None:
        weights = weight_file(arguments.transition)
        also_read.append(weights)
        transition, source = read_transition(weights, labels, arguments.layout, arguments.layer)
        print(one_line(f"transition: {source}"))

    options = dataclasses.replace(options, labels=labels)
    print_report(attach_in_place(model, transition, options))
    write_output(model, arguments, also_read=also_read)
