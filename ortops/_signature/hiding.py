"""Finds out which steps a graph hides, by following single numbers through it.

An input is given a few trial numbers, such as 0 and 1 for a mask. Each node that treats numbers
alone passes them on, changed, until they meet an activation. What they do to that tells which of
them stands for the padding. No weight is read, and nothing is run.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import dependents, fed_inputs, stored_behind
from ortops._signature.inputs import Polarity, Role
from ortops._signature.uses import KEEP_NUMBERS, role_of_port, uses_of

_NEVER = -50  # A score that is lower by this much counts for nothing.
_MASK_TRIALS = {Polarity.KEEPS: 0, Polarity.PADS: 1, Polarity.ADDS: -10_000}  # At the padding.
_USUAL_PAD_IDS = (0, 1)

_MOVE = {*KEEP_NUMBERS, "CastLike", "Expand", "Gather", "GatherElements", "GatherND", "Slice"}
_MOVE |= {"Tile", "TopK", "Trilu", "ReduceMax", "ReduceMin", "ReduceSum"}
# With the number that stands in for an operand such as a causal mask or a bias, which hides nothing
# for all that is known here. None if there is no such number.
_FORMULAS: dict[str, tuple[Callable[..., np.ndarray], float | None]] = {
    "Add": (np.add, 0),
    "And": (np.logical_and, 1),
    "Equal": (np.equal, None),
    "Greater": (np.greater, None),
    "GreaterOrEqual": (np.greater_equal, None),
    "Less": (np.less, None),
    "LessOrEqual": (np.less_equal, None),
    "Max": (np.maximum, None),
    "Min": (np.minimum, None),
    "Mul": (np.multiply, 1),
    "Neg": (np.negative, None),
    "Not": (np.logical_not, None),
    "Or": (np.logical_or, 0),
    "Sign": (np.sign, None),
    "Sub": (np.subtract, None),
    "Where": (np.where, 0),
}
# The input of each fused op that is 0 or false for a hidden key.
_KEY_MASKS = {
    ("", "Attention"): 3,
    ("com.microsoft", "Attention"): 3,
    ("com.microsoft", "EmbedLayerNormalization"): 7,
    ("com.microsoft", "MultiHeadAttention"): 4,
    ("com.microsoft", "QAttention"): 5,
}


@dataclasses.dataclass(frozen=True)
class Hiding:
    """A place where some of the trial numbers hide their steps."""

    hidden: np.ndarray  # A flag for each of them.
    is_certain: bool  # Multiplying by 0 may be a gate too, or mark a word.


def _hidings(graph: ir.Graph, source: ir.Value, trials: Iterable[float]) -> Iterator[Hiding]:
    """The graph is sorted."""
    numbers = {source: np.array(list(trials), float)}
    varying = dependents(graph, fed_inputs(graph))

    def is_activation(value: ir.Value | None) -> bool:
        return value in varying and value not in numbers and value.dtype != ir.DataType.BOOL

    for node in graph:
        if not any(value in numbers for value in node.inputs):
            continue
        operands = [_number(x) if x not in numbers else numbers[x] for x in node.inputs]
        if node.op_type in _MOVE:
            if node.inputs[0] in numbers:
                numbers[node.outputs[0]] = _moved(node, numbers[node.inputs[0]])
        elif node.op_type not in _FORMULAS:
            for index, value in enumerate(node.inputs):
                if value in numbers:
                    yield from _at_port(node, index, numbers[value])
        elif any(map(is_activation, node.inputs)):
            yield from _at_activation(node.op_type, operands)
        else:
            formula, neutral = _FORMULAS[node.op_type]
            if node.op_type == "Sub" and operands[0] is None:
                neutral = 1  # The width less a count of steps counts the other steps.
            operands = [neutral if each is None else each for each in operands]
            if len(operands) <= 3 and not any(each is None for each in operands):
                with np.errstate(invalid="ignore"):
                    numbers[node.outputs[0]] = np.asarray(formula(*operands), float)


def _number(value: ir.Value | None) -> float | None:
    """What a constant holds everywhere."""
    tensor = stored_behind(value)
    if tensor is None or tensor.size != 1 or tensor.dtype == ir.DataType.STRING:
        return None
    return float(tensor.numpy().item())


def _moved(node: ir.Node, numbers: np.ndarray) -> np.ndarray:
    if node.op_type == "Cast" and node.attributes.get_int("to") == ir.DataType.BOOL:
        return (numbers != 0).astype(float)
    if node.op_type == "ReduceSum":  # A count of steps, which an additive mask does not give.
        return numbers.clip(min=0)
    return numbers


def _at_port(node: ir.Node, index: int, numbers: np.ndarray) -> Iterator[Hiding]:
    is_key_mask = _KEY_MASKS.get((node.domain, node.op_type)) == index
    value = node.inputs[index]
    if is_key_mask and value and value.dtype and value.dtype.is_floating_point():
        yield Hiding(numbers <= _NEVER, is_certain=True)
    elif is_key_mask or role_of_port(node, index) is Role.LENGTHS:
        yield Hiding(numbers == 0, is_certain=True)
    elif role_of_port(node, index) is Role.MASK:  # A decoder may skip more than the padding.
        yield Hiding(numbers == 0, is_certain=False)


def _at_activation(op_type: str, operands: list[np.ndarray | float | None]) -> Iterator[Hiding]:
    numbers = next(each for each in operands if isinstance(each, np.ndarray))
    if op_type == "Add":
        yield Hiding(numbers <= _NEVER, is_certain=True)
    elif op_type == "Sub" and numbers is operands[1]:
        yield Hiding(-numbers <= _NEVER, is_certain=True)
    elif op_type == "Mul" and 1 in numbers:
        yield Hiding(numbers == 0, is_certain=False)
    elif op_type == "Where" and numbers is operands[0]:
        for filler, where in zip(operands[1:], (numbers != 0, numbers == 0), strict=True):
            if isinstance(filler, float):
                yield Hiding(where, is_certain=filler <= _NEVER)


def polarities(graph: ir.Graph, mask: ir.Value) -> dict[Polarity, bool]:
    """The ways in which the graph reads a mask, and for each whether it certainly does."""
    found: dict[Polarity, bool] = {}
    for hiding in _hidings(graph, mask, _MASK_TRIALS.values()):
        hides_zero, hides_one, hides_negative = hiding.hidden
        if hides_zero != hides_one:
            polarity = Polarity.KEEPS if hides_zero else Polarity.PADS
        elif hides_negative and not hides_zero and mask.dtype and mask.dtype.is_signed():
            polarity = Polarity.ADDS
        else:
            continue
        found[polarity] = found.get(polarity, False) or hiding.is_certain
    return found


def _compared_with(value: ir.Value) -> set[int]:
    equals = [node for node, _ in uses_of(value) if node.op_type == "Equal"]
    numbers = [_number(each) for node in equals for each in node.inputs]
    return {int(number) for number in numbers if number is not None and number.is_integer()}


def pad_ids(graph: ir.Graph, data: ir.Value) -> dict[int, bool]:
    """The numbers that the graph may take for padding, and for each whether it certainly does."""
    compared = _compared_with(data)
    found = dict.fromkeys(compared.intersection(_USUAL_PAD_IDS), False)
    if data.dtype is None or not data.dtype.is_integer():
        return found
    for candidate in {0, *compared}:
        other = max({0, *compared}) + 2  # Not 1, which a flag could be taken for.
        for hiding in _hidings(graph, data, [candidate, other]):
            if hiding.hidden.tolist() == [True, False]:
                is_certain = hiding.is_certain or candidate in _USUAL_PAD_IDS
                found[candidate] = found.get(candidate, False) or is_certain
    return found
