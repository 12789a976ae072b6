"""The ops for PyTorch. They run in eager mode and under torch.compile, and export with either ONNX exporter.

They are for inference: their results carry no gradient. They compute on the CPU, and return to the input's device.
"""

try:
    import onnxscript as _onnxscript  # noqa: F401
    import torch as _torch  # noqa: F401
except ImportError as error:
    raise ImportError(f'ortops.torch needs {error.name}; install ortops with its "torch" extra') from error

from ortops.torch._functions import (
    crf_decode,
    crf_marginals,
    crf_n_best,
    remove_row_elements,
    sequence_pad,
    sequence_unpad,
    slice_lod_elements,
    slice_lod_levels,
    squeeze,
    tag_spans,
)
from ortops.torch._modules import CrfDecoder, exportable

__all__ = [
    "CrfDecoder",
    "crf_decode",
    "crf_marginals",
    "crf_n_best",
    "exportable",
    "remove_row_elements",
    "sequence_pad",
    "sequence_unpad",
    "slice_lod_elements",
    "slice_lod_levels",
    "squeeze",
    "tag_spans",
]
