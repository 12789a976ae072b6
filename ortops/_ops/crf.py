"""What the CRF ops share: their first five inputs, the checks of those, and the builders' handling of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import onnx_ir as ir

from ortops._ops.builder import Builder, Tensor
from ortops._ops.limits import MAX_TAGS
from ortops._ops.operand import Dim, Operand, Shape, plus, show
from ortops._ops.sequences import BOUNDS, check_bounds, kept_steps
from ortops._ops.spec import SCORE, Attribute, Port

TYPES = {
    "T": (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16),
    SCORE: (ir.DataType.FLOAT, ir.DataType.DOUBLE),
}
INPUTS = (
    Port("emission", "T", "Each tag's score at each step: padded [B,T,K] or packed [N,K]."),
    Port("transition", "T", "[K+2,K]. Row 0 scores starting at a tag, row 1 stopping, and the rest are [from, to]."),
    *BOUNDS,
)
PAD_VALUE = Attribute("pad_value", "The tag written where there is no step.", default=0)


def check_inputs(emission: Operand, transition: Operand, *bounds: Operand | None) -> tuple[Dim, Shape | None, Dim]:
    """Returns B, the step shape (B, T) or (N,), and K."""
    if emission.shape is not None and len(emission.shape) not in (2, 3):
        emission.fail_shape("be [B,T,K] or [N,K]")
    tags = emission.shape[-1] if emission.shape else None
    if not isinstance(tags, int):
        rows, columns = transition.require_rank(2)
        tags = next((k for k in (columns, plus(rows, -2)) if isinstance(k, int)), tags or columns)
    if isinstance(tags, int) and not 1 <= tags <= MAX_TAGS:
        raise ValueError(f"emission has {tags} tags, but must have 1 to {MAX_TAGS}")
    transition.require_shape((plus(tags, 2), tags))
    return (*check_bounds(emission, emission.shape and emission.shape[:-1], *bounds), tags)


def _check_scores(name: str, scores: np.ndarray, kept: np.ndarray | bool = True) -> None:
    bad = np.argwhere(~(scores < np.inf) & kept)
    if len(bad):
        value = "NaN" if np.isnan(scores[tuple(bad[0])]) else "+inf"
        raise ValueError(f"{name}{show(bad[0])} is {value}, but must be finite or -inf")


def overflowed(sequence: int) -> NoReturn:
    raise ValueError(f"the scores of sequence {sequence} add up to +inf, but must stay finite")


class Batch:
    """The references' view of the inputs: checked, in the score type, one sequence at a time."""

    def __init__(self, emission: np.ndarray, transition: np.ndarray, *bounds: np.ndarray | None) -> None:
        self.dtype = np.promote_types(emission.dtype, np.float32)
        self._emission = emission.astype(self.dtype)
        self._steps = kept_steps(emission.shape[:-1], *bounds)
        self.size = len(self._steps)
        kept = np.zeros(emission.shape, bool)
        for steps in self._steps:
            kept[steps] = True
        _check_scores("transition", transition)
        _check_scores("emission", emission, kept)
        transition = transition.astype(self.dtype)
        self.start, self.stop, self.moves = transition[0], transition[1], transition[2:]

    def __iter__(self) -> Iterator[tuple[int, Any, np.ndarray]]:
        """The number, the index of the steps and the emissions of each sequence that is not empty."""
        for number, steps in enumerate(self._steps):
            if len(rows := self._emission[steps]):
                yield number, steps, rows


def build_inputs(
    g: Builder, emission: Tensor, transition: Tensor, lengths: Tensor, offsets: Tensor, mask: Tensor, allowed: Tensor
) -> list[ir.Value | None]:
    scores = g._value(emission)
    if allowed is not None:
        if scores.dtype is None:
            raise ValueError("allowed needs an emission whose type is known")
        scores = g._emit.Where(g._flags(allowed, "allowed"), scores, g._value(-np.inf, scores.dtype))
    return [scores, g._value(transition, scores.dtype), *g._bounds(lengths, offsets, mask)]
