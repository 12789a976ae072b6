"""A saved program, whatever its format. Ops, slots and attributes have Paddle 2's names."""

from __future__ import annotations

import dataclasses

import numpy as np

AttributeValue = int | float | str | list[int] | list[float]
MOST_OPS = 20_000  # A transformer layer takes about 50.
MOST_TENSORS = 1024  # In one list.

Release = tuple[int, int, int]  # Of Paddle, such as (2, 6, 2).


@dataclasses.dataclass(frozen=True)
class Declaration:
    dtype: np.dtype | None  # None for one that NumPy lacks.
    shape: tuple[int, ...]
    lod_level: int
    is_weight: bool


@dataclasses.dataclass(frozen=True)
class Operation:
    type: str
    # For each slot, the names of its variables.
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, AttributeValue | None]  # None for a type that no translator reads.
    # For an attribute that other ops compute, the names of its variables.
    tensor_attributes: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    @property
    def reads(self) -> list[str]:
        lists = [*self.inputs.values(), *self.tensor_attributes.values()]
        return [name for names in lists for name in names]

    @property
    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]


@dataclasses.dataclass(frozen=True)
class Program:
    variables: dict[str, Declaration]
    operations: list[Operation]
    release: Release | None  # That saved it. Those before 1.6, and builds from source, do not say.
    # What ops declare for their outputs. Some are wrong, so no result may depend on them.
    output_types: dict[str, Declaration]

    def weights(self) -> dict[str, Declaration]:
        """In the order of their names, as a combined file holds them."""
        return {name: each for name, each in sorted(self.variables.items()) if each.is_weight}

    def fed(self) -> list[str]:
        return self._in_column_order("feed")

    def fetched(self) -> list[str]:
        return self._in_column_order("fetch")

    def _in_column_order(self, kind: str) -> list[str]:
        found = []
        for operation in self.operations:
            if operation.type != kind:
                continue
            names = operation.outputs.get("Out") if kind == "feed" else operation.inputs.get("X")
            column = operation.attributes.get("col", 0)
            if not names or not isinstance(column, int):
                raise ValueError(f"a {kind} op of the program is malformed")
            found.append((column, names[0]))
        return [name for _, name in sorted(found)]
