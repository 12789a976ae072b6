"""Holds a packed model to what the original gave."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir
from onnxruntime import InferenceSession

from ortops._passes.padding.bound import Bound, oddly_padded, right_padded
from ortops._passes.padding.layout import B, Layout
from ortops._passes.padding.plan import Facts
from ortops._signature.inputs import BATCH, STEPS, Signature
from ortops._signature.reading import Arrays
from ortops._verify.batch import Batch, made_up, made_up_input
from ortops._verify.compare import Precision, average_error, first_difference, precision_of
from ortops._verify.trials import run

_LENGTHS = (9, 3, 13, 1)
# A mask may hide far keys too, which only a long input shows. The first that the model takes
# counts.
_LONG = (512, 256, 128, 64, 32, 16)
_UNRULY_TRIALS = 4
_TIMES_OWN_NOISE = 2


@dataclasses.dataclass(frozen=True)
class _Recording:
    words: str
    kept: np.ndarray
    batch: Batch
    expected: Arrays


@dataclasses.dataclass(frozen=True)
class Comparison:
    original: InferenceSession
    signature: Signature
    bound: Bound
    precision: Precision
    layouts: dict[str, Layout]  # Of the outputs that have an entry for each token.
    batch_axes: dict[str, int]
    usual: list[_Recording]
    odd: list[_Recording]

    @property
    def longest(self) -> int:
        """The most steps that the model was seen to take."""
        return max(each.batch.steps for each in self.usual)

    def from_original(
        self, packed: InferenceSession, *, odd: bool, empty_rows: bool = True
    ) -> str | None:
        """The first difference, if there is one."""
        for each in self.odd if odd else self.usual:
            rows = np.arange(len(each.kept)) if empty_rows else np.flatnonzero(each.kept.any(1))
            got = self._parts(run(packed, each.batch.feed()), each.kept, rows)
            if words := self._difference(got, self._parts(each.expected, each.kept, rows)):
                return f"with {each.words}, {words}"
        return None

    def from_rows_alone(self, packed: InferenceSession, *, odd: bool) -> str | None:
        """The same, against the original on each sequence by itself."""
        for each in self.odd if odd else self.usual:
            results = run(packed, each.batch.feed())
            for row in np.flatnonzero(each.kept.any(1)).tolist():
                steps = np.flatnonzero(each.kept[row])
                alone = run(self.original, each.batch.take(BATCH, [row]).take(STEPS, steps).feed())
                expected = self._parts(alone, np.ones((1, len(steps)), bool), [0])
                per_row = {
                    x: expected[x] for x in expected if x in {*self.layouts, *self.batch_axes}
                }
                if words := self._difference(self._parts(results, each.kept, [row]), per_row):
                    return f"with {each.words}, {words}"
        return None

    def from_original_on_any_input(
        self, packed: InferenceSession, marks: InferenceSession
    ) -> str | None:
        """The same, where the ids, the mask and the lengths do not agree about the padding.

        `marks` gives the bound's values. A step counts if either of them keeps it.
        """
        batch, steps = 6, 10
        for seed in range(_UNRULY_TRIALS):
            random = np.random.default_rng(seed)
            feed = {}
            for each in self.signature:
                share_kept = random.permutation(np.linspace(0, 1, batch))
                kept = random.random((batch, steps)) < share_kept[:, None]
                feed[each.name] = made_up_input(each, kept, random)
            try:
                original = run(self.original, feed)
            except Exception:  # The model itself has no result for it, so there is none to keep.
                continue
            mark, *lengths = marks.run(None, feed)
            counts = self.bound.kept(mark, steps)
            for array in lengths:
                counts |= np.arange(steps) < array.reshape(-1, 1)
            both = (self._parts(x, counts, range(batch)) for x in (run(packed, feed), original))
            if words := self._difference(*both):
                return f"where the inputs disagree about the padding, {words}"
        return None

    def own_noise(self) -> float:
        """How far the original's results move with the rest of their batch, if it is quantised."""
        errors = [0.0]
        for each in (*self.usual[:1], *self.odd):
            for row in np.flatnonzero(each.kept.any(1)).tolist():
                alone = run(self.original, each.batch.take(BATCH, [row]).feed())
                got = self._parts(alone, each.kept[[row]], [0])
                for name, array in self._parts(each.expected, each.kept, [row]).items():
                    if array.dtype.kind == "f" and array.shape == got[name].shape:
                        errors.append(average_error(got[name], array))
        return max(filter(np.isfinite, errors))

    def _parts(self, outputs: Arrays, kept: np.ndarray, rows: Iterable[int]) -> Arrays:
        """Of each output, what belongs to the kept steps of those rows."""
        chosen = list(rows)
        parts = dict(outputs)
        for name, array in outputs.items():
            layout = self.layouts.get(name)
            if layout is not None and array.size == kept.size * layout.width:
                parts[name] = layout.by_token(array, *kept.shape)[chosen][kept[chosen]]
            elif name in self.batch_axes:
                parts[name] = array.take(chosen, self.batch_axes[name])
        return parts

    def _difference(self, got: Arrays, expected: Arrays) -> str | None:
        """Where the original has no number, as for a row with no tokens, there is none to keep."""
        got = dict(got)
        for name, array in expected.items():
            if array.dtype.kind == "f" and array.shape == got[name].shape:
                got[name] = np.where(np.isfinite(array), got[name], array)
        return first_difference(got, expected, self.precision)


def compare_with(
    original: InferenceSession, model: ir.Model, signature: Signature, bound: Bound, facts: Facts
) -> Comparison:
    """Before the model is rewritten."""
    layouts = {}
    batch_axes = {}
    for value in model.graph.outputs:
        axes = facts.probes.axes(value) or ()
        if (layout := facts.layout(value)) is not None:
            layouts[value.name or ""] = layout
        if (B,) in axes:
            batch_axes[value.name or ""] = axes.index((B,))

    def record(words: str, kept: np.ndarray) -> _Recording:
        batch = made_up(signature, kept)
        return _Recording(words, kept, batch, run(original, batch.feed()))

    usual = [
        record("right padding", right_padded(_LENGTHS)),
        record("one sequence", right_padded([6])),
    ]
    for steps in _LONG:
        with contextlib.suppress(Exception):  # Too long for its position embeddings.
            usual.append(record(f"{steps} steps", right_padded([steps, 5])))
            break
    odd = []
    if facts.probes.takes_odd_rows and bound.is_lengths:
        odd.append(record("an empty row", right_padded([5, 0, 8])))
    elif facts.probes.takes_odd_rows:
        odd.append(record("left padding, holes and an empty row", oddly_padded(12)))
    precision = precision_of(model)
    comparison = Comparison(original, signature, bound, precision, layouts, batch_axes, usual, odd)
    if precision.is_coarse:
        tolerance = _TIMES_OWN_NOISE * comparison.own_noise()
        precision = dataclasses.replace(precision, tolerance=tolerance)
    return dataclasses.replace(comparison, precision=precision)
