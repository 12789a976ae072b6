"""Checks sample inputs against a model, and compares outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import fits, shape_of, show
from ortops._graph.walk import fed_inputs

Arrays = Mapping[str, np.ndarray]


def check_sample(model: ir.Model, sample: Arrays, source: str) -> None:
    inputs = {value.name or "": value for value in model.graph.inputs}
    if unknown := sample.keys() - inputs.keys():
        raise ValueError(
            f"{source} has {min(unknown)!r}, but the model's inputs are {', '.join(inputs)}"
        )
    for value in fed_inputs(model.graph):
        if value.name not in sample:
            raise ValueError(f"{source} lacks the input {value.name!r}")
    for name, array in sample.items():
        dtype = inputs[name].dtype
        if dtype is not None and dtype != ir.DataType.STRING and array.dtype != dtype.numpy():
            raise ValueError(
                f"{source}: {name!r} is {array.dtype}, but the model takes {dtype.numpy()}"
            )
        shape = shape_of(inputs[name])
        if shape is not None and not fits(array.shape, shape):
            raise ValueError(
                f"{source}: {name!r} has shape {show(array.shape)}, "
                f"but the model takes {show(shape)}"
            )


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
