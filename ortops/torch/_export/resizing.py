"""Makes inputs of other sizes out of a sample's rows and steps.

Any inputs that the model accepts are a fair test of its export, so these need only be plausible.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ortops.torch._export.sample import Inputs

BATCH = "batch"
STEPS = "steps"

Sizes = Mapping[str, int]  # By the axes' names.


def starts_late(flags: np.ndarray) -> bool:
    """Each row of [B,T] is off at first, and then stays on, as in a mask of the padding."""
    return not flags[:, 0].any() and bool((flags[:, 1:] >= flags[:, :-1]).all())


def marks_padding(flags: np.ndarray) -> bool:
    """Padding on the left starts late too, but leaves no row without steps."""
    return starts_late(flags) and not flags[:, -1].all()


class Resizer:
    """`axes` has the name of each axis that may vary, for each input, and `sizes` the sample's."""

    def __init__(
        self, inputs: Inputs, batch: int | None, time_major: bool, kept: np.ndarray | None
    ) -> None:
        """`batch` is None for one sequence with no batch axis. `kept` is the decoder's mask."""
        self._inputs = inputs
        self._batch = batch
        self._time_major = time_major
        self._kept = kept
        self.sizes: dict[str, int] = {} if batch is None else {BATCH: batch}
        self.axes: dict[str, dict[int, str]] = {}
        # The tensors with both axes come first, as they tell what the length is.
        for name in sorted(inputs, key=lambda name: inputs[name].dim() < 2):
            self.axes[name] = self._name_axes(inputs[name])
        self._padding_masks: set[str] = set()
        self._real_steps = self._find_real_steps()

    def _name_axes(self, tensor: Tensor) -> dict[int, str]:
        shape = list(tensor.shape)
        if not shape:
            return {}
        if self._batch is None:
            return {0: self._name_of(shape[0], STEPS)}
        if len(shape) == 1:
            return next(({0: name} for name, size in self.sizes.items() if size == shape[0]), {})

        orders = [(1, 0), (0, 1)] if self._time_major else [(0, 1), (1, 0)]
        for batch_axis, step_axis in orders:
            if shape[batch_axis] != self._batch:
                continue
            axes = {batch_axis: BATCH}
            steps = shape[step_axis]
            is_known = steps in [size for name, size in self.sizes.items() if name != BATCH]
            has_steps = len(shape) > 2 or not tensor.is_floating_point()
            if is_known or STEPS not in self.sizes or (has_steps and steps > 1):
                axes[step_axis] = self._name_of(steps, STEPS)
            if len(shape) == 3 and not tensor.is_floating_point():  # A word's characters, say.
                is_square = shape[2] == steps and bool(((tensor == 0) | (tensor == 1)).all())
                axes[2] = (
                    axes.get(step_axis, STEPS) if is_square else self._name_of(shape[2], "width")
                )
            return axes
        return {
            at: STEPS for at, size in enumerate(shape[:2]) if size == self.sizes.get(STEPS) != 1
        }

    def _name_of(self, size: int, stem: str) -> str:
        """Axes of one kind and one size go together."""
        alike = [name for name in self.sizes if name.startswith(stem)]
        for name in alike:
            if self.sizes[name] == size:
                return name
        name = f"{stem}_{len(alike) + 1}" if alike else stem
        self.sizes[name] = size
        return name

    def _find_real_steps(self) -> np.ndarray:
        """For each row, the length up to its last step that is not padding."""
        rows = self._batch or 1
        steps = self.sizes.get(STEPS, 1)
        for name in self._inputs:
            if self._is_lengths(name):
                return self._inputs[name].cpu().numpy().reshape(rows).clip(1, steps)
        flags = []
        if self._kept is not None and self._kept.shape == (rows, steps):
            flags.append(~self._kept if marks_padding(self._kept) else self._kept)
        for name, axes in self.axes.items():
            tensor = self._inputs[name]
            if (
                tensor.dim() == 2
                and "mask" in name.lower()
                and set(axes.values()) == {BATCH, STEPS}
            ):
                mask = (tensor if axes[0] == BATCH else tensor.T).cpu().numpy() != 0
                if marks_padding(mask):
                    self._padding_masks.add(name)
                    mask = ~mask
                flags.append(mask)
        if not flags:
            return np.full(rows, steps)
        return steps - np.any(flags, axis=0)[:, ::-1].argmax(1)

    def _is_lengths(self, name: str) -> bool:
        tensor = self._inputs[name]
        if list(self.axes[name].values()) != [BATCH] or tensor.is_floating_point():
            return False
        if tensor.numel() != self._batch or tensor.dtype == torch.bool:
            return False
        return "len" in name.lower() or int(tensor.max()) == self.sizes.get(STEPS)

    def make(
        self, changes: Sizes, *, padded: bool = True, longest_first: bool = False, spare: int = 0
    ) -> Inputs:
        """The longest row fills all the steps but `spare`."""
        sizes = {**self.sizes, **changes}
        random = np.random.default_rng(list(sizes.values()))
        batch = sizes.get(BATCH, 1)
        steps = sizes.get(STEPS, 1)
        longest = steps - spare
        lengths = np.full(batch, longest)
        if padded and batch > 1:
            lengths = np.linspace(max(longest // 3, 1), longest, batch).round().astype(int)
            lengths = lengths[::-1].copy() if longest_first else np.roll(lengths, batch // 3)
        rows = np.resize(np.argsort(-self._real_steps, kind="stable"), batch)

        # For each new row and each of its axes, the sample's positions to take.
        picks = []
        for row, length in zip(rows, lengths, strict=True):
            pick = {
                name: _spread(self.sizes[name], size)
                for name, size in sizes.items()
                if name != BATCH
            }
            real = self._real_steps[row]
            inner = random.integers(min(1, real - 1), max(real - 1, min(1, real - 1) + 1), steps)
            inner[length - 1 :] = real - 1
            inner[0] = 0  # The first and the last step are often special tokens.
            picks.append(pick | {STEPS: inner})
        return {name: self._resized(name, rows, lengths, picks) for name in self._inputs}

    def _resized(
        self, name: str, rows: np.ndarray, lengths: np.ndarray, picks: list[dict[str, np.ndarray]]
    ) -> Tensor:
        tensor = self._inputs[name]
        axes = self.axes[name]
        if self._is_lengths(name):
            return torch.tensor(lengths).to(tensor).reshape(-1, *tensor.shape[1:])
        batch_axis = next((axis for axis, kind in axes.items() if kind == BATCH), None)
        if batch_axis is None:
            return _picked(tensor, axes, picks[int(lengths.argmax())])

        step_axis = next((axis for axis, kind in axes.items() if kind == STEPS), None)
        made = []
        for row, length, pick in zip(rows, lengths, picks, strict=True):
            one = _picked(tensor.narrow(batch_axis, int(row), 1), axes, pick)
            if step_axis is not None:
                padding = one.narrow(step_axis, int(length), one.shape[step_axis] - int(length))
                padding.fill_(self._padding_value(name, batch_axis, step_axis))
            made.append(one)
        return torch.cat(made, batch_axis)

    def _padding_value(self, name: str, batch_axis: int, step_axis: int) -> float:
        """What the sample has in its own padding, if it has any."""
        if name in self._padding_masks:
            return 1
        shortest = int(self._real_steps.argmin())
        if self._real_steps[shortest] == self.sizes[STEPS]:
            return int("len" in name.lower())  # A length of 0 is seldom accepted.
        row = self._inputs[name].narrow(batch_axis, shortest, 1)
        return row.select(step_axis, -1).flatten()[0].item()


def _spread(old: int, new: int) -> np.ndarray:
    """The first positions, and then the last one over again."""
    return np.minimum(np.arange(new), old - 1)


def _picked(tensor: Tensor, axes: Mapping[int, str], pick: Mapping[str, np.ndarray]) -> Tensor:
    tensor = tensor.clone()
    for axis, name in axes.items():
        if name != BATCH:
            tensor = tensor.index_select(axis, torch.tensor(pick[name], device=tensor.device))
    return tensor
