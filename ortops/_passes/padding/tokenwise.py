"""Plans for the nodes that compute on each token alone. On packed rows they stay as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import onnx_ir as ir

from ortops._passes.padding.layout import Axes, B, Layout, T, fixed_size, is_fixed
from ortops._passes.padding.plan import Facts, Packing, Plan, input_of, is_used, write_like

PRODUCT = "matrix product"

_ELEMENTWISE = """
    Abs Add And BiasGelu Cast CastLike Ceil Celu Clip Cos Div Elu Equal Erf Exp FastGelu Floor Gelu
    Greater GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean
    Min Mish Mod Mul Neg Not Or Pow PRelu QuickGelu Reciprocal Relu Round Selu Sigmoid Sign Sin
    Softplus Softsign Sqrt Sub Sum Tanh ThresholdedRelu Where Xor
""".split()
_PRODUCTS = """
    MatMul MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul MatMulNBits FusedMatMul Gemm
""".split()
_NORMALISATIONS = """
    LayerNormalization SimplifiedLayerNormalization RMSNormalization LpNormalization Softmax
    LogSoftmax Hardmax SkipLayerNormalization SkipSimplifiedLayerNormalization
""".split()
_REDUCTIONS = """
    ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 ReduceSumSquare ReduceLogSumExp ArgMax ArgMin
