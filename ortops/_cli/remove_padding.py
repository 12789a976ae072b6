"""Rewrite a model so that it does no work on padding."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import numpy as np

from ortops._api.padding import Removal, named, remove_padding_in_place
from ortops._cli._common import add_output_arguments, load_to_rewrite, write_output
from ortops._graph.shapes import listed
from ortops._passes.padding.batches import right_padded

# As a batch of English sentences has them.
_LENGTHS = np.geomspace(3, 54, 32).round().astype(int)
_ROUNDS = 3
_ENOUGH_SECONDS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    add_output_arguments(parser)
    parser.add_argument(
        "--mask", metavar="NAME", help="The tensor that is not 0 at the steps to keep."
    )
    parser.add_argument(
        "--lengths", metavar="NAME", help="The tensor of sequence lengths, instead."
    )
    parser.add_argument(
        "--add-inputs", action="store_true", help="Add it as an input if the model lacks it."
    )


def run(arguments: argparse.Namespace) -> None:
    model = load_to_rewrite(arguments)
    removal = remove_padding_in_place(
        model, arguments.mask, arguments.lengths, arguments.add_inputs, threads=1
    )
    bound = removal.batches.bound
    print(f"padding: by the {'lengths' if bound.is_lengths else 'mask'} {listed([bound.value])}")
    print(
        f"packed: {', '.join(f'{count} {kind}' for kind, count in removal.outcome.packed.items())}"
    )
    if removal.outcome.left_padded:
        print(f"padded again for: {named(removal.outcome.left_padded)}")
    print(f"speed-up: {_speed_up(removal)}")
    write_output(model, arguments)


def _speed_up(removal: Removal) -> str:
    kept = right_padded(_LENGTHS.clip(max=removal.longest))
    feed = removal.batches.feed(kept)
    best = {removal.original: np.inf, removal.packed: np.inf}
    began = time.perf_counter()
    for _ in range(_ROUNDS):
        for session in best:
            start = time.perf_counter()
            session.run(None, feed)
            best[session] = min(best[session], time.perf_counter() - start)
        if time.perf_counter() - began > _ENOUGH_SECONDS:
            break
    ratio = best[removal.original] / best[removal.packed]
    return (
        f"{ratio:.2f}x on one thread, "
        f"for {len(kept)} made-up sequences with {1 - kept.mean():.0%} padding"
    )
