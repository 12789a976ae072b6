"""Rewrite a model so that it does no work on padding."""

from __future__ import annotations

import argparse
from pathlib import Path

from ortops._cli._common import add_output_arguments, load_to_rewrite, print_report, write_output
from ortops._graph.load import load
from ortops._passes.padding import remove_padding
from ortops._verify.padding import speed_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser, fallback=True)
    parser.add_argument("--mask", metavar="NAME", help="The tensor that marks the steps to keep.")
    parser.add_argument(
        "--lengths", metavar="NAME", help="The tensor of sequence lengths, instead."
    )
    parser.add_argument(
        "--add-inputs", action="store_true", help="Add it as an input if the model lacks it."
    )
    parser.add_argument(
        "--invert-mask",
        action=argparse.BooleanOptionalAction,
        help="The mask is 0 at the steps to keep. Left out, the graph tells.",
    )
    parser.add_argument(
        "--as-if-alone",
        action="store_true",
        help="Make each row give what that sequence gives alone, even if the model reads padding.",
    )


def run(arguments: argparse.Namespace) -> None:
    model = load_to_rewrite(arguments)
    removal = remove_padding(
        model,
        mask=arguments.mask,
        lengths=arguments.lengths,
        add_inputs=arguments.add_inputs,
        as_if_alone=arguments.as_if_alone,
        invert_mask=arguments.invert_mask,
    )
    is_alone = arguments.as_if_alone or arguments.add_inputs
    measured = speed_up(load(arguments.model), model, removal, is_alone=is_alone)
    removal.report.add("speed-up", measured)
    print_report(removal.report)
    write_output(model, arguments)
