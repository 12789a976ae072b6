"""Chooses the inputs to export with and to check on, by trying sizes on the eager model."""

from __future__ import annotations

import dataclasses
import warnings

import numpy as np
import torch

from ortops.torch._export.resizing import BATCH, STEPS, Resizer, Sizes
from ortops.torch._export.sample import Inputs
from ortops.torch._export.watching import UpToDecoder
from ortops.torch._library import to_numpy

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
class Trial:
    """Inputs, and what the eager model makes of them."""

    inputs: Inputs
    emission: np.ndarray  # [B,T,K]
    mask: np.ndarray | None
    advice: str | None = None  # For a file that first goes wrong here.

    @classmethod
    def run(cls, encoder: UpToDecoder, inputs: Inputs) -> Trial:
        emission, *mask = map(to_numpy, encoder(*inputs.values()))
        if not mask:
            return cls(inputs, emission, None)
        # pad_packed_sequence stops at the longest row, and so leaves out steps that none keeps.
        steps = emission.shape[1]
        is_cut = not mask[0][:, steps:].any()
        return cls(inputs, emission, mask[0][:, :steps] if is_cut else mask[0])


class Trials:
    """`axes` are the dynamic ones, `example` is to export with, and `checks` are to compare on."""

    def __init__(self, encoder: UpToDecoder, inputs: Inputs) -> None:
        self._encoder = encoder
        given = Trial.run(encoder, inputs)
        if not np.allclose(
            given.emission, Trial.run(encoder, inputs).emission, 1e-4, 1e-4, equal_nan=True
        ):
            raise ValueError(
                "the model gives other scores each time, even in eval mode, so an export cannot "
                "match it. Look for a random initial state, or dropout with training=True"
            )
        self._resizer = self._find_axes(given)
        sizes = self._resizer.sizes
        steps = sizes.get(STEPS, 1)

        if BATCH in sizes:
            encoder.require_one_call(self._resizer.make({BATCH: 3}, longest_first=True))

        self.checks = [given]
        varies = {name for name, size in sizes.items() if self._try_axis(name, size)}
        for name in {BATCH, STEPS} & sizes.keys() - varies:
            warnings.warn(
                f"the model itself ran with no {name} but {sizes[name]}, so that size is fixed",
                stacklevel=2,
            )
        self.axes = {
            name: {axis: kind for axis, kind in named.items() if kind in varies}
            for name, named in self._resizer.axes.items()
        }

        def attempt(batch: int, length: int, padded: bool = True, spare: int = 0) -> Trial | None:
            wanted = {BATCH: batch, STEPS: length}
            changes = {name: wanted[name] for name in varies & wanted.keys()}
            return self._attempt(changes, padded, spare)

        # An exporter takes a size of 1, equal sizes, and a mask of all ones as facts.
        length = max(steps, 4)
        example = attempt(3, length) or given
        self.example = example.inputs
        more = [
            attempt(1, 1),
            attempt(2, min(steps, _SHORT) + 1, padded=False),
            attempt(7, min(2 * steps + 5, max(steps, 64))),
        ]
        self.checks += [trial for trial in (example, *more) if trial is not None]
        self.wide = None
        if STEPS in varies:
            self.wide = self._add(attempt(2, _SHORT, spare=_SPARE), _WIDE_ADVICE)
            is_large = sum(weight.numel() for weight in encoder.parameters()) > _LARGE
            length = _LONG_IF_LARGE if is_large else _LONG
            if length > steps:
                _warn_of_cap(self._add(attempt(1, length), _LONG_ADVICE), length, given, steps)
        if BATCH in varies:
            self._require_rows_in_order(example)

    def _add(self, trial: Trial | None, advice: str) -> Trial | None:
        if trial is None:
            return None
        self.checks.append(dataclasses.replace(trial, advice=advice))
        return self.checks[-1]

    def _find_axes(self, given: Trial) -> Resizer:
        """Where the batch is as large as it is long, only running the model tells which axis is
        which.
        """
        encoder = self._encoder
        if not encoder.has_batch_axis():
            return Resizer(given.inputs, None, False, given.mask)
        batch = len(given.emission)
        resizers = [
            Resizer(given.inputs, batch, order, given.mask)
            for order in (encoder.time_major, not encoder.time_major)
        ]
        if resizers[0].axes != resizers[1].axes:
            for self._resizer in resizers:
                if self._attempt({BATCH: batch + 1}):
                    return self._resizer
        return resizers[0]

    def _try_axis(self, name: str, size: int) -> bool:
        """Adds the checks with it longer and shorter, and returns whether the model took any."""
        others = [size % 4 + 1] if name == BATCH else [size + 3, (size + 1) // 2]
        small_batch = {BATCH: 2} if name != BATCH and self._resizer.sizes.get(BATCH, 1) > 2 else {}
        trials = [
            self._attempt({name: other} | small_batch) or self._attempt({name: other})
            for other in others
            if other != size
        ]
        self.checks += [trial for trial in trials if trial is not None]
        return any(trials)

    def _attempt(self, changes: Sizes, padded: bool = True, spare: int = 0) -> Trial | None:
        """None if the eager model does not take such inputs."""
        ways = [{"padded": padded}, {"longest_first": True}, {"padded": False}]
        batch = {**self._resizer.sizes, **changes}.get(BATCH, 1)
        for way in ways:
            try:
                trial = Trial.run(self._encoder, self._resizer.make(changes, spare=spare, **way))
            except Exception:  # Too long for its positions, say, or not sorted by length.
                continue
            fits_mask = trial.mask is None or trial.mask.shape == trial.emission.shape[:2]
            if len(trial.emission) == batch and fits_mask:
                return trial
        return None

    def _require_rows_in_order(self, trial: Trial) -> None:
        """A model may sort its batch, decode it so, and put the lists back in order afterwards."""
        turned = {
            name: torch.flip(
                tensor, [axis for axis, kind in self.axes[name].items() if kind == BATCH]
            )
            for name, tensor in trial.inputs.items()
        }
        try:
            emission = Trial.run(self._encoder, turned).emission
        except Exception:  # It wants them sorted, and so does not sort them itself.
            return

        def is_close(other: np.ndarray) -> bool:
            return emission.shape == other.shape and np.allclose(
                emission, other, 1e-4, 1e-4, equal_nan=True
            )

        if is_close(trial.emission) and not is_close(trial.emission[::-1]):
            raise ValueError(
                "forward sorts the batch and decodes it in that order, so the rows of path would "
                "not be those of the inputs. Put the scores and the mask back in order first"
            )


def _warn_of_cap(long: Trial | None, length: int, given: Trial, given_length: int) -> None:
    """A model may drop a few steps, or pool them, at any length. A cap loses more than that."""
    if long is None:
        return
    decoded = long.emission.shape[1]
    share = given.emission.shape[1] / given_length
    if decoded < length * share - _SPARE:
        warnings.warn(
            f"forward makes scores for only {decoded} of {length} steps, so path is cut short too",
            stacklevel=4,
        )
