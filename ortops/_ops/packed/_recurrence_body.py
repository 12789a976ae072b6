"""A recurrence on packed rows in standard ops: for each direction, a Scan over the padded batch.

ONNX's own GRU and LSTM would need H as an attribute, and would project the rows again.

Every sequence starts at step 0, in either direction. After its end it runs on over a spare row of
zeros, and nothing reads what that gives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    arange,
    column,
    differs,
    join,
    largest,
    part,
    repeated,
    reshape,
    scan,
)
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import Body
from ortops._ops.common.kept_steps import KeptSteps
from ortops._ops.packed._recurrence import REAL, UNIT_WEIGHT_ROWS, CellKind, Direction
from ortops._ops.spec import INT64, Bounds

_ZERO = np.float32(0)
_SPARE = -1  # The index of a row or a sequence of zeros that is put at the end.


class DirectionWeights(NamedTuple):
    """One direction, with a value for each gate in each list."""

    direction: Direction
    matrices: Sequence[ir.Value]  # [H,H], for a row to be multiplied by.
    unit_weights: Sequence[ir.Value] | None  # [H].


# Takes a writer, a layer, each gate's input and then the states, all [B,H]. Returns the next
# states, the hidden one first.
PortableStep = Callable[..., Sequence[ir.Value]]


def write_recurrence(
    body: Body,
    kind: CellKind,
    step: PortableStep,
    directions: Sequence[Direction],
    projected: ir.Value,
    weight: ir.Value,
    offsets: ir.Value,
    unit_weights: tuple[str, ir.Value | None],
    initial_states: dict[str, ir.Value | None],
) -> list[ir.Value]:
    """Returns the hidden rows, and then each last state. Optional inputs come with their names."""
    g = body.g
    count = len(directions)
    rows, size = _checked_sizes(body, kind, count, projected, weight)
    kept = KeptSteps(body, join(g, rows), Bounds(offsets=offsets))
    unit_name, vectors = unit_weights
    if vectors is not None:
        width = g.op("Mul", size, UNIT_WEIGHT_ROWS)
        body.require_shape(vectors, unit_name, [count, width], "[D,3H]")
    for name, initial in initial_states.items():
        if initial is not None:
            body.require_shape(initial, name, [count, kept.batch, size], "[D,B,H]")
    size = body.checked(size)

    grid = _PaddedSteps(g, kept, size)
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
        states = [grid.first_state(initial, index, count) for initial in initial_states.values()]
        history = _scan_steps(body, step, layer, own_inputs, grid.rows(direction), states)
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


class _PaddedSteps:
    """The batch as [T,B], with at least one step and one sequence."""

    def __init__(self, g: Writer, kept: KeptSteps, size: ir.Value) -> None:
        self._g = g
        self._kept = kept
        self._size = size
        self._width = largest(g, kept.batch, 1)
        self._columns = arange(g, self._width)
        self._begins = g.op("Gather", kept.offsets, self._columns)
        self._ends = g.op("Gather", join(g, part(g, kept.offsets, 1), 0), self._columns)
        self._lengths = g.op("Sub", self._ends, self._begins)
        self._time = column(g, arange(g, largest(g, self._lengths, 1)))

    def rows(self, direction: Direction) -> ir.Value:
        """[T,B]: the row that each step reads."""
        g = self._g
        if direction.is_reverse:
            row = g.op("Sub", g.op("Sub", self._ends, 1), self._time)
        else:
            row = g.op("Add", self._begins, self._time)
        return g.op("Where", g.op("Less", self._time, self._lengths), row, _SPARE)

    def first_state(self, initial: ir.Value | None, direction: int, count: int) -> ir.Value:
        g = self._g
        if initial is None:
            return repeated(g, _ZERO, join(g, self._width, self._size))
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

    def _pick(self, history: ir.Value, time: ir.Value, sequence: ir.Value) -> ir.Value:
        g = self._g
        cell = g.op("Add", g.op("Mul", time, self._width), sequence)
        return g.op("Gather", g.op("Flatten", history, axis=2), cell)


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
