"""The recurrence of ONNX's LSTM along each packed sequence, with no work on padding.

The rows come already projected: `projected` is `X @ W.T + Wb + Rb`. With `x` such a row, `h` and
`s` the hidden and cell states before it, `R` the weight, `p` the peepholes, and the activations
`f`, `g` and `q`:

    i = f(x_i + R_i h + p_i * s)
    k = f(x_k + R_k h + p_k * s)
    s = k * s + i * g(x_c + R_c h)
    o = f(x_o + R_o h + p_o * s)
    h = o * q(s)

The gates lie in the order i, o, k, c. As in ONNX Runtime, `clip` does not bound the argument of
`q`. What PackedGru says of rounding, threads and NaN holds here too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.writer import Tensor, Writer
from ortops._ops.building import apply
from ortops._ops.packed._recurrence import (
    HIDDEN,
    INITIAL_HIDDEN,
    LAST_HIDDEN,
    REAL,
    CellKind,
    Direction,
    output_shapes,
    reference,
    shared_attributes,
)
from ortops._ops.packed._recurrence_body import DirectionWeights, write_recurrence
from ortops._ops.spec import Op, Port

_KIND = CellKind(
    gates=4,
    default_activations=("Sigmoid", "Tanh", "Tanh"),
    variant="input_forget",
    variant_doc="1 for `k = 1 - i`.",
    optional_inputs=(
        INITIAL_HIDDEN,
        Port("initial_cell", REAL, "[D,B,H]; 0 if left out.", optional=True),
        Port(
            "peepholes",
            REAL,
            "[D,3H]. ONNX's P, in the order i, o, k; 0 if left out.",
            optional=True,
            is_weight=True,
        ),
    ),
)
_INPUT, _OUTPUT, _FORGET, _CANDIDATE = range(4)


def _reference_step(
    direction: Direction,
    x: np.ndarray,
    weight: np.ndarray,
    peepholes: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
) -> Sequence[np.ndarray]:
    f, g, q = direction.activations
    total = x + weight @ hidden
    admit = f(total[_INPUT] + peepholes[_INPUT] * cell)
    keep = 1 - admit if direction.is_variant else f(total[_FORGET] + peepholes[_FORGET] * cell)
    cell = keep * cell + admit * g(total[_CANDIDATE])
    show = f(total[_OUTPUT] + peepholes[_OUTPUT] * cell)
    return show * q(cell), cell


def _portable_step(
    g: Writer, layer: DirectionWeights, x: Sequence[ir.Value], hidden: ir.Value, cell: ir.Value
) -> Sequence[ir.Value]:
    gate_function, candidate_function, output_function = layer.direction.activations

    def total(gate: int) -> ir.Value:
        return g.op("Add", x[gate], g.op("MatMul", hidden, layer.matrices[gate]))

    def opening(gate: int, seen: ir.Value) -> ir.Value:
        argument = total(gate)
        if layer.unit_weights is not None:
            argument = g.op("Add", argument, g.op("Mul", layer.unit_weights[gate], seen))
        return gate_function.write(g, argument)

    admit = opening(_INPUT, cell)
    keep = g.op("Sub", 1.0, admit) if layer.direction.is_variant else opening(_FORGET, cell)
    candidate = candidate_function.write(g, total(_CANDIDATE))
    cell = g.op("Add", g.op("Mul", keep, cell), g.op("Mul", admit, candidate))
    return g.op("Mul", opening(_OUTPUT, cell), output_function.write(g, cell)), cell


OP = Op(
    name="PackedLstm",
    since_version=2,
    doc=__doc__,
    inputs=_KIND.inputs,
    outputs=(HIDDEN, LAST_HIDDEN, Port("last_cell", REAL, "[D,B,H]. The same for the cell state.")),
    attributes=_KIND.attributes,
    shape_rule=functools.partial(output_shapes, _KIND),
    reference=reference(_KIND, _reference_step),
    portable=functools.partial(write_recurrence, _KIND, _portable_step),
)


def packed_lstm(
    g: Writer,
    projected: Tensor,
    weight: Tensor,
    offsets: Tensor,
    *,
    initial_hidden: Tensor | None = None,
    initial_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = 0.0,
    input_forget: bool = False,
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Returns `hidden, last_hidden, last_cell`."""
    inputs = [projected, weight, offsets, initial_hidden, initial_cell, peepholes]
    shared = shared_attributes(direction, activations, activation_alpha, activation_beta, clip)
    hidden, last_hidden, last_cell = apply(g, OP, inputs, input_forget=int(input_forget), **shared)
    return hidden, last_hidden, last_cell
