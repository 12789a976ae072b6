"""What each input of a model means. docs/inputs.md has the rules in words."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterator, Mapping

import numpy as np

from ortops._graph.shapes import Dim, Shape

BATCH = "batch"
STEPS = "steps"
_HIDDEN = -10_000  # In an additive mask. float16 holds it too.


class Role(enum.Enum):
    """The values are stored in files."""

    IDS = "ids"
    FEATURES = "features"
    MASK = "mask"
    FIRST_PIECES = "first pieces"
    LENGTHS = "lengths"
    OFFSETS = "offsets"
    TOKEN_TYPES = "token types"
    POSITIONS = "positions"
    WEIGHT = "weight"
    OTHER = "other"


FLAGS = (Role.MASK, Role.FIRST_PIECES)


class Polarity(enum.Enum):
    """How a mask marks its steps. The values are stored in files."""

    KEEPS = "0 at the padding"
    PADS = "1 at the padding"
    ADDS = "negative at the padding"


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype | None
    shape: Shape
    role: Role = Role.OTHER
    # For each axis: BATCH, STEPS, the name of another that varies, or None.
    axes: tuple[str | None, ...] = ()
    polarity: Polarity | None = None  # Of a mask, unless nothing tells it.
    pad_id: int | None = None  # Of ids from which the model makes its own mask.
    first_position: int | None = None  # Of positions, unless nothing tells it.
    table_rows: int | None = None  # Of the smallest table in which it is looked up.

    def but(self, **changes: object) -> Input:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    @property
    def kind(self) -> str:
        """NumPy's letter, with "f" for bfloat16 too."""
        return "" if self.dtype is None else self.dtype.kind.replace("V", "f")

    @property
    def marks_padding(self) -> bool:
        return self.role in (Role.MASK, Role.LENGTHS) or self.pad_id is not None

    @property
    def filler(self) -> int | None:
        """What it must hold in the padding, if anything."""
        if self.role not in FLAGS:
            return self.pad_id
        return {Polarity.PADS: 1, Polarity.ADDS: _HIDDEN, Polarity.KEEPS: 0, None: 0}[self.polarity]

    def axes_of(self, name: str) -> list[int]:
        return [axis for axis, each in enumerate(self.axes) if each == name]

    def _grid_axes(self) -> list[int]:
        """Those of the batch and the steps. In a mask [B,T,T], the keys' axis is the last."""
        return self.axes_of(BATCH) + self.axes_of(STEPS)[-1:]

    def kept(self, array: np.ndarray, steps: int) -> np.ndarray:
        """The steps [B,T] that a mask, lengths, or ids with a `pad_id` keep."""
        if self.role is Role.LENGTHS:
            return np.arange(steps) < array.reshape(-1, 1)
        flags = array == 0 if self.role in FLAGS and self.filler else array != self.filler
        others = tuple(set(range(array.ndim)) - set(self._grid_axes()))
        flags = flags.any(others)
        return np.atleast_2d(flags if self._grid_axes() == sorted(self._grid_axes()) else flags.T)

    def laid_out(self, grid: np.ndarray) -> np.ndarray:
        """An array [B,T] in this input's order of axes, with a size of 1 along any others."""
        if BATCH not in self.axes:
            grid = grid[0]  # All rows share it.
        widened = grid.reshape(grid.shape + (1,) * (len(self.axes) - grid.ndim))
        return np.moveaxis(widened, range(grid.ndim), self._grid_axes())

    def marking(self, kept: np.ndarray) -> np.ndarray:
        """What a mask, lengths or positions hold for a batch with these steps [B,T]."""
        if self.role is Role.LENGTHS:
            return kept.sum(1).reshape(-1, *[1] * (len(self.axes) - 1)).astype(self.dtype)
        if self.role is Role.POSITIONS:
            grid = np.indices(kept.shape)[1] + (self.first_position or 0)
        else:
            filler = self.filler or 0
            grid = np.where(kept, not filler, filler)
        array = self.laid_out(grid)
        for axis in self.axes_of(STEPS)[:-1]:
            array = array.repeat(kept.shape[1], axis)
        return np.ascontiguousarray(array, self.dtype)

    def describe(self) -> str:
        words = self.role.value
        if self.role in FLAGS and self.polarity is not Polarity.KEEPS:
            words += f", {self.polarity.value}" if self.polarity else ", of unknown polarity"
        if self.pad_id is not None:
            words += f", padded with {self.pad_id}"
        if self.first_position is not None:
            words += f", from {self.first_position}"
        return f"{self.name!r}: {words}"


@dataclasses.dataclass(frozen=True)
class Signature:
    """The inputs that have no default."""

    inputs: tuple[Input, ...]
    is_order_assumed: bool = False  # Nothing tells the batch from the steps.

    def __iter__(self) -> Iterator[Input]:
        return iter(self.inputs)

    def get(self, name: str | None) -> Input | None:
        return next((each for each in self if each.name == name), None)

    def having(self, *roles: Role) -> list[Input]:
        return [each for each in self if each.role in roles]

    @property
    def main(self) -> Input | None:
        """The one that stands for the batch in messages. None if no input has steps."""
        stepped = [each for each in self if STEPS in each.axes]
        return max(
            stepped, key=lambda each: (BATCH in each.axes, each.role not in FLAGS), default=None
        )

    @property
    def is_time_major(self) -> bool:
        return self.main is not None and self.main.axes[:2] == (STEPS, BATCH)

    def dims(self, name: str) -> set[Dim]:
        """How the inputs declare that axis."""
        return {each.shape[axis] for each in self for axis in each.axes_of(name)} - {None}

    def kept(self, arrays: Mapping[str, np.ndarray], rows: int, steps: int) -> np.ndarray:
        """The steps [B,T] of a feed that are not padding."""
        markers = [each for each in self if each.marks_padding and {BATCH, STEPS} & set(each.axes)]
        markers = [each for each in markers if each.role is not Role.IDS] or markers
        kept = np.full((rows, steps), not markers)
        for each in markers:
            kept |= each.kept(arrays[each.name], steps)
        return kept

    def replacing(self, new: Input) -> Signature:
        inputs = tuple(new if each.name == new.name else each for each in self)
        return dataclasses.replace(self, inputs=inputs if self.get(new.name) else (*inputs, new))

    def in_order(self, time_major: bool) -> Signature:
        """Settles an order that was assumed."""
        if time_major == self.is_time_major:
            return Signature(self.inputs)
        other: dict[str | None, str] = {BATCH: STEPS, STEPS: BATCH}
        return Signature(
            tuple(
                each.but(axes=tuple(other.get(axis, axis) for axis in each.axes))
                if set(each.axes[:2]) == {BATCH, STEPS}
                else each
                for each in self
            )
        )

    def possible_orders(self) -> list[Signature]:
        """The likelier first."""
        return [self, self.in_order(not self.is_time_major)] if self.is_order_assumed else [self]

    def describe(self) -> str:
        return "; ".join(each.describe() for each in self)
