"""What the CRF ops share: their first five inputs, and how those are checked and built."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, Shape, plus, show
from ortops._graph.writer import Tensor, Writer, as_value
from ortops._ops.attribute import INT, Attribute
from ortops._ops.building import as_flags
from ortops._ops.common.bounds import StepIndex, check_bounds, step_indexes
from ortops._ops.common.limits import MAX_TAGS
from ortops._ops.operand import Operand
from ortops._ops.spec import BOUNDS, SCORE, Bounds, Port


def check_scores(name: str, scores: np.ndarray, kept: np.ndarray | bool = True) -> None:
    bad = np.argwhere(~(scores < np.inf) & kept)
    if len(bad):
        value = "NaN" if np.isnan(scores[tuple(bad[0])]) else "+inf"
        raise ValueError(f"{name}{show(bad[0])} is {value}, but must be finite or -inf")


TYPES = {
    "T": (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16),
    SCORE: (ir.DataType.FLOAT, ir.DataType.DOUBLE),
}
INPUTS = (
    Port("emission", "T", "Each tag's score at each step: padded [B,T,K] or packed [N,K]."),
    Port(
        "transition",
        "T",
        "[K+2,K]. Row 0 scores starting at a tag, row 1 stopping, and the rest are [from, to].",
        is_weight=True,
        check=check_scores,
    ),
    *BOUNDS,
)
PAD_VALUE = Attribute("pad_value", INT, "The tag written where there is no step.", default=0)


class Sizes(NamedTuple):
    batch: Dim
    steps: Shape | None  # (B, T) or (N,).
    tags: Dim

    def per_step(self, width: Dim) -> Shape | None:
        return None if self.steps is None else (*self.steps, width)


def check_inputs(emission: Operand, transition: Operand, bounds: Bounds[Operand]) -> Sizes:
    if emission.shape is not None and len(emission.shape) not in (2, 3):
        emission.fail_shape("be [B,T,K] or [N,K]")
    tags = _tag_count(emission, transition)
    if isinstance(tags, int) and not 1 <= tags <= MAX_TAGS:
        raise ValueError(f"emission has {tags} tags, but must have 1 to {MAX_TAGS}")
    transition.require_shape((plus(tags, 2), tags))
    steps = None if emission.shape is None else emission.shape[:-1]
    batch, steps = check_bounds(emission, steps, bounds)
    return Sizes(batch, steps, tags)


def _tag_count(emission: Operand, transition: Operand) -> Dim:
    """K, as a number if either input gives it."""
    tags = emission.shape[-1] if emission.shape else None
    if isinstance(tags, int):
        return tags
    rows, columns = transition.require_rank(2)
    if isinstance(columns, int):
        return columns
    if isinstance(rows, int):
        return rows - 2
    return tags or columns


def overflowed(sequence: int) -> NoReturn:
    raise ValueError(f"the scores of sequence {sequence} add up to +inf, but must stay finite")


class CheckedInputs:
    """The references' view of the inputs: checked, in the score type, one sequence at a time."""

    def __init__(
        self, emission: np.ndarray, transition: np.ndarray, bounds: Bounds[np.ndarray]
    ) -> None:
        self.dtype = np.promote_types(emission.dtype, np.float32)
        self._emission = emission.astype(self.dtype)
        self._steps = step_indexes(emission.shape[:-1], bounds)
        self.size = len(self._steps)

        kept = np.zeros(emission.shape, bool)
        for steps in self._steps:
            kept[steps] = True
        check_scores("transition", transition)
        check_scores("emission", emission, kept)

        transition = transition.astype(self.dtype)
        self.start = transition[0]
        self.stop = transition[1]
        self.moves = transition[2:]

    def __iter__(self) -> Iterator[tuple[int, StepIndex, np.ndarray]]:
        """The number, the steps and the emissions of each sequence that is not empty."""
        for number, steps in enumerate(self._steps):
            rows = self._emission[steps]
            if len(rows):
                yield number, steps, rows


def only_allowed(g: Writer, emission: ir.Value, allowed: Tensor) -> ir.Value:
    """The emission with -inf wherever `allowed` is 0."""
    if emission.dtype is None:
        raise ValueError("allowed needs an emission whose type is known")
    return g.op(
        "Where", as_flags(g, allowed, "allowed"), emission, as_value(g, -np.inf, emission.dtype)
    )


def as_scores(
    g: Writer, emission: Tensor, transition: Tensor, allowed: Tensor | None
) -> list[ir.Value]:
    """The first two inputs. A transition given as data takes the emission's type."""
    scores = as_value(g, emission)
    if allowed is not None:
        scores = only_allowed(g, scores, allowed)
    return [scores, as_value(g, transition, scores.dtype)]
