"""Opens a model on a back end."""

from __future__ import annotations

import os

import onnx
import onnx_ir as ir
import onnxruntime

from ortops._graph.load import ModelLike, OrtFormatError, load
from ortops._graph.save import fits_one_file, inner_bytes
from ortops._passes.lower import lower
from ortops._passes.prepare import data_inputs, prepare
from ortops._runtime.extensions.kernels import load_package
from ortops._runtime.extensions.rewrite import point_at_kernels
from ortops._runtime.hosting import Providers, open_ort_format, open_session
from ortops._runtime.missing_types import fill_types_if_possible, prepare_for_bodies

BACKENDS = ("native", "extensions", "portable")
# ONNX Runtime holds twice the weights that lie in a model's own file. From here on, that matters.
_HELD_TWICE_BYTES = 2**30


def session(
    model: ModelLike,
    sess_options: onnxruntime.SessionOptions | None = None,
    providers: Providers = None,
    *,
    backend: str = "native",
) -> onnxruntime.InferenceSession:
    """Opens a model on the "native", "extensions" or "portable" back end.

    The libraries that the model needs are registered on `sess_options`, which can be used again for
    other sessions. The native back end also opens ONNX Runtime's `.ort` format.
    """
    check_backend(backend)
    try:
        loaded = load(model, to_rewrite=backend != "native")
    except OrtFormatError:
        if backend != "native" or isinstance(model, onnx.ModelProto):
            raise
        return open_ort_format(os.fspath(model), sess_options, providers)
    return open_loaded(loaded, sess_options, providers, backend, source=model)


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend is {backend!r}, but must be one of {', '.join(BACKENDS)}")


def open_loaded(
    loaded: ir.Model,
    sess_options: onnxruntime.SessionOptions | None,
    providers: Providers,
    backend: str,
    *,
    source: ModelLike | None = None,
) -> onnxruntime.InferenceSession:
    """`source` is what it was loaded from, if it has not been changed since."""
    unchanged = None
    if backend == "portable":
        prepare_for_bodies(loaded)
        lower(loaded)
    elif backend == "extensions":
        load_package()
        prepare(loaded)
        fill_types_if_possible(loaded, data_inputs(loaded))
        point_at_kernels(loaded)
    else:
        # ONNX Runtime cannot type our outputs inside a function, so it needs them inlined.
        has_inlined = prepare(loaded)
        if source is not None and not has_inlined and inner_bytes(loaded) < _HELD_TWICE_BYTES:
            unchanged = _for_runtime_to_read(source, loaded)
    return open_session(loaded, sess_options, providers, unchanged=unchanged)


def _for_runtime_to_read(model: ModelLike, loaded: ir.Model) -> str | bytes | None:
    if isinstance(model, onnx.ModelProto):
        return model.SerializeToString() if fits_one_file(loaded) else None
    return os.fspath(model)
