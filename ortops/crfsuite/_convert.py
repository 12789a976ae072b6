"""Writes a CRFsuite model as a graph: look up the attributes, add up their weights, and decode."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from ortops import build, transitions
from ortops._graph.save import to_proto
from ortops._labels.schemes import misfits, parse_labels
from ortops._ops.common.limits import MAX_PATHS
from ortops._ops.ragged.sparse_embedding_bag import NO_ROW
from ortops._passes.extend import add_outputs, new_model
from ortops._signature.metadata import ENTITY_TYPES, LABELS, store_json
from ortops._weights.packing import constrain as constrain_moves
from ortops.crfsuite._feed import ATTRIBUTES, ITEM_OFFSETS, OFFSETS, VALUES, as_text
from ortops.crfsuite._model_file import ModelFile, SparseRows, read_model

_ML_DOMAIN = "ai.onnx.ml"
_ML_OPSET = 2


def convert(
    path: str | os.PathLike,
    *,
    marginals: bool = True,
    constrain: bool = False,
    n_best: int | None = None,
    spans: bool = False,
    scheme: str | None = None,
    outside: Sequence[str] = (),
) -> onnx.ModelProto:
    """Converts a CRFsuite model file. `feed` makes the inputs of the result.

    The outputs are `path` [N,1] and `marginals` [N,K], for all items end to end. The labels are in
    the metadata as `ortops.labels`.

    `constrain` forbids what the labels' scheme forbids. `n_best` adds `n_best_paths` [N,n],
    `n_best_scores` [B,n] and `log_partition` [B], and `spans` adds `spans` [M,4]. `scheme` and
    `outside` are as in `attach_crf`.
    """
    if (scheme or outside) and not (constrain or spans):
        raise ValueError("scheme and outside have no effect without constrain or spans")
    if n_best is not None and not 1 <= n_best <= MAX_PATHS:
        raise ValueError(f"n_best is {n_best}, but must be from 1 to {MAX_PATHS}")
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"path is a {type(path).__name__}, but must name the model's file. "
            "That of a sklearn_crfsuite.CRF is crf.modelfile.name"
        )
    try:
        file = read_model(Path(path))
        labels = _as_texts(file.labels, "labels")
        if constrain or spans:
            _require_a_scheme(labels)
        transition = _transition(file.moves)
        if constrain:
            transition = constrain_moves(transition, labels, scheme=scheme, outside=outside)

        model = new_model()
        g = build.Graph(model)
        emission = _emission(g, model, file)
        offsets = g.input(OFFSETS, np.int64, ["sequences+1"])
        outputs = _decode(g, emission, g.constant(transition), offsets, marginals, n_best)
        store_json(model, LABELS, labels)
        if spans:
            outputs["spans"] = build.tag_spans(
                g, outputs["path"], labels, scheme=scheme, outside=outside, offsets=offsets
            )
            store_json(model, ENTITY_TYPES, parse_labels(labels, scheme, outside).entity_types)
        add_outputs(model, outputs)
        return to_proto(model)
    except MemoryError:
        raise ValueError(f"{path} is too large for the memory that is free") from None


def _as_texts(names: list[bytes], what: str) -> list[str]:
    """`feed` spells the same escapes for names that are not UTF-8."""
    texts = [as_text(name) for name in names]
    if len(set(texts)) < len(texts):
        raise ValueError(f"with their escapes, two {what} have the same name")
    return texts


def _require_a_scheme(labels: list[str]) -> None:
    """The usual advice is to rename the labels, but these are fixed in the model."""
    others = [label for label in labels if label.upper() != "O"]
    if len(others) > 1 and set(misfits(others)) == set(others):
        raise ValueError(
            "constrain and spans need labels with a scheme, such as B-PER and I-PER, but this "
            f"model's are {', '.join(labels[:3])}, ...; convert it without them"
        )


def _transition(moves: SparseRows) -> np.ndarray:
    """A move that has no feature scores 0, and so do starting and stopping."""
    count = len(moves.counts)
    matrix = np.zeros((count, count))
    matrix[np.repeat(np.arange(count), moves.counts), moves.columns] = moves.weights
    return transitions.pack(matrix)


def _emission(g: build.Graph, model: ir.Model, file: ModelFile) -> ir.Value:
    names = g.input(ATTRIBUTES, onnx.TensorProto.STRING, ["attributes"])
    values = g.input(VALUES, np.float64, ["attributes"])
    item_offsets = g.input(ITEM_OFFSETS, np.int64, ["items+1"])

    known = _as_texts(file.attributes, "attributes")
    model.opset_imports[_ML_DOMAIN] = _ML_OPSET
    ids = g.op(
        "LabelEncoder",
        names,
        domain=_ML_DOMAIN,
        # The node needs a key even if training has pruned every attribute.
        keys_strings=ir.AttrStrings("keys_strings", known or [""]),
        values_int64s=ir.AttrInt64s("values_int64s", range(len(known)) or [NO_ROW]),
        default_int64=NO_ROW,
    )
    ids.dtype = ir.DataType.INT64
    ids.shape = values.shape
    counts, columns, weights = file.states
    starts = counts.cumsum() - counts
    emission = build.sparse_embedding_bag(
        g, ids, values, item_offsets, starts, counts, columns, weights, width=len(file.labels)
    )
    # An error shows the node's name, and then the op's own names for its inputs.
    model.graph[-1].name = f"ids are {ATTRIBUTES}, scales {VALUES}, and offsets {ITEM_OFFSETS}"
    return emission


def _decode(
    g: build.Graph,
    emission: ir.Value,
    transition: ir.Value,
    offsets: ir.Value,
    marginals: bool,
    n_best: int | None,
) -> dict[str, ir.Value]:
    path, _ = build.crf_decoding(g, emission, transition, offsets=offsets)
    outputs = {"path": path}
    if not marginals and n_best is None:
        return outputs
    probabilities, log_partition = build.crf_marginals(g, emission, transition, offsets=offsets)
    if marginals:
        outputs["marginals"] = probabilities
    if n_best is not None:
        paths, scores = build.crf_n_best(g, emission, transition, n_best, offsets=offsets)
        outputs |= {"n_best_paths": paths, "n_best_scores": scores, "log_partition": log_partition}
    return outputs
