"""Plans every node, carries out the plans that pay, and pads again for the nodes that have none."""

from __future__ import annotations

import collections
import dataclasses

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.idioms import join
from ortops._graph.walk import fed_inputs
from ortops._graph.writer import Writer
from ortops._ops.spec import DOMAIN
from ortops._passes.padding import attention, fused_attention, moves, recurrence, tokenwise
from ortops._passes.padding.bound import Bound
from ortops._passes.padding.layout import Layout, T
from ortops._passes.padding.plan import Facts, Plan
from ortops._passes.padding.probes import Probes
from ortops._passes.padding.rows import ROWS, Rows

_DOMAINS = ("", "com.microsoft")
_RULES = [module.RULES for module in (tokenwise, moves, attention, fused_attention, recurrence)]
_FILL = ("Where", "Add", "Sub")
_PICK_STEPS = ("Gather", "Slice", "GatherElements", "GatherND")


@dataclasses.dataclass(frozen=True)
class Outcome:
    packed: collections.Counter[str]  # By the plans' kinds.
    left_padded: list[ir.Node]  # Those that read rows which were padded again for them.
    saw_padding: list[ir.Node]  # In the original.
    saw_leading_padding: list[ir.Node]


def plan_nodes(graph: ir.Graph, probes: Probes) -> Facts:
    facts = Facts(probes)
    for node in graph:
        if node.domain not in _DOMAINS:
            continue
        for rules in _RULES:
            plan = rules[node.op_type](node, facts) if node.op_type in rules else None
            if plan is not None:
                facts.plans[node] = plan
                break
    return facts


def _fillers_for_heads(chosen: dict[ir.Node, Plan]) -> set[ir.Node]:
    """The last nodes that may fill the padding by a mask, as with -1e9 before a maximum over steps.

    Packed, they would leave 0 there instead.
    """
    before_work: set[ir.Node] = set()  # Something worth packing comes after these.
    before_head: set[ir.Node] = set()  # A node that stays padded comes after these.
    for node, plan in reversed(chosen.items()):
        readers = node.successors()
        if plan.kind or not before_work.isdisjoint(readers):
            before_work.add(node)
        padded = [each for each in readers if each not in chosen and each.op_type != "Shape"]
        if any(each.domain != DOMAIN for each in padded) or not before_head.isdisjoint(readers):
            before_head.add(node)
    return {
        node
        for node in before_head - before_work
        if node.op_type in _FILL and any(x.producer() not in chosen for x in chosen[node].sources)
    }


