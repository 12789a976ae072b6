"""Gives an exported classifier the outputs of a decoder, by the rules of `word_decoder`."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.idioms import (
    cast,
    column,
    flat,
    reduce,
    repeated,
    reshape,
    running_total,
    where_true,
)
from ortops._graph.writer import Writer
from ortops._ops.spec import BOOL, DOMAIN, INT64
from ortops._passes.extend import Graph, add_outputs
from ortops._passes.word_decoder import Rules, decode_words
from ortops._signature import metadata
from ortops._signature.inputs import BATCH, STEPS
from ortops._signature.names import EMISSION, USUAL_MASK
from ortops._signature.pieces import PieceKind
from ortops._signature.reading import signature_of
from ortops._signature.text import require_only_text


def drop_decoder(model: ir.Model) -> None:
    """Leaves the emission as the only output."""
    (emission,) = [value for value in model.graph.outputs if value.name == EMISSION]
    model.graph.outputs.clear()
    model.graph.outputs.append(emission)
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    model.opset_imports.pop(DOMAIN, None)


def add_word_decoder(
    model: ir.Model,
    rules: Rules,
    kinds: np.ndarray,
    labels: list[str],
    settings: metadata.TextSettings,
) -> None:
    """And all that the Tagger needs to know. `kinds` has the `PieceKind` of each id."""
    g = Graph(model)
    is_first = g.input("first_pieces", bool, [BATCH, STEPS])
    # The model may have more ids than its tokenizer.
    ids = g.op("Min", g["input_ids"], len(kinds))
    of_pieces = cast(g, g.op("Gather", np.append(kinds, np.uint8(PieceKind.PLAIN)), ids), INT64)
    kept = cast(g, g[USUAL_MASK], BOOL)
    add_outputs(model, _decode_batch(g, g[EMISSION], of_pieces, is_first, kept, rules))

    signature = signature_of(model)
    require_only_text(list(signature))
    metadata.store_signature(model, signature)
    metadata.store_json(model, metadata.LABELS, labels)
    metadata.store_json(model, metadata.ENTITY_TYPES, rules.tagging.entity_types)
    metadata.store_text_settings(model, settings)


def _decode_batch(
    g: Writer, emission: ir.Value, kinds: ir.Value, is_first: ir.Value, kept: ir.Value, rules: Rules
) -> dict[str, ir.Value]:
    """The outputs of a decoder, from padded inputs. A word's results lie at its first piece."""
    shape = g.op("Shape", kinds)
    steps = g.op("Gather", shape, 1)
    is_piece = g.op("And", kept, g.op("Not", g.op("Equal", kinds, int(PieceKind.SPECIAL))))
    cells = where_true(g, flat(g, is_piece))
    offsets = running_total(g, reduce(g, "Sum", cast(g, is_piece, INT64), 1))
    scores = g.op("Gather", g.op("Reshape", emission, [-1, len(rules.tagging.labels)]), cells)
    pieces = [g.op("Gather", flat(g, x), cells) for x in (kinds, is_first)]
    words = decode_words(g, scores, pieces[0], pieces[1], offsets, rules)

    first_cells = g.op("Gather", cells, words.firsts)
    counted = g.op("Range", 1, g.op("Add", g.op("Size", first_cells), 1), 1)
    nothing = repeated(g, 0, flat(g, g.op("Size", kinds)))
    numbers = reshape(g, g.op("ScatterElements", nothing, first_cells, counted), shape)

    def padded(by_word: ir.Value, zeros: np.ndarray) -> ir.Value:
        return g.op("Gather", g.op("Concat", zeros, by_word, axis=0), numbers)

    sequence, begin, end, kind = (g.op("Gather", words.spans, at, axis=1) for at in range(4))
    first_word = g.op("Gather", words.offsets, sequence)
    last_word = g.op("Sub", g.op("Add", first_word, end), 1)
    last_piece = g.op("Sub", g.op("Gather", words.ends, last_word), 1)
    origin = g.op("Mul", sequence, steps)
    begin = g.op("Sub", g.op("Gather", first_cells, g.op("Add", first_word, begin)), origin)
    end = g.op("Add", g.op("Sub", g.op("Gather", cells, last_piece), origin), 1)
    return {
        "path": padded(words.tags, np.zeros(1, np.int64)),
        "score": words.score,
        "marginals": padded(words.marginals, np.zeros((1, len(rules.tagging.labels)), np.float32)),
        "log_partition": words.log_partition,
        "confidence": padded(words.confidences, np.zeros(1, np.float32)),
        "spans": g.op("Concat", *(column(g, x) for x in (sequence, begin, end, kind)), axis=1),
    }
