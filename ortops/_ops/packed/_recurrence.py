"""What PackedGru and PackedLstm share: ports, attributes, the shape rule and the reference."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, Shape, Traced, fits
from ortops._ops.attribute import FLOAT, FLOATS, INT, STRING, Attribute
from ortops._ops.common.bounds import check_bounds
from ortops._ops.operand import Operand
from ortops._ops.packed._activations import NAMES, Activation, read_activations
from ortops._ops.spec import OFFSETS, Bounds, Item, Port

REAL = ir.DataType.FLOAT
UNIT_WEIGHT_ROWS = 3  # A GRU's bias and an LSTM's peepholes are both [D,3H].

INITIAL_HIDDEN = Port("initial_hidden", REAL, "[D,B,H]; 0 if left out.", optional=True)
HIDDEN = Port("hidden", REAL, "[N,D*H]. The state after each row, forward direction first.")
LAST_HIDDEN = Port(
    "last_hidden",
    REAL,
    "[D,B,H]. The state after each direction's last step; 0 for an empty sequence.",
)

# Whether each direction runs in reverse.
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


class Direction(NamedTuple):
    is_reverse: bool
    activations: Sequence[Activation]  # For the gates, the candidate and an LSTM's output.
    is_variant: bool


@dataclasses.dataclass(frozen=True)
class CellKind:
    """What tells a GRU from an LSTM."""

    gates: int
    default_activations: tuple[str, ...]
    variant: str  # The name of its one flag.
    variant_doc: str
    # The unit weights, and each initial state with the hidden one first.
    optional_inputs: tuple[Port, ...]

    @property
    def inputs(self) -> tuple[Port, ...]:
        units = f"{self.gates}H"
        return (
            Port("projected", REAL, f"[N,D*{units}]. Each gate's input, forward direction first."),
            Port("weight", REAL, f"[D,{units},H]. ONNX's R. H is at least 1.", is_weight=True),
            dataclasses.replace(OFFSETS, optional=False),
            *self.optional_inputs,
        )

    def split(self, optional: Sequence[Item]) -> tuple[Item, list[Item]]:
        """From one item for each optional input, the unit weights' and the initial states'."""
        pairs = list(zip(self.optional_inputs, optional, strict=True))
        (unit_weights,) = (item for port, item in pairs if port.is_weight)
        return unit_weights, [item for port, item in pairs if not port.is_weight]

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return (
            Attribute(
                "direction",
                STRING,
                "`forward`, `reverse` or `bidirectional`. D is 2 for the last, and otherwise 1.",
                default="forward",
            ),
            Attribute(
                "activations",
                STRING,
                f"{len(self.default_activations)} names for each direction, joined by commas, in "
                f"either case. Empty for `{','.join(self.default_activations)}`. "
                f"The names are {NAMES}.",
                default="",
            ),
            Attribute(
                "activation_alpha",
                FLOATS,
                "Each activation that has an alpha takes the next, and any that remain are unused. "
                "Past the end, as in ONNX Runtime, LeakyRelu takes 0.01, HardSigmoid 0.2, Elu 1 "
                "and the others 0.",
                default=(),
            ),
            Attribute(
                "activation_beta",
                FLOATS,
                "The same for beta. Past the end, HardSigmoid takes 0.5 and the others 0.",
                default=(),
            ),
            Attribute(
                "clip",
                FLOAT,
                "Bounds the arguments of `f` and `g` to `[-clip, clip]`; 0 for no bound.",
                default=0.0,
            ),
            Attribute(self.variant, INT, self.variant_doc, default=0),
        )

    def directions(self, attributes: Mapping[str, Any]) -> list[Direction]:
        """Checks the attributes."""
        name = attributes["direction"]
        if name not in _DIRECTIONS:
            raise ValueError(
                f"direction is '{name}', but must be forward, reverse or bidirectional"
            )
        activations = self._activations(attributes, len(_DIRECTIONS[name]))
        clip = attributes["clip"]
        if not clip >= 0:
            raise ValueError(f"clip is {clip:g}, but must be positive, or 0 for none")
        flag = attributes[self.variant]
        if flag not in (0, 1):
            raise ValueError(f"{self.variant} is {flag}, but must be 0 or 1")

        count = len(self.default_activations)
        directions = []
        for index, is_reverse in enumerate(_DIRECTIONS[name]):
            gate, candidate, *output = activations[index * count : (index + 1) * count]
            clipped = [gate._replace(clip=clip), candidate._replace(clip=clip)]
            directions.append(Direction(is_reverse, clipped + output, bool(flag)))
        return directions

    def _activations(self, attributes: Mapping[str, Any], directions: int) -> list[Activation]:
        defaults = self.default_activations * directions
        given = attributes["activations"]
        names = given.split(",") if given else defaults
        if len(names) != len(defaults):
            raise ValueError(f"activations is '{given}', but must hold {len(defaults)} names")
        alphas = attributes["activation_alpha"]
        return list(read_activations(names, alphas, attributes["activation_beta"]))


def output_shapes(
    kind: CellKind,
    projected: Operand,
    weight: Operand,
    offsets: Operand,
    *optional: Operand | None,
    **attributes: Any,
) -> list[Shape]:
    """Of the hidden rows, and then of each last state."""
    unit_weights, initial_states = kind.split(optional)
    directions = len(kind.directions(attributes))
    rows, _ = projected.require_rank(2)
    size = _check_weight(weight, directions, kind.gates)
    size = _size_from(projected, directions * kind.gates, size)
    projected.require_shape((rows, _times(size, directions * kind.gates)))
    batch, steps = check_bounds(projected, (rows,), Bounds(offsets=offsets))
    assert steps is not None
    if unit_weights is not None:
        size = _size_from(unit_weights, UNIT_WEIGHT_ROWS, size)
        unit_weights.require_shape((directions, _times(size, UNIT_WEIGHT_ROWS)))
    for initial in initial_states:
        if initial is not None:
            _, batch, size = initial.require_shape((directions, batch, size))
    last_state = (directions, batch, size)
    return [(*steps, _times(size, directions)), *[last_state] * len(initial_states)]


def _check_weight(weight: Operand, directions: int, gates: int) -> Dim:
    """Returns H."""
    _, units, size = weight.require_rank(3)
    if isinstance(units, int) and not isinstance(size, int):
        size = units // gates
    if size == 0 or not fits(weight.shape, (directions, _times(size, gates), size)):
        weight.fail_shape(f"be [{directions},{gates}H,H], with H at least 1")
    return size


def _size_from(operand: Operand, multiple: int, size: Dim) -> Dim:
    """H, where the operand's width gives it and nothing earlier has."""
    if isinstance(size, int) or not operand.shape:
        return size
    width = operand.shape[-1]
    return width // multiple if isinstance(width, int) else size


