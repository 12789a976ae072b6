"""The best tag sequence under a linear-chain CRF, by Viterbi's algorithm. Paddle's `crf_decoding`.

Give at most one of `lengths`, `offsets` and `mask`. With none, every step counts, and a packed input is one sequence.
Under a mask the kept steps form the sequence, and each tag lands at its own position. What the other positions hold,
NaN included, has no effect.

Additions run in a fixed order, so every back end and processor gives the same bits: `a0 = start + x0`, then
`a_t[j] = max_i(a[i] + w[i,j]) + x_t[j]`, and stop last. The lowest index wins a tie. float16 is computed in float.

-inf forbids a tag or a move. NaN or +inf in `transition` or in a kept step is an error, and so is a sum that
overflows to +inf.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops import crf
from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.operand import Operand, Shape, show
from ortops._ops.portable_crf import Grid
from ortops._ops.spec import INT64, SCORE, Op, Port, score_type


def _shapes(*inputs: Any, pad_value: int) -> Sequence[Shape | None]:
    batch, steps, _ = crf.check_inputs(*inputs[:5])
    label: Operand | None = inputs[5]
    if steps is None:
        return [(None, None), (batch,)]
    if label and not (label.fits(steps) or label.fits((*steps, 1))):
        label.fail_shape(f"be {show(steps)} or {show((*steps, 1))}")
    return [(*steps, 1)[:2], (batch,)]


def _reference(emission: np.ndarray, *inputs: Any, pad_value: int) -> Sequence[np.ndarray]:
    batch, label = crf.Batch(emission, *inputs[:4]), inputs[4]
    path = np.full(emission.shape[:-1], pad_value if label is None else 0, np.int64)
    score = np.zeros(batch.size, batch.dtype)
    for number, steps, rows in batch:
        alphas = [batch.start + rows[0]]
        for row in rows[1:]:
            alphas.append((alphas[-1][:, None] + batch.moves).max(axis=0) + row)
        totals = alphas[-1] + batch.stop
        if not np.max([*alphas, totals]) < np.inf:
            crf.overflowed(number)
        tags = [totals.argmax()]
        for alpha in alphas[-2::-1]:
            tags.append((alpha + batch.moves[:, tags[-1]]).argmax())
        path[steps] = tags[::-1] if label is None else label.reshape(path.shape)[steps] == tags[::-1]
        score[number] = totals.max() + 0
    return path.reshape((*path.shape, 1)[:2]), score


def _portable(g: Body, *inputs: Any, pad_value: int) -> Sequence[ir.Value]:
    real, label = score_type(g.dtype), inputs[5]
    grid = Grid(g, real, *inputs[:5])
    # [to, from], then the stop scores as if they led to tag K.
    into = g.Concat(g.Transpose(grid.moves, perm=[1, 0]), g.part(grid.transition, 1, 2), axis=0)

    def forward(s: Body, arrival: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        alpha = s.Add(arrival, row)
        return s.reduce("Max", s.Add(s.column(alpha), grid.moves), 1), alpha

    def walk_back(s: Body, following: ir.Value, alpha: ir.Value, stopping_before: ir.Value) -> Sequence[ir.Value]:
        tag = s.ArgMax(s.Add(alpha, s.Gather(into, following)), axis=1, keepdims=0)
        return s.Max(tag, stopping_before), tag

    scores = (real, 2)
    (alphas,) = g.scan(forward, (grid.for_each_sequence(grid.start), scores), [(grid.emission, scores)], [scores])
    grid.check_running_scores(alphas)
    stopping_before, tag = g.Where(grid.live, 0, grid.tags), (INT64, 1)
    stop = g.Expand(grid.tags, g.flat(grid.width))
    (tags,) = g.scan(walk_back, (stop, tag), [(alphas, scores), (stopping_before, tag)], [tag], reverse=True)

    path = grid.to_rows(g.column(tags), pad_value if label is None else -1)
    if label is not None:
        rank = g.Size(grid.step_shape)
        shape, column = g.Shape(label), g.join(grid.step_shape, 1)
        expected = "label must be [B,T], [B,T,1], [N] or [N,1], like the path"
        g.refuse(g.outside(g.Size(shape), rank, g.Add(rank, 1)), expected)
        g.refuse(g.differs(g.Slice(g.join(g.checked(shape), 1), [0], g.Shape(column)), column), expected)
        label = g.column(g.flat(g.checked(label)))
        path = g.cast(g.And(g.Equal(path, label), g.Greater(path, -1)), INT64)
    best = g.reduce("Max", g.Add(grid.last_step(alphas), grid.stop), 1, keepdims=True)
    return g.reshape(path, g.part(g.join(grid.step_shape, 1), 0, 2)), g.flat(grid.totals(best, grid.number(0)))


OP = Op(
    name="CrfDecoding",
    doc=__doc__,
    inputs=(
        *crf.INPUTS,
        Port(
            "label",
            INT64,
            "[B,T], [B,T,1], [N] or [N,1]. With it, `path` is 1 where the tag equals the label and 0 elsewhere.",
            optional=True,
        ),
    ),
    outputs=(
        Port("path", INT64, "The tags: [B,T], or [N,1] if packed."),
        Port("score", SCORE, "[B]. The path's total: 0 if empty, -inf if no path is feasible.", optional=True),
    ),
    attributes=(crf.PAD_VALUE,),
    types=crf.TYPES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def crf_decoding(
    g: Builder,
    emission: Tensor,
    transition: Tensor,
    *,
    lengths: Tensor = None,
    offsets: Tensor = None,
    mask: Tensor = None,
    label: Tensor = None,
    allowed: Tensor = None,
    pad_value: int = 0,
) -> tuple[ir.Value, ir.Value]:
    """Returns `path, score`. `allowed`, which broadcasts to the emission, forbids a tag at a step where it is 0."""
    inputs = crf.build_inputs(g, emission, transition, lengths, offsets, mask, allowed)
    path, score = g._apply(OP, [*inputs, g._integers(label, "label")], pad_value=pad_value)
    return path, score
