"""Checks sample inputs against a model, runs them, and compares outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import onnxruntime

from ortops._graph.shapes import fits, show
from ortops._verify.signature import Signature

Arrays = Mapping[str, np.ndarray]


def check_sample(signature: Signature, sample: Arrays, source: str) -> None:
    inputs = {each.name: each for each in signature.inputs}
    if unknown := sample.keys() - inputs.keys():
        raise ValueError(
            f"{source} has {min(unknown)!r}, but the model's inputs are {', '.join(inputs)}. "
            "An export drops an input that only Python read, and freezes the sample's values"
        )
    for each in signature.inputs:
        if each.is_required and each.name not in sample:
            raise ValueError(f"{source} lacks the input {each.name!r}")
    for name, array in sample.items():
        dtype = inputs[name].dtype
        if dtype is not None and array.dtype != dtype:
            raise ValueError(f"{source}: {name!r} is {array.dtype}, but the model takes {dtype}")
        shape = inputs[name].shape
        if shape is not None and not fits(array.shape, shape):
            raise ValueError(
                f"{source}: {name!r} has shape {show(array.shape)}, "
                f"but the model takes {show(shape)}"
            )


def run(session: onnxruntime.InferenceSession, feed: Arrays) -> dict[str, np.ndarray]:
    """The outputs that are tensors, by name. Copies, since a view keeps the session's memory."""
    names = [output.name for output in session.get_outputs()]
    outputs = zip(names, session.run(None, dict(feed)), strict=True)
    return {name: array.copy() for name, array in outputs if isinstance(array, np.ndarray)}


def differences(actual: Arrays, expected: Arrays, tolerance: float) -> Iterator[str]:
    for name, wanted in expected.items():
        got = actual[name]
        if got.shape != wanted.shape:
            yield f"{name!r} has shape {show(got.shape)}, not {show(wanted.shape)}"
            continue
        if got.dtype.kind == "f":
            same = np.isclose(got, wanted, tolerance, tolerance, equal_nan=True)
        else:
            same = np.asarray(got == wanted)
        wrong = np.argwhere(~same)
        if len(wrong):
            at = tuple(wrong[0])
            yield (
                f"{name!r} differs in {len(wrong)} of {got.size} values: "
                f"{show(at)} is {got[at]}, not {wanted[at]}"
            )
