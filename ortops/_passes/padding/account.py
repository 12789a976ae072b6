"""Says what was packed, and what stays padded and why. Refuses a model that gains nothing."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

import onnx_ir as ir

from ortops._graph.walk import RECURRENCES, named
from ortops._passes.padding import ops
from ortops._passes.padding.kernel_call import HAS_NO_MASK
from ortops._passes.padding.needs import Needs
from ortops._passes.padding.ops import given, op_of
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.planning import has_rule
from ortops._passes.padding.recurrence import LETS_PADDING_IN
from ortops._passes.padding.sizes import parts
from ortops._passes.padding.tokenwise import PRODUCT, QUANTISER
from ortops._passes.report import Report

_COSTLY = ("MatMul", "MatMulInteger", "Gemm", "Attention", *RECURRENCES)
_ALONE = "With as_if_alone=True (--as-if-alone), each row gives what that sequence gives alone"


def _counted(nodes: Iterable[ir.Node], facts: Facts) -> str:
    kinds = collections.Counter(facts.plans[node].kind for node in nodes)
    return ", ".join(
        f"{count} {kind}" for kind, count in kinds.items() if kind not in (None, QUANTISER)
    )


def _first_to_lose(value: ir.Value, facts: Facts) -> ir.Node | None:
    """Two unknown sizes that meet give a third, so the fault lies before that."""
    node = value.producer()
    for each in given(node) if node and op_of(node) in ops.ELEMENTWISE else ():
        for size in facts.shapes(each) or ():
            for origin in filter(None, map(facts.shapes.origins.get, parts(size)[1])):
                return _first_to_lose(origin, facts)
    return node


def _lost_shape(node: ir.Node, facts: Facts) -> str | None:
    """Names the node at which a size of this one's data became unknown."""
    shapes = facts.shapes
    data = given(node)[0]
    symbols = [symbol for size in shapes(data) or () for symbol in parts(size)[1]]
    origins = [data] if shapes(data) is None else map(shapes.origins.get, symbols)
    for origin in origins:
        if origin and (producer := _first_to_lose(origin, facts)):
            return f"the shape of its input cannot be followed through {named([producer])}"
    return None


def _reason(node: ir.Node, facts: Facts) -> str:
    if node in facts.reasons:
        return facts.reasons[node]
    if not has_rule(node):
        return "there is no rule for it, so it may read every step"
    return _lost_shape(node, facts) or "it reads every step, padding included"


def _obstacles(facts: Facts, needs: Needs, nodes: Sequence[ir.Node]) -> list[str]:
    """One sentence for each reason, with the nodes that it holds for."""
    by_reason = collections.defaultdict(list)
    for node in nodes:
        plan = facts.plans.get(node)
        is_costly = op_of(node) in _COSTLY and not plan
        if node in needs.held or node in facts.reasons or (is_costly and _lost_shape(node, facts)):
            by_reason[_reason(node, facts)].append(node)
        elif plan and plan.padded_for and node in needs.packed:
            by_reason[plan.padded_for].append(node)
    sentences = []
    for reason, culprits in by_reason.items():
        held = _counted((node for each in culprits for node in needs.held.get(each, ())), facts)
        sentences.append(f"{named(culprits)}, since {reason}" + (held and f"; before it, {held}"))
    return sentences


def account_for(facts: Facts, needs: Needs, nodes: Sequence[ir.Node]) -> Report:
    """Raises ValueError if there is nothing to gain."""
    packed = [node for node in nodes if node in needs.packed]
    kinds = {facts.plans[node].kind for node in packed} - {None, QUANTISER}
    obstacles = _obstacles(facts, needs, nodes)
    blind = [node for node in nodes if facts.reasons.get(node) in (LETS_PADDING_IN, HAS_NO_MASK)]
    if blind and kinds <= {PRODUCT}:
        raise ValueError(f"the model lets padding into its results, at {named(blind)}. {_ALONE}")
    if not kinds and obstacles:
        is_pooling = all(op_of(node) in ops.REDUCTIONS for node in needs.held)
        advice = f". {_ALONE}" if needs.held and is_pooling and not facts.as_if_alone else ""
        raise ValueError(f"nothing can be packed, because of {'. And of '.join(obstacles)}{advice}")
    if not kinds:
        padded = [node for node in nodes if op_of(node) in (*_COSTLY, "Conv")]
        raise ValueError(
            "nothing can be packed: no matrix product or recurrence works on each step"
            + (f", which holds for {named(padded)} too" if padded else "")
        )

    report = Report()
    report.add("packed", _counted(packed, facts))
    results = {value for node in packed for value in node.outputs if facts.layout(value)}
    if readers := [x for x in nodes if x in needs.padded and not results.isdisjoint(x.inputs)]:
        report.add("padded again for", named(readers))
    for sentence in obstacles:
        report.add("stays padded", sentence)
    return report
