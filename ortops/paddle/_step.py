"""What an op's translator works with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops.paddle._grid import can_stay_on_grid, from_grid, grid_of
from ortops.paddle._program import AttributeValue
from ortops.paddle._variable import Lod, UnsupportedError, Variable


class Step:
    """One op being translated. `step["X"]` is an input, and `step.attribute(...)` an attribute."""

    def __init__(
        self,
        g: build.Graph,
        inputs: Mapping[str, list[Variable]],
        attributes: Mapping[str, AttributeValue | None],
        stays_packed: bool,
    ) -> None:
        self.g = g
        self.stays_packed = stays_packed  # Whether the ops of domain version 2 may be used.
        self.inputs = inputs
        self._attributes = attributes

    def __contains__(self, slot: str) -> bool:
        return slot in self.inputs

    def __getitem__(self, slot: str) -> Variable:
        if slot not in self:
            raise ValueError(f"input {slot} is missing")
        return self.inputs[slot][0]

    def attribute(self, name: str, default: AttributeValue | None = None) -> Any:
        """Without a default, it is required. It has whatever type the program gave it."""
        value = self._attributes.get(name)
        if value is not None:
            return value
        if default is None:
            raise ValueError(f"attribute {name} is missing")
        return default

    def weight(self, slot: str) -> np.ndarray:
        array = self[slot].constant
        if array is None:
            raise UnsupportedError(f"an input {slot} that is computed rather than stored")
        return array

    def lod(self, slot: str) -> Lod:
        lod = self[slot].lod
        if lod is None:
            raise UnsupportedError(f"an input {slot} without a LoD")
        return lod

    def by_rows(self, compute: Callable[..., ir.Value], *inputs: Variable) -> Variable:
        """Applies a function that treats each row alone and counts its axes from the end.

        The first input's LoD stays. After a padded recurrent layer the function gets the padded
        form, so that the next layer need not pad again.
        """
        lod = inputs[0].lod
        if lod is not None and can_stay_on_grid(inputs):
            padded = [x.value if x.lod is None else grid_of(self.g, x) for x in inputs]
            return from_grid(self.g, compute(*padded), lod)
        return Variable(compute(*(x.value for x in inputs)), lod)
