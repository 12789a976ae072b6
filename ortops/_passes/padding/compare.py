"""Holds a packed model to what the original gave."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import show
from ortops._passes.padding.batches import Batches, Feed, oddly_padded, right_padded
from ortops._passes.padding.layout import B, Layout
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.probes import Session

_LENGTHS = (9, 3, 13, 1)
# A mask may hide far keys too, which only a long input shows. The first that the model takes
# counts.
_LONG = (512, 256, 128, 64, 32, 16)
_TOLERANCE = 1e-4  # Times the largest value, if that is over 1.
# A quantised model's own results move about this much with the rest of their batch.
_COARSE_TOLERANCE = 0.35  # Of the root mean square.
_COARSE_OPS = (
    "DynamicQuantizeLinear",
    "DynamicQuantizeMatMul",
    "DynamicQuantizeLSTM",
    "QuantizeLinear",
)
_SHARE_OF_NEAR_TIES = 0.03
_UNRULY_TRIALS = 4


@dataclasses.dataclass(frozen=True)
class _Output:
    name: str
    layout: Layout | None  # If it has an entry for each token.
    batch_axis: int | None


@dataclasses.dataclass(frozen=True)
class _Trial:
    words: str
    kept: np.ndarray
    feed: Feed
    expected: Sequence[np.ndarray]


class Comparison:
    """Made before the model is rewritten, with a session of the original."""

    def __init__(self, model: ir.Model, facts: Facts, batches: Batches, original: Session) -> None:
        self._batches = batches
        self._original = original
        self._outputs = []
        for value in model.graph.outputs:
            axes = facts.probes.axes(value) or ()
            batch_axis = axes.index((B,)) if (B,) in axes else None
            self._outputs.append(_Output(value.name or "", facts.layout(value), batch_axis))
        has_halves = any(
            facts.probes.dtype(x) == ir.DataType.FLOAT16
            for plan in facts.plans.values()
            for x in plan.sources
        )
        self._is_coarse = has_halves or any(node.op_type in _COARSE_OPS for node in model.graph)

        self._usual = [
            self._trial("right padding", right_padded(_LENGTHS)),
            self._trial("one sequence", right_padded([6])),
        ]
        self.longest = max(_LENGTHS)
        for steps in _LONG:
            with contextlib.suppress(Exception):  # Too long for its position embeddings.
                self._usual.append(self._trial(f"{steps} steps", right_padded([steps, 5])))
                self.longest = steps
                break
        self._odd = []
        if facts.probes.takes_odd_rows and batches.bound.is_lengths:
            self._odd.append(self._trial("an empty row", right_padded([5, 0, 8])))
        elif facts.probes.takes_odd_rows:
            self._odd.append(self._trial("left padding, holes and an empty row", oddly_padded(12)))

    def _trial(self, words: str, kept: np.ndarray) -> _Trial:
        feed = self._batches.feed(kept)
        return _Trial(words, kept, feed, self._original.run(None, feed))

    def from_original(self, packed: Session, *, odd: bool, empty_rows: bool = True) -> str | None:
        """The first difference, if there is one."""
        for trial in self._odd if odd else self._usual:
            results = packed.run(None, trial.feed)
            for output, got, expected in zip(self._outputs, results, trial.expected, strict=True):
                if output.layout is not None and got.shape == expected.shape:
                    got, expected = (
                        output.layout.by_token(x, *trial.kept.shape)[trial.kept]
                        for x in (got, expected)
                    )
                elif output.batch_axis is not None and not empty_rows:
                    has_tokens = trial.kept.any(1)
                    got = got.compress(has_tokens, output.batch_axis)
                    expected = expected.compress(has_tokens, output.batch_axis)
                if difference := self._difference(got, expected):
                    return f"with {trial.words}, {output.name!r} {difference}"
        return None

    def from_rows_alone(self, packed: Session, *, odd: bool) -> str | None:
        """The same, against the original on each sequence by itself."""
        for trial in self._odd if odd else self._usual:
            results = packed.run(None, trial.feed)
            for row in np.flatnonzero(trial.kept.any(1)).tolist():
                kept = trial.kept[row]
                alone = self._original.run(None, self._batches.alone(trial.feed, trial.kept, row))
                for output, got, expected in zip(self._outputs, results, alone, strict=True):
                    if output.layout is not None:
                        got = output.layout.by_token(got, *trial.kept.shape)[row, kept]
                        expected = output.layout.by_token(expected, 1, int(kept.sum()))[0]
                    elif output.batch_axis is not None:
                        got = got.take([row], output.batch_axis)
                    else:
                        continue
                    if difference := self._difference(got, expected):
                        return f"with {trial.words}, {output.name!r} {difference}"
        return None

    def from_original_on_any_input(self, packed: Session, marks: Session) -> str | None:
        """The same, where the ids, the mask and the lengths do not agree about the padding.

        `marks` gives the bound's values. A step counts if either of them keeps it.
        """
        bound = self._batches.bound
        batch, steps = 6, 10
        for seed in range(_UNRULY_TRIALS):
            feed = self._batches.unruly(batch, steps, seed)
            try:
                original = self._original.run(None, feed)
            except Exception:  # The model itself has no result for it, so there is none to keep.
                continue
            mark, *lengths = marks.run(None, feed)
            counts = bound.kept(mark, steps)
            for each in lengths:
                counts |= np.arange(steps) < each.reshape(-1, 1)
            results = packed.run(None, feed)
            for output, got, expected in zip(self._outputs, results, original, strict=True):
                layout = output.layout
                if layout is not None and got.size == expected.size == counts.size * layout.width:
                    got, expected = (
                        layout.by_token(x, batch, steps)[counts] for x in (got, expected)
                    )
                if difference := self._difference(got, expected):
                    return (
                        f"where the inputs disagree about the padding, {output.name!r} {difference}"
                    )
        return None

    def _difference(self, got: np.ndarray, expected: np.ndarray) -> str | None:
        if expected.dtype.kind != "f":
            return self._difference_of_choices(got, expected)
        if got.shape != expected.shape:
            return f"has shape {show(got.shape)}, not {show(expected.shape)}"
        # Where the original has no number, as for a row with no tokens, there is none to keep.
        is_number = np.isfinite(expected)
        reference = expected[is_number].astype(np.float64)
        error = np.abs(got[is_number] - reference)
        if self._is_coarse:
            is_close = np.linalg.norm(error) <= _COARSE_TOLERANCE * np.linalg.norm(reference)
        else:
            is_close = error.max(initial=0) <= _TOLERANCE * np.abs(reference).max(initial=1)
        return None if is_close else f"differs by up to {error.max():.3g}"

    def _difference_of_choices(self, got: np.ndarray, expected: np.ndarray) -> str | None:
        """Tags may go the other way at a near-tie, and then the number of spans may too."""
        has_floats = any(x.dtype.kind == "f" for x in self._usual[0].expected)
        if has_floats and (self._is_coarse or got.shape != expected.shape):
            return None
        if got.shape != expected.shape:
            return f"has shape {show(got.shape)}, not {show(expected.shape)}"
        wrong = int(np.sum(got != expected))
        share = _COARSE_TOLERANCE if self._is_coarse else _SHARE_OF_NEAR_TIES
        return None if wrong <= share * got.size else f"differs in {wrong} of {got.size} values"
