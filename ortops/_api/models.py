"""Checks, rewrites and saves a model."""

from __future__ import annotations

import os

import onnx
import onnx_ir as ir

from ortops._graph.load import ModelLike, load
from ortops._graph.save import to_proto, write
from ortops._ops import our_nodes
from ortops._passes import fallback
from ortops._passes import lower as lowering
from ortops._passes.check import check_with_onnx, infer_and_check
from ortops._passes.constants import check_constant_weights
from ortops._passes.infer import without_weights
from ortops._passes.opset import raise_opset, settle_our_version
from ortops._passes.prepare import data_inputs, prepare
from ortops._runtime.missing_types import fill_missing_types


def save(model: ModelLike, path: str | os.PathLike) -> None:
    """Writes a model atomically.

    One over 2 GB, or one read from a path with external data, gets a `.data` file. A data file
    of the model that is read is never overwritten.
    """
    loaded = load(model)
    settle_our_version(loaded)
    write(loaded, path)


def infer_shapes(model: ModelLike) -> onnx.ModelProto:
    """Adds `value_info`, which is how ONNX Runtime learns the shapes of these ops' outputs."""
    loaded = load(model)
    settle_our_version(loaded)
    infer_and_check(loaded)
    return to_proto(loaded)


def check(model: ModelLike) -> None:
    """Raises ValueError, naming the node, for what onnx's full check refuses or lets through."""
    loaded = load(model, to_rewrite=False)
    settle_our_version(loaded)
    as_given = without_weights(loaded)
    fallback.check_fallback(loaded)
    prepare(loaded)  # Before onnx, since it has the better messages.
    check_constant_weights(loaded)
    check_with_onnx(as_given)


def lower(model: ModelLike) -> onnx.ModelProto:
    """The same model in standard ONNX ops only."""
    loaded = load(model)
    lower_in_place(loaded)
    return to_proto(loaded)


def embed_fallback(model: ModelLike) -> onnx.ModelProto:
    """One model for every host: the kernels where the library is loaded, else standard ops."""
    loaded = load(model)
    embed_fallback_in_place(loaded)
    return to_proto(loaded)


def lower_in_place(model: ir.Model) -> None:
    _prepare_for_bodies(model)
    lowering.lower(model)


def embed_fallback_in_place(model: ir.Model) -> None:
    _prepare_for_bodies(model)
    fallback.embed_fallback(model)


def _prepare_for_bodies(model: ir.Model) -> None:
    prepare(model)
    if our_nodes(model.graph) and raise_opset(model):
        infer_and_check(model)
    fill_missing_types(model, data_inputs(model))
