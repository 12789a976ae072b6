"""The `n` best tag sequences under a linear-chain CRF, exactly, distinct and best first.

The inputs and the order of additions are CrfDecoding's, and the first path is CrfDecoding's wherever one is feasible.
A missing path has score -inf and holds `pad_value`. An empty sequence has one path, with score 0.

Of two paths with equal scores, the one with the lower tag at the last step where they differ comes first. If it was
only rounding after that step that made their scores equal, the one that was ahead stays ahead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops import crf
from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.limits import MAX_PATHS
from ortops._ops.operand import Shape
from ortops._ops.portable_crf import Grid
from ortops._ops.spec import BOOL, INT64, SCORE, Attribute, Op, Port, score_type


def _shapes(*inputs: Any, n: int, pad_value: int) -> Sequence[Shape | None]:
    if not 1 <= n <= MAX_PATHS:
        raise ValueError(f"n is {n}, but must be 1 to {MAX_PATHS}")
    batch, steps, _ = crf.check_inputs(*inputs)
    return [steps and (*steps, n), (batch, n)]


def _only_first(n: int) -> list[float]:
    return [0.0] + [-np.inf] * (n - 1)


# Below, state tag * n + rank is the path of that rank among those that end at that tag.


def _reference(emission: np.ndarray, *inputs: Any, n: int, pad_value: int) -> Sequence[np.ndarray]:
    batch = crf.Batch(emission, *inputs)
    paths = np.full((*emission.shape[:-1], n), pad_value, np.int64)
    scores = np.tile(np.array(_only_first(n), batch.dtype), (batch.size, 1))
    for number, steps, rows in batch:
        alphas, pointers = [((batch.start + rows[0])[:, None] + scores[number]).ravel()], []
        for row in rows[1:]:
            offers = alphas[-1] + batch.moves.T.repeat(n, axis=1)
            pointers.append(np.argsort(-offers, axis=1, kind="stable")[:, :n])
            alphas.append((np.take_along_axis(offers, pointers[-1], axis=1) + row[:, None]).ravel())
        totals = alphas[-1] + batch.stop.repeat(n)
        if not np.max([*alphas, totals]) < np.inf:
            crf.overflowed(number)
        states = [np.argsort(-totals, kind="stable")[:n]]
        for pointer in pointers[::-1]:
            states.append(pointer.ravel()[states[-1]])
        scores[number] = totals[states[0]] + 0
        paths[steps] = np.where(scores[number] > -np.inf, np.array(states[::-1]) // n, pad_value)
    return paths, scores


def _portable(g: Body, *inputs: Any, n: int, pad_value: int) -> Sequence[ir.Value]:
    grid = Grid(g, score_type(g.dtype), *inputs)
    tag_of = g.Div(g.arange(g.Mul(grid.tags, n)), n)
    into = g.Transpose(g.Gather(grid.moves, tag_of), perm=[1, 0])
    only_first, zero, infinity = grid.number(_only_first(n)), grid.number(0), grid.number(np.inf)

    def best(s: Body, offers: ir.Value) -> Sequence[ir.Value]:
        return [s.Flatten(x, axis=1) for x in s.node("TopK", [offers, [n]], {"axis": -1}, outputs=2)]

    def sortable(s: Body, alpha: ir.Value) -> ir.Value:
        return s.Where(s.Less(alpha, infinity), alpha, zero)  # The run fails later; NaN must not reach TopK.

    def forward(s: Body, arrival: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        alpha = s.Add(arrival, s.Gather(row, tag_of, axis=1))
        offers, pointers = best(s, s.Add(s.Unsqueeze(sortable(s, alpha), [1]), into))
        return offers, alpha, pointers

    scores, states = (grid.real, 2), (INT64, 2)
    start = grid.for_each_sequence(g.Add(g.column(grid.start), only_first))
    alphas, pointers = g.scan(forward, (start, scores), [(grid.emission, scores)], [scores, states])
    grid.check_running_scores(alphas)
    totals, ends = best(g, g.Add(sortable(g, grid.last_step(alphas)), g.Gather(grid.stop, tag_of)))

    def walk_back(s: Body, following: ir.Value, pointer: ir.Value, stopping: ir.Value) -> Sequence[ir.Value]:
        state = s.Where(stopping, ends, s.GatherElements(pointer, following, axis=1))
        return state, s.Div(state, n)

    scanned = [(pointers, states), (grid.is_last_or_later(), (BOOL, 2))]
    (tags,) = g.scan(walk_back, (ends, states), scanned, [states], reverse=True)
    tags = g.Where(g.Greater(totals, grid.number(-np.inf)), tags, pad_value)
    return g.reshape(grid.to_rows(tags, pad_value), grid.step_shape, n), grid.totals(totals, only_first)


OP = Op(
    name="CrfNBest",
    doc=__doc__,
    inputs=crf.INPUTS,
    outputs=(Port("paths", INT64, "[B,T,n], or [N,n] if packed."), Port("scores", SCORE, "[B,n].")),
    attributes=(Attribute("n", f"How many paths: 1 to {MAX_PATHS}."), crf.PAD_VALUE),
    types=crf.TYPES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def crf_n_best(
    g: Builder,
    emission: Tensor,
    transition: Tensor,
    n: int,
    *,
    lengths: Tensor = None,
    offsets: Tensor = None,
    mask: Tensor = None,
    allowed: Tensor = None,
    pad_value: int = 0,
) -> tuple[ir.Value, ir.Value]:
    """Returns `paths, scores`."""
    inputs = crf.build_inputs(g, emission, transition, lengths, offsets, mask, allowed)
    paths, scores = g._apply(OP, inputs, n=n, pad_value=pad_value)
    return paths, scores
