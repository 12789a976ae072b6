"""The `n` best tag sequences under a linear-chain CRF, exactly, distinct and best first.

The inputs and the order of additions are CrfDecoding's, and the first path is CrfDecoding's
wherever one is feasible. A missing path has score -inf and holds `pad_value`. An empty sequence has
one path, with score 0.

Of two paths with equal scores, the one with the lower tag at the last step where they differ comes
first. If it was only rounding after that step that made their scores equal, the one that was ahead
stays ahead.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    arange,
    column,
    reshape,
    scan,
)
from ortops._graph.shapes import Shape
from ortops._graph.writer import Tensor, Writer
from ortops._ops.attribute import INT, Attribute
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.common.limits import MAX_PATHS
from ortops._ops.crf._grid import Grid
from ortops._ops.crf._inputs import (
    INPUTS,
    PAD_VALUE,
    TYPES,
    CheckedInputs,
    as_scores,
    check_inputs,
    overflowed,
)
from ortops._ops.operand import Operand
from ortops._ops.spec import BOOL, INT64, SCORE, Bounds, Op, Port, score_type


def _shapes(
    emission: Operand, transition: Operand, bounds: Bounds[Operand], n: int, pad_value: int
) -> Sequence[Shape | None]:
    if not 1 <= n <= MAX_PATHS:
        raise ValueError(f"n is {n}, but must be 1 to {MAX_PATHS}")
    sizes = check_inputs(emission, transition, bounds)
    return [sizes.per_step(n), (sizes.batch, n)]


def _only_first(n: int) -> list[float]:
    """The scores of the n best ways to do nothing."""
    return [0.0] + [-np.inf] * (n - 1)


# Below, state tag * n + rank is the path of that rank among those that end at that tag.


def _reference(
    emission: np.ndarray, transition: np.ndarray, bounds: Bounds[np.ndarray], n: int, pad_value: int
) -> Sequence[np.ndarray]:
    batch = CheckedInputs(emission, transition, bounds)
    only_first = np.array(_only_first(n), batch.dtype)
    paths = np.full((*emission.shape[:-1], n), pad_value, np.int64)
    scores = np.tile(only_first, (batch.size, 1))
    for number, steps, rows in batch:
        alphas = [((batch.start + rows[0])[:, None] + only_first).ravel()]
        pointers = []
        for row in rows[1:]:
            offers = alphas[-1] + batch.moves.T.repeat(n, axis=1)
            best = np.argsort(-offers, axis=1, kind="stable")[:, :n]
            alphas.append((np.take_along_axis(offers, best, axis=1) + row[:, None]).ravel())
            pointers.append(best.ravel())
        totals = alphas[-1] + batch.stop.repeat(n)
        if not np.max([*alphas, totals]) < np.inf:
            overflowed(number)

        states = [np.argsort(-totals, kind="stable")[:n]]
        scores[number] = totals[states[0]] + 0  # Turns -0 into 0.
        for pointer in reversed(pointers):
            states.append(pointer[states[-1]])
        states.reverse()
        paths[steps] = np.where(scores[number] > -np.inf, np.array(states) // n, pad_value)
    return paths, scores


def _portable(
    body: Body,
    emission: ir.Value,
    transition: ir.Value,
    bounds: Bounds[ir.Value],
    n: int,
    pad_value: int,
) -> Sequence[ir.Value]:
    g = body.g
    grid = Grid(body, score_type(body.dtype), emission, transition, bounds)
    scores = Kind(grid.real, 2)
    states = Kind(INT64, 2)
    tag_of_state = g.op("Div", arange(g, g.op("Mul", grid.tags, n)), n)
    into = g.op("Transpose", g.op("Gather", grid.moves, tag_of_state), perm=[1, 0])
    only_first = grid.number(_only_first(n))
    zero = grid.number(0)
    infinity = grid.number(np.inf)

    def best(g: Writer, offers: ir.Value) -> tuple[ir.Value, ir.Value]:
        values, indexes = g.op("TopK", offers, [n], axis=-1, outputs=2)
        return g.op("Flatten", values, axis=1), g.op("Flatten", indexes, axis=1)

    def sortable(g: Writer, alpha: ir.Value) -> ir.Value:
        # NaN must not reach TopK. The run fails later.
        return g.op("Where", g.op("Less", alpha, infinity), alpha, zero)

    def forward(g: Writer, arrival: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        alpha = g.op("Add", arrival, g.op("Gather", row, tag_of_state, axis=1))
        offers = g.op("Add", g.op("Unsqueeze", sortable(g, alpha), [1]), into)
        arrivals, pointers = best(g, offers)
        return arrivals, alpha, pointers

    start = grid.for_each_sequence(g.op("Add", column(g, grid.start), only_first))
    scanned = [(grid.emission, scores)]
    alphas, pointers = scan(
        g, forward, state=(start, scores), scanned=scanned, emitted=[scores, states]
    )
    grid.check_running_scores(alphas)
    stop = g.op("Gather", grid.stop, tag_of_state)
    totals, ends = best(g, g.op("Add", sortable(g, grid.last_step(alphas)), stop))

    def walk_back(
        g: Writer, following: ir.Value, pointer: ir.Value, stopping: ir.Value
    ) -> Sequence[ir.Value]:
        state = g.op("Where", stopping, ends, g.op("GatherElements", pointer, following, axis=1))
        return state, g.op("Div", state, n)

    scanned = [(pointers, states), (grid.is_last_or_later(), Kind(BOOL, 2))]
    (tags,) = scan(
        g, walk_back, state=(ends, states), scanned=scanned, emitted=[states], reverse=True
    )
    is_feasible = g.op("Greater", totals, grid.number(-np.inf))
    paths = grid.to_rows(g.op("Where", is_feasible, tags, pad_value), pad_value)
    return reshape(g, paths, grid.step_shape, n), grid.totals(totals, only_first)


OP = Op(
    name="CrfNBest",
    since_version=1,
    doc=__doc__,
    inputs=INPUTS,
    outputs=(Port("paths", INT64, "[B,T,n], or [N,n] if packed."), Port("scores", SCORE, "[B,n].")),
    attributes=(Attribute("n", INT, f"How many paths: 1 to {MAX_PATHS}."), PAD_VALUE),
    types=TYPES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def crf_n_best(
    g: Writer,
    emission: Tensor,
    transition: Tensor,
    n: int,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    allowed: Tensor | None = None,
    pad_value: int = 0,
) -> tuple[ir.Value, ir.Value]:
    """Returns `paths, scores`."""
    inputs = [*as_scores(g, emission, transition, allowed), lengths, offsets, mask]
    paths, scores = apply(g, OP, inputs, n=n, pad_value=pad_value)
    return paths, scores
