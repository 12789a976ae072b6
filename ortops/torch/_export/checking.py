"""Compares an exported tagger with the eager model and its own decoder."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnxruntime

from ortops._api.sessions import session
from ortops._graph.shapes import show
from ortops._ops.crf import decoding
from ortops._runtime import native
from ortops._runtime.hosting import quiet_options
from ortops.torch._export.trials import Trial
from ortops.torch._layers.decoder import OwnDecoder
from ortops.torch._layers.probe import path_score
from ortops.torch._library import to_numpy

MODELS_MASK = "ortops_mask"  # The tensor of the mask that the model hands to its layer.
_MOST_TAGS_SHOWN = 12
_TOLERANCE = 2e-4  # Of a path's score, for each step and relative to the size of the scores.


@dataclasses.dataclass(frozen=True)
class Checker:
    transition: np.ndarray  # As the file has it, with any constraints.
    decoder: OwnDecoder | None
    outputs: tuple[str, str]  # The names of path and score.
    # The input that marks the steps, where the model does not hand a mask to its layer.
    bound: str | None
    bound_is_time_major: bool
    invert_mask: bool
    # Those that the model lacks, by name: mask, lengths or allowed.
    added_inputs: Mapping[str, str]
    allowed: str | None

    def first_difference(self, model: onnx.ModelProto, trials: Sequence[Trial]) -> str | None:
        try:
            opened = session(model, quiet_options())
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            return f"the file does not open ({' '.join(str(error).split())})"
        for trial in trials:
            if difference := self._difference(opened, trial):
                return difference if trial.advice is None else f"{difference}. {trial.advice}"
        return None

    def _difference(self, opened: onnxruntime.InferenceSession, trial: Trial) -> str | None:
        batch, steps, _ = trial.emission.shape
        where = f"for a batch of {batch} with {steps} steps"
        feed = self._feed(trial)
        names = [each.name for each in opened.get_inputs()]
        try:
            paths, scores = opened.run(self.outputs, {name: feed[name] for name in names})
        except Exception as error:
            return f"{where}, the file fails ({' '.join(str(error).split())})"
        # The file may keep padding that the model cuts off.
        if len(paths) != batch or paths.shape[1] < steps:
            return f"{where}, the file gives a path of shape {show(paths.shape)}"

        kept = self.kept(trial)
        for row, own in enumerate(self.own_paths(trial)):
            emission = trial.emission[row][kept[row]]
            ours = paths[row, :steps][kept[row]].tolist()
            our_score = path_score(emission, self.transition, ours)
            own_score = path_score(emission, self.transition, own)
            size = np.abs(emission[np.isfinite(emission) & (np.abs(emission) < 1e3)]).max(initial=1)
            tolerance = _TOLERANCE * (len(emission) + 1) * size + 1e-6 * abs(our_score)
            # An own score of -inf is a path that the constraints asked for rule out.
            if ours != own and own_score > -np.inf and not abs(our_score - own_score) <= tolerance:
                return f"{where}, row {row} {_first_other_tags(ours, own)}"
            if scores[row] != our_score and not abs(scores[row] - our_score) <= tolerance:
                return (
                    f"{where}, row {row} scores {scores[row]:.6g} in the file and {our_score:.6g} "
                    "in the model"
                )
        return None

    def _feed(self, trial: Trial) -> dict[str, np.ndarray]:
        batch, steps, _ = trial.emission.shape
        keep_everything = {
            "mask": np.full((batch, steps), not self.invert_mask),
            "lengths": np.full(batch, steps),
            "allowed": np.ones(trial.emission.shape, bool),
        }
        feed = {name: to_numpy(tensor) for name, tensor in trial.inputs.items()}
        feed |= {name: keep_everything[role] for name, role in self.added_inputs.items()}
        if self.allowed in trial.inputs:  # The model's own decoder knows nothing of it.
            feed[self.allowed] = np.ones_like(feed[self.allowed])
        return feed

    def kept(self, trial: Trial) -> np.ndarray:
        """The steps [B,T] that are decoded."""
        shape = trial.emission.shape[:2]
        if self.bound == MODELS_MASK and trial.mask is not None:
            return trial.mask != self.invert_mask
        if self.bound not in trial.inputs:
            return np.ones(shape, bool)
        bound = to_numpy(trial.inputs[self.bound])
        if bound.size == shape[0] and bound.shape != shape and not self.bound_is_time_major:
            return np.arange(shape[1]) < bound.reshape(-1, 1)
        flags = (bound.T if self.bound_is_time_major else bound)[:, : shape[1]] != 0
        return flags != self.invert_mask

    def own_paths(self, trial: Trial) -> list[list[int]]:
        """With the kept steps moved to the front, since few decoders take a mask with holes."""
        rows = [row[keep] for row, keep in zip(trial.emission, self.kept(trial), strict=True)]
        lengths = np.array([max(len(row), 1) for row in rows])
        emission = np.zeros((len(rows), lengths.max(), self.transition.shape[1]), np.float32)
        for padded, row in zip(emission, rows, strict=True):
            padded[: len(row)] = row
        if self.decoder is not None:
            paths = self.decoder(emission, lengths)
        else:
            inputs = [emission, self.transition.astype(np.float32), lengths]
            paths = native.run(decoding.OP, inputs, {})[0].tolist()
        return [path[: len(row)] for path, row in zip(paths, rows, strict=True)]


def _first_other_tags(ours: list[int], own: list[int]) -> str:
    if len(ours) <= _MOST_TAGS_SHOWN:
        return f"is {ours} in the file and {own} in the model"
    start = int(np.not_equal(ours, own).argmax())
    shown = slice(start, start + _MOST_TAGS_SHOWN)
    return f"is, from step {start}, {ours[shown]} in the file and {own[shown]} in the model"
