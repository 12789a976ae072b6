"""The public functions on whole models. Each takes a ModelProto, a path or bytes, and leaves it alone."""

from __future__ import annotations

from typing import Any

import onnx
import onnxruntime

from ortops import _files
from ortops._backends import extensions
from ortops._backends.hosting import open_session
from ortops._files import ModelLike
from ortops._ops.spec import DOMAIN
from ortops._passes import infer as _infer
from ortops._passes import lower as _lower
from ortops._passes.prepare import find_missing_types, prepare

BACKENDS = ("native", "extensions", "portable")


def session(
    model: ModelLike,
    sess_options: onnxruntime.SessionOptions | None = None,
    providers: Any = None,
    *,
    backend: str = "native",
) -> onnxruntime.InferenceSession:
    """Opens a model on the "native", "extensions" or "portable" back end.

    The libraries that the model needs are registered on `sess_options`, which can be used again for other sessions.
    """
    if backend not in BACKENDS:
        raise ValueError(f"backend is {backend!r}, but must be one of {', '.join(BACKENDS)}")
    loaded = _files.load(model, to_rewrite=backend != "native")
    if backend == "portable":
        _lower.lower(loaded)
    elif backend == "extensions":
        extensions.load_package()
        nodes = prepare(loaded)
        find_missing_types(loaded, (node.inputs[0] for node in nodes))
        extensions.rewrite(loaded, nodes)
    else:
        functions = {key for key in loaded.functions if key[0] != DOMAIN}
        prepare(loaded)
        # ONNX Runtime cannot infer our outputs' types inside a function, so it needs the inlined model.
        if functions <= loaded.functions.keys():
            if not isinstance(model, onnx.ModelProto):
                return open_session(loaded, sess_options, providers, unchanged=model)
            if _files.fits_one_file(loaded):
                return open_session(loaded, sess_options, providers, unchanged=model.SerializeToString())
    return open_session(loaded, sess_options, providers)


def infer_shapes(model: ModelLike) -> onnx.ModelProto:
    """Adds `value_info`, which is how ONNX Runtime learns the shapes of these ops' outputs."""
    loaded = _files.load(model)
    _infer.infer(loaded)
    return _files.to_proto(loaded)


def check(model: ModelLike) -> None:
    """Raises ValueError, naming the node, for what onnx's full check refuses and for what it lets through."""
    prepare(_files.load(model, to_rewrite=False))
    _infer.check_with_onnx(_files.load(model, to_rewrite=False))


def lower(model: ModelLike) -> onnx.ModelProto:
    """The same model in standard ONNX ops only."""
    loaded = _files.load(model)
    _lower.lower(loaded)
    return _files.to_proto(loaded)


def embed_fallback(model: ModelLike) -> onnx.ModelProto:
    """One model for every host: it runs the C++ kernels where the library is loaded, and standard ops elsewhere."""
    loaded = _files.load(model)
    _lower.embed_fallback(loaded)
    return _files.to_proto(loaded)
