"""The recurrence of ONNX's GRU along each packed sequence, with no work on padding.

The rows come already projected: `projected` is `X @ W.T + Wb`. With `x` such a row, `h` the state
before it, `R` the weight, `b` the bias, and the activations `f` and `g`:

    z = f(x_z + R_z h + b_z)
    r = f(x_r + R_r h + b_r)
    c = g(x_c + R_c (r * h) + b_c)
    h = (1 - z) * c + z * h

The gates lie in the order z, r, c. Back ends and processors agree to rounding: within 1e-5 for
states of order 1, unless the weights amplify small differences from step to step. On one
processor, the kernel's bits for a sequence depend on neither the rest of the batch nor the number
of threads. Values are not checked: NaN or infinity in a sequence spoils that sequence alone.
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
    gates=3,
    default_activations=("Sigmoid", "Tanh"),
    variant="linear_before_reset",
    variant_doc="1 for `c = g(x_c + r * (R_c h + b_c))`, as in PyTorch.",
    optional_inputs=(
        Port("bias", REAL, "[D,3H]. ONNX's Rb; 0 if left out.", optional=True, is_weight=True),
        INITIAL_HIDDEN,
    ),
)
_UPDATE, _RESET, _CANDIDATE = range(3)


def _reference_step(
    direction: Direction, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, hidden: np.ndarray
) -> Sequence[np.ndarray]:
    f, g = direction.activations
    recurrent = weight @ hidden + bias
    update = f(x[_UPDATE] + recurrent[_UPDATE])
    reset = f(x[_RESET] + recurrent[_RESET])
    if direction.is_variant:
        memory = reset * recurrent[_CANDIDATE]
    else:
        memory = weight[_CANDIDATE] @ (reset * hidden) + bias[_CANDIDATE]
    return [(1 - update) * g(x[_CANDIDATE] + memory) + update * hidden]


def _portable_step(
    g: Writer, layer: DirectionWeights, x: Sequence[ir.Value], hidden: ir.Value
) -> Sequence[ir.Value]:
    gate_function, candidate_function = layer.direction.activations

    def recurrent(gate: int, state: ir.Value) -> ir.Value:
        product = g.op("MatMul", state, layer.matrices[gate])
        if layer.unit_weights is None:
            return product
        return g.op("Add", product, layer.unit_weights[gate])

    update = gate_function.write(g, g.op("Add", x[_UPDATE], recurrent(_UPDATE, hidden)))
    reset = gate_function.write(g, g.op("Add", x[_RESET], recurrent(_RESET, hidden)))
    if layer.direction.is_variant:
        memory = g.op("Mul", reset, recurrent(_CANDIDATE, hidden))
    else:
        memory = recurrent(_CANDIDATE, g.op("Mul", reset, hidden))
    candidate = candidate_function.write(g, g.op("Add", x[_CANDIDATE], memory))
    taken = g.op("Mul", g.op("Sub", 1.0, update), candidate)
    return [g.op("Add", taken, g.op("Mul", update, hidden))]


OP = Op(
    name="PackedGru",
    since_version=2,
    doc=__doc__,
    inputs=_KIND.inputs,
    outputs=(HIDDEN, LAST_HIDDEN),
    attributes=_KIND.attributes,
    shape_rule=functools.partial(output_shapes, _KIND),
    reference=reference(_KIND, _reference_step),
    portable=functools.partial(write_recurrence, _KIND, _portable_step),
)


def packed_gru(
    g: Writer,
    projected: Tensor,
    weight: Tensor,
    offsets: Tensor,
    *,
    bias: Tensor | None = None,
    initial_hidden: Tensor | None = None,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = 0.0,
    linear_before_reset: bool = False,
) -> tuple[ir.Value, ir.Value]:
    """Returns `hidden, last_hidden`."""
    inputs = [projected, weight, offsets, bias, initial_hidden]
    shared = shared_attributes(direction, activations, activation_alpha, activation_beta, clip)
    hidden, last_hidden = apply(
        g, OP, inputs, linear_before_reset=int(linear_before_reset), **shared
    )
    return hidden, last_hidden
