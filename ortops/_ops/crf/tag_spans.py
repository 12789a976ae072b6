"""The entities that a path of tags marks, as rows of (sequence, begin, end, entity type), in order.

One rule serves every tagging scheme, and every ill-formed path as well. An inside or end tag
extends the span before it if the previous kept tag is a begin or inside tag of the same type. Any
other tag but an outside one starts a span. So no tagged step is lost. For the letters B, I, E and
S, seqeval's default mode reads tags the same way. It does not know L, U and M, so it reads BILOU
and BMES otherwise.

`begin` and `end` are the input's own positions within the sequence, `end` exclusive. Under a mask
with holes a span runs from its first kept step to just after its last, and so covers the holes
between them.

A path of rank 2 is padded unless `offsets` is given, so a packed [N,1] path needs `offsets` even
for one sequence.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph import idioms
from ortops._graph.idioms import (
    cast,
    column,
    differs,
    flat,
    join,
    part,
    where_true,
)
from ortops._graph.shapes import Shape, fits, show
from ortops._graph.writer import Tensor, Writer
from ortops._labels.reading import Labels, read_labels
from ortops._labels.schemes import Tagging, TagRole, parse_labels
from ortops._ops.attribute import INTS, Attribute
from ortops._ops.body import Body
from ortops._ops.building import as_input, as_integers, write_op
from ortops._ops.common.bounds import check_bounds, step_indexes
from ortops._ops.common.kept_steps import KeptSteps
from ortops._ops.common.limits import MAX_TAGS
from ortops._ops.operand import Operand
from ortops._ops.spec import BOUNDS, INT64, Bounds, Op, Port

_OPENS = (TagRole.BEGIN, TagRole.INSIDE)
_EXTENDS = (TagRole.INSIDE, TagRole.END)


def _shapes(
    path: Operand, bounds: Bounds[Operand], roles: Sequence[int], types: Sequence[int]
) -> Sequence[Shape | None]:
    if not 1 <= len(roles) <= MAX_TAGS:
        raise ValueError(f"roles has {len(roles)} entries, but must have 1 to {MAX_TAGS}")
    if len(types) != len(roles):
        raise ValueError(f"types has {len(types)} entries, but roles has {len(roles)}")
    for tag, role in enumerate(roles):
        if not TagRole.OUTSIDE <= role <= TagRole.SINGLE:
            raise ValueError(f"roles[{tag}] is {role}, but must be 0 to 4")
    steps = path.shape
    if steps is not None and len(steps) not in (1, 2):
        path.fail_shape("be [B,T], [N,1] or [N]")
    if steps is not None and bounds.offsets and fits(steps, (None, 1)):
        steps = steps[:1]
    check_bounds(path, steps, bounds)
    return [(None, 4)]


def _reference(
    path: np.ndarray, bounds: Bounds[np.ndarray], roles: Sequence[int], types: Sequence[int]
) -> Sequence[np.ndarray]:
    if bounds.offsets is not None:
        path = path.ravel()
    spans: list[list[int]] = []
    for number, steps in enumerate(step_indexes(path.shape, bounds)):
        origin = 0 if bounds.offsets is None else bounds.offsets[number]
        is_open = False
        for at, tag in zip(np.ravel(steps[-1]), path[steps], strict=True):
            if not 0 <= tag < len(roles):
                raise ValueError(
                    f"path{show([*steps[:-1], at])} is {tag}, but there are {len(roles)} tags"
                )
            position = at - origin
            if is_open and roles[tag] in _EXTENDS and types[tag] == spans[-1][3]:
                spans[-1][2] = position + 1
            elif roles[tag] != TagRole.OUTSIDE:
                spans.append([number, position, position + 1, types[tag]])
            is_open = roles[tag] in _OPENS
    return [np.array(spans, np.int64).reshape(-1, 4)]


def _portable(
    body: Body, path: ir.Value, bounds: Bounds[ir.Value], roles: Sequence[int], types: Sequence[int]
) -> Sequence[ir.Value]:
    g = body.g
    shape = body.shape(path, "path", 2 if bounds.are_for_padding else 1, 2)
    if bounds.offsets is not None:
        body.refuse(differs(g, part(g, shape, 1), 1), "path must be packed to go with offsets")
        shape = part(g, shape, 0, 1)
    kept = KeptSteps(body, shape, bounds)
    tags = g.op("Gather", flat(g, path), kept.row)
    body.refuse(idioms.outside(g, tags, 0, len(roles) - 1), "path must hold tags from 0 to K-1")
    tags = flat(g, body.checked(tags))

    def has_role(*wanted: TagRole) -> ir.Value:
        return g.op("Gather", [role in wanted for role in roles], tags)

    def previous(vector: ir.Value, before_first: int | bool) -> ir.Value:
        return part(g, join(g, before_first, vector), 0, -1)

    entity_type = g.op("Gather", list(types), tags)
    same_type = g.op("Equal", entity_type, previous(entity_type, 0))
    same_sequence = g.op("Equal", kept.sequence, previous(kept.sequence, 0))
    roles_connect = g.op("And", has_role(*_EXTENDS), previous(has_role(*_OPENS), False))
    extends = g.op("And", roles_connect, g.op("And", same_type, same_sequence))
    is_extended = part(g, join(g, extends, False), 1)

    is_outside = has_role(TagRole.OUTSIDE)
    first = where_true(g, g.op("Not", g.op("Or", is_outside, extends)))
    last = where_true(g, g.op("Not", g.op("Or", is_outside, is_extended)))
    fields = [
        g.op("Gather", kept.sequence, first),
        g.op("Gather", kept.position, first),
        g.op("Gather", g.op("Add", kept.position, 1), last),
        g.op("Gather", entity_type, first),
    ]
    return [g.op("Concat", *(column(g, field) for field in fields), axis=1)]


OP = Op(
    name="TagSpans",
    since_version=1,
    doc=__doc__,
    inputs=(
        Port(
            "path",
            INT64,
            "Tags from 0 to K-1 at the kept steps: padded [B,T], or packed [N,1] or [N].",
        ),
        *BOUNDS,
    ),
    outputs=(Port("spans", INT64, "[M,4]."),),
    attributes=(
        Attribute("roles", INTS, "For each tag: 0 outside, 1 begin, 2 inside, 3 end, 4 single."),
        Attribute(
            "types", INTS, "For each tag, its entity type's number. Not read for an outside tag."
        ),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def tag_spans(
    g: Writer,
    path: Tensor,
    labels: Labels,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    scheme: str | None = None,
    outside: Iterable[str] = (),
) -> ir.Value:
    """Returns `spans`. Their last column indexes `ortops.transitions.entity_types(labels)`."""
    tagging = parse_labels(read_labels(labels), scheme, outside)
    tags = as_integers(g, path, "path")
    is_column = tags.shape is not None and tags.shape[1:] == (1,)
    if is_column and not Bounds(lengths, offsets, mask).given:
        raise ValueError(
            "path has one column, so it may be packed or padded: give offsets or lengths"
        )
    pairs = zip(BOUNDS, (lengths, offsets, mask), strict=True)
    bounds = [as_input(g, port, tensor) for port, tensor in pairs]
    if tagging.continuations:
        return _spans_of_words(g, tags, Bounds(*bounds), tagging)
    (spans,) = write_op(g, OP, [tags, *bounds], roles=tagging.roles, types=tagging.types)
    return spans


def _spans_of_words(
    g: Writer, path: ir.Value, bounds: Bounds[ir.Value], tagging: Tagging
) -> ir.Value:
    """The op has no role for X.

    So one node joins each tag to its Xs, and another reads those words.
    """
    tags = len(tagging.labels)
    inputs = [path, bounds.lengths, bounds.offsets, bounds.mask]
    (words,) = write_op(g, OP, inputs, roles=tagging.word_roles, types=[0] * tags)
    sequence, begin, end = (g.op("Gather", words, field, axis=1) for field in range(3))
    if bounds.offsets is None:
        origin = g.op("Mul", sequence, g.op("Gather", g.op("Shape", path), -1))
    else:
        origin = g.op("Gather", bounds.offsets, sequence)
    word_tags = g.op("Gather", flat(g, path), g.op("Add", origin, begin))

    # The words of all sequences are read as one. A sequence's first has its tag raised by K.
    opens = differs(g, sequence, part(g, join(g, -1, sequence), 0, -1))
    word_tags = flat(g, g.op("Add", word_tags, g.op("Mul", cast(g, opens, INT64), tags)))
    roles = tagging.roles + tagging.opening_roles
    (spans,) = write_op(g, OP, [word_tags], roles=roles, types=tagging.types * 2)
    first, past_last, entity_type = (g.op("Gather", spans, field, axis=1) for field in (1, 2, 3))
    fields = [
        g.op("Gather", sequence, first),
        g.op("Gather", begin, first),
        g.op("Gather", end, g.op("Sub", past_last, 1)),
        entity_type,
    ]
    return g.op("Concat", *(column(g, field) for field in fields), axis=1)
