"""Short runs of standard nodes that mean one thing. They hold from opset 13 on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.writer import Fragment, Tensor, Writer, as_array

_TO_THE_END = 2**62
_KEEP_RANK = ("Slice", "Concat", "CumSum", "Cast", "Not")


def cast(g: Writer, x: Tensor, dtype: ir.DataType) -> ir.Value:
    return g.op("Cast", x, to=int(dtype))


def _is_vector(value: ir.Value | None) -> bool:
    """Whether the nodes that make a value show it to have rank 1."""
    if value is None:
        return False
    if value.shape is not None:
        return len(value.shape) == 1
    node = value.producer()
    if node is None or node.domain != "":
        return False
    if node.op_type in _KEEP_RANK:
        return _is_vector(node.inputs[0])
    if node.op_type == "Reshape" and node.inputs[1] is not None:
        sizes = ir.convenience.get_const_tensor(node.inputs[1])
        return sizes is not None and sizes.size == 1
    return node.op_type in ("Shape", "Range")


def flat(g: Writer, x: Tensor) -> ir.Value:
    if isinstance(x, ir.Value) and _is_vector(x):
        return x  # Saves a Reshape in every run.
    return g.op("Reshape", x, [-1])


def join(g: Writer, *parts: Tensor) -> ir.Value:
    """One vector of the elements of all the parts."""
    vectors = [flat(g, x) if isinstance(x, ir.Value | str) else as_array(x).ravel() for x in parts]
    return g.op("Concat", *vectors, axis=0)


def part(g: Writer, x: ir.Value, begin: int, end: int = _TO_THE_END) -> ir.Value:
    """x[begin:end]"""
    return g.op("Slice", x, [begin], [end])


def column(g: Writer, x: ir.Value) -> ir.Value:
    """x[..., None]"""
    return g.op("Unsqueeze", x, [-1])


def arange(g: Writer, count: Tensor) -> ir.Value:
    return g.op("Range", 0, count, 1)


def repeated(g: Writer, scalar: Tensor, shape: ir.Value) -> ir.Value:
    """Like Expand, but for every element type."""
    vector = flat(g, scalar)
    zeros = g.op("ConstantOfShape", shape, value=ir.tensor(np.zeros(1, np.int64)))
    return g.op("Gather", vector, zeros)


def reshape(g: Writer, x: ir.Value, *sizes: Tensor) -> ir.Value:
    """Reshape in which a size of 0 means 0."""
    shape = join(g, *sizes)
    if g.opset >= 14:
        return g.op("Reshape", x, shape, allowzero=1)
    # Here a 0 copies the input's size. So an empty input first gets the right rank, and then zeros
    # in the right places.
    axes = arange(g, g.op("Size", shape))
    upright = g.op("Where", g.op("Equal", axes, 0), -1, 1)
    has_elements = g.op("Equal", count_true(g, g.op("Equal", shape, 0)), 0)
    ranked = g.op("Reshape", x, g.op("Where", has_elements, shape, upright))
    zeros = g.op("Sub", axes, axes)
    return g.op("Reshape", g.op("Slice", ranked, zeros, shape), shape)


def reduce(g: Writer, kind: str, x: ir.Value, axis: int, *, keepdims: bool = False) -> ir.Value:
    """`kind` is Sum, Max, ..."""
    if kind == "Sum" or g.opset >= 18:
        return g.op(f"Reduce{kind}", x, [axis], keepdims=int(keepdims))
    return g.op(f"Reduce{kind}", x, axes=[axis], keepdims=int(keepdims))


def largest(g: Writer, *parts: Tensor) -> ir.Value:
    return reduce(g, "Max", join(g, *parts), 0)


def running_total(g: Writer, counts: ir.Value) -> ir.Value:
    """[0, c0, c0 + c1, ...]"""
    return g.op("CumSum", join(g, 0, cast(g, counts, ir.DataType.INT64)), 0)


def differences(g: Writer, vector: ir.Value) -> ir.Value:
    return g.op("Sub", part(g, vector, 1), part(g, vector, 0, -1))


def differs(g: Writer, a: Tensor, b: Tensor) -> ir.Value:
    return g.op("Not", g.op("Equal", a, b))


def not_below(g: Writer, a: Tensor, b: Tensor) -> ir.Value:
    """a >= b, and also true for NaN."""
    return g.op("Not", g.op("Less", a, b))


def outside(g: Writer, x: ir.Value, lowest: Tensor, highest: Tensor) -> ir.Value:
    return g.op("Or", g.op("Less", x, lowest), g.op("Greater", x, highest))


def where_true(g: Writer, flags: ir.Value) -> ir.Value:
    return flat(g, g.op("NonZero", flags))


def count_true(g: Writer, flags: ir.Value) -> ir.Value:
    return g.op("Size", g.op("NonZero", flat(g, flags)))


def assert_zero(g: Writer, count: ir.Value, message: str) -> ir.Value:
    """Fails the run unless `count` is 0, which it returns.

    ONNX has no assertion, but Gather checks its index, and the error shows the node's name.
    """
    return g.op("Gather", [0], count, node_name=message)


def after(g: Writer, zero: ir.Value, x: ir.Value) -> ir.Value:
    """`x`, but only once `zero` has been computed. The runtime reshapes without a copy."""
    delayed = g.op("Reshape", x, g.op("Add", g.op("Shape", x), zero))
    delayed.shape = x.shape
    return delayed


def guarded(g: Writer, x: ir.Value, bad: ir.Value, message: str) -> ir.Value:
    """`x`, unless any of `bad` is true: then the run fails with the message."""
    return after(g, assert_zero(g, count_true(g, bad), message), x)


def guard_flags(node: ir.Node) -> ir.Value | None:
    """`bad`, if this is the last node that `guarded` writes."""
    value = node.inputs[1] if node.op_type == "Reshape" else None
    for op_type, index in (("Add", 1), ("Gather", 1), ("Size", 0), ("NonZero", 0)):
        producer = None if value is None else value.producer()
        if producer is None or producer.op_type != op_type:
            return None
        value = producer.inputs[index]
    return value


class Kind(NamedTuple):
    """The element type and the rank of a value inside a loop."""

    dtype: ir.DataType
    rank: int


def _subgraph(
    g: Fragment,
    step: Callable[..., Sequence[ir.Value]],
    input_kinds: Sequence[Kind],
    output_kinds: Sequence[Kind],
) -> ir.Graph:
    """What step(writer, *inputs) writes. It may use the values of `g`."""
    inner = g.nested()
    inputs = [inner.parameter("step_in") for _ in input_kinds]
    outputs = step(inner, *inputs)
    for value, kind in zip([*inputs, *outputs], [*input_kinds, *output_kinds], strict=True):
        value.type = ir.TensorType(kind.dtype)
        value.shape = ir.Shape([None] * kind.rank)
    return inner.to_graph(inputs, outputs)


def loop(
    g: Fragment, count: ir.Value, step: Callable[..., ir.Value], kind: Kind, *state: ir.Value
) -> ir.Value:
    """Runs step(writer, index, *state) for each index below `count`, which unlike in Scan may be 0.

    Given a state, the step returns the next one, and this the last. Otherwise results are stacked.
    """

    def turn(g: Writer, index: ir.Value, goes_on: ir.Value, *state: ir.Value) -> list[ir.Value]:
        return [g.op("Identity", goes_on), step(g, index, *state)]

    flag = Kind(ir.DataType.BOOL, 0)
    input_kinds = [Kind(ir.DataType.INT64, 0), flag, *[kind] * len(state)]
    return g.op("Loop", count, True, *state, body=_subgraph(g, turn, input_kinds, [flag, kind]))


def scan(
    g: Fragment,
    step: Callable[..., Sequence[ir.Value]],
    *,
    state: tuple[ir.Value, Kind],
    scanned: Sequence[tuple[ir.Value, Kind]],
    emitted: Sequence[Kind],
    reverse: bool = False,
) -> Sequence[ir.Value]:
    """Runs step(writer, state, *slices), which returns the next state and what it emits.

    Returns what was emitted, stacked.
    """
    initial, state_kind = state
    input_kinds = [state_kind, *(kind for _, kind in scanned)]
    _, *stacked = g.op(
        "Scan",
        initial,
        *(value for value, _ in scanned),
        outputs=1 + len(emitted),
        body=_subgraph(g, step, input_kinds, [state_kind, *emitted]),
        num_scan_inputs=len(scanned),
        scan_input_directions=[int(reverse)] * len(scanned),
        scan_output_directions=[int(reverse)] * len(emitted),
    )
    return stacked
