"""The best tag sequence under a linear-chain CRF, by Viterbi's algorithm. Paddle's `crf_decoding`.

Give at most one of `lengths`, `offsets` and `mask`. With none, every step counts, and a packed
input is one sequence. Under a mask the kept steps form the sequence, and each tag lands at its own
position. What the other positions hold, NaN included, has no effect.

Additions run in a fixed order, so every back end and processor gives the same bits: `a0 = start +
x0`, then `a_t[j] = max_i(a[i] + w[i,j]) + x_t[j]`, and stop last. The lowest index wins a tie.
float16 is computed in float.

-inf forbids a tag or a move. NaN or +inf in `transition` or in a kept step is an error, and so is a
sum that overflows to +inf.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    Kind,
    cast,
    column,
    differs,
    flat,
    join,
    outside,
    part,
    reduce,
    reshape,
    scan,
)
from ortops._graph.shapes import Shape, fits, show
from ortops._graph.writer import Tensor, Writer
from ortops._ops.body import Body
from ortops._ops.building import apply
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
from ortops._ops.spec import INT64, SCORE, Bounds, Op, Port, score_type


def _shapes(
    emission: Operand,
    transition: Operand,
    bounds: Bounds[Operand],
    label: Operand | None,
    pad_value: int,
) -> Sequence[Shape | None]:
    batch, steps, _ = check_inputs(emission, transition, bounds)
    if steps is None:
        return [(None, None), (batch,)]
    as_column = (*steps, 1)
    if label and not fits(label.shape, steps) and not fits(label.shape, as_column):
        label.fail_shape(f"be {show(steps)} or {show(as_column)}")
    path = steps if len(steps) == 2 else as_column
    return [path, (batch,)]


def _reference(
    emission: np.ndarray,
    transition: np.ndarray,
    bounds: Bounds[np.ndarray],
    label: np.ndarray | None,
    pad_value: int,
) -> Sequence[np.ndarray]:
    batch = CheckedInputs(emission, transition, bounds)
    path = np.full(emission.shape[:-1], pad_value if label is None else 0, np.int64)
    score = np.zeros(batch.size, batch.dtype)
    for number, steps, rows in batch:
        alphas = [batch.start + rows[0]]
        for row in rows[1:]:
            alphas.append((alphas[-1][:, None] + batch.moves).max(axis=0) + row)
        totals = alphas[-1] + batch.stop
        if not np.max([*alphas, totals]) < np.inf:
            overflowed(number)
        score[number] = totals.max() + 0  # Turns -0 into 0.

        tags = [totals.argmax()]
        for alpha in reversed(alphas[:-1]):
            tags.append((alpha + batch.moves[:, tags[-1]]).argmax())
        tags.reverse()
        if label is None:
            path[steps] = tags
        else:
            path[steps] = label.reshape(path.shape)[steps] == tags
    return (path if path.ndim == 2 else path[:, None]), score


def _portable(
    body: Body,
    emission: ir.Value,
    transition: ir.Value,
    bounds: Bounds[ir.Value],
    label: ir.Value | None,
    pad_value: int,
) -> Sequence[ir.Value]:
    g = body.g
    grid = Grid(body, score_type(body.dtype), emission, transition, bounds)
    scores = Kind(grid.real, 2)
    tag = Kind(INT64, 1)
    # [to, from], then the stop scores as if they led to tag K.
    into = g.op(
        "Concat", g.op("Transpose", grid.moves, perm=[1, 0]), part(g, grid.transition, 1, 2), axis=0
    )

    def forward(g: Writer, arrival: ir.Value, row: ir.Value) -> Sequence[ir.Value]:
        alpha = g.op("Add", arrival, row)
        offers = g.op("Add", column(g, alpha), grid.moves)
        return reduce(g, "Max", offers, 1), alpha

    def walk_back(
        g: Writer, following: ir.Value, alpha: ir.Value, floor: ir.Value
    ) -> Sequence[ir.Value]:
        offers = g.op("Add", alpha, g.op("Gather", into, following))
        best = g.op("ArgMax", offers, axis=1, keepdims=0)
        return g.op("Max", best, floor), best

    start = grid.for_each_sequence(grid.start)
    (alphas,) = scan(
        g, forward, state=(start, scores), scanned=[(grid.emission, scores)], emitted=[scores]
    )
    grid.check_running_scores(alphas)

    # Past its end a sequence is held at tag K, so that its last real step is scored for stopping.
    floors = g.op("Where", grid.live, 0, grid.tags)
    stop = g.op("Expand", grid.tags, flat(g, grid.width))
    scanned = [(alphas, scores), (floors, tag)]
    (tags,) = scan(g, walk_back, state=(stop, tag), scanned=scanned, emitted=[tag], reverse=True)

    if label is None:
        path = grid.to_rows(column(g, tags), pad_value)
    else:
        path = _matches(body, grid.to_rows(column(g, tags), -1), label, grid.step_shape)
    path_shape = part(g, join(g, grid.step_shape, 1), 0, 2)
    best = reduce(g, "Max", g.op("Add", grid.last_step(alphas), grid.stop), 1, keepdims=True)
    return reshape(g, path, path_shape), flat(g, grid.totals(best, grid.number(0)))


def _matches(body: Body, path: ir.Value, label: ir.Value, step_shape: ir.Value) -> ir.Value:
    """1 where the path, a column with -1 in the padding, equals the label."""
    g = body.g
    expected = "label must be [B,T], [B,T,1], [N] or [N,1], like the path"
    rank = g.op("Size", step_shape)
    shape = g.op("Shape", label)
    body.refuse(outside(g, g.op("Size", shape), rank, g.op("Add", rank, 1)), expected)
    as_column = join(g, step_shape, 1)
    given_as_column = g.op("Slice", join(g, body.checked(shape), 1), [0], g.op("Shape", as_column))
    body.refuse(differs(g, given_as_column, as_column), expected)

    is_equal = g.op("Equal", path, column(g, flat(g, body.checked(label))))
    return cast(g, g.op("And", is_equal, g.op("Greater", path, -1)), INT64)


OP = Op(
    name="CrfDecoding",
    since_version=1,
    doc=__doc__,
    inputs=(
        *INPUTS,
        Port(
            "label",
            INT64,
            "[B,T], [B,T,1], [N] or [N,1]. "
            "With it, `path` is 1 where the tag equals the label and 0 elsewhere.",
            optional=True,
        ),
    ),
    outputs=(
        Port("path", INT64, "The tags: [B,T], or [N,1] if packed."),
        Port(
            "score",
            SCORE,
            "[B]. The path's total: 0 if empty, -inf if no path is feasible.",
            optional=True,
        ),
    ),
    attributes=(PAD_VALUE,),
    types=TYPES,
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def crf_decoding(
    g: Writer,
    emission: Tensor,
    transition: Tensor,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    label: Tensor | None = None,
    allowed: Tensor | None = None,
    pad_value: int = 0,
) -> tuple[ir.Value, ir.Value]:
    """Returns `path, score`.

    `allowed`, which broadcasts to the emission, forbids a tag at a step where it is 0.
    """
    inputs = [*as_scores(g, emission, transition, allowed), lengths, offsets, mask, label]
    path, score = apply(g, OP, inputs, pad_value=pad_value)
    return path, score
