"""Paddle's ops on LoDs and CRFs."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops import build
from ortops.paddle._translation import Lod, Step, UnsupportedError, Variable, translates


def _flat(step: Step, slot: str) -> ir.Value:
    """Older programs give lengths as [B,1]."""
    return step[slot].value if step[slot].rank == 1 else step.g.op("Reshape", step[slot].value, [-1])


@translates("crf_decoding", inputs="Emission Transition Label Length", outputs="ViterbiPath")
def _crf_decoding(step: Step) -> Variable:
    emission, label = step["Emission"], step.get("Label")
    bound = {"lengths": _flat(step, "Length")} if step.get("Length") else {"offsets": step.lod("Emission").offsets}
    path, _ = build.crf_decoding(step.g, emission.value, step["Transition"].value, label=label and label.value, **bound)  # type: ignore[arg-type]
    return Variable(path, emission.lod)


@translates("viterbi_decode", inputs="Input Transition Length", outputs="Scores Path")
def _viterbi_decode(step: Step) -> tuple[Variable, Variable]:
    g, moves, lengths = step.g, step["Transition"].value, _flat(step, "Length")
    if step.attribute("include_bos_eos_tag", True):
        ends = g.op("Gather", moves, [-1, -2])
    else:
        ends = g.op("Expand", np.zeros((2, 1), step["Transition"].dtype), g.op("Shape", moves, start=1))
    path, score = build.crf_decoding(g, step["Input"].value, g.op("Concat", ends, moves, axis=0), lengths=lengths)
    longest = g.op("ReduceMax", g.op("Concat", [0], g.op("Cast", lengths, to=ir.DataType.INT64), axis=0))
    path = g.op("Slice", path, [0], longest, [1])
    path.shape = ir.Shape([None, None])
    return Variable(score), Variable(path)


@translates("sequence_unpad", inputs="X Length")
def _sequence_unpad(step: Step) -> Variable:
    values, offsets = build.sequence_unpad(step.g, step["X"].value, _flat(step, "Length"))
    return Variable(values, Lod(offsets))


@translates("sequence_pad", inputs="X PadValue", outputs="Out Length")
def _sequence_pad(step: Step) -> tuple[Variable, Variable]:
    g, x, filler = step.g, step["X"], step["PadValue"]
    is_scalar = all(size == 1 for size in filler.shape)
    padded, lengths = build.sequence_pad(
        g,
        x.value,
        step.lod("X").offsets,
        pad_value=g.op("Reshape", filler.value, []) if is_scalar else None,
        padded_length=step.attribute("padded_length", -1),
    )
    if not is_scalar:  # One whole step.
        time = g.op("Range", 0, g.op("Gather", g.op("Shape", padded), 1), 1)
        kept = g.op("Less", time, g.op("Unsqueeze", lengths, [1]))
        padded = g.op("Where", g.op("Unsqueeze", kept, list(range(2, x.rank + 1))), padded, filler.value)
    return Variable(padded), Variable(lengths)


@translates("lod_reset", inputs="X Y")
def _lod_reset(step: Step) -> Variable:
    g, x, y = step.g, step["X"], step.get("Y")
    if y and y.lod:
        lod = y.lod
    elif x.lod and step.attribute("append", False):
        raise UnsupportedError("append=True, which makes a LoD of two levels")
    elif y:
        lod = Lod(g.op("Cast", _flat(step, "Y"), to=ir.DataType.INT64))
    else:
        lod = Lod(g.constant(np.array(step.attribute("target_lod"), np.int64)))
    edges = g.op("Concat", [0], lod.offsets, g.op("Shape", x.value, end=1), axis=0)
    moves = g.op("Sub", g.op("Slice", edges, [1], [2**62]), g.op("Slice", edges, [0], [-1]))
    bad = g.op("Concat", g.op("Less", moves, 0), g.op("Greater", g.op("Gather", moves, [0, -1]), 0), axis=0)
    return Variable(
        step.checked(x.value, bad, "lod_reset: offsets must run from 0 to the rows of X without falling"), lod
    )


def _look_up(step: Step, ids: ir.Value) -> Variable:
    g, table, padding = step.g, step["W"].value, step.attribute("padding_idx", -1)
    # Gather would count a negative id from the end.
    rows = g.op(
        "Gather",
        table,
        step.checked(ids, g.op("Less", ids, np.zeros((), step["Ids"].dtype)), "lookup_table: ids must not be negative"),
    )
    if padding != -1:
        is_padding = g.op("Unsqueeze", g.op("Equal", g.op("Cast", ids, to=ir.DataType.INT64), padding), [-1])
        rows = g.op("Where", is_padding, np.zeros((), step["W"].dtype), rows)
    return Variable(rows, step["Ids"].lod)


@translates("lookup_table", inputs="Ids W", padding_idx=range(-1, 2**62), is_distributed=[False])
def _lookup_table(step: Step) -> Variable:
    return _look_up(step, build.squeeze(step.g, step["Ids"].value, -1))


@translates("lookup_table_v2", inputs="Ids W", padding_idx=range(-1, 2**62), is_distributed=[False])
def _lookup_table_v2(step: Step) -> Variable:
    return _look_up(step, step["Ids"].value)
