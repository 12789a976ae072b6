"""What an op's translator works with, and the table that they register in."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops import build


class UnsupportedError(Exception):
    """Something that Paddle runs and the converter does not. All of them are reported together."""


@dataclasses.dataclass(eq=False)
class Lod:
    offsets: ir.Value
    lengths: ir.Value | None = None  # Known once a tensor with this LoD has been padded.


@dataclasses.dataclass(eq=False)
class Variable:
    """A Paddle tensor. Every form of it is emitted, and those that nothing uses are removed at the end."""

    value: ir.Value
    lod: Lod | None = None
    # The same rows padded as [T,B,...], where a recurrent layer or row-wise ops after one produced them.
    grid: ir.Value | None = None
    # (x, weight, bias) if this is x @ weight + bias, which a recurrent layer takes in as its input weights.
    affine: tuple[Variable, np.ndarray, np.ndarray | None] | None = None

    @property
    def constant(self) -> np.ndarray | None:
        return None if self.value.const_value is None else self.value.const_value.numpy()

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

    def axis(self, axis: int) -> int:
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"axis is {axis}, but the input has rank {self.rank}")
        return axis % self.rank


class Step:
    """One op being translated. `step["X"]` is an input, and `step.attribute(...)` an attribute."""

    def __init__(self, g: build.Graph, inputs: Mapping[str, list[Variable]], attributes: Mapping[str, Any]) -> None:
        self.g, self.inputs, self._attributes = g, inputs, attributes

    def __getitem__(self, slot: str) -> Variable:
        if slot not in self.inputs:
            raise ValueError(f"input {slot} is missing")
        return self.inputs[slot][0]

    def get(self, slot: str) -> Variable | None:
        return self[slot] if slot in self.inputs else None

    def attribute(self, name: str, default: Any = None) -> Any:
        value = self._attributes.get(name)
        if value is None and default is None:
            raise ValueError(f"attribute {name} is missing")
        return default if value is None else value

    def weight(self, slot: str) -> np.ndarray:
        if (array := self[slot].constant) is None:
            raise UnsupportedError(f"an input {slot} that is computed rather than stored")
        return array

    def lod(self, slot: str) -> Lod:
        if (lod := self[slot].lod) is None:
            raise UnsupportedError(f"an input {slot} without a LoD")
        return lod

    def grid_of(self, x: Variable) -> ir.Value:
        assert x.lod is not None
        if x.grid is None:
            padded, lengths = build.sequence_pad(self.g, x.value, x.lod.offsets)
            x.grid = self._swap_axes(self.never_empty(padded, 2), x.rank)
            x.lod.lengths = x.lod.lengths or self.never_empty(lengths, 1)
        return x.grid

    def never_empty(self, value: ir.Value, axes: int) -> ir.Value:
        """Grows those of the first `axes` axes that have size 0 to 1. ONNX Runtime's GRU and LSTM crash on them."""
        assert value.shape is not None
        g, rank = self.g, len(value.shape)
        growth = g.op("Cast", g.op("Equal", g.op("Shape", value, end=axes), 0), to=ir.DataType.INT64)
        grown = g.op("Pad", value, g.op("Concat", [0] * rank, growth, [0] * (rank - axes), axis=0))
        grown.shape = ir.Shape([None] * axes + list(value.shape[axes:]))
        return grown

    def from_grid(self, grid: ir.Value, lod: Lod) -> Variable:
        assert grid.shape is not None
        values, _ = build.sequence_unpad(self.g, self._swap_axes(grid, len(grid.shape) - 1), lod.lengths)
        return Variable(values, lod, grid)

    def _swap_axes(self, padded: ir.Value, packed_rank: int) -> ir.Value:
        return self.g.op("Transpose", padded, perm=[1, 0, *range(2, packed_rank + 1)])

    def by_rows(self, compute: Callable[..., ir.Value], *inputs: Variable) -> Variable:
        """Applies a function that treats each row alone and counts its axes from the end. The first input's LoD stays.

        After a recurrent layer it works on the padded form, so that the next layer need not pad again.
        """
        first = inputs[0]
        rows = [x for x in inputs if x.lod is not None]
        if (
            first.lod is not None
            and any(x.grid is not None for x in rows)
            and all(x.lod is first.lod and x.rank == first.rank > 1 and x.dtype.kind == "f" for x in rows)
            and all(x.rank < first.rank or x.shape[0] == 1 for x in inputs if x.lod is None)
        ):
            return self.from_grid(compute(*(x.value if x.lod is None else self.grid_of(x) for x in inputs)), first.lod)
        return Variable(compute(*(x.value for x in inputs)), first.lod)

    def checked(self, value: ir.Value, bad: ir.Value, message: str) -> ir.Value:
        """`value`, unless any of `bad` is true: then the run fails."""
        emit = self.g._emit
        result = emit.after(emit.assert_zero(emit.count_true(bad), message), value)
        result.shape = value.shape
        return result


@dataclasses.dataclass(frozen=True)
class Translator:
    function: Callable[[Step], Variable | Sequence[Variable]]
    inputs: Sequence[str]
    outputs: Sequence[str]
    accepts: Mapping[str, Container[Any]]  # The attribute values that it handles, where that is not all.


TRANSLATORS: dict[str, Translator] = {}


def translates(
    *op_types: str, inputs: str = "X", outputs: str = "Out", **accepts: Container[Any]
) -> Callable[..., Any]:
    """Registers a function that returns `outputs` in order. Any other input, or any other output in use, is refused."""

    def register(function: Callable[[Step], Any]) -> Callable[[Step], Any]:
        for op_type in op_types:
            TRANSLATORS[op_type] = Translator(function, inputs.split(), outputs.split(), accepts)
        return function

    return register
