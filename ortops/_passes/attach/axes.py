"""Tells the batch axis from the time axis by their names."""

from __future__ import annotations

import re

import onnx_ir as ir

from ortops._graph.shapes import Dim, shape_of
from ortops._ops.common.bounds import Bounds

_BATCH_WORD = re.compile(r".*batch.*|bs|bsz|sequences|seqs|sentences|samples")
_TIME_WORD = re.compile(
    r"(max|seq|time)*(seq|sequence|len|length|time|steps?)|tokens|words|chars|frames|pieces"
)
# These count only as a whole name: exporters make up names like s77 and n_0.
_BATCH_LETTERS = ("b", "n")
_TIME_LETTERS = ("t", "l", "s")


def _meaning(dim: Dim) -> str | None:
    if not isinstance(dim, str) or re.search(r"_dim_\d+$", dim):  # Made up from a tensor's name.
        return None
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", dim).lower())
    if dim.lower() in _BATCH_LETTERS or any(map(_BATCH_WORD.fullmatch, words)):
        return "batch"
    if dim.lower() in _TIME_LETTERS or any(map(_TIME_WORD.fullmatch, words)):
        return "time"
    return None


def named_time_major(value: ir.Value) -> bool | None:
    """Whether the first two axes are named time and batch, or the reverse.

    None if they don't say.
    """
    first, second, *_ = (*(shape_of(value) or ()), None, None)
    if (_meaning(first), _meaning(second)) == ("batch", "batch") and str(second).lower() == "n":
        return False  # In [B,N], N counts the steps.
    says_time_major = _meaning(first) == "time" or _meaning(second) == "batch"
    says_batch_major = _meaning(first) == "batch" or _meaning(second) == "time"
    return None if says_time_major == says_batch_major else says_time_major


def is_time_major(emission: ir.Value, bounds: Bounds[ir.Value]) -> bool | None:
    """None if no name says."""
    first, second, _ = shape_of(emission) or (None, None, None)
    if bounds.lengths is not None and first != second:
        batch, *_ = shape_of(bounds.lengths) or (None,)
        if batch is not None and batch in (first, second):
            return batch == second
    named = named_time_major(emission)
    if named is not None or bounds.mask is None:
        return named
    by_mask = named_time_major(bounds.mask)
    return None if by_mask is None else by_mask != _is_transposed(bounds.mask, emission)


def is_mask_time_major(mask: ir.Value, emission: ir.Value, time_major: bool) -> bool:
    """A mask is in the emission's order, unless the names of their axes say otherwise."""
    if _is_transposed(mask, emission):
        return not time_major
    shares_axes = shape_of(mask) == (shape_of(emission) or ())[:2]
    named = None if shares_axes else named_time_major(mask)
    return time_major if named is None else named


def _is_transposed(mask: ir.Value, emission: ir.Value) -> bool:
    mask_shape = shape_of(mask)
    emission_shape = shape_of(emission)
    if not mask_shape or not emission_shape or None in mask_shape:
        return False
    return mask_shape[0] != mask_shape[-1] and mask_shape == emission_shape[1::-1]
