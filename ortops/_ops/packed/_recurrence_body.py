"""A recurrence on packed rows in standard ops: for each direction, a Scan over the padded batch.

ONNX's own GRU and LSTM would need H as an attribute, and would project the rows again.

Every sequence starts at step 0, in either direction. After its end it runs on over a spare row of
zeros, and nothing reads what that gives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    arange,
    column,
    differs,
    join,
    largest,
    repeated,
    reshape,
    scan,
)
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import Body
from ortops._ops.common.kept_steps import KeptSteps, StepGrid
from ortops._ops.packed._recurrence import REAL, UNIT_WEIGHT_ROWS, CellKind, Direction
from ortops._ops.spec import INT64, Bounds

_ZERO = np.float32(0)


class DirectionWeights(NamedTuple):
    """One direction, with a value for each gate in each list."""

    direction: Direction
    matrices: Sequence[ir.Value]  # [H,H], for a row to be multiplied by.
    unit_weights: Sequence[ir.Value] | None  # [H].


# Takes a writer, a layer, each gate's input and then the states, all [B,H]. Returns the next
# states, the hidden one first.
PortableStep = Callable[..., Sequence[ir.Value]]


def write_recurrence(
    kind: CellKind,
    step: PortableStep,
    body: Body,
    projected: ir.Value,
    weight: ir.Value,
    offsets: ir.Value,
    *optional: ir.Value | None,
    **attributes: Any,
) -> list[ir.Value]:
    """Returns the hidden rows, and then each last state."""
    g = body.g
    directions = kind.directions(attributes)
    count = len(directions)
    rows, size = _checked_sizes(body, kind, count, projected, weight)
    kept = KeptSteps(body, join(g, rows), Bounds(offsets=offsets))
    vectors, initial_states = kind.split(optional)
    unit_port, state_ports = kind.split(kind.optional_inputs)
    if vectors is not None:
        width = g.op("Mul", size, UNIT_WEIGHT_ROWS)
        body.require_shape(vectors, unit_port.name, [count, width], "[D,3H]")
    for port, initial in zip(state_ports, initial_states, strict=True):
        if initial is not None:
            body.require_shape(initial, port.name, [count, kept.batch, size], "[D,B,H]")
    size = body.checked(size)

    grid = _StateGrid(g, kept, size)
    inputs = reshape(g, projected, rows, count, kind.gates, size)
    matrices = g.op(
        "Transpose", reshape(g, weight, count, kind.gates, size, size), perm=[0, 1, 3, 2]
    )
    if vectors is not None:
        vectors = reshape(g, vectors, count, UNIT_WEIGHT_ROWS, size)

    results = []
    for index, direction in enumerate(directions):
        own_matrices = _unstack(g, g.op("Gather", matrices, index), kind.gates)
        own_vectors = None
        if vectors is not None:
            own_vectors = _unstack(g, g.op("Gather", vectors, index), UNIT_WEIGHT_ROWS)
        layer = DirectionWeights(direction, own_matrices, own_vectors)
        own_inputs = _with_spare(g, g.op("Gather", inputs, index, axis=1), kind.gates, size)
        states = [grid.first_state(initial, index, count) for initial in initial_states]
        own_rows = grid.steps(is_reverse=direction.is_reverse)
        history = _scan_steps(body, step, layer, own_inputs, own_rows, states)
        hidden = grid.to_rows(history[0], direction)
        results.append([hidden, *map(grid.last_state, history)])

    hidden_parts, *last_parts = zip(*results, strict=True)
    last_states = [g.op("Concat", *parts, axis=0) for parts in last_parts]
    return [g.op("Concat", *hidden_parts, axis=1), *last_states]


def _checked_sizes(
    body: Body, kind: CellKind, directions: int, projected: ir.Value, weight: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Returns N and H."""
    g = body.g
    projected_shape = body.require_rank(projected, "projected", 2)
    weight_shape = body.require_rank(weight, "weight", 3)
    size = largest(g, g.op("Gather", weight_shape, 2), 1)
    units = g.op("Mul", size, kind.gates)
    body.refuse(
        differs(g, weight_shape, join(g, directions, units, size)),
        f"weight must have shape [D,{kind.gates}H,H], with H at least 1",
    )
    body.refuse_scalar(
        differs(g, g.op("Gather", projected_shape, 1), g.op("Mul", units, directions)),
        f"projected must have shape [N,D*{kind.gates}H]",
    )
    return g.op("Gather", projected_shape, 0), size


class _StateGrid(StepGrid):
    """Takes states of `size` units onto the grid and off it."""

    def __init__(self, g: Writer, kept: KeptSteps, size: ir.Value) -> None:
        super().__init__(g, kept)
        self._size = size

    def first_state(self, initial: ir.Value | None, direction: int, count: int) -> ir.Value:
        g = self._g
        if initial is None:
            return repeated(g, _ZERO, join(g, self.width, self._size))
        shaped = reshape(g, initial, count, self._kept.batch, self._size)
        states = _with_spare(g, g.op("Gather", shaped, direction), self._size)
        return g.op("Gather", states, self._columns)

    def to_rows(self, history: ir.Value, direction: Direction) -> ir.Value:
        """From [T,B,H] to [N,H]."""
        g = self._g
        time = self._kept.position
        if direction.is_reverse:
            length = g.op("Gather", self._lengths, self._kept.sequence)
            time = g.op("Sub", g.op("Sub", length, 1), time)
        return self._pick(history, time, self._kept.sequence)

    def last_state(self, history: ir.Value) -> ir.Value:
        """From [T,B,H] to [1,B,H]."""
        g = self._g
        sequence = arange(g, self._kept.batch)
        length = g.op("Gather", self._lengths, sequence)
        # An empty sequence picks step -1, which counts from the end.
        state = self._pick(history, g.op("Sub", length, 1), sequence)
        is_empty = column(g, g.op("Equal", length, 0))
        return g.op("Unsqueeze", g.op("Where", is_empty, _ZERO, state), [0])


def _scan_steps(
    body: Body,
    step: PortableStep,
    layer: DirectionWeights,
    inputs: ir.Value,
    rows: ir.Value,
    first_states: Sequence[ir.Value],
) -> Sequence[ir.Value]:
    """Each state after each step, as [T,B,H]. `inputs` is [N+1,gates,H]."""

    def advance(g: Writer, stacked: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        gates = _unstack(g, g.op("Gather", inputs, row), len(layer.matrices), axis=1)
        states = step(g, layer, gates, *_unstack(g, stacked, len(first_states)))
        return [_stack(g, states), *states]

    return scan(
        body.g,
        advance,
        state=(_stack(body.g, first_states), Kind(REAL, 3)),
        scanned=[(rows, Kind(INT64, 1))],
        emitted=[Kind(REAL, 2)] * len(first_states),
    )


def _stack(g: Writer, values: Sequence[ir.Value]) -> ir.Value:
    return g.op("Concat", *(g.op("Unsqueeze", value, [0]) for value in values), axis=0)


def _unstack(g: Writer, value: ir.Value, count: int, axis: int = 0) -> list[ir.Value]:
    return [g.op("Gather", value, index, axis=axis) for index in range(count)]


def _with_spare(g: Writer, value: ir.Value, *row_sizes: Tensor) -> ir.Value:
    return g.op("Concat", value, repeated(g, _ZERO, join(g, 1, *row_sizes)), axis=0)