def _times(dim: Dim, factor: int) -> Dim:
    if factor == 1:
        return dim
    if isinstance(dim, int):
        return dim * factor
    if isinstance(dim, Traced):
        return Traced(dim.size * factor)
    return None


# Takes a direction, a row [gates,H], the weight [gates,H,H], the unit weights [3,H] and the states.
# Returns the next states, the hidden one first.
ReferenceStep = Callable[..., Sequence[np.ndarray]]


def reference(kind: CellKind, step: ReferenceStep) -> Callable[..., list[np.ndarray]]:
    """The op's reference. It takes the step's `__module__`, by which tests find the op's cases."""
    return functools.update_wrapper(functools.partial(_run_reference, kind, step), step)


def _run_reference(
    kind: CellKind,
    step: ReferenceStep,
    projected: np.ndarray,
    weight: np.ndarray,
    offsets: np.ndarray,
    *optional: np.ndarray | None,
    **attributes: Any,
) -> list[np.ndarray]:
    """In double, one sequence at a time."""
    unit_weights, initial_states = kind.split(optional)
    count, units, size = weight.shape
    inputs = projected.reshape(len(projected), count, units // size, size)
    matrices = weight.reshape(count, -1, size, size).astype(np.float64)
    vectors = np.zeros((count, UNIT_WEIGHT_ROWS, size))
    if unit_weights is not None:
        vectors = unit_weights.reshape(vectors.shape)
    hidden = np.zeros((len(projected), count, size))
    last_states = np.zeros((len(initial_states), count, len(offsets) - 1, size))
    first_states = [np.zeros(last_states.shape[1:]) if x is None else x for x in initial_states]

    for index, direction in enumerate(kind.directions(attributes)):
        for sequence, (begin, end) in enumerate(itertools.pairwise(offsets)):
            states: Sequence[np.ndarray] = [first[index, sequence] for first in first_states]
            rows = range(begin, end)
            for row in reversed(rows) if direction.is_reverse else rows:
                states = step(
                    direction, inputs[row, index], matrices[index], vectors[index], *states
                )
                hidden[row, index] = states[0]
                last_states[:, index, sequence] = states
    return [hidden.reshape(len(projected), count * size), *last_states]


def shared_attributes(
    direction: str,
    activations: Sequence[str],
    activation_alpha: Sequence[float],
    activation_beta: Sequence[float],
    clip: float,
) -> dict[str, object]:
    """A builder's arguments, as the op takes them."""
    return {
        "direction": direction,
        "activations": activations if isinstance(activations, str) else ",".join(activations),
        "activation_alpha": [float(alpha) for alpha in activation_alpha],
        "activation_beta": [float(beta) for beta in activation_beta],
        "clip": float(clip),
    }
