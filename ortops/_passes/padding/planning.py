"""Goes from the inputs on, and gives each node the plan of the first rule that fits it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import onnx_ir as ir

from ortops._passes.padding import attention, fused_attention, moves, recurrence, tokenwise
from ortops._passes.padding.ops import op_of, reads
from ortops._passes.padding.plan import Facts, NoPlanError, Plan

_RULES = [each.RULES for each in (attention, fused_attention, recurrence, moves, tokenwise)]


def has_rule(node: ir.Node) -> bool:
    return any(op_of(node) in rules for rules in _RULES)


def _plan(node: ir.Node, facts: Facts) -> Plan | None:
    try:
        rules = (rules[op_of(node)] for rules in _RULES if op_of(node) in rules)
        return next(filter(None, (rule(node, facts) for rule in rules)), None)
    except NoPlanError as error:
        facts.reasons[node] = str(error)
        return None


def plan_nodes(facts: Facts, nodes: Sequence[ir.Node], barred: Collection[ir.Node]) -> None:
    for node in nodes:
        plan = None if node in barred else _plan(node, facts)
        is_activation = not facts.is_side(*reads(node))
        if plan and (plan.kind or (plan.mixes_steps and facts.as_if_alone)):
            is_activation = True
        if is_activation:
            facts.activations.update(node.outputs)
        # Where its sources are whole anyway, padding them again gains nothing.
        if plan and (is_activation or not plan.padded_for):
            facts.plans[node] = plan
