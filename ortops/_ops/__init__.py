"""The operators. Each has one module: signature, doc, shape rule, NumPy reference, portable body and builder."""

from ortops._ops import (
    crf_decoding,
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
from ortops._ops.spec import Op

OPS: dict[str, Op] = {
    op.name: op
    for op in (
        crf_decoding.OP,
        crf_marginals.OP,
        crf_n_best.OP,
        tag_spans.OP,
        sequence_unpad.OP,
        sequence_pad.OP,
        slice_lod_levels.OP,
        slice_lod_elements.OP,
        remove_row_elements.OP,
        squeeze.OP,
    )
}
