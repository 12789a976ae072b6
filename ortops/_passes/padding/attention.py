"""The plan for attention that is spelt out in nodes. It belongs to the last matrix product."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from ortops._graph.walk import named
from ortops._graph.writer import Tensor
from ortops._passes.padding import ops
from ortops._passes.padding.grid import REAL
from ortops._passes.padding.kernel_call import ATTENTION, attend, terms_of
from ortops._passes.padding.layout import Layout, fixed_size, is_fixed
from ortops._passes.padding.ops import given, made_by, op_of
from ortops._passes.padding.plan import Facts, NoPlanError, Packing, Plan, Rule
from ortops._passes.padding.scores import (
    ABSORBS,
    Relative,
    Scores,
    Tracer,
    heads_of,
    is_rounding,
    scaling,
    times,
)
from ortops._passes.padding.sizes import B, T, parts, product


@dataclasses.dataclass
class _Softmax:
    scores: ir.Value
    nodes: list[ir.Node]  # From there to the weights.
    sink: ir.Value | None = None
    zeroed: ir.Value | None = None  # Flags at which the weights are set to 0 afterwards.


def _softmax_behind(weights: ir.Value, facts: Facts) -> _Softmax | None:
    shapes = facts.shapes
    nodes: list[ir.Node] = []
    zeroed = cut = None
    while (node := weights.producer()) and op_of(node) != "Softmax":
        nodes.insert(0, node)
        weights = given(node)[0]
        if op_of(node) == "Where" and shapes.number(node.inputs[1]) == 0:
            condition, _, weights = given(node)
            # The NaN is that of a query with no keys, whose context the kernel makes 0 too.
            if (test := made_by(condition, "IsNaN")) and test.inputs[0] is weights:
                nodes.insert(0, test)
            elif zeroed is None:
                zeroed = condition
            else:
                return None
        elif op_of(node) == "Slice" and cut is None:
            cut = node
        elif op_of(node) not in (*ops.RESHAPES, "Cast") and not is_rounding(node, facts):
            return None
    last = [len(shapes(weights) or ()) - 1]
    if node is None or shapes.axes(node) != last:
        return None
    found = _Softmax(given(node)[0], [node, *nodes], zeroed=zeroed)

    shift = made_by(found.scores, "Sub")
    top = shift and made_by(shift.inputs[1], "ReduceMax")
    keeps_axis = top is not None and top.attributes.get_int("keepdims", 1) == 1
    if (
        shift
        and top
        and keeps_axis
        and shapes.axes(top) == last
        and top.inputs[0] is shift.inputs[0]
    ):
        found.scores = given(shift)[0]
        found.nodes[:0] = [top, shift]
    return found if cut is None else _with_sink(found, cut, facts)


def _with_sink(found: _Softmax, cut: ir.Node, facts: Facts) -> _Softmax | None:
    """A last column that is joined to the scores, and cut from the weights."""
    shapes = facts.shapes
    join = made_by(found.scores, "Concat")
    last = [len(shapes(found.scores) or ()) - 1]
    if not join or len(join.inputs) != 2 or not shapes.axes(join) == shapes.axes(cut) == last:
        return None
    bounds = [shapes.listed(value) for value in (*cut.inputs[1:3], *cut.inputs[4:])]
    scores, sink = given(join)
    if bounds not in ([[0], [-1]], [[0], [-1], [1]]) or (shapes(sink) or ())[-1:] != (1,):
        return None
    while repeat := made_by(sink, "Expand"):
        sink = given(repeat)[0]
    heads = (shapes(scores) or ())[1:-2]
    if not facts.is_side(sink) or shapes(sink) not in ((*heads, 1, 1), (1, *heads, 1, 1)):
        return None
    return _Softmax(scores, [join, *found.nodes], sink, found.zeroed)


class _Matrix(NamedTuple):
    value: ir.Value
    heads: int
    size: int
    factor: Tensor = 1.0


def _unscaled(matrix: _Matrix, facts: Facts) -> _Matrix:
    value = facts.behind_views(matrix.value)
    while (scaled := scaling(value.producer(), facts)) and facts.plan_of(value):
        matrix = matrix._replace(factor=times(facts.g, matrix.factor, scaled[1]))
        value = facts.behind_views(scaled[0])
    return matrix._replace(value=value)


def _ungrouped(matrix: _Matrix, facts: Facts) -> _Matrix:
    """Before each head was repeated for its group."""
    value = facts.behind_views(matrix.value)
    repeat = made_by(value, "Expand")
    after = facts.layout(value)
    if not repeat or not after or not facts.plan_of(value):
        return matrix
    before = after.of_operand(facts.shapes(repeat.inputs[0]))
    assert before is not None
    grown = [at for at, axis in enumerate(after.axes) if axis != before.axes[at]]
    inner = Layout(after.axes[grown[0] + 1 :])
    if len(grown) > 1 or inner.width != matrix.size:
        return matrix
    return matrix._replace(value=given(repeat)[0], heads=before.width // matrix.size)


def _attention(node: ir.Node, facts: Facts) -> Plan | None:
    g = facts.g
    weights, values = given(node)
    layout = facts.layout(values)
    softmax = None if facts.is_side(weights) else _softmax_behind(weights, facts)
    shape = facts.shapes(weights) or ()
    if not softmax or not layout or shape[-2:-1] != (T,) or not is_fixed(layout.axes[-1]):
        return None
    heads, _ = parts(product(shape[:-2]))
    leading = Layout(((B, heads),)).reshaped(shape[:-2])
    value_heads = heads_of(layout, leading, -2)
    if not leading or not value_heads:
        return None
    tracer = Tracer(facts, leading.factors)
    moved = [each.outputs[0] for each in softmax.nodes if op_of(each) in ops.RESHAPES]
    if not all(map(tracer.is_of_pairs, moved)):
        return None
    scores = tracer.trace(softmax.scores)
    terms = terms_of(scores, facts)
    result = Layout((*leading.axes, (T,), layout.axes[-1]))

    nodes = [*tracer.nodes, *softmax.nodes, node]
    obstacle = scores.obstacle or next(filter(_is_not_float, nodes), None)
    if softmax.zeroed is not None:
        hiding = made_by(softmax.scores, "Where")
        fill = hiding and facts.shapes.number(hiding.inputs[1])
        if not (hiding and hiding.inputs[0] is softmax.zeroed and fill and fill < ABSORBS):
            return None
        assert scores.shows is not None
        scores = scores.where(g, scores.shows, -math.inf)
    matrices = None if obstacle else _matrices(scores, facts)
    if matrices is None:
        why = f"the kernel cannot do its attention's {named([obstacle or nodes[0]])}"
        if values.dtype != REAL:
            why = "the kernel takes only float"
        if facts.as_if_alone:
            raise NoPlanError(why)
        plan = facts.padded_around(nodes, [*tracer.sources, values], result, why)
        return dataclasses.replace(plan, terms=terms)

    query, key = (_unscaled(matrix, facts) for matrix in matrices)
    value = _Matrix(values, value_heads, fixed_size(layout.axes[-1]))
    if _ungrouped(key, facts).heads == _ungrouped(value, facts).heads:
        key, value = _ungrouped(key, facts), _ungrouped(value, facts)
    if query.heads != heads or key.heads != value.heads:
        return None
    scale = times(g, query.factor, key.factor)
    sink = softmax.sink and g.reshaped(softmax.sink, (heads,))

    def write(packing: Packing) -> Sequence[ir.Value]:
        rows = [packing.rows(x.value, [x.heads * x.size]) for x in (query, key, value)]
        return [attend(packing, rows, scores, (heads, key.heads), scale, sink)]

    tables = [part.table for part in scores.parts if isinstance(part, Relative)]
    sources = [query.value, key.value, value.value, *tables]
    return Plan(sources, [result], write, ATTENTION, terms=scores.bias)


def _is_not_float(node: ir.Node) -> bool:
    return node.outputs[0].dtype not in (REAL, ir.DataType.BOOL)


def _matrices(scores: Scores, facts: Facts) -> list[_Matrix] | None:
    """The queries and the keys, if the scores have one product, and a table at most for each."""
    products = [part for part in scores.parts if isinstance(part, ir.Node)]
    tables = [part for part in scores.parts if isinstance(part, Relative)]
    if len(products) != 1 or len({table.is_of_key for table in tables}) != len(tables):
        return None
    matrices = []
    for value, size_at in zip(given(products[0]), (-1, -2), strict=True):
        layout = facts.layout(value)
        assert layout is not None
        size = fixed_size(layout.axes[size_at])
        matrices.append(_Matrix(value, layout.width // size, size))
    query, key = matrices
    return [query._replace(factor=scores.parts[products[0]]), key]


RULES: dict[str, Rule] = {"MatMul": _attention}
