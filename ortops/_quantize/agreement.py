"""How close an int8 model's results are to the float model's."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import dependents
from ortops._passes.extend import Graph
from ortops._signature.names import EMISSION
from ortops._signature.reading import Arrays
from ortops._verify.compare import RULES_OUT

_DECODERS = ("ArgMax", "ArgMin", "CrfDecoding", "CrfMarginals", "CrfNBest")
_MOST_OFFSET = 10  # Times the variance between vectors: the most that a squared length counts for.
_ENOUGH_VECTORS = 8
_SCORES = "the tags' scores"


def show_only_compared(model: ir.Model) -> None:
    """Leaves the float outputs, with a decoder's scores in place of its results.

    Those jump at a near-tie, and would not tell a small error from a large one.
    """
    graph = model.graph
    g = Graph(model)
    decoders = [node for node in graph if node.op_type in _DECODERS]
    scores = [value for value in graph.outputs if decoders and value.name == EMISSION]
    scores = scores or [node.inputs[0] for node in decoders if node.inputs[0]]
    decoded = dependents(graph, (x for node in decoders for x in node.outputs if _is_fed(node)))
    kept = [x for x in graph.outputs if _is_float(x) and x not in decoded and x not in scores]
    for number, value in enumerate(x for x in scores if _is_float(x) and x not in decoded):
        kept.append(g.op("Identity", value))
        kept[-1].name = f"{_SCORES} {number + 1}" if number else _SCORES
    if not kept:
        raise ValueError("the model has no float output by which to judge the result")
    graph.outputs.clear()
    graph.outputs.extend(kept)


def _is_float(value: ir.Value) -> bool:
    return isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()


def _is_fed(decoder: ir.Node) -> bool:
    """An ArgMax may also just find the last token of a mask."""
    return decoder.inputs[0] is not None and _is_float(decoder.inputs[0])


@dataclasses.dataclass(frozen=True)
class Agreement:
    closeness: dict[str, float]  # Of each output's vectors, on average.
    same_tags: float | None  # The share of steps whose best tag is the same.

    @property
    def error(self) -> float:
        return 1 - min(self.closeness.values())

    def __str__(self) -> str:
        words = [f"{value:.4f} for {name}" for name, value in self.closeness.items()]
        if self.same_tags is not None:
            words.append(f"the same best tag at {self.same_tags:.1%} of the steps")
        return ", ".join(words)


def agreement(found: Sequence[Arrays], expected: Sequence[Arrays]) -> Agreement:
    """The vectors along the last axis are compared by 2ab / (aa + bb).

    That is their cosine where their lengths are equal, and less where they differ.
    """
    closeness = {}
    same_tags = None
    for name in expected[0]:
        is_scores = name.startswith(_SCORES)
        runs = zip(found, expected, strict=True)
        measured = [_measured(ours[name], theirs[name], is_scores) for ours, theirs in runs]
        distances, sizes, are_same = map(np.concatenate, zip(*measured, strict=True))
        if sizes.size:
            # A single number may be near 0 by chance.
            errors = np.nan_to_num(distances / np.maximum(sizes, np.median(sizes) / 4), nan=1)
            closeness[name if is_scores else repr(name)] = 1 - float(errors.mean())
            same_tags = float(are_same.mean()) if is_scores else same_tags
    if not closeness:
        raise ValueError(
            "the float model gives no numbers on the samples; do their masks keep anything?"
        )
    return Agreement(closeness, same_tags)


def _measured(found: np.ndarray, expected: np.ndarray, is_scores: bool) -> list[np.ndarray]:
    """Of each vector but the padding: its squared distance, its size, and if its best stays."""
    if found.shape != expected.shape:
        return [np.ones(1), np.ones(1), np.zeros(1, bool)]
    if not expected.size:
        return [np.zeros(0)] * 3
    width = expected.shape[-1] if expected.ndim > 1 else 1
    ours, theirs = (x.reshape(-1, width).astype(np.float64) for x in (found, expected))
    are_same = ours.argmax(1) == theirs.argmax(1)
    is_fill = ~(np.abs(theirs) < RULES_OUT) & ((ours == theirs) | np.isnan(theirs))
    ours[is_fill] = theirs[is_fill] = 0
    counts = theirs.any(1)
    if is_scores:  # Only their differences matter.
        ours -= ours.mean(1, keepdims=True)
        theirs -= theirs.mean(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        distances = np.square(ours - theirs).sum(1)
    sizes = np.nan_to_num(np.square(ours).sum(1), posinf=0) + np.square(theirs).sum(1)
    if counts.sum() >= _ENOUGH_VECTORS:  # An offset that they all share must not hide the errors.
        variance = theirs[counts].var(0).sum()
        sizes = sizes.clip(max=2 * _MOST_OFFSET * variance or np.inf)
    return [each[counts] for each in (distances, sizes, are_same)]
