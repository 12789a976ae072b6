"""Takes a packed transformer through a large batch a few sequences at a time.

Between two products, thousands of rows fall out of the cache. So all the layers go into one Loop.
That keeps the results, since each of their nodes works on a row alone, or within a sequence.
"""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.idioms import differences, differs, join, part, where_true
from ortops._graph.shapes import shape_of
from ortops._graph.walk import dependents, fed_inputs
from ortops._graph.writer import Fragment, Names
from ortops._ops.packed.masked_attention import OP as ATTENTION
from ortops._ops.spec import BOOL, INT64
from ortops._passes.padding.ops import given, reads
from ortops._passes.padding.packer import ROWS

ROWS_IN_A_BLOCK = 512  # Up to twice as many. Fewer leave the products waiting for their weights.
NARROWEST = 256  # Of attention. In a smaller model, the Loop costs more than it saves.
_LOOP = "ortops_blocks"
_TAKER = "ortops_block_of"  # The name of the nodes that give a block's share of a tensor.
_BLOCK_ROWS = "ortops_rows_in_block"
_STARTS = ("Gemm", "MatMul", "QuantizeRows")
_MIX_ROWS = ("CumSum", "DynamicQuantizeMatMul")
# Of attention's inputs. Its others have a row for each token.
_GRIDS = ("mask", "bias")
_SHARED = ("sink", "relative_index")


def _has_rows(value: ir.Value) -> bool:
    return (shape_of(value) or ())[:1] == (ROWS,)


def _layers(graph: ir.Graph) -> list[ir.Node]:
    """The nodes from the first products on, up to any that needs the whole batch."""
    varying = dependents(graph, fed_inputs(graph), by_shape_too=True)

    def is_by_row(node: ir.Node) -> bool:
        keeps_rows = all(_has_rows(value) for value in node.outputs if value.uses())
        takes_rows = all(_has_rows(value) or value not in varying for value in reads(node))
        return keeps_rows and takes_rows and node.op_type not in _MIX_ROWS

    layers = []
    inside: set[ir.Value] = set()
    later: set[ir.Value] = set()
    for node in graph:
        follows = not inside.isdisjoint(reads(node))
        may_enter = node.op_type == ATTENTION.name or is_by_row(node)
        if not later.isdisjoint(reads(node)) or (follows and not may_enter):
            later.update(node.outputs)
        elif follows or (may_enter and node.op_type in _STARTS and _has_rows(given(node)[0])):
            layers.append(node)
            inside.update(node.outputs)
    return layers


def run_in_blocks(model: ir.Model) -> bool:
    """Returns whether it could, and whether that is worth it. The graph is sorted."""
    graph = model.graph
    layers = _layers(graph)
    attentions = [node for node in graph if node.op_type == ATTENTION.name]
    values = [value for node in layers for value in node.outputs]
    widths = [(shape_of(node.outputs[0]) or [0])[-1] for node in attentions]
    is_wide = any(isinstance(width, int) and width >= NARROWEST for width in widths)
    offsets = {given(node)[3] for node in attentions}
    members = set(layers)
    results = [value for value in values if not members.issuperset(value.consumers())]
    is_whole = members.issuperset(attentions) and all(value.type for value in results)
    if len(offsets) != 1 or not is_whole or not is_wide:
        return False
    if any(value.is_graph_output() for value in values):
        return False

    g = Fragment(Names(model), model.opset_imports[""])
    (offset,) = offsets
    edges = _edges(g, offset)
    lists = [g.op("SequenceEmpty", dtype=int(value.dtype or 0)) for value in results]
    inner = g.nested()
    state = [_typed(inner.parameter("so_far"), _list_of(value)) for value in results]
    index = _typed(inner.parameter("block"), ir.TensorType(INT64), [])
    goes_on = _typed(inner.parameter("goes_on"), ir.TensorType(BOOL), [])
    _take_shares(layers, _share_taker(inner, index, edges, offset))

    wholes = [ir.Value(name=g.parameter("rows").name, type=x.type, shape=x.shape) for x in results]
    for value, whole in zip(results, wholes, strict=True):
        for node, at in list(value.uses()):
            if node not in members:
                node.replace_input_with(at, whole)
    graph.remove(layers)
    inner.nodes += layers
    _rename_rows(values, ROWS, _BLOCK_ROWS)
    outputs = [_typed(inner.op("Identity", goes_on), goes_on.type, [])]
    for earlier, value in zip(state, results, strict=True):
        outputs.append(_typed(inner.op("SequenceInsert", earlier, value), earlier.type))

    count = g.op("Sub", g.op("Size", edges), 1)
    body = inner.to_graph([index, goes_on, *state], outputs)
    g.op("Loop", count, True, *lists, outputs=len(lists), body=body, node_name=_LOOP)
    for blocks, whole in zip(g.nodes[-1].outputs, wholes, strict=True):
        g.nodes.append(ir.node("ConcatFromSequence", [blocks], {"axis": 0}, outputs=[whole]))
    graph.extend(g.nodes)
    graph.sort()
    return True


