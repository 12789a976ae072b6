"""Chooses the inputs to export with and to check on, by trying sizes on the eager model."""

from __future__ import annotations

import dataclasses
import warnings

import numpy as np
import torch

from ortops.torch._export.resizing import BATCH, STEPS, Resizer, Sizes
from ortops.torch._export.sample import Inputs
from ortops.torch._export.watching import Encoder
from ortops.torch._library import to_numpy

_SHORT = 8  # Steps, for the trials in which the length does not matter.


@dataclasses.dataclass(frozen=True)
class Trial:
    """Inputs, and what the eager model makes of them."""

    inputs: Inputs
    emission: np.ndarray  # [B,T,K]
    mask: np.ndarray | None

    @classmethod
    def run(cls, encoder: Encoder, inputs: Inputs) -> Trial:
        emission, *mask = map(to_numpy, encoder(*inputs.values()))
        return cls(inputs, emission, mask[0] if mask else None)


class Trials:
    """`axes` are the dynamic ones, `example` is to export with, and `checks` are to compare on."""

    def __init__(self, encoder: Encoder, inputs: Inputs) -> None:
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

        def attempt(batch: int, length: int, padded: bool = True) -> Trial | None:
            changes = {BATCH: batch, STEPS: length}
            return self._attempt({name: changes[name] for name in varies & changes.keys()}, padded)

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
        if BATCH in varies:
            self._require_rows_in_order(example)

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

    def _attempt(self, changes: Sizes, padded: bool = True) -> Trial | None:
        """None if the eager model does not take such inputs."""
        ways = [{"padded": padded}, {"longest_first": True}, {"padded": False}]
        batch = {**self._resizer.sizes, **changes}.get(BATCH, 1)
        for way in ways:
            try:
                trial = Trial.run(self._encoder, self._resizer.make(changes, **way))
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
