"""Add a CRF decoder to a model that stops at emissions."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from ortops._api.attach import attach_in_place
from ortops._cli._attach_flags import add_attach_flags, attach_options
from ortops._cli._common import add_output_arguments, read_arrays, write_output
from ortops._graph.load import load
from ortops.transitions import pack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)
    parser.add_argument(
        "--transition",
        type=Path,
        metavar="FILE",
        help="A [K+2,K] .npy, or an .npz of pytorch-crf's three parameters.",
    )
    add_attach_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    transition = None if arguments.transition is None else _read_transition(arguments.transition)
    attach_in_place(model, transition, attach_options(arguments))
    write_output(model, arguments)


def _read_transition(path: Path) -> np.ndarray:
    arrays = read_arrays(path)
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    names = [name.rpartition(".")[2] for name in arrays]
    if names.count("transitions") == 1:  # Two layers in one file must not be mixed up.
        parts = dict(zip(names, arrays.values(), strict=True))
        return pack(
            parts["transitions"], parts.get("start_transitions"), parts.get("end_transitions")
        )
    if "transition" in arrays:
        return arrays["transition"]
    raise ValueError(
        f"{path} must hold 'transition', or the 'transitions' of one CRF layer, "
        f"but has {', '.join(arrays)}"
    )
