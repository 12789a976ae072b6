"""The cases that PackedGru and PackedLstm share. ONNX Runtime's GRU and LSTM give the answers."""

import dataclasses
import itertools

import numpy as np
from onnx import helper

from tests.support import Case, i64, make_model, stock_session, value_info

TOLERANCE = 1e-5
NAMES = (
    "Sigmoid, Tanh, Relu, Affine, LeakyRelu, ThresholdedRelu, ScaledTanh, HardSigmoid, Elu, "
    "Softsign, Softplus"
)
OFFSET_ENDS = "offsets must start at 0 and end at N"


@dataclasses.dataclass(frozen=True)
class Cell:
    op: str
    onnx_op: str
    gates: int
    activations: int
    variant: str
    optional: tuple

    @property
    def states(self):
        return [name for name in self.optional if name.startswith("initial")]

    def inputs(self, lengths, size, direction="forward", given=(), seed=0):
        """By name, in the op's order. The weight is too small to amplify rounding errors."""
        rng = np.random.default_rng(seed)
        count = 2 if direction == "bidirectional" else 1

        def normal(*shape, scale=1.0):
            return rng.normal(0, scale, shape).astype(np.float32)

        arrays = {
            "projected": normal(sum(lengths), count * self.gates * size),
            "weight": normal(count, self.gates * size, size, scale=0.5 / size**0.5),
            "offsets": i64([0, *itertools.accumulate(lengths)]),
        }
        for name in self.optional:
            shape = (count, len(lengths), size) if name in self.states else (count, 3 * size)
            arrays[name] = normal(*shape, scale=0.5) if name in given else None
        return arrays

    def by_onnxruntime(self, arrays, attributes):
        """Pads the batch, and gives each direction an input weight that picks its own columns."""
        count, units, size = arrays["weight"].shape
        lengths = np.diff(arrays["offsets"])
        if not lengths.any():  # ONNX Runtime would crash.
            last_state = np.zeros((count, len(lengths), size), np.float32)
            return [np.zeros((0, count * size), np.float32), *[last_state] * len(self.states)]
        is_kept = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros((*is_kept.shape, count * units), np.float32)
        padded[is_kept] = arrays["projected"]
        bias = arrays.get("bias")
        inputs = {
            "X": padded.transpose(1, 0, 2).copy(),
            "W": np.eye(count * units, dtype=np.float32).reshape(count, units, -1),
            "R": arrays["weight"],
            "B": None if bias is None else np.hstack([np.zeros_like(bias), bias]),
            "lengths": lengths.astype(np.int32),
        }
        inputs |= {name: arrays[name] for name in self.optional if name != "bias"}
        feed = {name: array for name, array in inputs.items() if array is not None}

        attributes = dict(attributes, hidden_size=size)
        if "activations" in attributes:
            attributes["activations"] = attributes["activations"].split(",")
        outputs = ["Y", *(f"last_{name}" for name in self.states)]
        names = [name if name in feed else "" for name in inputs]
        node = helper.make_node(self.onnx_op, names, outputs, **attributes)
        declared = [value_info(name, array.dtype) for name, array in feed.items()]
        steps, *last_states = stock_session(make_model([node], declared, outputs)).run(None, feed)
        return [steps.transpose(2, 0, 1, 3)[is_kept].reshape(-1, count * size), *last_states]

    def good(self, name, lengths, size, given=(), is_bulk=False, **attributes):
        arrays = self.inputs(lengths, size, attributes.get("direction", "forward"), given)
        expected = self.by_onnxruntime(arrays, attributes)
        return Case(name, list(arrays.values()), expected, attributes, TOLERANCE, is_bulk=is_bulk)

    def bad(self, name, message, check=None, attributes=None, **changed):
        arrays = self.inputs([2, 1], size=2) | changed
        return Case(name, list(arrays.values()), message, attributes or {}, check=check)


