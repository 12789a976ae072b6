"""Rewrites a model so that it does no work on padding, where the graph proves that this is safe.

The pass never runs the model. It proves where values come from, and leaves what they are to nodes
that run with each batch:

1. `simplify` and `shapes` give every size in terms of the batch B and the padded length T.
2. `planning` goes forwards. Activations depend on a matrix product or a recurrence. All else, such
   as masks and positions, is a side value, and stays as the model wrote it. A node that a rule
   understands gets a `Plan` for packed rows.
3. `needs` goes backwards. A node that reads every step keeps all before it padded. `readers` read
   only the steps that side values mark.
4. `live` chooses the steps that get a row, and checks that attention hides all the others.
5. The `packer` carries the plans out, and `blocks` keeps the rows of a large batch in the cache.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.walk import RECURRENCES, named, nodes_behind
from ortops._ops.int8.quantize_rows import is_int8
from ortops._ops.packed.masked_attention import DROPPING_GAP
from ortops._passes.check import infer_and_check
from ortops._passes.extend import Graph
from ortops._passes.markers import kept_flags, with_polarity
from ortops._passes.padding import alone
from ortops._passes.padding import marker as markers
from ortops._passes.padding.account import account_for
from ortops._passes.padding.blocks import run_in_blocks
from ortops._passes.padding.grid import Grid
from ortops._passes.padding.layout import Layout
from ortops._passes.padding.live import union
from ortops._passes.padding.needs import Needs
from ortops._passes.padding.ops import CONTRIB, reads
from ortops._passes.padding.packer import ROWS, Packer
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.planning import plan_nodes
from ortops._passes.padding.readers import bounded_steps
from ortops._passes.padding.shapes import Shapes
from ortops._passes.padding.simplify import simplify
from ortops._passes.padding.sizes import B, T
from ortops._passes.prepare import prepare
from ortops._passes.report import Report
from ortops._signature.inputs import Input, Role, Signature
from ortops._signature.metadata import store_signature
from ortops._signature.reading import signature_of


@dataclasses.dataclass(frozen=True)
class Removal:
    report: Report
    layouts: dict[str, Layout]  # Of the outputs that have an entry for each token.
    costly: list[ir.Node]  # The recurrences, convolutions and products that stay padded.


def is_packed(model: ir.Model) -> bool:
    return any(x.shape and x.shape[0] == ROWS for node in model.graph for x in node.outputs)


def remove_padding(
    model: ir.Model,
    *,
    mask: str | None = None,
    lengths: str | None = None,
    add_inputs: bool = False,
    as_if_alone: bool = False,
    invert_mask: bool | None = None,
    in_blocks: bool = True,
) -> Removal:
    """In place, and without fallback bodies. After a ValueError, the model is of no use."""
    if any(node.domain == CONTRIB for node in model.graph):
        # ONNX Runtime's optimiser declares it only when it saves the model itself.
        model.opset_imports.setdefault(CONTRIB, 1)
    prepare(model)
    if is_int8(model) and is_packed(model) and not (as_if_alone or add_inputs):
        return Removal(Report(["padding: removed when the model was quantised"]), {}, [])
    if is_int8(model):
        raise ValueError("remove the padding from the float model, and quantise it afterwards")
    if is_packed(model):
        raise ValueError("the model has had its padding removed already")
    if model.functions:
        onnx_ir.passes.common.InlinePass()(model)
    model.graph.sort()

    builder = Graph(model)
    graph = model.graph
    signature = signature_of(model)
    marker = markers.find_marker(builder, graph, signature, mask, lengths, add_inputs)
    marker = with_polarity(marker, invert_mask)
    marking = builder[marker.name]
    if marking.is_graph_input():
        signature = signature.replacing(marker)
    main = markers.marked_input(builder, graph, signature, marker)
    markers.require_same_steps(signature, main, marker)
    is_mask = marker.role is not Role.LENGTHS
    as_if_alone |= add_inputs
    if as_if_alone and is_mask and not marking.is_graph_input():
        raise ValueError(f"as_if_alone needs a mask that is an input, which {marker.name!r} is not")

    flags = kept_flags(builder, marker) if is_mask else marking
    tied = [main, marker, *(alone.inputs_with_steps(signature) if as_if_alone else ())]
    facts, nodes = _study(model, signature, tied, flags, as_if_alone)
    g = facts.g
    kept = g.reshaped(flags, (B, T)) if is_mask else g.prefix(flags)
    kept = markers.once_sizes_agree(g, facts.shapes, graph, kept)
    moved = alone.layouts_of_steps(facts, graph) if as_if_alone and is_mask else {}
    removal = _pack(graph, facts, nodes, kept, keeps_fillers=False)
    if moved:
        source = g[main.name]
        g = Grid(model, source, facts.shapes(source) or ())
        alone.move_kept_steps_to_front(g, graph, moved, marker)
    _finish(model, signature)
    if in_blocks and run_in_blocks(model):
        removal.report.add("large batches", "run a few sequences at a time, in a Loop")
    removal.report.lines.insert(0, f"padding: marked by {marker.describe()}")
    if as_if_alone:
        removal.report.add("each row", "as if alone")
    return removal


def remove_own_padding(model: ir.Model) -> Removal:
    """The same, where padding is what the model hides from attention and leaves out of lengths.

    No name counts here. A model may compute either from its ids.
    """
    Graph(model)
    signature = signature_of(model)
    main = markers.padded_input(model.graph, signature)
    facts, nodes = _study(model, signature, [main], None, as_if_alone=False)
    g = facts.g
    plans = [facts.plans[node] for node in nodes if node in facts.plans]
    bounds = [plan.prefix for plan in plans if plan.prefix]
    bounds += [reading.marks for node in nodes if (reading := bounded_steps(node, facts))]
    bounds += [g.any(g.op("Greater", x.terms, -DROPPING_GAP), 1, 2) for x in plans if x.terms]
    if not bounds and (simple := [node for node in nodes if node.op_type == "RNN"]):
        raise ValueError(f"there is no packed kernel for the recurrence at {named(simple)}")
    if not bounds:
        raise ValueError("it has no mask and no lengths, so every step of its input counts")
    kept = g.op("Expand", union(g, bounds), g.sizes((B, T)))
    kept = markers.once_sizes_agree(g, facts.shapes, model.graph, kept)
    removal = _pack(model.graph, facts, nodes, kept, keeps_fillers=True)
    _finish(model, signature)
    return removal


def _study(
    model: ir.Model,
    signature: Signature,
    tied: list[Input],
    marks: ir.Value | None,
    as_if_alone: bool,
) -> tuple[Facts, list[ir.Node]]:
    """Returns the facts, and the model's own nodes that the outputs need, sorted."""
    graph = model.graph
    graph.sort()
    nodes = list(graph)
    # Opset 14 only adds to 13, but for training's statistics. It has a Reshape that takes a 0.
    if not any(x.op_type == "BatchNormalization" and x.outputs[1:] for x in graph.all_nodes()):
        model.opset_imports[""] = max(model.opset_imports[""], 14)
    shapes = Shapes(dict(model.opset_imports))
    markers.record_inputs(shapes, graph, signature, tied)
    main = next(value for value in graph.inputs if value.name == tied[0].name)
    g = Grid(model, main, shapes(main) or ())
    simplify(g, shapes, nodes, spared=marks)
    graph.sort()
    nodes = _needed(graph)
    facts = Facts(g, shapes, as_if_alone=as_if_alone)
    plan_nodes(facts, nodes, barred=set(nodes_behind(marks)) if marks else ())
    return facts, nodes


