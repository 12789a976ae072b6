"""Converts between three ways to write a LoD.

- Offsets: a list of absolute row offsets for each level, coarsest first:
  `[[0, 5, 9], [0, 2, 5, 9]]`.
- Flat, as the ops take it: `lod=[0, 5, 9, 0, 2, 5, 9]`, `splits=[0, 3, 7]`.
- Lengths, Paddle's `recursive_sequence_lengths`: each level counts items of the next:
  `[[2, 1], [2, 3, 4]]`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ortops._graph.writer import as_array
from ortops._ops.operand import Operand
from ortops._ops.ragged import _lod as _flat

__all__ = ["from_lengths", "from_offsets", "to_lengths", "to_offsets"]


def _integers(values: ArrayLike, name: str) -> np.ndarray:
    array = as_array(values)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be a list of integers, "
            f"but is {array.dtype} with shape {list(array.shape)}"
        )
    return array.astype(np.int64)


def _checked(lod: ArrayLike, splits: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    lod = _integers(lod, "lod")
    splits = _integers(splits, "splits")
    _flat.check_lod(Operand.of_array("lod", lod), Operand.of_array("splits", splits))
    return lod, splits


def _levels(levels: Sequence[ArrayLike], name: str) -> list[np.ndarray]:
    if not len(levels):
        raise ValueError(f"{name} has no levels, but a LoD needs at least one")
    return [_integers(level, f"{name}[{number}]") for number, level in enumerate(levels)]


def from_offsets(offsets: Sequence[ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    """Returns `lod, splits`."""
    return _checked(*_flat.from_levels(_levels(offsets, "offsets")))


def to_offsets(lod: ArrayLike, splits: ArrayLike) -> list[list[int]]:
    return [level.tolist() for level in _flat.to_levels(*_checked(lod, splits))]


def from_lengths(lengths: Sequence[ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    """Returns `lod, splits`."""
    offsets: list[np.ndarray] = []
    for number, level in reversed(list(enumerate(_levels(lengths, "lengths")))):
        if (level < 0).any():
            raise ValueError(
                f"lengths[{number}] holds {level.min()}, but a length must not be negative"
            )
        totals = np.concatenate([[0], level.cumsum()])
        if offsets:  # Then the totals count sequences of the finer level, not rows.
            finer = offsets[0]
            if totals[-1] != len(finer) - 1:
                raise ValueError(
                    f"lengths[{number}] adds up to {totals[-1]}, "
                    f"but the next level has {len(finer) - 1}"
                )
            totals = finer[totals]
        offsets.insert(0, totals)
    return from_offsets(offsets)


def to_lengths(lod: ArrayLike, splits: ArrayLike) -> list[list[int]]:
    """Offsets do not say who owns an empty sequence on a boundary.

    As in SliceLodElements, the later one does.
    """
    levels = _flat.to_levels(*_checked(lod, splits))
    lengths = []
    for coarse, fine in itertools.pairwise(levels):
        if len(coarse) == 1 and len(fine) > 1:
            raise ValueError("a level with no sequences cannot own the sequences below it")
        lengths.append(np.diff([*np.searchsorted(fine, coarse[:-1]), len(fine) - 1]).tolist())
    return [*lengths, np.diff(levels[-1]).tolist()]
