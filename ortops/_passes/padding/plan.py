"""What a rule works with, and what it gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import onnx_ir as ir

from ortops._passes.padding.grid import Grid
from ortops._passes.padding.layout import Layout
from ortops._passes.padding.rows import Rows
from ortops._passes.padding.shapes import Shapes


class Packing(Protocol):
    live: Rows

    def rows(self, value: ir.Value, dims: Sequence[int] | None = None) -> ir.Value:
        """A token tensor as [N, *dims]. Without `dims`, in whichever shape it has already."""

    def operand(self, value: ir.Value | None, result: Layout) -> ir.Value | None:
        """A tensor that broadcasts to `result`, so that it broadcasts to its packed form."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to get a node's outputs from packed rows."""

    sources: Sequence[ir.Value]  # The token tensors that it reads.
    # One for each output. Where that is None, `write` gives the output as it is, not packed.
    layouts: Sequence[Layout | None]
    write: Callable[[Packing], Sequence[ir.Value]]
    # What the node is, if it is worth packing for its own sake. Others only go along with those.
    kind: str | None = None
    is_view: bool = False  # Its packed rows are its source's.
    padded_for: str | None = None  # Why it runs on a padded copy of its sources, if it does.
    # What a step's result reads beyond that step. Without any of these, nothing.
    reach: int = 0  # So many steps to either side.
    prefix: ir.Value | None = None  # These steps [B,T]. It gives 0 at all others.
    is_causal: bool = False  # All earlier steps.
    terms: ir.Value | None = None  # The keys that these [B|1,H|1,T|1,T] do not hide.

    @property
    def mixes_steps(self) -> bool:
        return bool(self.reach or self.prefix or self.is_causal or self.terms)


class NoPlanError(Exception):
    """From a rule that has more to say than that it does not apply. The text follows "since"."""


class Facts:
    """What is known of the tensors, up to the node being planned."""

    def __init__(self, g: Grid, shapes: Shapes, *, as_if_alone: bool) -> None:
        self.g = g
        self.shapes = shapes
        self.as_if_alone = as_if_alone
        self.plans: dict[ir.Node, Plan] = {}
        self.reasons: dict[ir.Node, str] = {}
        # All that depends on a node that is worth packing. The rest are side values.
        self.activations: set[ir.Value] = set()

    def plan_of(self, value: ir.Value) -> Plan | None:
        node = value.producer()
        return None if node is None else self.plans.get(node)

    def layout(self, value: ir.Value | None) -> Layout | None:
        """None unless it is a token tensor."""
        if value is not None and (plan := self.plan_of(value)):
            return plan.layouts[value.index() or 0]
        return Layout.of_shape(self.shapes(value))

    def is_side(self, *values: ir.Value | None) -> bool:
        return self.activations.isdisjoint(values)

    def behind_views(self, value: ir.Value) -> ir.Value:
        while (plan := self.plan_of(value)) and plan.is_view:
            value = plan.sources[0]
        return value

    def padded_around(
        self, nodes: Sequence[ir.Node], sources: Sequence[ir.Value], result: Layout, why: str
    ) -> Plan:
        """Runs sorted nodes as they are, on zeros in the padding, and packs the last's result."""

        def write(packing: Packing) -> Sequence[ir.Value]:
            copies: dict[ir.Value | None, ir.Value] = {}
            for source in sources:
                layout = self.layout(source)
                assert layout is not None
                copies[source] = packing.live.pad(packing.rows(source), layout)
            for node in nodes:
                made = self.g.like(node, *(copies.get(value, value) for value in node.inputs))
                copies.update(zip(node.outputs, made, strict=True))
            return [packing.live.pick(copies[nodes[-1].outputs[0]], result)]

        return Plan(sources, [result, *[None] * len(nodes[-1].outputs[1:])], write, padded_for=why)


Rule = Callable[[ir.Node, Facts], Plan | None]
