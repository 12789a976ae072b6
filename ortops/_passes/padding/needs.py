"""Goes from the outputs back, and finds at which steps each activation must be right.

A node is packed only if no reader needs its result at every step.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Sequence

import onnx_ir as ir

from ortops._passes.padding.kernel_call import ATTENTION
from ortops._passes.padding.ops import given, reads
from ortops._passes.padding.plan import Facts, Plan
from ortops._passes.padding.readers import filled_input, reading_of
from ortops._passes.padding.sizes import T


class _Level(enum.IntEnum):
    SOME = 0  # The kept steps, and those that readers mark.
    FILL = 1  # Those, and at the others what a mask puts there.
    ALL = 2


@dataclasses.dataclass(frozen=True)
class _Need:
    level: _Level = _Level.SOME
    reach: int = 0  # And so many steps to either side.
    culprit: ir.Node | None = None  # The nearest node that reads all steps.

    def joined(self, nearer: _Need) -> _Need:
        level = max(self.level, nearer.level)
        return _Need(level, max(self.reach, nearer.reach), nearer.culprit or self.culprit)


class Needs:
    def __init__(
        self,
        facts: Facts,
        nodes: Sequence[ir.Node],
        outputs: Sequence[ir.Value],
        keeps_fillers: bool,
    ) -> None:
        """With `keeps_fillers`, an output whose padding holds one constant row still does."""
        self._facts = facts
        self._needs: dict[ir.Value, _Need] = {}
        self.packed: dict[ir.Node, Plan] = {}
        self.padded: dict[ir.Node, None] = {}  # The other nodes that an output needs.
        self.marks: list[ir.Value] = []
        self.reach = 0
        self.held: dict[ir.Node, list[ir.Node]] = {}  # What each culprit keeps from being packed.
        self.exact: set[ir.Value] = set()  # Packed, but to be right in the padding too.
        self.filled: set[ir.Value] = set()
        self._uniform: set[ir.Value] = set()
        for node in nodes:
            self._look_ahead(node)
        for value in outputs:
            level = _Level.FILL if value in self.filled else _Level.SOME
            self._ask(
                value, _Need(_Level.ALL if keeps_fillers and value in self._uniform else level)
            )
        for node in reversed(nodes):
            if wanted := [value for value in node.outputs if value in self._needs]:
                self._decide(node, wanted)

    def _look_ahead(self, node: ir.Node) -> None:
        """Finds the values that a mask has filled, and those that are alike beyond the lengths."""
        facts = self._facts
        plan = facts.plans.get(node)
        if plan is None or facts.is_side(*node.outputs):
            return
        tokens = [value for value, layout in zip(node.outputs, plan.layouts, strict=True) if layout]
        activations = {value for value in given(node) if not facts.is_side(value)}
        is_cheap = not plan.kind and not plan.padded_for
        if filled_input(node, facts) or (is_cheap and activations <= self.filled):
            self.filled.update(tokens)
        others = [] if plan.is_view else [x for x in given(node) if x not in plan.sources]
        stays_uniform = self._uniform.issuperset(plan.sources) and not plan.mixes_steps
        if plan.prefix or (stays_uniform and all(map(facts.shapes.is_fixed, others))):
            self._uniform.update(tokens)

    def _ask(self, value: ir.Value, need: _Need) -> None:
        if not self._facts.is_side(value):
            self._needs[value] = self._needs.get(value, _Need()).joined(need)

    def _decide(self, node: ir.Node, wanted: list[ir.Value]) -> None:
        facts = self._facts
        plan = facts.plans.get(node)
        tokens = [value for value in wanted if plan and facts.layout(value)]
        need = functools.reduce(_Need.joined, map(self._needs.__getitem__, tokens), _Need())
        if need.level and self._uniform.issuperset(tokens):
            self.exact.update(tokens)
            need = _Need(reach=need.reach)

        if plan and not need.level:
            self.packed[node] = plan
            reach = need.reach + plan.reach
            self.reach = max(self.reach, reach)
            for value in plan.sources:
                self._ask(value, _Need(reach=reach))
            # What it reads whole, such as a scale or an initial state. Attention's are side values.
            for value in [] if plan.terms or plan.kind == ATTENTION else given(node):
                if value not in plan.sources:
                    self._ask(value, _Need(_Level.ALL, culprit=node))
            return
        self.padded[node] = None
        if need.level is _Level.FILL:
            data = filled_input(node, facts)
            for value in given(node):
                self._ask(value, _Need(_Level.SOME if value is data else _Level.FILL, need.reach))
        else:
            # An attention is blamed once, at its last node.
            is_of_pairs = (facts.shapes(wanted[0]) or ())[-2:] == (T, T)
            inherited = self._needs[wanted[0]].culprit if is_of_pairs else None
            self._read_padded(node, need.culprit if plan else inherited or node)

    def _read_padded(self, node: ir.Node, culprit: ir.Node | None) -> None:
        facts = self._facts
        plan = facts.plans.get(node)
        if culprit and plan and plan.kind:
            self.held.setdefault(culprit, []).append(node)
        reading = reading_of(node, facts)
        if reading:
            self.marks.append(reading.marks)
        values = reads(node)
        for value in values:
            if reading and value is reading.value and values.count(value) == 1:
                self._ask(value, _Need(_Level.FILL if reading.needs_fill else _Level.SOME))
            elif facts.as_if_alone:  # alone.py has kept the padding out of every node.
                self._ask(value, _Need())
            else:
                self._ask(value, _Need(_Level.ALL, culprit=culprit))
