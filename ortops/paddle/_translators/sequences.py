"""Paddle's ops on LoDs and CRFs, and the look-up that starts a tagger."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops._graph.idioms import (
    arange,
    cast,
    column,
    differences,
    flat,
    guarded,
    join,
    largest,
    reduce,
)
from ortops.paddle._integers import integers, vector
from ortops.paddle._messages import DTYPES
from ortops.paddle._step import Step
from ortops.paddle._translation import translates
from ortops.paddle._variable import UnsupportedError, Variable

_NO_PADDING_ID = -1
_PADDING_IDS = range(_NO_PADDING_ID, 2**62)


def _lengths(step: Step) -> ir.Value:
    """Older programs give them as [B,1]."""
    return flat(step.g, step["Length"].value)


@translates("crf_decoding", inputs="Emission Transition Label Length", outputs="ViterbiPath")
def _crf_decoding(step: Step) -> Variable:
    emission = step["Emission"]
    label = step["Label"].value if "Label" in step else None
    is_padded = "Length" in step
    lengths = _lengths(step) if is_padded else None
    offsets = None if is_padded else step.lod("Emission")
    transition = step["Transition"].value
    path, _ = build.crf_decoding(
        step.g, emission.value, transition, lengths=lengths, offsets=offsets, label=label
    )
    return Variable(path, emission.lod)


@translates("viterbi_decode", inputs="Input Transition Length", outputs="Scores Path")
def _viterbi_decode(step: Step) -> tuple[Variable, Variable]:
    g = step.g
    moves = step["Transition"]
    lengths = _lengths(step)
    # Its matrix is [K,K], where ours starts with a row of start scores and one of stop scores.
    if step.attribute("include_bos_eos_tag", True):
        start_and_stop = g.op("Gather", moves.value, [-1, -2])
    else:
        tags = g.op("Shape", moves.value, start=1)
        start_and_stop = g.op("Expand", np.zeros((2, 1), moves.dtype), tags)
    transition = g.op("Concat", start_and_stop, moves.value, axis=0)
    path, score = build.crf_decoding(g, step["Input"].value, transition, lengths=lengths)

    # Its path is only as wide as the longest sequence.
    zero_and_lengths = join(g, 0, cast(g, lengths, ir.DataType.INT64))
    longest = reduce(g, "Max", zero_and_lengths, 0, keepdims=True)
    path = g.op("Slice", path, [0], longest, [1])
    path.shape = ir.Shape([None, None])
    return Variable(score), Variable(path)


@translates("sequence_unpad", inputs="X Length")
def _sequence_unpad(step: Step) -> Variable:
    values, offsets = build.sequence_unpad(step.g, step["X"].value, _lengths(step))
    return Variable(values, offsets)


@translates("sequence_pad", inputs="X PadValue", outputs="Out Length")
def _sequence_pad(step: Step) -> tuple[Variable, Variable]:
    g = step.g
    x = step["X"]
    filler = step["PadValue"]
    is_scalar = all(size == 1 for size in filler.shape)
    padded, lengths = build.sequence_pad(
        g,
        x.value,
        step.lod("X"),
        pad_value=g.op("Reshape", filler.value, []) if is_scalar else None,
        padded_length=step.attribute("padded_length", -1),
    )
    if not is_scalar:  # It is one whole step, which our op does not take.
        steps = g.op("Gather", g.op("Shape", padded), 1)
        is_kept = g.op("Less", arange(g, steps), column(g, lengths))
        axes_of_a_step = list(range(2, x.rank + 1))
        padded = g.op("Where", g.op("Unsqueeze", is_kept, axes_of_a_step), padded, filler.value)
    return Variable(padded), Variable(lengths)


@translates("sequence_mask", inputs="X MaxLenTensor", outputs="Y", out_dtype=DTYPES)
def _sequence_mask(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    lengths = step.cast(x, np.int64)
    (given,) = integers(step, "maxlen", "MaxLenTensor") or [-1]
    is_longest = isinstance(given, int) and given < 0
    steps = largest(g, 0, lengths) if is_longest else g.op("Reshape", vector(step, [given]), [])
    if x.is_float:  # A part of a step counts as a whole one here, but not for the longest.
        lengths = cast(g, g.op("Ceil", x.value), ir.DataType.INT64)
    is_kept = Variable(g.op("Less", arange(g, steps), column(g, lengths)))
    return Variable(step.cast(is_kept, step.dtype("out_dtype", np.int64)))


@translates("lod_reset", inputs="X Y")
def _lod_reset(step: Step) -> Variable:
    g = step.g
    x = step["X"]
    lod = _new_lod(step)
    # From 0, through the offsets, to the number of rows: no gap may be negative, and the first and
    # the last must be 0.
    rows = g.op("Shape", x.value, end=1)
    gaps = differences(g, g.op("Concat", [0], lod, rows, axis=0))
    falls = g.op("Less", gaps, 0)
    misses_an_end = g.op("Greater", g.op("Gather", gaps, [0, -1]), 0)
    message = "lod_reset: offsets must run from 0 to the rows of X without falling"
    return Variable(guarded(g, x.value, join(g, falls, misses_an_end), message), lod)


def _new_lod(step: Step) -> ir.Value:
    """Y's LoD, or else Y's data, or else an attribute."""
    g = step.g
    if "Y" in step and step.certain_lod("Y") is not None:
        return step.lod("Y")
    if step["X"].lod is not None and step.attribute("append", False):
        raise UnsupportedError("append=True, which makes a LoD of two levels")
    if "Y" in step:
        return cast(g, flat(g, step["Y"].value), ir.DataType.INT64)
    return g.constant(np.array(step.attribute("target_lod"), np.int64))


@translates(
    "lookup_table",
    "lookup_table_v2",
    inputs="Ids W",
    padding_idx=_PADDING_IDS,
    is_distributed=[False],
)
def _lookup_table(step: Step) -> Variable:
    g = step.g
    ids = step["Ids"].value
    if step.operation.type == "lookup_table":
        ids = build.squeeze(g, ids, -1)
    table = step["W"]
    # Gather would count a negative id from the end.
    is_negative = g.op("Less", ids, step["Ids"].scalar(0))
    checked_ids = guarded(g, ids, is_negative, "lookup_table: ids must not be negative")
    rows = g.op("Gather", table.value, checked_ids)

    padding_id = step.attribute("padding_idx", _NO_PADDING_ID)
    if padding_id != _NO_PADDING_ID:
        is_padding = g.op("Equal", cast(g, ids, ir.DataType.INT64), padding_id)
        rows = g.op("Where", column(g, is_padding), table.scalar(0), rows)
    return Variable(rows, step["Ids"].lod)