def _typed(value: ir.Value, kind: ir.TypeProtocol | None, shape: list | None = None) -> ir.Value:
    value.type = kind
    value.shape = None if shape is None else ir.Shape(shape)
    return value


def _list_of(value: ir.Value) -> ir.SequenceType:
    assert value.type is not None
    return ir.SequenceType(value.type)


def _rename_rows(values: list[ir.Value], old: str, new: str) -> None:
    for value in values:
        if shape := shape_of(value):
            value.shape = ir.Shape([new if size == old else size for size in shape])  # type: ignore[misc]


def _edges(g: Fragment, offsets: ir.Value) -> ir.Value:
    """The first sequence of each block, and the end. The blocks are of about one size."""
    rows = part(g, offsets, -1)
    count = g.op("Div", rows, ROWS_IN_A_BLOCK)
    blocks = g.op("Div", g.op("Mul", part(g, offsets, 0, -1), count), g.op("Add", rows, 1))
    inner = g.op("Add", where_true(g, differs(g, differences(g, blocks), 0)), 1)
    return join(g, 0, inner, g.op("Shape", blocks))


def _share_taker(
    g: Fragment, index: ir.Value, edges: ir.Value, offsets: ir.Value
) -> Callable[[ir.Value, bool], ir.Value]:
    """Gives a function from a tensor, of rows or else of sequences, to the block's share of it."""
    first, end = (g.op("Gather", edges, g.op("Add", index, [step])) for step in (0, 1))
    own_offsets = g.op("Slice", offsets, first, g.op("Add", end, 1))
    first_row, end_row = part(g, own_offsets, 0, 1), part(g, own_offsets, -1)

    def share_of(value: ir.Value, is_grid: bool) -> ir.Value:
        if value is offsets:
            return g.op("Sub", own_offsets, first_row, node_name=_TAKER)
        if not is_grid:
            rows = g.op("Slice", value, first_row, end_row, node_name=_TAKER)
            shape = None if value.shape is None else [_BLOCK_ROWS, *value.shape[1:]]
            return _typed(rows, value.type, shape)
        # A mask or a bias may be one for all sequences.
        last = g.op("Sub", part(g, g.op("Shape", value), 0, 1), 1)
        return g.op("Slice", value, g.op("Min", first, last), end, node_name=_TAKER)

    return share_of


def _take_shares(layers: list[ir.Node], share_of: Callable[[ir.Value, bool], ir.Value]) -> None:
    members = set(layers)
    shares: dict[ir.Value, ir.Value] = {}
    for node in layers:
        for at, value in enumerate(node.inputs):
            if value is None or value.producer() in members:
                continue
            port = ATTENTION.inputs[at].name if node.op_type == ATTENTION.name else None
            if _has_rows(value) or port not in (None, *_SHARED):
                shares[value] = shares.get(value) or share_of(value, port in _GRIDS)
                node.replace_input_with(at, shares[value])


def undo_blocks(model: ir.Model) -> None:
    """Puts the layers back in the main graph, where other passes look for them."""
    graph = model.graph
    for loop in [node for node in graph if node.op_type == "Loop" and node.name == _LOOP]:
        body = loop.attributes["body"].as_graph()
        for node in body:
            if (node.name or "").startswith(_TAKER):
                whole = given(node)[0]
                while whole.graph is body and (maker := whole.producer()):
                    whole = given(maker)[0]
                node.outputs[0].replace_all_uses_with(whole)
        inserts = [value.producer() for value in body.outputs[1:]]
        for insert, blocks in zip(inserts, loop.outputs, strict=True):
            for concat in blocks.consumers():
                concat.outputs[0].replace_all_uses_with(insert.inputs[1])  # type: ignore[union-attr,arg-type]
        body.outputs.clear()
        nodes = list(body)
        body.remove(nodes)
        graph.extend(nodes)
        _rename_rows([value for node in nodes for value in node.outputs], _BLOCK_ROWS, ROWS)
        onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
        graph.sort()
