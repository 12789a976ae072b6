"""The ops for PyTorch.

They run in eager mode and under torch.compile, and export with either ONNX exporter.

They are for inference: their results carry no gradient. They compute on the CPU, and return to the
input's device.
"""

try:
    import onnxscript as _onnxscript  # noqa: F401
    import torch as _torch  # noqa: F401
except ImportError as error:
    raise ImportError(
        f'ortops.torch needs {error.name}; install ortops with its "torch" extra'
    ) from error

from ortops._ops import OPS as _OPS
from ortops.torch import _derived
from ortops.torch._export import export
from ortops.torch._functions import (
    sequence_pad,
    slice_lod_elements,
    slice_lod_levels,
    squeeze,
    tag_spans,
)
from ortops.torch._libraries import feed
from ortops.torch._modules import CrfDecoder, exportable
from ortops.torch._pretrained import export_pretrained

__all__ = ["CrfDecoder", "export", "export_pretrained", "exportable", "feed"]
__all__ += ["sequence_pad", "slice_lod_elements", "slice_lod_levels", "squeeze", "tag_spans"]

# Every other op's function follows from its declaration.
for _op in _OPS.values():
    _name = _derived.function_name(_op)
    if _name not in __all__:
        globals()[_name] = _derived.derive(_op)
        __all__.append(_name)
