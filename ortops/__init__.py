"""CRF decoding and ragged-sequence operators for ONNX Runtime.

Importing this registers their schemas with onnx.
"""

import importlib as _importlib
import sys as _sys
import types as _types

from ortops import _process

if _process.is_the_command():
    _process.start_command()

from ortops import _ops, build, lod, transitions
from ortops._api import (
    attach_crf,
    check,
    embed_fallback,
    infer_shapes,
    lower,
    quantize,
    remove_padding,
    save,
)
from ortops._evaluation import Evaluation, evaluate
from ortops._ops import schemas as _schemas
from ortops._ops.spec import DOMAIN
from ortops._runtime.extensions import kernels as _extensions
from ortops._runtime.native import get_library_path
from ortops._runtime.reference import reference_ops
from ortops._runtime.sessions import session
from ortops._tagger import Entity, Tagger, Word, redact

OPSET_VERSION = _ops.newest_version()

__all__ = [
    "DOMAIN",
    "OPSET_VERSION",
    "Entity",
    "Evaluation",
    "Tagger",
    "Word",
    "attach_crf",
    "build",
    "check",
    "embed_fallback",
    "evaluate",
    "get_library_path",
    "infer_shapes",
    "lod",
    "lower",
    "quantize",
    "redact",
    "reference_ops",
    "remove_padding",
    "save",
    "session",
    "transitions",
]


def __getattr__(name: str) -> _types.ModuleType:
    """The importers load on first use. `ortops.torch` needs PyTorch, and is slow to import."""
    if name not in ("crfsuite", "paddle", "torch"):
        raise AttributeError(f"module 'ortops' has no attribute {name!r}")
    return _importlib.import_module(f"ortops.{name}")


_schemas.register()
if _sys.modules.get("onnxruntime_extensions"):
    # Its user may register its library on their own options, which then have only the kernels that
    # exist by then.
    _extensions.load_package()