GRU = Cell("PackedGru", "GRU", 3, 2, "linear_before_reset", ("bias", "initial_hidden"))
LSTM = Cell(
    "PackedLstm", "LSTM", 4, 3, "input_forget", ("initial_hidden", "initial_cell", "peepholes")
)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def good_cases(cell):
    everything = {"given": cell.optional, "direction": "bidirectional"}
    return [
        cell.good("forward", [2, 0, 4, 1], 3),
        cell.good("reverse", [1, 3], 17, is_bulk=True, direction="reverse"),
        cell.good("every input", [0, 3, 5, 1, 0], 5, **everything),
        cell.good(cell.variant, [3, 2], 1, cell.optional, True, clip=0.75, **{cell.variant: 1}),
        cell.good("empty batch", [], 2, **everything),
        cell.good("all empty", [0, 0], 2, **everything),
    ]


def bad_attributes(cell):
    count = cell.activations
    too_few = ",".join(["Tanh"] * count)
    return [
        cell.bad(name, message, attributes=attributes)
        for name, attributes, message in [
            (
                "unknown direction",
                {"direction": "both"},
                "direction is 'both', but must be forward, reverse or bidirectional",
            ),
            (
                "activations for one direction",
                {"direction": "bidirectional", "activations": too_few},
                f"activations is '{too_few}', but must hold {2 * count} names",
            ),
            (
                "unknown activation",
                {"activations": "Tanh," * (count - 1) + "Gelu"},
                f"activations[{count - 1}] is 'Gelu', but must be one of {NAMES}",
            ),
            ("negative clip", {"clip": -0.1}, "clip is -0.1, but must be positive, or 0 for none"),
            ("NaN clip", {"clip": np.nan}, "clip is nan, but must be positive, or 0 for none"),
            ("flag of 2", {cell.variant: 2}, f"{cell.variant} is 2, but must be 0 or 1"),
        ]
    ]


def bad_inputs(cell):
    units = 2 * cell.gates
    weight_form = f"{cell.gates}H,H], with H at least 1"
    cases = [
        cell.bad(
            "padded rows",
            f"projected has shape [1,3,{units}], but must have rank 2",
            "projected must have rank 2",
            projected=zeros(1, 3, units),
        ),
        cell.bad(
            "narrow rows",
            f"projected has shape [3,2], but must be [3,{units}]",
            f"projected must have shape [N,D*{cell.gates}H]",
            projected=zeros(3, 2),
        ),
        cell.bad(
            "weight without directions",
            f"weight has shape [{units},2], but must have rank 3",
            "weight must have rank 3",
            weight=zeros(units, 2),
        ),
        cell.bad(
            "short offsets",
            "offsets[2] is 2, but projected has 3 rows",
            OFFSET_ENDS,
            offsets=i64([0, 1, 2]),
        ),
        cell.bad(
            "falling offsets",
            "offsets[2] is 3, but must not fall below 4",
            "offsets must not fall",
            offsets=i64([0, 4, 3]),
        ),
    ]
    for name, shape in {
        "transposed weight": (1, 2, units),
        "weight for two directions": (2, units, 2),
        "no units": (1, 0, 0),
    }.items():
        message = f"weight has shape [{','.join(map(str, shape))}], but must be [1,{weight_form}"
        check = f"weight must have shape [D,{weight_form}"
        cases.append(cell.bad(name, message, check, weight=zeros(*shape)))
    for name in cell.optional:
        if name in cell.states:
            array = zeros(1, 3, 2)
            message = f"{name} has shape [1,3,2], but must be [1,2,2]"
            check = f"{name} must have shape [D,B,H]"
        else:
            array = zeros(1, 12)
            message = f"{name} has shape [1,12], but must be [1,6]"
            check = f"{name} must have shape [D,3H]"
        cases.append(cell.bad(f"large {name}", message, check, **{name: array}))
    return cases


def shared_cases(cell):
    return [*good_cases(cell), *bad_attributes(cell), *bad_inputs(cell)]
