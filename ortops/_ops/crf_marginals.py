"""The probability of each tag at each step under a linear-chain CRF, by the forward-backward algorithm.

The inputs are CrfDecoding's. A path's probability is `exp(score - log_partition)`. A sequence with no feasible path
has marginals 0 and a log partition of -inf; an empty one has a log partition of 0.

Back ends and processors agree to rounding, not bit for bit. A forbidden or unreachable tag gets exactly 0, and so may
one whose probability is below 1e-12 (1e-24 in double).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops import crf
from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.operand import Shape
from ortops._ops.portable_crf import Grid
from ortops._ops.spec import BOOL, SCORE, Op, Port, score_type


def _shapes(*inputs: Any) -> Sequence[Shape | None]:
    batch, steps, tags = crf.check_inputs(*inputs)
    return [steps and (*steps, tags), (batch,)]


def _reference(emission: np.ndarray, *inputs: Any) -> Sequence[np.ndarray]:
    batch = crf.Batch(emission, *inputs)
    marginals, log_partition = np.zeros(emission.shape), np.zeros(batch.size, batch.dtype)
    for number, steps, rows in batch:
        rows = rows.astype(np.float64)
        alphas, betas = [batch.start + rows[0]], [batch.stop.astype(np.float64)]
        for ahead, behind in zip(rows[1:], rows[:0:-1], strict=True):
            alphas.append(np.logaddexp.reduce(alphas[-1][:, None] + batch.moves, axis=0) + ahead)
            betas.append(np.logaddexp.reduce(batch.moves + (betas[-1] + behind), axis=1))
        log_partition[number] = total = np.logaddexp.reduce(alphas[-1] + batch.stop)
        if not log_partition[number] < np.inf:
            crf.overflowed(number)
        if total > -np.inf:
            marginals[steps] = np.exp(np.add(alphas, betas[::-1]) - total)
    return marginals, log_partition


def _portable(g: Body, *inputs: Any) -> Sequence[ir.Value]:
    grid = Grid(g, ir.DataType.DOUBLE, *inputs)
    zero, scores = grid.number(0), (grid.real, 2)
    never = grid.number(-np.inf)

    def recentre(s: Body, values: ir.Value, axis: int) -> tuple[ir.Value, ir.Value]:
        top = s.reduce("Max", values, axis, keepdims=True)
        top = s.Where(s.Equal(top, never), zero, top)
        return s.Sub(values, top), top

    def exp(s: Body, values: ir.Value) -> ir.Value:
        return s.Where(s.Equal(values, never), zero, s.Exp(values))  # Some runtimes give a tiny number for -inf.

    def log_sum_exp(s: Body, values: ir.Value, axis: int) -> ir.Value:
        below, top = recentre(s, values, axis)
        return s.Squeeze(s.Add(s.Log(s.reduce("Sum", exp(s, below), axis, keepdims=True)), top), [axis])

    def forward(s: Body, arrival: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        alpha, shift = recentre(s, s.Add(arrival, row), 1)
        return log_sum_exp(s, s.Add(s.column(alpha), grid.moves), 1), alpha, shift

    def backward(s: Body, onward: ir.Value, row: ir.Value, stopping: ir.Value) -> Sequence[ir.Value]:
        beta = s.Where(stopping, grid.stop, onward)
        ahead, _ = recentre(s, s.Add(beta, row), 1)
        return log_sum_exp(s, s.Add(s.Unsqueeze(ahead, [1]), grid.moves), 2), beta

    start, stop = grid.for_each_sequence(grid.start), grid.for_each_sequence(grid.stop)
    alphas, shifts = g.scan(forward, (start, scores), [(grid.emission, scores)], [scores, scores])
    grid.check_running_scores(alphas)
    scanned = [(grid.emission, scores), (grid.is_last_or_later(), (BOOL, 2))]
    (betas,) = g.scan(backward, (stop, scores), scanned, [scores], reverse=True)

    odds = exp(g, recentre(g, g.Add(alphas, betas), 2)[0])
    marginals = g.Div(odds, g.Max(g.reduce("Sum", odds, 2, keepdims=True), grid.number(1)))
    shift = g.reduce("Sum", g.Where(g.column(grid.live), shifts, zero), 0)
    total = grid.totals(g.Add(shift, g.column(log_sum_exp(g, g.Add(grid.last_step(alphas), grid.stop), 1))), zero)
    real = score_type(g.dtype)
    total = g.cast(g.flat(total), real)
    g.refuse(g.Equal(total, np.array(np.inf, real.numpy())), "scores must not add up to +inf")
    return g.reshape(g.cast(grid.to_rows(marginals, zero), real), grid.step_shape, grid.tags), total


OP = Op(
    name="CrfMarginals",
    doc=__doc__,
    inputs=crf.INPUTS,
    outputs=(
        Port("marginals", SCORE, "The emission's shape. Sums to 1 at each kept step, and is 0 elsewhere."),
        Port("log_partition", SCORE, "[B]. The log of the sum of `exp(score)` over all paths."),
    ),
    types=crf.TYPES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def crf_marginals(
    g: Builder,
    emission: Tensor,
    transition: Tensor,
    *,
    lengths: Tensor = None,
    offsets: Tensor = None,
    mask: Tensor = None,
    allowed: Tensor = None,
) -> tuple[ir.Value, ir.Value]:
    """Returns `marginals, log_partition`."""
    marginals, log_partition = g._apply(OP, crf.build_inputs(g, emission, transition, lengths, offsets, mask, allowed))
    return marginals, log_partition
