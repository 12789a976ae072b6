"""Asks ONNX Runtime for the types that onnx cannot infer, as behind com.microsoft ops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

import onnx_ir as ir

from ortops._ops import our_nodes
from ortops._passes.check import infer_and_check
from ortops._passes.opset import raise_opset
from ortops._passes.prepare import data_inputs, prepare
from ortops._runtime.hosting import open_session, quiet_options


class UnknownTypeError(ValueError):
    """The model may still run, for example with a library of the user's."""


def fill_missing_types(model: ir.Model, needed: Iterable[ir.Value]) -> None:
    """Opens a session only if one of the values that are needed has no type."""
    missing = [value for value in needed if value.type is None]
    if not missing:
        return
    untyped = [
        value for node in model.graph for value in node.outputs if value.name and value.type is None
    ]
    try:
        types = _types_by_name(model, untyped)
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        raise UnknownTypeError(
            f"the type of {missing[0].name!r} cannot be inferred; give it a value_info. "
            f"ONNX Runtime could not open the model to tell: {error}"
        ) from error
    for value in untyped:
        name = types[value.name].removeprefix("tensor(").removesuffix(")").upper()
        if name in ir.DataType.__members__:
            value.type = ir.TensorType(ir.DataType[name])
    infer_and_check(model)


def fill_types_if_possible(model: ir.Model, needed: Iterable[ir.Value]) -> None:
    """For a caller that takes an unknown type for float. If that is wrong, no session opens."""
    with contextlib.suppress(UnknownTypeError):
        fill_missing_types(model, needed)


def prepare_for_bodies(model: ir.Model) -> None:
    """As lowering and the fallback need it."""
    prepare(model)
    if our_nodes(model.graph) and raise_opset(model):
        infer_and_check(model)
    fill_missing_types(model, data_inputs(model))


def _types_by_name(model: ir.Model, values: Sequence[ir.Value]) -> dict[str | None, str]:
    """A session tells only the types of outputs, so the values become outputs for a moment."""
    options = quiet_options(optimise=False)
    outputs = model.graph.outputs
    own_count = len(outputs)
    outputs.extend(value for value in values if not value.is_graph_output())
    try:
        return {
            output.name: output.type for output in open_session(model, options, None).get_outputs()
        }
    finally:
        while len(outputs) > own_count:
            outputs.pop()
