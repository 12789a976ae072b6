"""What every tensor of a model holds on two small batches, and what follows from that."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import dependents, fed_inputs
from ortops._passes.padding.bound import Bound, Feed, oddly_padded, right_padded
from ortops._passes.padding.layout import Axes, Axis, B, T

# The sizes are primes, so that a product shows its factors. The rows are not sorted by length.
_FIRST_LENGTHS = (4, 7, 2)
_SECOND_LENGTHS = (7, 9, 11, 0, 4)
_SECOND_WITH_NO_EMPTY_ROW = (7, 9, 11, 1, 4)


class Session(Protocol):
    def run(self, output_names: Sequence[str] | None, input_feed: Feed) -> Sequence[np.ndarray]: ...


@dataclasses.dataclass(frozen=True)
class Probe:
    kept: np.ndarray  # [B,T]
    arrays: Mapping[str | None, np.ndarray]

    def __getitem__(self, value: ir.Value) -> np.ndarray:
        if value.name in self.arrays:
            return self.arrays[value.name]
        tensor = ir.convenience.get_const_tensor(value)
        assert tensor is not None
        return tensor.numpy()

    def order(self, orders: Sequence[ir.Value]) -> np.ndarray:
        """For each row of a tensor that was reordered so, its sequence."""
        sequences = np.arange(len(self.kept))
        for indexes in orders:
            sequences = sequences[self[indexes]]
        return sequences


class Probes:
    def __init__(
        self,
        model: ir.Model,
        bound: Bound,
        make_feed: Callable[[np.ndarray], Feed],
        open_model: Callable[[ir.Model], Session],
    ) -> None:
        """`open_model` must not optimise the graph."""
        graph = model.graph
        made = [x for node in graph if node.op_type != "Constant" for x in node.outputs if x.name]
        own_count = len(graph.outputs)
        graph.outputs.extend(value for value in made if not value.is_graph_output())
        try:
            session = open_model(model)
        finally:
            while len(graph.outputs) > own_count:
                graph.outputs.pop()

        names = [value.name or "" for value in made]

        def probe(kept: np.ndarray) -> Probe:
            feed = make_feed(kept)
            arrays: dict[str | None, np.ndarray] = dict(
                zip(names, session.run(names, feed), strict=True)
            )
            arrays.update(feed.items())
            if not np.array_equal(bound.kept(arrays[bound.value.name], kept.shape[1]), kept):
                raise ValueError(
                    f"{bound.value.name!r} is not 0 at just the steps where the inputs are"
                )
            return Probe(kept, arrays)

        first = probe(right_padded(_FIRST_LENGTHS))
        try:
            second = probe(
                right_padded(_SECOND_LENGTHS)
                if bound.is_lengths
                else oddly_padded(max(_SECOND_LENGTHS))
            )
            self.takes_odd_rows = True
        except Exception:  # The model itself has no result for such rows, so there is none to keep.
            second = probe(right_padded(_SECOND_WITH_NO_EMPTY_ROW))
            self.takes_odd_rows = False
        self.each = (first, second)
        self._varying = dependents(graph, fed_inputs(graph))

    def axes(self, value: ir.Value) -> Axes | None:
        """The shape in factors, or None if it has a size that is no such product."""
        if value.name not in self.each[0].arrays:
            tensor = ir.convenience.get_const_tensor(value)
            return (
                None
                if tensor is None
                else tuple(() if n == 1 else (n,) for n in tensor.shape.numpy())
            )
        first, second = (probe[value] for probe in self.each)
        if not isinstance(first, np.ndarray) or first.ndim != second.ndim:
            return None
        axes = [self._factors(sizes) for sizes in zip(first.shape, second.shape, strict=True)]
        known = [axis for axis in axes if axis is not None]
        return tuple(known) if len(known) == len(axes) else None

    def _factors(self, sizes: tuple[int, int]) -> Axis | None:
        for factors in ((), (B,), (T,), (B, T)):
            rests = set()
            for size, probe in zip(sizes, self.each, strict=True):
                batch, steps = probe.kept.shape
                rests.add(size / ((batch if B in factors else 1) * (steps if T in factors else 1)))
            rest = rests.pop()
            if not rests and rest.is_integer() and rest > 0:
                return factors if rest == 1 else (*factors, int(rest))
        return None

    def depends_on_data(self, value: ir.Value) -> bool:
        """On what the inputs hold, and not only on their sizes."""
        return value in self._varying

    def constant(self, value: ir.Value | None) -> np.ndarray | None:
        """What the value always holds, however it is computed."""
        if value is None or self.depends_on_data(value) or value.is_graph_input():
            return None
        first, second = (probe[value] for probe in self.each)
        return (
            first
            if value.name not in self.each[0].arrays or np.array_equal(first, second)
            else None
        )

    def scalar(self, value: ir.Value | None) -> float | None:
        axes = None if value is None else self.axes(value)
        array = self.constant(value) if axes is not None and not any(axes) else None
        return None if array is None else float(array.item())

    def dtype(self, value: ir.Value) -> ir.DataType:
        return value.dtype or ir.DataType.from_numpy(self.each[0][value].dtype)
