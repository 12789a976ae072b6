"""The part of a tagger's graph that comes before its decoder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common
import onnxruntime

from ortops._graph.walk import fed_inputs
from ortops._ops import OPS, our_nodes
from ortops._passes.attach.text import Content, input_contents
from ortops._passes.extend import Graph
from ortops._passes.prepare import prepare

Opener = Callable[[ir.Model], onnxruntime.InferenceSession]

_DECODER = "CrfDecoding"
_PACKED = ("PackedAttention", "PackedGru", "PackedLstm")
_TAKEN = ("emission", "transition", "lengths", "mask")  # Of the decoder's inputs.


class Row(NamedTuple):
    """One window, with its special tokens."""

    ids: np.ndarray
    is_first: np.ndarray


class Scores(NamedTuple):
    emission: np.ndarray  # [B,T,K]
    is_decoded: np.ndarray  # [B,T]. The file's own mask says which pieces its CRF was made for.
    transition: np.ndarray


class Encoder:
    def __init__(self, model: ir.Model, open_model: Opener, pad_id: int) -> None:
        """Changes `model`."""
        self._outputs = _cut_before_decoder(model)
        self._contents = {
            value.name: (content, (value.dtype or ir.DataType.INT64).numpy())
            for value, content in input_contents(fed_inputs(model.graph)).items()
        }
        self._pad_id = pad_id
        # In any other model padding costs time, and may even change the results.
        self.skips_padding = any(node.op_type in _PACKED for node in our_nodes(model.graph))
        self._session = open_model(model)
        self._is_time_major = False
        self.transition = self._try_out().transition

    def score(self, rows: Sequence[Row]) -> Scores:
        feed, shape = self._feed(rows)
        outputs = dict(zip(self._outputs, self._session.run(None, feed), strict=True))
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

    def _try_out(self) -> Scores:
        """The batch is not square, so only the right order of the inputs' axes can work."""
        rows = [_filler(3)] * 2
        faults = []
        for is_time_major in (False, True):
            self._is_time_major = is_time_major  # The order that works stays.
            try:
                return self.score(rows)
            except Exception as error:  # ONNX Runtime's errors have no narrower base class.
                faults.append(error)
        raise ValueError(f"the model cannot tag a batch of 2 texts of 3 pieces: {faults[0]}")

    def _feed(self, rows: Sequence[Row]) -> tuple[dict[str | None, np.ndarray], tuple[int, ...]]:
        lengths = np.array([len(row.ids) for row in rows])
        positions = np.arange(lengths.max())
        mask = positions < lengths[:, None]
        ids = np.full(mask.shape, self._pad_id)
        ids[mask] = np.concatenate([row.ids for row in rows])
        is_first = np.zeros(mask.shape, bool)
        is_first[mask] = np.concatenate([row.is_first for row in rows])
        arrays = {
            Content.IDS: ids,
            Content.ZEROS: np.zeros_like(ids),
            Content.POSITIONS: np.broadcast_to(positions, mask.shape),
            Content.MASK: mask,
            Content.FIRST_PIECES: is_first,
            Content.LENGTHS: lengths,
        }
        feed = {}
        for name, (content, dtype) in self._contents.items():
            array = arrays[content].T if self._is_time_major else arrays[content]
            feed[name] = np.ascontiguousarray(array, dtype)
        return feed, mask.shape


def _filler(pieces: int) -> Row:
    return Row(np.ones(pieces, np.int64), np.ones(pieces, bool))


def _cut_before_decoder(model: ir.Model) -> list[str]:
    """Makes the decoder's inputs the model's only outputs, and returns which they are."""
    prepare(model)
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
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    for value in list(fed_inputs(graph)):
        if not value.uses():
            graph.inputs.remove(value)
    return list(taken)
