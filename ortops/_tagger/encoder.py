"""The part of a tagger's graph that comes before its decoder."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnxruntime

from ortops._graph.walk import RECURRENCES, drop_unused_inputs
from ortops._ops import OPS, our_nodes
from ortops._passes.extend import Graph
from ortops._passes.prepare import prepare
from ortops._signature.inputs import Signature
from ortops._signature.reading import signature_of
from ortops._signature.text import require_only_text
from ortops._tagger.feeding import Row, feed_of_rows

Opener = Callable[[ir.Model], onnxruntime.InferenceSession]

_DECODER = "CrfDecoding"
_PACKED = ("MaskedAttention", "PackedAttention", "PackedGru", "PackedLstm")
_MAY_READ_PADDING = ("Conv", "Pad", *RECURRENCES)
_TAKEN = ("emission", "transition", "lengths", "mask")  # Of the decoder's inputs.


class Scores(NamedTuple):
    emission: np.ndarray  # [B,T,K]
    is_decoded: np.ndarray  # [B,T]. The file's own mask says which pieces its CRF was made for.
    transition: np.ndarray


@dataclasses.dataclass(frozen=True)
class Encoder:
    session: onnxruntime.InferenceSession
    signature: Signature
    outputs: list[str]  # The decoder's names for them.
    pad_id: int
    skips_padding: bool  # In any other model padding costs time, and may even change the results.

    def score(self, rows: Sequence[Row]) -> Scores:
        feed = feed_of_rows(self.signature, rows, self.pad_id)
        shape = (len(rows), max(len(row.ids) for row in rows))
        outputs = dict(zip(self.outputs, self.session.run(None, feed), strict=True))
        emission = outputs["emission"]
        if emission.shape[:2] != shape:
            raise ValueError(
                f"the model scores {list(emission.shape[:2])} steps for {list(shape)} pieces, "
                "but the Tagger needs a score for every piece, special tokens included"
            )
        is_decoded = np.ones(shape, bool)
        if "mask" in outputs:
            is_decoded &= outputs["mask"] != 0
        if "lengths" in outputs:
            is_decoded &= np.arange(shape[1]) < outputs["lengths"][:, None]
        return Scores(emission, is_decoded, outputs["transition"])

    def takes(self, pieces: int) -> bool:
        try:
            self.score([_filler(pieces)])
        except Exception:  # ONNX Runtime's errors have no narrower base class.
            return False
        return True


def open_encoder(model: ir.Model, open_model: Opener, pad_id: int) -> tuple[Encoder, np.ndarray]:
    """Changes `model`. Returns its transition too."""
    prepare(model)
    whole = signature_of(model)
    outputs = _cut_before_decoder(model)
    names = {value.name for value in model.graph.inputs}
    signature = dataclasses.replace(whole, inputs=tuple(x for x in whole if x.name in names))
    require_only_text(list(signature))
    kinds = {node.op_type for node in model.graph}
    skips_padding = not kinds.isdisjoint(_PACKED) and kinds.isdisjoint(_MAY_READ_PADDING)
    session = open_model(model)

    faults = []
    for order in signature.possible_orders():
        encoder = Encoder(session, order, outputs, pad_id, skips_padding)
        try:  # The batch is not square, so only the right order of the inputs' axes can work.
            return encoder, encoder.score([_filler(3)] * 2).transition
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            faults.append(error)
    raise ValueError(f"the model cannot tag a batch of 2 texts of 3 pieces: {faults[0]}")


def _filler(pieces: int) -> Row:
    return Row(np.ones(pieces, np.int64), np.zeros(pieces, np.int64), np.ones(pieces, bool))


def _cut_before_decoder(model: ir.Model) -> list[str]:
    """Makes the decoder's inputs the model's only outputs, and returns which they are."""
    graph = model.graph
    decoders = [node for node in our_nodes(graph) if node.op_type == _DECODER]
    if len(decoders) != 1 or decoders[0].graph is not graph:
        raise ValueError(
            f"the Tagger needs a model with one {_DECODER} node, but this has {len(decoders)}. "
            "A lowered file has none: open the original with backend='portable'"
        )
    ports = [port.name for port in OPS[_DECODER].inputs]
    given = dict(zip(ports, decoders[0].inputs, strict=False))
    taken = {name: given[name] for name in _TAKEN if given.get(name) is not None}

    g = Graph(model)
    graph.outputs.clear()
    graph.outputs.extend(g.op("Identity", value) for value in taken.values())
    drop_unused_inputs(model)
    return list(taken)
