"""Carries the plans out, and pads again for whatever stays as it was."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._graph.walk import nested
from ortops._ops.spec import INT64
from ortops._passes.padding.layout import Layout, fixed_size
from ortops._passes.padding.live import first_unwanted, live_steps, wanted_steps
from ortops._passes.padding.needs import Needs
from ortops._passes.padding.plan import Facts, Plan
from ortops._passes.padding.rows import Rows
from ortops._passes.padding.sizes import B, T

ROWS = "ortops_rows"  # The name of N.


class Packer:
    def __init__(self, facts: Facts, needs: Needs, kept: ir.Value) -> None:
        g = self._g = facts.g
        self._facts = facts
        self._needs = needs
        self._kept = kept
        self._packed: dict[ir.Value, ir.Value] = {}
        self._replaced: dict[ir.Value, ir.Value] = {}  # Results of packed nodes that are whole.

        wanted = kept if facts.as_if_alone else wanted_steps(g, kept, needs)
        self._filler = first_unwanted(g, wanted) if needs.exact and not facts.as_if_alone else None
        wanted = g.op("Or", wanted, self._filler) if self._filler else wanted
        self.live = Rows(g, kept if facts.as_if_alone else live_steps(g, wanted, needs))

    def rewrite(self, graph: ir.Graph, nodes: Sequence[ir.Node]) -> None:
        facts = self._facts
        for node in nodes:
            plan = facts.plans.get(node)
            if plan and (node in self._needs.packed or self._repays_a_copy(node, plan)):
                written = zip(node.outputs, plan.layouts, plan.write(self), strict=False)
                for value, layout, result in written:
                    self._record(value, layout, result)
        for node in self._needs.padded:
            for inner in nested(node):
                for index, read in enumerate(inner.inputs):
                    if read and self._is_only_packed(read):
                        inner.replace_input_with(index, self._padded(read, self.live.flags))
        for value in dict.fromkeys(graph.outputs):
            if self._is_only_packed(value):
                replace_output(graph, value, self._padded(value, self._kept))
            elif value in self._replaced:
                replace_output(graph, value, self._replaced[value])
        ir.convenience.replace_all_uses_with(list(self._replaced), list(self._replaced.values()))

    def _repays_a_copy(self, node: ir.Node, plan: Plan) -> bool:
        """A side value stays as it is too. Masks and ids are cheaper to pick from that."""
        is_wide = any(layout and layout.width > 1 for layout in plan.layouts)
        is_begun = any(source in self._packed for source in plan.sources)
        return self._facts.is_side(*node.outputs) and (is_wide or is_begun)

    def _record(self, value: ir.Value, layout: Layout | None, result: ir.Value) -> None:
        result.type = value.type
        if layout is None:
            self._replaced[value] = result
        else:
            result.shape = ir.Shape(
                [ROWS, *(layout.dims if result.shape is None else result.shape[1:])]
            )
            self._packed[value] = result

    def _is_only_packed(self, value: ir.Value) -> bool:
        return value in self._packed and not self._facts.is_side(value)

    def _padded(self, value: ir.Value, shown: ir.Value) -> ir.Value:
        g = self._g
        layout = self._facts.layout(value)
        assert layout is not None
        numbers = self.live.numbers
        if self._filler and value in self._needs.exact:
            of_filler = g.op("ReduceSum", g.op("Mul", numbers, cast(g, self._filler, INT64)))
            numbers = g.op("Where", self.live.flags, numbers, of_filler)
        elif shown is not self.live.flags:
            numbers = g.op("Mul", numbers, cast(g, shown, INT64))
        padded = self.live.pad(self._packed[value], layout, numbers)
        padded.type = value.type
        return padded

    def _picked(self, value: ir.Value, layout: Layout, dims: Sequence[int]) -> ir.Value:
        picked = self.live.pick(value, layout, dims)
        picked.shape = ir.Shape([ROWS, *dims])
        return picked

    def rows(self, value: ir.Value, dims: Sequence[int] | None = None) -> ir.Value:
        layout = self._facts.layout(value)
        assert layout is not None
        packed = self._packed.get(value) or self._picked(value, layout, layout.dims)
        assert packed.shape is not None
        if dims is None or tuple(packed.shape[1:]) == tuple(dims):
            return packed
        reshaped = self._g.op("Reshape", packed, [-1, *dims])
        reshaped.type = value.type
        reshaped.shape = ir.Shape([ROWS, *dims])
        return reshaped

    def operand(self, value: ir.Value | None, result: Layout) -> ir.Value | None:
        shape = self._facts.shapes(value)
        layout = result.of_operand(shape)
        if value is None or shape is None or layout is None:
            return value
        dims = [fixed_size(layout.axes[at]) for at in result.packed_axes]
        if self._facts.layout(value):
            return self.rows(value, dims)
        if B in layout.factors or T in layout.factors:
            return self._picked(value, layout, dims)
        is_aligned = len(shape) <= len(dims) and tuple(dims[len(dims) - len(shape) :]) == shape
        is_aligned &= fixed_size(shape) == fixed_size(dims)
        return value if is_aligned else self._g.reshaped(value, dims)


def replace_output(graph: ir.Graph, old: ir.Value, new: ir.Value) -> None:
    """Under the same name and declared shape."""
    copy = ir.node("Identity", [new])
    graph.append(copy)
    (result,) = copy.outputs
    result.type = old.type
    result.shape = old.shape
    for index, value in enumerate(graph.outputs):
        if value is old:
            graph.outputs[index] = result
    result.name, old.name = old.name, result.name
