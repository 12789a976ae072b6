"""Where a tensor keeps its sequences and its steps."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from ortops._passes.padding.sizes import B, Size, Sizes, T, product, quotient

Axis = tuple[Size, ...]  # Its factors, outermost first: B, T and numbers over 1.


def is_fixed(axis: Axis) -> bool:
    return B not in axis and T not in axis


def fixed_size(axis: Iterable[Size]) -> int:
    return math.prod(factor for factor in axis if isinstance(factor, int))


def merged(factors: Iterable[Size]) -> Axis:
    """With neighbouring numbers as one."""
    runs = itertools.groupby(factors, lambda factor: isinstance(factor, int) or factor)
    return tuple(size for _, run in runs if (size := product(run)) != 1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """With both B and T, the tensor has an entry for each token, and can be packed.

    Its packed form is [N, *dims]: the numbers keep their order, and N takes the place of B and T.
    """

    axes: tuple[Axis, ...]
    order: ir.Value | None = None  # A permutation by which the batch has been sorted.

    @staticmethod
    def of_shape(shape: Sizes | None) -> Layout | None:
        """Only where no axis has several factors, whose order a shape does not show."""
        if shape is None or 0 in shape:
            return None
        if [size for size in shape if not isinstance(size, int)] not in ([B, T], [T, B]):
            return None
        return Layout(tuple(merged([size]) for size in shape))

    @property
    def factors(self) -> Axis:
        return merged(itertools.chain(*self.axes))

    @property
    def shape(self) -> Sizes:
        return tuple(map(product, self.axes))

    @property
    def width(self) -> int:
        return fixed_size(self.factors)

    @property
    def packed_axes(self) -> list[int]:
        """Those that the packed form keeps."""
        return [at for at, axis in enumerate(self.axes) if is_fixed(axis) or fixed_size(axis) > 1]

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(fixed_size(self.axes[at]) for at in self.packed_axes)

    def place(self, axis: int) -> int:
        """That axis in the packed form."""
        return 1 + self.packed_axes.index(axis)

    @property
    def tokens_first(self) -> list[int]:
        """The order of the factors that puts B and T in front."""
        factors = self.factors
        tokens = [factors.index(size) for size in (B, T) if size in factors]
        return tokens + [at for at in range(len(factors)) if at not in tokens]

    def by_token(self, array: np.ndarray, batch: int, steps: int) -> np.ndarray:
        """[B,T,...]"""
        sizes: dict[Size, int] = {B: batch, T: steps}
        shape = [sizes.get(factor) or fixed_size([factor]) for factor in self.factors]
        return array.reshape(shape).transpose(self.tokens_first)

    def has(self, *axes: Size) -> bool:
        """Whether its first axes are just these."""
        return self.axes[: len(axes)] == tuple((size,) for size in axes)

    def reshaped(self, shape: Sizes | None) -> Layout | None:
        """None unless the new axes are runs of the same factors."""
        left = list(self.factors)
        axes = []
        for size in shape or ():
            axis: list[Size] = []
            while size != 1 and left:
                factor = left.pop(0)
                if isinstance(size, int) and size > 0 and (rest := quotient(factor, size)):
                    if not isinstance(rest, int):
                        return None
                    left[:0] = merged([rest])
                    factor = size
                if not (needed := quotient(size, factor)):
                    return None
                axis.append(factor)
                size = needed
            if size != 1:
                return None
            axes.append(tuple(axis))
        return None if left or shape is None else Layout(tuple(axes), self.order)

    def carried_to(self, shape: Sizes | None) -> Layout | None:
        """For a result that has the same varying axes, among other fixed ones."""
        varying = [axis for axis in self.axes if not is_fixed(axis)]
        if shape is None or 0 in shape:
            return None
        if [size for size in shape if not isinstance(size, int)] != list(map(product, varying)):
            return None
        axes = [merged([size]) if isinstance(size, int) else varying.pop(0) for size in shape]
        return Layout(tuple(axes), self.order)

    def of_operand(self, shape: Sizes | None) -> Layout | None:
        """Of a tensor that broadcasts to this one. It has as many axes, but may lack B or T."""
        if shape is None or len(shape) > len(self.axes):
            return None
        widened = (1,) * (len(self.axes) - len(shape)) + shape
        if any(size not in (1, full) for size, full in zip(widened, self.shape, strict=True)):
            return None
        axes = [() if size == 1 else axis for size, axis in zip(widened, self.axes, strict=True)]
        return Layout(tuple(axes), self.order)
