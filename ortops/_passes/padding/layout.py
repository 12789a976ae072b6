"""Where a tensor keeps each token's numbers.

Each axis is a product of factors, outermost first: B, T, and fixed sizes. So [B*H,T,d] is ((B, H),
(T,), (d,)). A tensor with one B and one T is a token tensor. Its packed form is [N,F]: a row for
each token, with the fixed factors flattened in their order.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

B = "B"
T = "T"

Factor = int | str
Axis = tuple[Factor, ...]  # Empty for a size of 1.
Axes = tuple[Axis, ...]


def is_fixed(axis: Axis) -> bool:
    return B not in axis and T not in axis


def fixed_size(axis: Axis) -> int:
    return math.prod(factor for factor in axis if isinstance(factor, int))


def has_tokens(axes: Axes) -> bool:
    factors = list(itertools.chain(*axes))
    return factors.count(B) == factors.count(T) == 1


@dataclasses.dataclass(frozen=True)
class Layout:
    axes: Axes
    # The sequences have been reordered by these indexes in turn, as when they are sorted by length.
    orders: tuple[ir.Value, ...] = ()

    @property
    def factors(self) -> list[Factor]:
        return list(itertools.chain(*self.axes))

    @property
    def width(self) -> int:
        """F"""
        return fixed_size(tuple(self.factors))

    @property
    def tokens_first(self) -> list[int]:
        """The permutation of the factors that gives B, T, and then the rest."""
        factors = self.factors
        leading = [factors.index(B), factors.index(T)]
        return leading + [at for at in range(len(factors)) if at not in leading]

    def is_whole_row(self, axis: int) -> bool:
        """Whether that axis is all there is to a token, so that it becomes axis 1."""
        return is_fixed(self.axes[axis]) and fixed_size(self.axes[axis]) == self.width

    def with_axis(self, at: int, size: int | None) -> Layout:
        """With another fixed size there, or with that axis gone."""
        axes = list(self.axes)
        if size is None:
            del axes[at]
        else:
            axes[at] = () if size == 1 else (size,)
        return Layout(tuple(axes), self.orders)

    def by_token(self, array: np.ndarray, batch: int, steps: int) -> np.ndarray:
        """[B,T,F]"""
        sizes = [{B: batch, T: steps}[f] if isinstance(f, str) else f for f in self.factors]
        return array.reshape(sizes).transpose(self.tokens_first).reshape(batch, steps, self.width)


def arrangements(axes: Axes) -> Iterator[Axes]:
    """A size does not tell the order of its factors.

    These are all the orders, the usual one first.
    """
    return itertools.product(*(itertools.permutations(axis) for axis in axes))
