"""The public functions on whole models.

Each takes a ModelProto, a path or bytes, and leaves it alone.

A model goes down through load, check, rewrite and open, once. The steps on an `ir.Model` serve the
command line too, which keeps large weights on disk.
"""

from ortops._api.attach import attach_crf
from ortops._api.models import check, embed_fallback, infer_shapes, lower, save
from ortops._api.padding import remove_padding
from ortops._api.sessions import BACKENDS, session

__all__ = [
    "BACKENDS",
    "attach_crf",
    "check",
    "embed_fallback",
    "infer_shapes",
    "lower",
    "remove_padding",
    "save",
    "session",
]
