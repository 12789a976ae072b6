"""A Paddle tensor, as the converter sees it."""

from __future__ import annotations

import dataclasses

import numpy as np
import onnx_ir as ir

# A number, or an int64 vector of one that is computed at run time.
Integer = int | ir.Value


class UnsupportedError(Exception):
    """Something that Paddle runs and the converter does not. All of them are reported together."""


def constant_of(value: ir.Value) -> np.ndarray | None:
    return None if value.const_value is None else value.const_value.numpy()


@dataclasses.dataclass(eq=False)
class Variable:
    value: ir.Value
    lod: ir.Value | None = None  # The offsets by which packed rows divide into sequences.
    # Whether Paddle may have a LoD where this has none, or none where this has one.
    is_lod_in_doubt: bool = False
    # Of a vector of sizes that was put together one by one, so that the fixed ones stay known.
    elements: list[Integer] | None = None

    @property
    def constant(self) -> np.ndarray | None:
        return constant_of(self.value)

    @property
    def shape(self) -> list[int | None]:
        if self.value.shape is None:
            raise UnsupportedError("an input of unknown rank")
        return [dim if isinstance(dim, int) else None for dim in self.value.shape]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        assert self.value.dtype is not None
        return self.value.dtype.numpy()

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def scalar(self, number: float) -> np.generic:
        """The number in this variable's type, since ONNX's ops take no mixed types."""
        return self.dtype.type(number)

    def axis(self, axis: int) -> int:
        """Checked, and counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"axis is {axis}, but the input has rank {self.rank}")
        return axis % self.rank