def _needed(graph: ir.Graph) -> list[ir.Node]:
    values = set(graph.outputs)
    nodes = []
    for node in reversed(graph):
        if not values.isdisjoint(node.outputs):
            nodes.append(node)
            values.update(reads(node))
    return nodes[::-1]


def _pack(
    graph: ir.Graph, facts: Facts, nodes: Sequence[ir.Node], kept: ir.Value, keeps_fillers: bool
) -> Removal:
    needs = Needs(facts, nodes, graph.outputs, keeps_fillers)
    leaks = alone.find_leaks(facts, needs, nodes) if facts.as_if_alone else []
    report = account_for(facts, needs, nodes)
    layouts = {value: layout for value in graph.outputs if (layout := facts.layout(value))}
    zeroed = [x for x in layouts if x.producer() in needs.packed and x not in needs.exact]
    filled = [value for value in layouts if value in needs.filled]
    for topic, values in {"0 in the padding": zeroed, "keeps its fill": filled}.items():
        if values:
            report.add(topic, ", ".join(repr(value.name) for value in values))
    by_name = {value.name or "": layout for value, layout in layouts.items()}

    Packer(facts, needs, kept).rewrite(graph, nodes)
    for leak in leaks:
        alone.stop_leak(facts.g, leak, kept)
    held = [node for each in needs.held.values() for node in each]
    costly = [x for x in nodes if x in held or x.op_type in (*RECURRENCES, "Conv", "Einsum")]
    return Removal(
        report, by_name, [x for x in costly if not (x in needs.packed and facts.plans[x].kind)]
    )


def _finish(model: ir.Model, signature: Signature) -> None:
    model.graph.sort()
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    infer_and_check(model)
    store_signature(model, signature)