class Packer:
    def __init__(
        self, g: Writer, model: ir.Model, bound: Bound, facts: Facts, *, keeps_fillers: bool = False
    ) -> None:
        """With `keeps_fillers`, an output that is the same at every padded step stays so."""
        self.g = g
        self._keeps_fillers = keeps_fillers
        self._model = model
        self._facts = facts
        self._old_nodes = list(model.graph)
        # The mask cannot wait for rows that are packed by it.
        self._before_mask = bound.nodes_behind()
        self._chosen = self._choose()
        self._new: dict[ir.Value, ir.Value] = {}
        self._written: set[ir.Node] = set()

        needs_prefix = any(plan.needs_prefix for plan in self._chosen.values())
        step_count = self._step_count() if bound.is_lengths else None
        self.rows = Rows(
            g, bound, step_count, leading_steps=self._leading_steps(), with_prefix=needs_prefix
        )

    def _choose(self) -> dict[ir.Node, Plan]:
        """Those worth packing, and all that follow them. What precedes them is packed on demand."""
        chosen = self._choose_except(self._before_mask)
        chosen = self._choose_except(self._before_mask | _fillers_for_heads(chosen))
        if not chosen:
            raise ValueError(
                "found no attention, recurrence or matrix product over the padded batch; "
                "the model may have had its padding removed already"
            )
        return chosen

    def _choose_except(self, excluded: set[ir.Node]) -> dict[ir.Node, Plan]:
        chosen: dict[ir.Node, Plan] = {}
        for node, plan in self._facts.plans.items():
            follows = any(source.producer() in chosen for source in plan.sources)
            if (plan.kind or follows) and node not in excluded:
                chosen[node] = plan
        return chosen

    def _leading_steps(self) -> int:
        """How many steps a head may read by their position, and so perhaps though not kept."""
        count = 0
        for node in self._old_nodes:
            if node.op_type not in _PICK_STEPS or node in self._chosen:
                continue
            data = node.inputs[0]
            layout = self._facts.layout(data)
            if data is None or layout is None or data.producer() not in self._chosen:
                continue
            count = max(count, 1)
            if node.op_type == "Gather" and layout.axes[node.attributes.get_int("axis", 0)] == (T,):
                count = max(count, int(self._facts.probes.scalar(node.inputs[1]) or 0) + 1)
        return count

    def _step_count(self) -> ir.Value:
        for value in fed_inputs(self._model.graph):
            axes = self._facts.probes.axes(value) or ()
            if (T,) in axes:
                return self.g.op("Gather", self.g.op("Shape", value), axes.index((T,)))
        raise AssertionError("the batches are made from an input with a length")

    def packed(self, value: ir.Value) -> ir.Value:
        node = value.producer()
        if value not in self._new and node in self._facts.plans:
            self._write(node)
        if value not in self._new:
            layout = self._layout(value)
            self._new[value] = self._typed(self.rows.pack(value, layout), value, layout)
        return self._new[value]

    def _layout(self, value: ir.Value) -> Layout:
        layout = self._facts.layout(value)
        assert layout is not None
        return layout

    def _write(self, node: ir.Node) -> None:
        plan = self._facts.plans[node]
        self._written.add(node)
        for old, new, layout in zip(node.outputs, plan.write(self), plan.layouts, strict=True):
            if old.name and new is not None:
                self._new[old] = new if layout is None else self._typed(new, old, layout)

    def _typed(self, new: ir.Value, old: ir.Value, layout: Layout) -> ir.Value:
        """ONNX Runtime fuses nodes only where it knows their shapes."""
        new.dtype = self._facts.probes.dtype(old)
        new.shape = ir.Shape([ROWS, layout.width])
        return new

    def rewrite(self) -> Outcome:
        for node in self._chosen:
            if node not in self._written:
                self._write(node)
        for node in self._old_nodes:
            if node.op_type == "Shape" and node.domain == "" and node not in self._before_mask:
                self._replace_shape(node)
        readers: dict[ir.Node, None] = {}
        for node in self._chosen:
            for value in node.outputs:
                if value in self._new:
                    readers |= dict.fromkeys(self._replace(value))

        graph = self._model.graph
        graph.sort()
        onnx_ir.passes.common.RemoveUnusedNodesPass()(self._model)
        return Outcome(
            collections.Counter(plan.kind for plan in self._chosen.values() if plan.kind),
            [node for node in readers if node.graph is not None],
            [node for node, plan in self._chosen.items() if plan.sees_padding],
            [node for node, plan in self._chosen.items() if plan.sees_leading_padding],
        )

    def _replace_shape(self, node: ir.Node) -> None:
        """Or the padded tensor would be computed only to be measured."""
        (value,) = node.inputs
        layout = self._facts.layout(value)
        if layout is None or value not in self._new or value.is_graph_input():
            return
        axes = layout.axes[node.attributes.get_int("start", 0) : node.attributes.get_int("end")]
        if axes and not node.outputs[0].is_graph_output():
            node.outputs[0].replace_all_uses_with(join(self.g, *map(self.rows.size, axes)))

    def _replace(self, old: ir.Value) -> list[ir.Node]:
        """Returns the nodes that now read it padded again."""
        layout = self._facts.layout(old)
        new = self._new[old]
        readers = [use for use in old.uses() if layout is None or use.node not in self._chosen]
        if readers:
            for_nodes = new if layout is None else self.rows.pad(new, layout)
            for node, index in readers:
                node.replace_input_with(index, for_nodes)
        if old.is_graph_output():
            if layout is None:
                output = self.g.op("Identity", new)
            else:
                filler = self._filler(old, layout) if self._keeps_fillers else None
                output = self.rows.pad(new, layout, as_output=True, filler=filler)
            self._take_place(output, old)
        return [] if layout is None else [use.node for use in readers]

    def _filler(self, old: ir.Value, layout: Layout) -> np.ndarray | None:
        """The row that the original has at every padded step, as it does after a recurrence."""
        rows = np.concatenate(
            [
                layout.by_token(probe[old], *probe.kept.shape)[~probe.kept]
                for probe in self._facts.probes.each
            ]
        )
        return rows[0] if np.allclose(rows, rows[0], rtol=1e-6, atol=1e-6) else None

    def _take_place(self, new: ir.Value, old: ir.Value) -> None:
        new.name, old.name = old.name, f"{old.name}/padded"
        new.type = old.type
        new.shape = old.shape
        new.doc_string = old.doc_string
        outputs = self._model.graph.outputs
        for at, output in enumerate(outputs):
            if output is old:
                outputs[at] = new
