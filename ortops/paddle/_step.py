"""What an op's translator works with."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import cast
from ortops.paddle._messages import DTYPES, UNSET
from ortops.paddle._program import AttributeValue, Operation, Release
from ortops.paddle._releases import Change
from ortops.paddle._uses import Use
from ortops.paddle._variable import UnsupportedError, Variable


@dataclasses.dataclass(frozen=True)
class Settings:
    release: Release | None  # Of the Paddle that saved the model.
    will_lose_padding: bool  # Whether the padding of the translated model is then removed.


@dataclasses.dataclass(frozen=True)
class Step:
    """One op being translated. `step["X"]` is an input, and `step.attribute(...)` an attribute."""

    g: build.Graph
    settings: Settings
    operation: Operation
    inputs: Mapping[str, list[Variable]]
    tensor_attributes: Mapping[str, list[Variable]]
    use: Use  # Of its results.

    def __contains__(self, slot: str) -> bool:
        return slot in self.inputs

    def __getitem__(self, slot: str) -> Variable:
        if slot not in self:
            raise ValueError(f"input {slot} is missing")
        return self.inputs[slot][0]

    def attribute(self, name: str, default: AttributeValue | None = None) -> Any:
        """Without a default, it is required. It has whatever type the program gave it."""
        if name in self.tensor_attributes:
            constant = self.tensor_attributes[name][0].constant
            if constant is None:
                raise UnsupportedError(f"{name} computed at run time")
            return constant.item()
        value = self.operation.attributes.get(name)
        if value is not None:
            return value
        if default is None:
            raise ValueError(f"attribute {name} is missing")
        return default

    def is_before(self, change: Change, what: str) -> bool:
        """Whether the op has its old meaning. Refuses `what` if the release does not show that."""
        release = self.settings.release
        if release is None or change.old_before <= release < change.new_from:
            raise UnsupportedError(f"{what}, which the Paddle that saved it may read in two ways")
        return release < change.old_before

    def require(self, change: Change, what: str) -> None:
        """For an old meaning that was a fault, and is not reproduced."""
        if self.is_before(change, what):
            raise UnsupportedError(f"{what}, which the Paddle that saved it computes wrongly")

    def dtype(self, name: str, default: np.dtype | type) -> np.dtype:
        """An attribute that names an element type."""
        number = self.attribute(name, UNSET)
        return np.dtype(default) if number == UNSET else DTYPES[number]

    def scalar(
        self, name: str, dtype: np.dtype, default: float | None = None, *, slot: str = ""
    ) -> ir.Value:
        """A number that an attribute gives, unless the input `slot` overrides it."""
        tensors = self.inputs.get(slot) or self.tensor_attributes.get(name)
        if tensors:
            return self.scalar_of(tensors[0], dtype)
        return self.g.constant(as_type(self.attribute(name, default), dtype))

    def scalar_of(self, x: Variable, dtype: np.dtype | type) -> ir.Value:
        """The one element of `x`."""
        if x.constant is not None:
            return self.g.constant(as_type(x.constant.item(), np.dtype(dtype)))
        return self.g.op("Reshape", self.cast(x, dtype), [])

    def cast(self, x: Variable, dtype: np.dtype | type) -> ir.Value:
        if x.dtype == dtype:
            return x.value
        return cast(self.g, x.value, ir.DataType.from_numpy(np.dtype(dtype)))

    def weight(self, slot: str) -> np.ndarray:
        return self.weights(slot)[0]

    def weights(self, slot: str) -> list[np.ndarray]:
        if slot not in self:
            raise ValueError(f"input {slot} is missing")
        arrays = [x.constant for x in self.inputs[slot] if x.constant is not None]
        if len(arrays) < len(self.inputs[slot]):
            raise UnsupportedError(f"an input {slot} that is computed rather than stored")
        return arrays

    def certain_lod(self, slot: str) -> ir.Value | None:
        """For an op that does one thing with a LoD, and another without."""
        if self[slot].is_lod_in_doubt:
            raise UnsupportedError(f"an input {slot} that may or may not have kept its LoD")
        return self[slot].lod

    def lod(self, slot: str) -> ir.Value:
        lod = self[slot].lod
        if lod is None:
            raise UnsupportedError(f"an input {slot} without a LoD")
        return lod


def as_type(number: float, dtype: np.dtype) -> np.ndarray:
    """A number beyond an integer type's range, as a bound that is not set, becomes its limit."""
    if not isinstance(number, int | float):
        raise ValueError(f"{number!r} is no number")
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array(int(min(max(number, limits.min), limits.max)), dtype)
    with np.errstate(over="ignore"):
        return np.array(number).astype(dtype)
