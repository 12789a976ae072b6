"""Scores the pieces of a batch of windows, with a tagger's file."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnxruntime

from ortops._graph.walk import RECURRENCES, drop_unused_inputs, stored_behind
from ortops._ops import OPS, our_nodes
from ortops._passes.extend import Graph
from ortops._passes.prepare import prepare
from ortops._signature.inputs import Signature
from ortops._signature.names import EMISSION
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
    transition: np.ndarray | None


@dataclasses.dataclass(frozen=True)
class Encoder:
    session: onnxruntime.InferenceSession
    signature: Signature
    outputs: dict[str, str]  # The session's names, by the decoder's.
    pad_id: int
    skips_padding: bool  # In any other model padding costs time, and may even change the results.

    def score(self, rows: Sequence[Row]) -> Scores:
        feed = feed_of_rows(self.signature, rows, self.pad_id)
        shape = (len(rows), max(len(row.ids) for row in rows))
        arrays = self.session.run(list(self.outputs.values()), feed)
        outputs = dict(zip(self.outputs, arrays, strict=True))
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
        return Scores(emission, is_decoded, outputs.get("transition"))

    def takes(self, pieces: int) -> bool:
        try:
            self.score([self._filler(pieces)])
        except Exception:  # ONNX Runtime's errors have no narrower base class.
            return False
        return True

    def _filler(self, pieces: int) -> Row:
        # RoBERTa gives its padding no position, so a row of that would fit at any length.
        ids = np.full(pieces, 2 if self.pad_id == 1 else 1)
        return Row(ids, np.zeros(pieces, np.int64), np.ones(pieces, bool))

    def transition(self) -> np.ndarray:
        """The batch is not square, so only the right order of the inputs' axes can work."""
        transition = self.score([self._filler(3)] * 2).transition
        assert transition is not None
        return transition


def _skips_padding(model: ir.Model) -> bool:
    kinds = {node.op_type for node in model.graph.all_nodes()}
    return not kinds.isdisjoint(_PACKED) and kinds.isdisjoint(_MAY_READ_PADDING)


def open_exported(model: ir.Model, open_model: Opener, pad_id: int) -> tuple[Encoder, np.ndarray]:
    """A file that decodes words says all that there is to know, and is opened as it is."""
    signature = signature_of(model)
    tensor = stored_behind(_only_decoder(model).inputs[1])
    if tensor is None or EMISSION not in [value.name for value in model.graph.outputs]:
        raise ValueError(f"the model has lost its transition or its output {EMISSION!r}")
    transition = tensor.numpy()
    skips_padding = _skips_padding(model)
    outputs = {EMISSION: EMISSION}
    return Encoder(open_model(model), signature, outputs, pad_id, skips_padding), transition


def open_attached(model: ir.Model, open_model: Opener, pad_id: int) -> tuple[Encoder, np.ndarray]:
    """Any other need not give its emission, so `model` is cut before its decoder."""
    prepare(model)
    whole = signature_of(model)
    outputs = _cut_before_decoder(model)
    names = {value.name for value in model.graph.inputs}
    signature = dataclasses.replace(whole, inputs=tuple(x for x in whole if x.name in names))
    require_only_text(list(signature))
    skips_padding = _skips_padding(model)
    session = open_model(model)

    faults = []
    for order in signature.possible_orders():
        encoder = Encoder(session, order, outputs, pad_id, skips_padding)
        try:
            return encoder, encoder.transition()
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            faults.append(error)
    raise ValueError(f"the model cannot tag a batch of 2 texts of 3 pieces: {faults[0]}")


def _only_decoder(model: ir.Model) -> ir.Node:
    decoders = [node for node in our_nodes(model.graph) if node.op_type == _DECODER]
    if len(decoders) != 1 or decoders[0].graph is not model.graph:
        raise ValueError(
            f"the Tagger needs a model with one {_DECODER} node, but this has {len(decoders)}. "
            "A lowered file has none: open the original with backend='portable'"
        )
    return decoders[0]


def _cut_before_decoder(model: ir.Model) -> dict[str, str]:
    """Makes the decoder's inputs the model's only outputs, and returns their names."""
    ports = [port.name for port in OPS[_DECODER].inputs]
    given = dict(zip(ports, _only_decoder(model).inputs, strict=False))
    g = Graph(model)
    taken = {name: g.op("Identity", given[name]) for name in _TAKEN if given.get(name) is not None}
    model.graph.outputs.clear()
    model.graph.outputs.extend(taken.values())
    drop_unused_inputs(model)
    return {name: value.name or "" for name, value in taken.items()}
