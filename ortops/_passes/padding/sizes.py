"""Sizes as products of numbers and unknowns, of which B is the batch and T the padded length."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterable


@dataclasses.dataclass(frozen=True)
class Product:
    number: int
    symbols: tuple[str, ...]  # Sorted, and at least one. None is negative.

    def __mul__(self, other: Size) -> Size:
        number, symbols = parts(other)
        return _size(self.number * number, [*self.symbols, *symbols])

    __rmul__ = __mul__


Size = int | Product
Sizes = tuple[Size, ...]
B = Product(1, ("B",))
T = Product(1, ("T",))


def _size(number: int, symbols: Iterable[str]) -> Size:
    in_order = tuple(sorted(symbols))
    return Product(number, in_order) if in_order and number else number


def parts(size: Size) -> tuple[int, tuple[str, ...]]:
    return (size.number, size.symbols) if isinstance(size, Product) else (int(size), ())


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def quotient(size: Size, divisor: Size) -> Size | None:
    """None unless it is exact, whatever the unknowns are."""
    number, symbols = parts(size)
    by_number, by_symbols = parts(divisor)
    left = collections.Counter(symbols)
    left.subtract(by_symbols)
    if by_number <= 0 or number % by_number or any(count < 0 for count in left.values()):
        return None
    return _size(number // by_number, left.elements())


def total(first: Size, second: Size, sign: int = 1) -> Size | None:
    """The sum, or with a sign of -1 the difference. None unless it is a product too."""
    number, symbols = parts(first)
    other_number, other_symbols = parts(second)
    if number and other_number and symbols != other_symbols:
        return None
    return _size(number + sign * other_number, symbols or other_symbols)


def is_of_grid(size: Size) -> bool:
    """Whether B and T settle it."""
    return set(parts(size)[1]) <= {"B", "T"}


def has_steps(size: Size) -> bool:
    return "T" in parts(size)[1]
