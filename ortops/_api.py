"""The public functions on whole models.

Each takes a ModelProto, a path or bytes, and leaves it alone.

A model goes down through load, check, rewrite and open, once. The steps on an `ir.Model` serve the
command line too, which keeps large weights on disk.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime
from numpy.typing import ArrayLike

from ortops._graph.load import ModelLike, load
from ortops._graph.save import fits_one_file, to_proto, write
from ortops._ops import our_nodes
from ortops._passes import fallback
from ortops._passes import lower as lowering
from ortops._passes.attach.decoder import Attachment
from ortops._passes.attach.options import AttachOptions, takes_attach_options
from ortops._passes.check import check_with_onnx, infer_and_check
from ortops._passes.infer import without_weights
from ortops._passes.opset import raise_opset
from ortops._passes.prepare import data_input, prepare
from ortops._runtime.extensions.kernels import load_package
from ortops._runtime.extensions.rewrite import point_at_kernels
from ortops._runtime.hosting import Providers, open_session
from ortops._runtime.missing_types import UnknownTypeError, fill_missing_types

BACKENDS = ("native", "extensions", "portable")


def session(
    model: ModelLike,
    sess_options: onnxruntime.SessionOptions | None = None,
    providers: Providers = None,
    *,
    backend: str = "native",
) -> onnxruntime.InferenceSession:
    """Opens a model on the "native", "extensions" or "portable" back end.

    The libraries that the model needs are registered on `sess_options`, which can be used again for
    other sessions.
    """
    if backend not in BACKENDS:
        raise ValueError(f"backend is {backend!r}, but must be one of {', '.join(BACKENDS)}")
    loaded = load(model, to_rewrite=backend != "native")
    unchanged = None
    if backend == "portable":
        lower_in_place(loaded)
    elif backend == "extensions":
        load_package()
        prepare(loaded)
        _fill_types_or_assume(loaded, _data_inputs(loaded), "it is not a 16-bit float")
        point_at_kernels(loaded)
    else:
        # ONNX Runtime cannot type our outputs inside a function, so it needs them inlined.
        has_inlined = prepare(loaded)
        if not has_inlined:
            unchanged = _for_runtime_to_read(model, loaded)
    return open_session(loaded, sess_options, providers, unchanged=unchanged)


def _for_runtime_to_read(model: ModelLike, loaded: ir.Model) -> str | bytes | None:
    if isinstance(model, onnx.ModelProto):
        return model.SerializeToString() if fits_one_file(loaded) else None
    return os.fspath(model)


def save(model: ModelLike, path: str | os.PathLike) -> None:
    """Writes a model atomically.

    One over 2 GB, or one read from a path with external data, gets a `.data` file.
    """
    write(load(model), path)


def infer_shapes(model: ModelLike) -> onnx.ModelProto:
    """Adds `value_info`, which is how ONNX Runtime learns the shapes of these ops' outputs."""
    loaded = load(model)
    infer_and_check(loaded)
    return to_proto(loaded)


def check(model: ModelLike) -> None:
    """Raises ValueError, naming the node, for what onnx's full check refuses or lets through."""
    loaded = load(model, to_rewrite=False)
    as_given = without_weights(loaded)
    prepare(loaded)  # First, since it has the better messages.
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


@takes_attach_options
def attach_crf(model: ModelLike, transition: ArrayLike | None, **options: Any) -> onnx.ModelProto:
    """Adds the outputs `path` [B,T] and `score` [B]. All new outputs have the batch first.

    `transition` is [K+2,K], from `ortops.transitions`. None uses only the constraints of `labels`.
    """
    chosen = AttachOptions(**options)
    loaded = load(model)
    attach_in_place(loaded, transition, chosen)
    return to_proto(loaded)


def lower_in_place(model: ir.Model) -> None:
    _prepare_for_bodies(model)
    lowering.lower(model)


def embed_fallback_in_place(model: ir.Model) -> None:
    _prepare_for_bodies(model)
    fallback.embed_fallback(model)


def attach_in_place(model: ir.Model, transition: ArrayLike | None, options: AttachOptions) -> None:
    attachment = Attachment(model, transition, options)
    _fill_types_or_assume(model, [attachment.emission], "it holds floats")
    attachment.finish()


def _prepare_for_bodies(model: ir.Model) -> None:
    prepare(model)
    if our_nodes(model.graph) and raise_opset(model):
        infer_and_check(model)
    fill_missing_types(model, _data_inputs(model))


def _data_inputs(model: ir.Model) -> list[ir.Value]:
    return [value for node in our_nodes(model.graph) if (value := data_input(node)) is not None]


def _fill_types_or_assume(model: ir.Model, needed: Iterable[ir.Value], assumption: str) -> None:
    try:
        fill_missing_types(model, needed)
    except UnknownTypeError as error:
        warnings.warn(f"{error}. Assuming that {assumption}", stacklevel=3)
