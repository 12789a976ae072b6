"""Plans for the nodes that compute on each token alone. On packed rows only their axes change."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from ortops._passes.experts import EXPERTS
from ortops._passes.padding import ops
from ortops._passes.padding.layout import Layout, fixed_size, is_fixed
from ortops._passes.padding.ops import given, is_used, made_by
from ortops._passes.padding.plan import Facts, Packing, Plan, Rule
from ortops._passes.padding.shapes import convolution_reach
from ortops._passes.padding.sizes import B, T

PRODUCT = "matrix product"
QUANTISER = "quantiser"


def _data_of(node: ir.Node, facts: Facts) -> tuple[ir.Value, Layout] | None:
    """The first input, if it is a token tensor and all others have fixed shapes."""
    data, *others = given(node)
    layout = facts.layout(data)
    return (data, layout) if layout and all(map(facts.shapes.is_fixed, others)) else None


def _elementwise(node: ir.Node, facts: Facts) -> Plan | None:
    layouts = {value: layout for value in given(node) if (layout := facts.layout(value))}
    shape = facts.shapes(node.outputs[0])
    result = next(iter(layouts.values())).carried_to(shape) if layouts else None
    if result is None:
        return None
    for value in given(node):
        as_operand = result.of_operand(facts.shapes(value))
        if as_operand is None:
            return None
        own = layouts.get(value, as_operand)
        if own.order is not result.order or own.axes != as_operand.axes[-len(own.axes) :]:
            return None

    def write(packing: Packing) -> Sequence[ir.Value]:
        inputs = [packing.operand(value, result) for value in node.inputs]
        axis = {"axis": node.attributes["axis"].value} if "axis" in node.attributes else {}
        from_end = {name: at % len(result.axes) - len(result.axes) for name, at in axis.items()}
        return facts.g.like(node, *inputs, **from_end)

    return Plan(list(layouts), [result] * len(node.outputs), write)


def _norm(node: ir.Node, facts: Facts) -> Plan | None:
    layout = facts.layout(node.inputs[0])
    axes = facts.shapes.axes(node)
    gives_statistics = any(map(is_used, node.outputs[1:3]))
    if not layout or not axes or gives_statistics:
        return None
    return _elementwise(node, facts) if all(is_fixed(layout.axes[at]) for at in axes) else None


def _along_fixed_axes(node: ir.Node, facts: Facts) -> Plan | None:
    data, *others = given(node)
    layout = facts.layout(data)
    axes = facts.shapes.axes(node)
    if not layout or not axes or not all(is_fixed(layout.axes[at]) for at in axes):
        return None
    # Their other inputs have an entry for each token too.
    takes_more = node.op_type in ("Concat", "GatherElements")
    sources = {x: facts.layout(x) for x in (given(node) if takes_more else [data])}
    if any(own != layout.carried_to(facts.shapes(x)) or not own for x, own in sources.items()):
        return None
    results = [layout.carried_to(facts.shapes(value)) for value in node.outputs]
    if not all(results) or not (takes_more or all(map(facts.shapes.is_fixed, others))):
        return None
    places = [layout.place(at) for at in axes]

    def write(packing: Packing) -> Sequence[ir.Value]:
        packed = {x: packing.rows(x, own.dims) for x, own in sources.items() if own}
        inputs: list = [x and packed.get(x, x) for x in node.inputs]
        if node.op_type in ops.DEFAULT_AXIS:
            return facts.g.like(node, *inputs, axis=places[0])
        if "axes" in node.attributes:
            return facts.g.like(node, *inputs, axes=places)
        at = 3 if node.op_type == "Slice" else 1
        inputs[at : at + 1] = [places[0] if node.op_type == "CumSum" else places]
        return facts.g.like(node, *inputs)

    return Plan(list(sources), results, write)


def _on_rows(node: ir.Node, facts: Facts, **changes: object) -> Plan | None:
    """For a node that takes the packed form in place of its first input."""
    data, layout = _data_of(node, facts) or (None, None)
    result = layout and layout.carried_to(facts.shapes(node.outputs[0]))
    if not (data and layout and result):
        return None

    def write(packing: Packing) -> Sequence[ir.Value]:
        return facts.g.like(node, packing.rows(data, layout.dims), *node.inputs[1:], **changes)

    return Plan([data], [result, *[None] * len(node.outputs[1:])], write)


def _product(node: ir.Node, facts: Facts) -> Plan | None:
    layout = facts.layout(node.inputs[0])
    if not layout or not is_fixed(layout.axes[-1]) or ops.transposes_data(node):
        return None
    has_one_matrix = len(facts.shapes(node.inputs[1]) or ()) <= 2 or node.op_type == "MatMulNBits"
    plan = _on_rows(node, facts) if has_one_matrix else _product_by_head(node, facts, layout)
    return plan and dataclasses.replace(plan, kind=PRODUCT)


def _product_by_head(node: ir.Node, facts: Facts, layout: Layout) -> Plan | None:
    """[B,H,T,d] times [H,d,R], which the model may have repeated for each sequence."""
    g = facts.g
    data, matrices = given(node)[:2]
    result = layout.carried_to(facts.shapes(node.outputs[0]))
    heads = fixed_size(Layout(layout.axes[:-2]).factors)
    if node.op_type != "MatMul" or not result or layout.axes[-2:-1] != ((T,),):
        return None
    turn = made_by(matrices, "Transpose")
    is_turned = turn is not None and list(turn.attributes.get_ints("perm") or ()) == [0, 2, 1]
    tile = made_by(turn.inputs[0] if turn and is_turned else matrices, "Tile")
    if tile and facts.shapes.listed(tile.inputs[1]) == [B, 1, 1] and layout.axes[0] == (B, heads):
        matrices = given(tile)[0]
    shape: tuple = facts.shapes(matrices) or ()
    is_by_head = layout.factors[0] == B and fixed_size(shape[:-2]) == heads
    if not (is_by_head and facts.shapes.is_fixed(matrices) and facts.is_side(matrices)):
        return None

    def write(packing: Packing) -> Sequence[ir.Value]:
        right = g.reshaped(matrices, (heads, *shape[-2:]))
        if tile and is_turned:
            right = g.op("Transpose", right, perm=[0, 2, 1])
        left = g.op("Transpose", packing.rows(data, (heads, layout.dims[-1])), perm=[1, 0, 2])
        by_row = g.op("Transpose", g.op("MatMul", left, right), perm=[1, 0, 2])
        return [g.op("Reshape", by_row, [-1, *result.dims])]

    return Plan([data], [result], write)


def _einsum(node: ir.Node, facts: Facts) -> Plan | None:
    data, layout = _data_of(node, facts) or (None, None)
    result = layout and layout.carried_to(facts.shapes(node.outputs[0]))
    left, _, right = node.attributes["equation"].as_string().replace(" ", "").partition("->")
    own, *others = left.split(",")
    if not (data and layout and result and right) or "." in left:
        return None
    varying = {own[at] for at, axis in enumerate(layout.axes) if not is_fixed(axis)}
    if varying & set("".join(others)) or [x for x in right if x in varying] != [
        x for x in own if x in varying
    ]:
        return None
    return facts.padded_around([node], [data], result, "it has no packed form")


def _by_channel(node: ir.Node, facts: Facts) -> Plan | None:
    """Its other inputs hold one number, or one for each place on a fixed axis."""
    layout = facts.layout(node.inputs[0])
    if (
        not layout
        or node.attributes.get_int("training_mode")
        or any(map(is_used, node.outputs[1:]))
    ):
        return None
    if node.op_type != "BatchNormalization" and facts.shapes(node.inputs[1]) in ((), (1,)):
        return _on_rows(node, facts)
    axis = node.attributes.get_int("axis", 1) % len(layout.axes)
    if not is_fixed(layout.axes[axis]) or node.attributes.get_int("block_size"):
        return None
    if node.op_type == "BatchNormalization":
        return _on_rows(node, facts) if layout.place(axis) == 1 else None
    return _on_rows(node, facts, axis=layout.place(axis))


def _dynamic_quantiser(node: ir.Node, facts: Facts) -> Plan | None:
    """The one rule that changes results: the scale no longer comes from the padding too."""
    plan = _on_rows(node, facts)
    return plan and dataclasses.replace(plan, kind=QUANTISER)


def _rotary(node: ir.Node, facts: Facts) -> Plan | None:
    """ONNX's RotaryEmbedding, with all rows as one sequence."""
    g = facts.g
    data, *angles = given(node)
    layout = facts.layout(data)
    if node.domain or not layout or layout.order or layout.axes[0] != (B,):
        return None
    if layout.axes[-2] != (T,) or not facts.is_side(*angles):
        return None
    # The angles are given for each step, or else by tables and each step's position.
    by_step = angles[2:] or angles
    last = (facts.shapes(angles[0]) or ())[-1:] if by_step is angles else ()
    grid = Layout.of_shape((B, T, *last))
    if not grid or not all(grid.of_operand(facts.shapes(value)) for value in by_step):
        return None
    heads = layout.dims[0] if len(layout.axes) == 4 else node.attributes.get_int("num_heads")

    def write(packing: Packing) -> Sequence[ir.Value]:
        rows = {value: packing.operand(value, grid) for value in by_step}
        rows[data] = packing.rows(data, [layout.width])
        inputs = [g.op("Unsqueeze", rows[x], [0]) if x in rows else x for x in given(node)]
        (turned,) = g.like(node, *inputs, num_heads=heads)
        return [g.op("Reshape", turned, [-1, *layout.dims])]

    return Plan([data], [layout], write)


