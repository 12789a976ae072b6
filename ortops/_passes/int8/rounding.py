"""Rounds weights to int8. For a product, it also evens out the channels of its input."""

from __future__ import annotations

import dataclasses

import numpy as np

_TOP = 127
_TINY = 1e-30
_LEAST_WEIGHT = 1e-6  # Of the median channel's.


@dataclasses.dataclass(frozen=True)
class Moments:
    """Of each channel of a product's input, over some rows."""

    rows: int
    total: np.ndarray
    squares: np.ndarray

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.rows + other.rows, self.total + other.total, self.squares + other.squares
        )


@dataclasses.dataclass(frozen=True)
class RoundedTable:
    integers: np.ndarray  # [V,K]
    scales: np.ndarray  # [V,1]


@dataclasses.dataclass(frozen=True)
class RoundedMatrix:
    integers: np.ndarray  # [K,C]
    balance: np.ndarray  # [2,K] and [3,C], as the ops take them, but without the layer's own bias.
    columns: np.ndarray


def round_table(table: np.ndarray) -> RoundedTable:
    scales = np.maximum(table.max(1), -table.min(1)).clip(min=_TINY)[:, None] / np.float32(_TOP)
    integers = np.empty(table.shape, np.int8)
    for at in range(0, len(table), 4096):  # So that no second table is held in float.
        rows = slice(at, at + 4096)
        integers[rows] = np.rint(table[rows] / scales[rows])
    return RoundedTable(integers, scales)


def round_matrix(matrix: np.ndarray, moments: Moments) -> RoundedMatrix:
    """x @ matrix is ((x - centre) / size) @ (size * matrix) + centre @ matrix, for any of those.

    So the samples' moments choose only how the rounding errors are spread.
    """
    centre, deviation = _centre_and_deviation(moments)
    size = _channel_sizes(matrix, deviation)
    balanced = matrix * size[:, None]
    scales = _column_scales(balanced)
    integers = np.rint(balanced / scales).astype(np.int8)
    totals = integers.sum(0, np.int64) * scales
    return RoundedMatrix(
        np.ascontiguousarray(integers),
        np.array([1 / size, -centre / size], np.float32),
        np.array([scales, totals, centre @ matrix], np.float32),
    )


def _centre_and_deviation(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """With one more row of zeros, so that a few rows count for little."""
    rows = moments.rows + 1
    is_known = np.isfinite(moments.squares)
    centre = np.where(is_known, moments.total, 0) / rows
    variance = np.where(is_known, moments.squares, 0) / rows - centre**2
    return centre.astype(np.float32), np.sqrt(variance.clip(min=0))


def _channel_sizes(matrix: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """An outlier of the input, or of the weights, is shared evenly between the two."""
    strength = np.sqrt(np.square(matrix, dtype=np.float64).mean(1))
    strength = _against_median(strength).clip(min=_LEAST_WEIGHT)
    # A channel that is quiet in the samples need not be so later, unless large weights imply it.
    loudness = np.maximum(_against_median(deviation), np.minimum(1, 1 / strength))
    return np.sqrt(loudness / strength).astype(np.float32)


def _against_median(sizes: np.ndarray) -> np.ndarray:
    positive = sizes[sizes > 0]
    return sizes / np.median(positive) if positive.size else sizes + 1


def _column_scales(matrix: np.ndarray) -> np.ndarray:
    """Without VNNI, x86 adds the products of rows 2i and 2i+1 in 16 bits, which may saturate.

    Bytes of 255 cannot do that if the two weights' sum lies within ±128. Large weights are seldom
    neighbours, so this keeps nearly a bit more than a limit of ±63 on each.
    """
    pairs = matrix[:-1:2] + matrix[1::2]
    largest = np.maximum(np.abs(matrix).max(0), np.abs(pairs).max(0, initial=0))
    return largest.clip(min=_TINY) / np.float32(_TOP)
