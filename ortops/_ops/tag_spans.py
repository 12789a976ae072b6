"""The entities that a path of tags marks, as rows of (sequence, begin, end, entity type), in order.

One rule serves every tagging scheme, and every ill-formed path as well. An inside or end tag extends the span before
it if the previous kept tag is a begin or inside tag of the same type. Any other tag but an outside one starts a span.
So no tagged step is lost. conlleval and seqeval's default mode read tags the same way.

`begin` and `end` are the input's own positions within the sequence, `end` exclusive. Under a mask with holes a span
runs from its first kept step to just after its last, and so covers the holes between them.

A path of rank 2 is padded unless `offsets` is given, so a packed [N,1] path needs `offsets` even for one sequence.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._labels import Labels, read_labels
from ortops._ops.body import Body
from ortops._ops.builder import Builder, Tensor
from ortops._ops.limits import MAX_TAGS
from ortops._ops.operand import Operand, Shape, show
from ortops._ops.portable_sequences import KeptSteps
from ortops._ops.sequences import BOUNDS, check_bounds, kept_steps
from ortops._ops.spec import INT64, Attribute, Op, Port
from ortops._schemes import Role, parse_labels

_OPENS, _EXTENDS = (Role.BEGIN, Role.INSIDE), (Role.INSIDE, Role.END)


def _shapes(path: Operand, *bounds: Any, roles: Sequence[int], types: Sequence[int]) -> Sequence[Shape | None]:
    if not 1 <= len(roles) <= MAX_TAGS:
        raise ValueError(f"roles has {len(roles)} entries, but must have 1 to {MAX_TAGS}")
    if len(types) != len(roles):
        raise ValueError(f"types has {len(types)} entries, but roles has {len(roles)}")
    for tag, role in enumerate(roles):
        if not Role.OUTSIDE <= role <= Role.SINGLE:
            raise ValueError(f"roles[{tag}] is {role}, but must be 0 to 4")
    steps = path.shape
    if steps is not None and len(steps) not in (1, 2):
        path.fail_shape("be [B,T], [N,1] or [N]")
    check_bounds(path, steps[:1] if steps and bounds[1] and path.fits((None, 1)) else steps, *bounds)
    return [(None, 4)]


def _reference(path: np.ndarray, *bounds: Any, roles: Sequence[int], types: Sequence[int]) -> Sequence[np.ndarray]:
    path = path if bounds[1] is None else path.ravel()
    spans: list[list[int]] = []
    for number, steps in enumerate(kept_steps(path.shape, *bounds)):
        is_open = False
        for at, tag in zip(np.ravel(steps[-1]), path[steps], strict=True):
            if not 0 <= tag < len(roles):
                raise ValueError(f"path{show([*steps[:-1], at])} is {tag}, but there are {len(roles)} tags")
            position = at if bounds[1] is None else at - bounds[1][number]
            if is_open and roles[tag] in _EXTENDS and types[tag] == spans[-1][3]:
                spans[-1][2] = position + 1
            elif roles[tag] != Role.OUTSIDE:
                spans.append([number, position, position + 1, types[tag]])
            is_open = roles[tag] in _OPENS
    return [np.array(spans, np.int64).reshape(-1, 4)]


def _portable(g: Body, path: ir.Value, *bounds: Any, roles: Sequence[int], types: Sequence[int]) -> Sequence[ir.Value]:
    lengths, offsets, mask = bounds
    shape = g.dims(path, "path", 1 if lengths is None and mask is None else 2, 2)
    if offsets is not None:
        g.refuse(g.differs(g.part(shape, 1), 1), "path must be packed to go with offsets")
        shape = g.part(shape, 0, 1)
    kept = KeptSteps(g, shape, *bounds)
    tags = g.Gather(g.flat(path), kept.row)
    g.refuse(g.outside(tags, 0, len(roles) - 1), "path must hold tags from 0 to K-1")
    tags = g.flat(g.checked(tags))

    def has_role(*wanted: Role) -> ir.Value:
        return g.Gather([role in wanted for role in roles], tags)

    def previous(vector: ir.Value, first: Any) -> ir.Value:
        return g.part(g.join(first, vector), 0, -1)

    kind = g.Gather(list(types), tags)
    adjoins = g.And(g.Equal(kind, previous(kind, 0)), g.Equal(kept.sequence, previous(kept.sequence, 0)))
    extends = g.And(g.And(has_role(*_EXTENDS), previous(has_role(*_OPENS), False)), adjoins)
    outside = has_role(Role.OUTSIDE)
    first = g.where_true(g.Not(g.Or(outside, extends)))
    last = g.where_true(g.Not(g.Or(outside, g.part(g.join(extends, False), 1))))
    columns = [(kept.sequence, first), (kept.position, first), (g.Add(kept.position, 1), last), (kind, first)]
    return [g.Concat(*(g.column(g.Gather(vector, at)) for vector, at in columns), axis=1)]


OP = Op(
    name="TagSpans",
    doc=__doc__,
    inputs=(
        Port("path", INT64, "Tags from 0 to K-1 at the kept steps: padded [B,T], or packed [N,1] or [N]."),
        *BOUNDS,
    ),
    outputs=(Port("spans", INT64, "[M,4]."),),
    attributes=(
        Attribute("roles", "For each tag: 0 outside, 1 begin, 2 inside, 3 end, 4 single.", is_list=True),
        Attribute("types", "For each tag, its entity type's number. Not read for an outside tag.", is_list=True),
    ),
    shape_rule=_shapes,
    reference=_reference,
    portable=_portable,
)


def tag_spans(
    g: Builder,
    path: Tensor,
    labels: Labels,
    *,
    lengths: Tensor = None,
    offsets: Tensor = None,
    mask: Tensor = None,
    scheme: str | None = None,
) -> ir.Value:
    """Returns `spans`. Their last column indexes `ortops.transitions.entity_types(labels)`."""
    tagging, tags = parse_labels(read_labels(labels), scheme), g._integers(path, "path")
    unbounded = lengths is None and offsets is None and mask is None
    if unbounded and tags is not None and tags.shape is not None and tags.shape[1:] == (1,):
        raise ValueError("path has one column, so it may be packed or padded: give offsets or lengths")
    inputs = [tags, *g._bounds(lengths, offsets, mask)]
    return g._apply(OP, inputs, roles=tagging.roles, types=tagging.types)[0]