def _experts(node: ir.Node, facts: Facts) -> Plan | None:
    layouts = {value: layout for value in given(node) if (layout := facts.layout(value))}
    have_same_rows = len({(x.axes[0], x.order) for x in layouts.values()}) == 1
    if len(layouts) < len(node.inputs) or not have_same_rows:
        return None
    if not all(is_fixed(layout.axes[-1]) for layout in layouts.values()):
        return None

    def write(packing: Packing) -> Sequence[ir.Value]:
        return facts.g.like(node, *(packing.rows(x, own.dims) for x, own in layouts.items()))

    return Plan(list(layouts), [layouts[given(node)[0]]], write, kind="mixture of experts")


def _convolution(node: ir.Node, facts: Facts) -> Plan | None:
    data, layout = _data_of(node, facts) or (None, None)
    result = layout and layout.carried_to(facts.shapes(node.outputs[0]))
    if not (data and layout and result) or not is_fixed(layout.axes[1]):
        return None
    varying = [at for at, axis in enumerate(layout.axes[2:]) if not is_fixed(axis)]
    reaches = convolution_reach(facts.shapes, node)
    if varying and (reaches is None or [layout.axes[2 + at] for at in varying] != [(T,)]):
        return None
    plan = facts.padded_around([node], [data], result, "it has no packed form")
    return dataclasses.replace(plan, reach=reaches[varying[0]] if reaches and varying else 0)


