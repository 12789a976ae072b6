"""Each builder adds one op to a `Graph` and returns its outputs.

docs/operators.md says what the ops do.

Lengths, offsets, labels and indexes may have any integer type. A mask may be bool, integer or
float: not 0 is kept.
"""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.writer import Tensor, as_value
from ortops._ops.crf.decoding import crf_decoding
from ortops._ops.crf.marginals import crf_marginals
from ortops._ops.crf.n_best import crf_n_best
from ortops._ops.crf.tag_spans import tag_spans
from ortops._ops.int8.activate_rows import activate_rows
from ortops._ops.int8.dequantize_rows import dequantize_rows
from ortops._ops.int8.normalize_rows import normalize_rows
from ortops._ops.int8.quantize_rows import quantize_rows
from ortops._ops.packed.attention import packed_attention
from ortops._ops.packed.gru import packed_gru
from ortops._ops.packed.lstm import packed_lstm
from ortops._ops.packed.masked_attention import masked_attention
from ortops._ops.ragged.sequence_pad import sequence_pad
from ortops._ops.ragged.sequence_unpad import sequence_unpad
from ortops._ops.ragged.slice_lod_elements import slice_lod_elements
from ortops._ops.ragged.slice_lod_levels import slice_lod_levels
from ortops._ops.ragged.sparse_embedding_bag import sparse_embedding_bag
from ortops._ops.tensor.remove_row_elements import remove_row_elements
from ortops._ops.tensor.squeeze import squeeze
from ortops._passes.extend import Graph

__all__ = [
    "Graph",
    "activate_rows",
    "crf_decoding",
    "crf_marginals",
    "crf_n_best",
    "dequantize_rows",
    "masked_attention",
    "normalize_rows",
    "packed_attention",
    "packed_gru",
    "packed_lstm",
    "quantize_rows",
    "remove_row_elements",
    "sequence_pad",
    "sequence_unpad",
    "slice_lod_elements",
    "slice_lod_levels",
    "sparse_embedding_bag",
    "squeeze",
    "tag_spans",
    "unpad_and_decode",
]


def unpad_and_decode(
    g: Graph, emission: Tensor, transition: Tensor, lengths: Tensor
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Unpad, decode, squeeze.

    From a padded emission, returns packed `tags` [N], `offsets` [B+1] and `score` [B].
    """
    padded = as_value(g, emission)
    if padded.shape is not None and len(padded.shape) != 3:
        raise ValueError(f"emission has rank {len(padded.shape)}, but must be [B,T,K]")
    packed, offsets = sequence_unpad(g, padded, lengths)
    path, score = crf_decoding(g, packed, transition, offsets=offsets)
    return squeeze(g, path, 1), offsets, score