""".split()


def _features(axes: Axes) -> list[tuple[int, int]]:
    """The fixed factors, each with its axis counted from the end."""
    return [
        (at - len(axes), fixed_size(axis)) for at, axis in enumerate(axes) if fixed_size(axis) > 1
    ]


def _elementwise(node: ir.Node, facts: Facts) -> Plan | None:
    axes = facts.probes.axes(node.outputs[0])
    operands = {value: facts.probes.axes(value) for value in node.inputs if value is not None}
    layouts = {value: layout for value in operands if (layout := facts.layout(value))}
    if axes is None or not layouts or facts.layout(node.outputs[0]) is None:
        return None
    # The token operands know in which order an axis has its factors.
    arranged = list(axes)
    for layout in layouts.values():
        for at, axis in enumerate(layout.axes, len(axes) - len(layout.axes)):
            if not is_fixed(axis):
                arranged[at] = axis
    result = Layout(tuple(arranged), next(iter(layouts.values())).orders)

    takers: dict[ir.Value, Callable[[Packing], ir.Value]] = {}
    for value, own in operands.items():
        if own is None or _features(own) not in ([], _features(axes)):
            return None
        taker = _take_operand(value, own, layouts.get(value), result)
        if taker is None:
            return None
        takers[value] = taker

    def write(packing: Packing) -> Sequence[ir.Value]:
        inputs = [None if value is None else takers[value](packing) for value in node.inputs]
        return write_like(packing.g, node, inputs)

    return Plan(list(layouts), [result], write)


def _take_operand(
    value: ir.Value, axes: Axes, layout: Layout | None, result: Layout
) -> Callable[[Packing], ir.Value] | None:
    """How it comes to broadcast with [N,F]."""
    if layout is not None:
        aligned = zip(layout.axes, result.axes[len(result.axes) - len(axes) :], strict=True)
        agrees = all(is_fixed(own) or own == theirs for own, theirs in aligned)
        return (
            (lambda packing: packing.packed(value))
            if agrees and layout.orders == result.orders
            else None
        )
    varying = [axis for axis in axes if not is_fixed(axis)]
    if not varying:
        return lambda packing: value if len(axes) < 2 else packing.g.op("Reshape", value, [-1])

    # One row for each position, as position embeddings have, or for each sequence.
    outermost = next(axis for axis in axes if axis)
    if (
        varying != [outermost]
        or outermost not in ((T,), (B,))
        or (outermost == (B,) and result.orders)
    ):
        return None
    width = fixed_size(tuple(factor for axis in axes for factor in axis))

    def spread(packing: Packing) -> ir.Value:
        index = packing.rows.position if outermost == (T,) else packing.rows.sequence
        return packing.g.op("Gather", packing.g.op("Reshape", value, [-1, width]), index)

    return spread


def _on_rows(
    node: ir.Node, sources: Sequence[ir.Value], **changes: object
) -> Callable[[Packing], Sequence[ir.Value]]:
    def write(packing: Packing) -> Sequence[ir.Value]:
        inputs = [packing.packed(x) if x in sources else x for x in node.inputs]  # type: ignore[arg-type]
        return write_like(packing.g, node, inputs, **changes)

    return write


def _data_of(node: ir.Node, facts: Facts) -> tuple[ir.Value, Layout] | None:
    """The first input, if it is a token tensor and all others are weights."""
    data, *others = node.inputs
    layout = facts.layout(data)
    if data is None or layout is None or not all(map(facts.has_fixed_shape, others)):
        return None
    return data, layout


def _output_size(node: ir.Node, facts: Facts, axis: int) -> int:
    return facts.probes.each[0][node.outputs[0]].shape[axis]


def _product(node: ir.Node, facts: Facts) -> Plan | None:
    found = _data_of(node, facts)
    if found is None or any(
        node.attributes.get_int(name, 0) for name in ("transA", "transBatchA", "transBatchB")
    ):
        return None
    data, layout = found
    assert node.inputs[1] is not None
    is_matrix = node.op_type == "MatMulNBits" or len(facts.probes.axes(node.inputs[1]) or ()) == 2
    if not is_matrix or not layout.is_whole_row(-1):
        return None
    return Plan(
        [data],
        [layout.with_axis(-1, _output_size(node, facts, -1))],
        _on_rows(node, [data]),
        PRODUCT,
    )


def _quantisation(node: ir.Node, facts: Facts) -> Plan | None:
    """With one scale for the whole tensor. A dynamic one now comes from the real tokens alone."""
    found = _data_of(node, facts)
    if found is None or any(
        any(facts.probes.axes(x) or ()) for x in node.inputs[1:] if x is not None
    ):
        return None
    data, layout = found
    if node.op_type == "DynamicQuantizeLinear":
        # Always packed, since its scale must go with its data for every reader.
        return Plan([data], [layout, None, None], _on_rows(node, [data]), "quantiser")
    return Plan([data], [layout], _on_rows(node, [data]))


def _normalisation(node: ir.Node, facts: Facts) -> Plan | None:
    adds_first = node.op_type.startswith("Skip")
    sources = [value for value in node.inputs[: 1 + adds_first] if value is not None]
    layout = facts.layout(sources[0])
    if layout is None or any(facts.layout(value) != layout for value in sources):
        return None
    axis = node.attributes.get_int("axis", -1)
    is_last = axis in (-1, len(layout.axes) - 1)
    weights = node.inputs[len(sources) :]
    if not is_last or not layout.is_whole_row(-1) or not all(map(facts.has_fixed_shape, weights)):
        return None
    if is_used(node, 1) or is_used(node, 2):  # The statistics.
        return None
    layouts = [layout, None, None, layout][: len(node.outputs)]
    changes = {} if adds_first else {"axis": -1}
    return Plan(sources, layouts, _on_rows(node, sources, **changes))


def _reduction(node: ir.Node, facts: Facts) -> Plan | None:
    found = _data_of(node, facts)
    if found is None:
        return None
    data, layout = found
    if node.op_type.startswith("Arg"):
        axes = [node.attributes.get_int("axis", 0)]
        changes: dict[str, object] = {"axis": -1}
    elif "axes" in node.attributes:
        axes = list(node.attributes["axes"].as_ints())
        changes = {"axes": [-1]}
    else:
        given = facts.probes.constant(input_of(node, 1))
        axes = [] if given is None else given.ravel().tolist()
        changes = {}
    if len(axes) != 1 or not layout.is_whole_row(axes[0]):
        return None

    def write(packing: Packing) -> Sequence[ir.Value]:
        as_input = [] if changes else [packing.g.constant([-1])]
        return write_like(packing.g, node, [packing.packed(data), *as_input], keepdims=1, **changes)

    keeps_axis = node.attributes.get_int("keepdims", 1)
    return Plan([data], [layout.with_axis(axes[0], 1 if keeps_axis else None)], write)


def _concatenation(node: ir.Node, facts: Facts) -> Plan | None:
    axis = node.attributes["axis"].as_int()
    sources = [value for value in node.inputs if value is not None]
    layouts = [layout for value in sources if (layout := facts.layout(value))]
    if len(layouts) < len(sources) or not all(layout.is_whole_row(axis) for layout in layouts):
        return None
    results = {layout.with_axis(axis, _output_size(node, facts, axis)) for layout in layouts}
    return (
        Plan(sources, list(results), _on_rows(node, sources, axis=1)) if len(results) == 1 else None
    )


def _look_up(node: ir.Node, facts: Facts) -> Plan | None:
    """An embedding."""
    table, ids = node.inputs
    layout = facts.layout(ids)
    if layout is None or not facts.has_fixed_shape(table) or node.attributes.get_int("axis"):
        return None
    assert table is not None
    assert ids is not None
    result = Layout(layout.axes + (facts.probes.axes(table) or ())[1:], layout.orders)

    def write(packing: Packing) -> Sequence[ir.Value]:
        (found,) = write_like(packing.g, node, [table, packing.packed(ids)])
        return [packing.g.op("Reshape", found, [-1, result.width])]

    return Plan([ids], [result], write)


RULES: dict[str, Callable[[ir.Node, Facts], Plan | None]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_PRODUCTS, _product),
    **dict.fromkeys(_NORMALISATIONS, _normalisation),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(("DynamicQuantizeLinear", "QuantizeLinear", "DequantizeLinear"), _quantisation),
    "Concat": _concatenation,
    "Gather": _look_up,
}