def _gather(node: ir.Node, facts: Facts) -> Plan | None:
    table, indexes = given(node)
    layout = facts.layout(indexes)
    if not layout or not facts.shapes.is_fixed(table) or facts.shapes.axes(node) != [0]:
        return _along_fixed_axes(node, facts)
    result = layout.carried_to(facts.shapes(node.outputs[0]))

    def write(packing: Packing) -> Sequence[ir.Value]:
        return facts.g.like(node, table, packing.rows(indexes, layout.dims))

    return Plan([indexes], [result], write) if result else None


RULES: dict[str, Rule] = {
    **dict.fromkeys(ops.ELEMENTWISE, _elementwise),
    **dict.fromkeys(ops.NORMS, _norm),
    **dict.fromkeys((*ops.DEFAULT_AXIS, *ops.REDUCTIONS, "Slice", "CumSum"), _along_fixed_axes),
    **dict.fromkeys(("MatMul", "MatMulInteger", "Gemm", *ops.FUSED_PRODUCTS), _product),
    **dict.fromkeys(("BatchNormalization", "QuantizeLinear", "DequantizeLinear"), _by_channel),
    "Conv": _convolution,
    "DynamicQuantizeLinear": _dynamic_quantiser,
    "Einsum": _einsum,
    EXPERTS: _experts,
    "Gather": _gather,
    "RotaryEmbedding": _rotary,
}
