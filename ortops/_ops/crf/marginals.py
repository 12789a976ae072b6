"""The probability of each tag at each step under a linear-chain CRF, by forward-backward.

The inputs are CrfDecoding's. A path's probability is `exp(score - log_partition)`. A sequence with
no feasible path has marginals 0 and a log partition of -inf; an empty one has a log partition of 0.

Back ends and processors agree to rounding, not bit for bit. A forbidden or unreachable tag gets
exactly 0, and so may one whose probability is below 1e-12 (1e-24 in double).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    cast,
    column,
    flat,
    reduce,
    reshape,
    scan,
)
from ortops._graph.shapes import Shape
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import Body
from ortops._ops.building import apply
from ortops._ops.crf._grid import Grid
from ortops._ops.crf._inputs import (
    INPUTS,
    TYPES,
    CheckedInputs,
    as_scores,
    check_inputs,
    overflowed,
)
from ortops._ops.operand import Operand
from ortops._ops.spec import BOOL, SCORE, Bounds, Op, Port, score_type


def _shapes(
    emission: Operand, transition: Operand, bounds: Bounds[Operand]
) -> Sequence[Shape | None]:
    sizes = check_inputs(emission, transition, bounds)
    return [sizes.per_step(sizes.tags), (sizes.batch,)]


def _reference(
    emission: np.ndarray, transition: np.ndarray, bounds: Bounds[np.ndarray]
) -> Sequence[np.ndarray]:
    batch = CheckedInputs(emission, transition, bounds)
    marginals = np.zeros(emission.shape)
    log_partition = np.zeros(batch.size, batch.dtype)
    for number, steps, rows in batch:
        rows = rows.astype(np.float64)
        alphas = [batch.start + rows[0]]
        for row in rows[1:]:
            alphas.append(np.logaddexp.reduce(alphas[-1][:, None] + batch.moves, axis=0) + row)
        betas = [batch.stop.astype(np.float64)]
        for row in reversed(rows[1:]):
            betas.append(np.logaddexp.reduce(batch.moves + (betas[-1] + row), axis=1))
        betas.reverse()

        total = np.logaddexp.reduce(alphas[-1] + batch.stop)
        log_partition[number] = total
        if not log_partition[number] < np.inf:
            overflowed(number)
        if total > -np.inf:
            marginals[steps] = np.exp(np.add(alphas, betas) - total)
    return marginals, log_partition


def _portable(
    body: Body, emission: ir.Value, transition: ir.Value, bounds: Bounds[ir.Value]
) -> Sequence[ir.Value]:
    g = body.g
    grid = Grid(body, ir.DataType.DOUBLE, emission, transition, bounds)
    scores = Kind(grid.real, 2)
    zero = grid.number(0)
    never = grid.number(-np.inf)

    def recentre(g: Writer, values: ir.Value, axis: int) -> tuple[ir.Value, ir.Value]:
        """Takes the largest value off each, and returns it too."""
        top = reduce(g, "Max", values, axis, keepdims=True)
        top = g.op("Where", g.op("Equal", top, never), zero, top)
        return g.op("Sub", values, top), top

    def exp(g: Writer, values: ir.Value) -> ir.Value:
        # Some runtimes give a tiny number for -inf.
        return g.op("Where", g.op("Equal", values, never), zero, g.op("Exp", values))

    def log_sum_exp(g: Writer, values: ir.Value, axis: int) -> ir.Value:
        below, top = recentre(g, values, axis)
        total = reduce(g, "Sum", exp(g, below), axis, keepdims=True)
        return g.op("Squeeze", g.op("Add", g.op("Log", total), top), [axis])

    def forward(g: Writer, arrival: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        alpha, shift = recentre(g, g.op("Add", arrival, row), 1)
        offers = g.op("Add", column(g, alpha), grid.moves)
        return log_sum_exp(g, offers, 1), alpha, shift

    def backward(
        g: Writer, onward: ir.Value, row: ir.Value, stopping: ir.Value
    ) -> Sequence[ir.Value]:
        beta = g.op("Where", stopping, grid.stop, onward)
        ahead, _ = recentre(g, g.op("Add", beta, row), 1)
        offers = g.op("Add", g.op("Unsqueeze", ahead, [1]), grid.moves)
        return log_sum_exp(g, offers, 2), beta

    start = grid.for_each_sequence(grid.start)
    scanned = [(grid.emission, scores)]
    alphas, shifts = scan(
        g, forward, state=(start, scores), scanned=scanned, emitted=[scores, scores]
    )
    grid.check_running_scores(alphas)

    stop = grid.for_each_sequence(grid.stop)
    scanned = [(grid.emission, scores), (grid.is_last_or_later(), Kind(BOOL, 2))]
    (betas,) = scan(
        g, backward, state=(stop, scores), scanned=scanned, emitted=[scores], reverse=True
    )

    log_odds, _ = recentre(g, g.op("Add", alphas, betas), 2)
    odds = exp(g, log_odds)
    # The odds add up to 1 or more, unless no path is feasible and they are all 0.
    divisor = g.op("Max", reduce(g, "Sum", odds, 2, keepdims=True), grid.number(1))
    marginals = grid.to_rows(g.op("Div", odds, divisor), zero)

    shift = reduce(g, "Sum", g.op("Where", column(g, grid.live), shifts, zero), 0)
    ending = log_sum_exp(g, g.op("Add", grid.last_step(alphas), grid.stop), 1)
    total = grid.totals(g.op("Add", shift, column(g, ending)), zero)

    result_type = score_type(body.dtype)
    log_partition = cast(g, flat(g, total), result_type)
    infinity = np.array(np.inf, result_type.numpy())
    body.refuse(g.op("Equal", log_partition, infinity), "scores must not add up to +inf")
    return reshape(g, cast(g, marginals, result_type), grid.step_shape, grid.tags), log_partition


OP = Op(
    name="CrfMarginals",
    since_version=1,
    doc=__doc__,
    inputs=INPUTS,
    outputs=(
        Port(
            "marginals",
            SCORE,
            "The emission's shape. Sums to 1 at each kept step, and is 0 elsewhere.",
        ),
        Port("log_partition", SCORE, "[B]. The log of the sum of `exp(score)` over all paths."),
    ),
    types=TYPES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def crf_marginals(
    g: Writer,
    emission: Tensor,
    transition: Tensor,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    allowed: Tensor | None = None,
) -> tuple[ir.Value, ir.Value]:
    """Returns `marginals, log_partition`."""
    inputs = [*as_scores(g, emission, transition, allowed), lengths, offsets, mask]
    marginals, log_partition = apply(g, OP, inputs)
    return marginals, log_partition
