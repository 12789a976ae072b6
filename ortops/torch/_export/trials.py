"""Chooses the inputs to export with and to check on, by trying sizes on the eager model.

Any inputs that the model accepts are a fair test of its export, so these need only be plausible.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
import torch

from ortops._passes.report import Report
from ortops._signature.inputs import BATCH, STEPS
from ortops._signature.reading import signature_of_sample
from ortops._verify.batch import Batch, with_likely_lengths
from ortops._verify.compare import difference
from ortops.torch._export.sample import Inputs, as_arrays
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._library import to_numpy

Axes = Mapping[str, Mapping[int, str]]  # For each input, the names of its dynamic axes.

_SHORT = 8  # Steps, for the trials in which the length does not matter.
# Steps, to get past a cap in forward. A large model is tried only just past the usual 512.
_LONG = 1030
_LONG_IF_LARGE = 520
_LARGE = 10_000_000  # Weights.
_SPARE = 2  # Steps of padding after the longest row.
_LONG_ADVICE = (
    "If forward caps the length, cut the scores and the mask alike with a plain slice, such as "
    "x[:, :100], outside any `if` or `min`"
)
_WIDE_ADVICE = (
    "That batch is wider than its longest row. Cut it with a tensor, as in x[:, :lengths.max()], "
    "or keep its width, as pad_packed_sequence does with total_length="
)


@dataclasses.dataclass(frozen=True)
class EagerRun:
    """Inputs, and what the eager model makes of them."""

    inputs: Inputs
    emission: np.ndarray  # [B,T,K]
    mask: np.ndarray | None
    advice: str | None = None  # For a file that first goes wrong here.


@dataclasses.dataclass(frozen=True)
class Trials:
    axes: Axes
    example: Inputs  # To export with.
    checks: list[EagerRun]  # The first is of the sample itself.
    wide: EagerRun | None  # Wider than its longest row.


def _run(encoder: UpToDecoder, inputs: Inputs, advice: str | None = None) -> EagerRun:
    emission, *masks = map(to_numpy, encoder(*inputs.values()))
    mask = masks[0] if masks else None
    # pad_packed_sequence stops at the longest row, and so leaves out steps that none keeps.
    if mask is not None and not mask[:, emission.shape[1] :].any():
        mask = mask[:, : emission.shape[1]]
    return EagerRun(inputs, emission, mask, advice)


@dataclasses.dataclass(frozen=True)
class _Resizer:
    encoder: UpToDecoder
    sample: Batch

    def inputs(self, sizes: Mapping[str, int], order: str, spare: int = 0) -> Inputs:
        """`order` is that of the rows' lengths: "mixed", "falling" or "equal"."""
        batch = self.sample
        rows = sizes.get(BATCH, batch.rows)
        steps = sizes.get(STEPS, batch.steps)
        longest = steps - spare
        lengths = np.full(rows, longest)
        if order != "equal" and rows > 1:
            lengths = np.linspace(max(longest // 3, 1), longest, rows).round().astype(int)
            lengths = lengths[::-1] if order == "falling" else np.roll(lengths, rows // 3)
        batch = batch.take(BATCH, np.resize(np.argsort(-batch.lengths, kind="stable"), rows))
        for axis in sizes.keys() - {BATCH, STEPS}:
            batch = batch.take(axis, np.minimum(np.arange(sizes[axis]), batch.size(axis) - 1))
        feed = batch.resized(lengths, steps).feed()
        given = self.encoder.sample.inputs
        return {name: torch.tensor(feed[name]).to(tensor) for name, tensor in given.items()}

    def attempt(
        self,
        sizes: Mapping[str, int],
        order: str = "mixed",
        spare: int = 0,
        advice: str | None = None,
    ) -> EagerRun | None:
        """None if the eager model does not take such inputs."""
        for each in dict.fromkeys([order, "falling", "equal"]):
            inputs = self.inputs(sizes, each, spare)
            try:
                run = _run(self.encoder, inputs, advice)
            except Exception:  # Too long for its positions, say, or not sorted by length.
                continue
            fits_mask = run.mask is None or run.mask.shape == run.emission.shape[:2]
            if len(run.emission) == sizes.get(BATCH, self.sample.rows) and fits_mask:
                return run
        return None

    def along(self, axis: str) -> list[EagerRun]:
        """With that axis longer and shorter, as far as the model takes those."""
        size = self.sample.size(axis)
        others = {size % 4 + 1} if axis == BATCH else {size + 3, (size + 1) // 2}
        small_batch = {BATCH: 2} if axis != BATCH and self.sample.rows > 2 else {}
        runs = [
            self.attempt({axis: other} | small_batch) or self.attempt({axis: other})
            for other in sorted(others - {size}, reverse=True)
        ]
        return list(filter(None, runs))


def choose_trials(encoder: UpToDecoder, report: Report) -> Trials:
    given = _run(encoder, encoder.sample.inputs)
    if difference(_run(encoder, given.inputs).emission, given.emission):
        raise ValueError(
            "the model gives other scores each time, even in eval mode, so an export cannot "
            "match it. Look for a random initial state, or dropout with training=True"
        )
    resizer = _resizer(encoder, given)
    sample = resizer.sample
    names = list(dict.fromkeys(axis for each in sample.signature for axis in each.axes if axis))
    if BATCH in names:
        encoder.require_one_call(resizer.inputs({BATCH: 3}, "falling"))

    checks = [given]
    varies = set()
    for axis in names:
        if runs := resizer.along(axis):
            checks += runs
            varies.add(axis)
        elif axis in (BATCH, STEPS):
            report.add(axis, f"fixed at {sample.size(axis)}, the only size that the model takes")
    axes = {
        each.name: {at: axis for at, axis in enumerate(each.axes) if axis in varies}
        for each in sample.signature
    }

    def sizes(rows: int, steps: int) -> dict[str, int]:
        return {axis: size for axis, size in ((BATCH, rows), (STEPS, steps)) if axis in varies}

    # An exporter takes a size of 1, equal sizes, and a mask of all ones as facts.
    steps = sample.steps
    example = resizer.attempt(sizes(3, max(steps, 4))) or given
    more = [
        example,
        resizer.attempt(sizes(1, 1)),
        resizer.attempt(sizes(2, min(steps, _SHORT) + 1), "equal"),
        resizer.attempt(sizes(7, min(2 * steps + 5, max(steps, 64)))),
    ]
    wide = None
    if STEPS in varies:
        wide = resizer.attempt(sizes(2, _SHORT), spare=_SPARE, advice=_WIDE_ADVICE)
        is_large = sum(weight.numel() for weight in encoder.parameters()) > _LARGE
        length = _LONG_IF_LARGE if is_large else _LONG
        long = resizer.attempt(sizes(1, length), advice=_LONG_ADVICE) if length > steps else None
        more += [wide, long]
        # A model may drop a few steps, or pool them, at any length. A cap loses more than that.
        if long and long.emission.shape[1] < length * given.emission.shape[1] / steps - _SPARE:
            report.add(STEPS, f"forward scores only {long.emission.shape[1]} of {length}")
    if BATCH in varies:
        _require_rows_in_order(encoder, example, axes)
    return Trials(axes, example.inputs, [*checks, *filter(None, more)], wide)


def _resizer(encoder: UpToDecoder, given: EagerRun) -> _Resizer:
    """Where the batch is as large as it is long, only running the model tells which is which."""
    arrays = as_arrays(given.inputs)
    rows = len(given.emission) if encoder.has_batch_axis() else None
    orders = (encoder.time_major, not encoder.time_major)
    signatures = dict.fromkeys(signature_of_sample(arrays, rows, order) for order in orders)
    resizers = [
        _Resizer(encoder, Batch(with_likely_lengths(x, arrays), arrays)) for x in signatures
    ]
    if len(resizers) > 1:
        for resizer in resizers:
            if resizer.attempt({BATCH: len(given.emission) + 1}):
                return resizer
    return resizers[0]


def _require_rows_in_order(encoder: UpToDecoder, run: EagerRun, axes: Axes) -> None:
    """A model may sort its batch, decode it so, and put the lists back in order afterwards."""
    turned = {
        name: torch.flip(tensor, [at for at, axis in axes[name].items() if axis == BATCH])
        for name, tensor in run.inputs.items()
    }
    try:
        emission = _run(encoder, turned).emission
    except Exception:  # It wants them sorted, and so does not sort them itself.
        return
    if not difference(emission, run.emission) and difference(emission, run.emission[::-1]):
        raise ValueError(
            "forward sorts the batch and decodes it in that order, so the rows of path would "
            "not be those of the inputs. Put the scores and the mask back in order first"
        )
