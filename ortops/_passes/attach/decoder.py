"""Writes the decoder and its outputs."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.writer import as_value
from ortops._ops.crf.decoding import crf_decoding
from ortops._ops.crf.marginals import crf_marginals
from ortops._ops.crf.n_best import crf_n_best
from ortops._ops.crf.tag_spans import tag_spans
from ortops._ops.spec import Bounds
from ortops._passes.attach.options import AttachOptions
from ortops._passes.extend import Graph, add_outputs
from ortops._passes.report import Report


def decode(
    g: Graph,
    scores: ir.Value,
    weights: np.ndarray,
    labels: list[str] | None,
    bounds: Bounds[ir.Value],
    options: AttachOptions,
) -> dict[str, ir.Value]:
    mask = bounds.mask
    lengths = bounds.lengths
    pad_value = options.pad_value
    transition = as_value(g, weights, scores.dtype)
    path, score = crf_decoding(
        g, scores, transition, mask=mask, lengths=lengths, pad_value=pad_value
    )
    outputs = {"path": path, "score": score}
    if options.marginals:
        marginals, log_partition = crf_marginals(g, scores, transition, mask=mask, lengths=lengths)
        outputs["marginals"] = marginals
        outputs["log_partition"] = log_partition
        is_tag = 0 <= pad_value < weights.shape[1]
        tags = path if is_tag else g.op("Where", g.op("Equal", path, pad_value), 0, path)
        # In the padding, any tag's marginal is 0.
        picked = g.op("GatherElements", marginals, g.op("Unsqueeze", tags, [2]), axis=2)
        outputs["confidence"] = g.op("Squeeze", picked, [2])
    if options.n_best is not None:
        outputs["n_best_paths"], outputs["n_best_scores"] = crf_n_best(
            g, scores, transition, options.n_best, mask=mask, lengths=lengths, pad_value=pad_value
        )
    if options.spans and labels is not None:
        scheme = options.scheme
        outputs["spans"] = tag_spans(
            g, path, labels, scheme=scheme, outside=options.outside, mask=mask, lengths=lengths
        )
    return outputs


def add_under_free_names(model: ir.Model, outputs: dict[str, ir.Value], report: Report) -> None:
    taken = {value.name for value in (*model.graph.inputs, *model.graph.outputs)}
    renamed = {}
    for name, value in outputs.items():
        free = name
        while free in taken:
            free = f"crf_{free}"
        if free != name:
            message = f"the model already has {name!r}, so the new output is named {free!r}"
            report.warnings.append(message)
        renamed[free] = value
    add_outputs(model, renamed)
