"""The one way to compare two results."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.shapes import show
from ortops._graph.walk import dependents, graphs_of, nested, values_of
from ortops._graph.writer import Fragment, Names
from ortops._signature.reading import Arrays

TOLERANCE = 1e-4
_COARSE_ERROR = 0.05  # Relative, on average. One flipped rounding grows through later layers.
_FOR_EACH_STEP = 2e-4  # Of a path's score, relative to the size of the emission.
RULES_OUT = 1000  # A score of this size says that a tag may not stand there.
_QUANTISES = re.compile(r"Quantize|QLinear|MatMulNBits")
_SHORT_FLOATS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_CHOICES = ("ArgMax", "ArgMin", "CrfDecoding", "CrfNBest", "TopK")


@dataclasses.dataclass(frozen=True)
class Precision:
    """How far apart two results of one model may lie."""

    tolerance: float = TOLERANCE
    is_coarse: bool = False  # Quantised, or in 16 bits. Then only the average error counts.
    choices: frozenset[str] = frozenset()  # The outputs that a near-tie can change.

    def excuses(self, name: str, floats_were_rounded: bool) -> bool:
        """Where scores agree but for their rounding, either of two close paths can win."""
        return floats_were_rounded and name in self.choices


EXACT_MODEL = Precision()


def precision_of(model: ir.Model, tolerance: float = TOLERANCE) -> Precision:
    graphs = list(graphs_of(model))
    is_quantised = any(_QUANTISES.search(node.op_type) for graph in graphs for node in graph)
    types = {value.dtype for graph in graphs for value in values_of(graph)}
    choosers = [node for node in model.graph if any(x.op_type in _CHOICES for x in nested(node))]
    chosen = dependents(model.graph, (value for node in choosers for value in node.outputs))
    choices = frozenset(value.name or "" for value in model.graph.outputs if value in chosen)
    return Precision(tolerance, is_quantised or not types.isdisjoint(_SHORT_FLOATS), choices)


@contextlib.contextmanager
def showing_scores(model: ir.Model) -> Iterator[bool]:
    """Makes outputs of the scores behind any tags. Tags alone cannot tell a fault from a tie.

    Gives whether there are any more outputs now.
    """
    graph = model.graph
    scores = [node.outputs[1] for node in graph if node.op_type == "CrfDecoding"]
    scores += [node.inputs[0] for node in graph if node.op_type == "ArgMax" and node.inputs[0]]
    names = Names(model)
    g = Fragment(names, model.opset_imports.get("", 1))
    own_count = len(graph.outputs)
    for value in scores:
        if value.name and not value.is_graph_output():
            shown = g.op("Identity", value)
            shown.name = names.fresh("scores behind the tags")
            shown.type = value.type
            graph.outputs.append(shown)
    graph.extend(g.nodes)
    try:
        yield len(graph.outputs) > own_count
    finally:
        while len(graph.outputs) > own_count:
            graph.outputs.pop()
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)


def is_identical(got: np.ndarray, expected: np.ndarray) -> bool:
    return np.array_equal(got, expected, equal_nan=got.dtype.kind == expected.dtype.kind == "f")


def _relative_errors(got: np.ndarray, expected: np.ndarray, is_coarse: bool) -> np.ndarray:
    """Infinite where only one of the two has a number."""
    finite = np.isfinite(got) & np.isfinite(expected)
    errors = np.where((got == expected) | (np.isnan(got) & np.isnan(expected)), 0, np.inf)
    sizes = np.abs(expected[finite].astype(np.float64))
    if sizes.size:
        # Rounding grows with the terms of a sum, and a few huge scores must not hide the rest.
        floor = max(1, np.median(sizes))
        if is_coarse and sizes.size > 1:
            floor = min(floor, max(sizes.max(), TOLERANCE))
        errors[finite] = np.abs(got[finite] - expected[finite].astype(np.float64))
        errors[finite] /= np.maximum(sizes, floor)
    return errors


def average_error(got: np.ndarray, expected: np.ndarray) -> float:
    return float(np.sqrt(np.mean(_relative_errors(got, expected, True) ** 2))) if got.size else 0


def difference(
    got: np.ndarray, expected: np.ndarray, precision: Precision = EXACT_MODEL
) -> str | None:
    """In words, to follow the name of the result. None if they agree."""
    if got.shape != expected.shape:
        return f"has shape {show(got.shape)}, not {show(expected.shape)}"
    if got.dtype.kind != "f":
        is_wrong = np.asarray(got != expected)
    elif precision.is_coarse:
        error = average_error(got, expected)
        is_near = error <= max(_COARSE_ERROR, precision.tolerance)
        return None if is_near else f"differs by {error:.0%} on average"
    else:
        is_wrong = _relative_errors(got, expected, False) > precision.tolerance
    wrong = np.argwhere(is_wrong)
    if not len(wrong):
        return None
    at = tuple(wrong[0])
    place = f"{show(at)} is" if at else "it is"
    return f"differs in {len(wrong)} of {got.size} values: {place} {got[at]}, not {expected[at]}"


def first_difference(got: Arrays, expected: Arrays, precision: Precision) -> str | None:
    """Among the outputs of two runs."""
    floats = [name for name, array in expected.items() if array.dtype.kind == "f"]
    were_rounded = not all(is_identical(got[name], expected[name]) for name in floats)
    for name in (*floats, *(name for name in expected if name not in floats)):
        words = difference(got[name], expected[name], precision)
        if words and (name in floats or not precision.excuses(name, were_rounded)):
            return f"{name!r} {words}"
    return None


def path_score(emission: np.ndarray, transition: np.ndarray, path: Sequence[int]) -> float:
    """In double. `emission` is [T,K]. A tag that does not exist gives -inf."""
    tags = np.asarray(path, np.int64)
    if not len(tags):
        return 0.0
    if tags.min() < 0 or tags.max() >= transition.shape[1]:
        return -np.inf
    moves = transition[2:][tags[:-1], tags[1:]].sum(dtype=np.float64)
    ends = float(transition[0, tags[0]]) + float(transition[1, tags[-1]])
    return float(emission[np.arange(len(tags)), tags].sum(dtype=np.float64) + moves + ends)


def are_tied(score: float, other: float, emission: np.ndarray) -> bool:
    """Whether two paths' scores differ by no more than rounding the emission [T,K] can cause."""
    size = np.abs(emission[np.abs(emission) < RULES_OUT]).max(initial=1)
    tolerance = _FOR_EACH_STEP * (len(emission) + 1) * size + 1e-6 * abs(score)
    return bool(score == other or abs(score - other) <= tolerance)
