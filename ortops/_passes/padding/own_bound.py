"""Finds what a model itself takes for padding: the keys that its attention hides, and its lengths.

No name counts here. A model may compute either from its ids.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import reduce
from ortops._graph.shapes import shape_of
from ortops._graph.walk import RECURRENCES, SEQUENCE_LENS, dependents, fed_inputs
from ortops._graph.writer import Writer
from ortops._ops import our_nodes
from ortops._passes.padding.bound import Bound
from ortops._passes.padding.score_terms import HIDES

_LENGTHS_OF_DECODER = 2
_RANK_OF_SCORES = 4  # [B,H,T,T]


def find_own_bound(g: Writer, graph: ir.Graph) -> Bound | None:
    """None if the model treats all steps alike."""
    lengths = _lengths(graph)
    term = _mask_term(graph)
    if term is not None:
        assert term.dtype is not None
        for_any_query = reduce(g, "Max", reduce(g, "Max", term, 1), 1)
        is_key = g.op("Greater", for_any_query, np.array(HIDES, term.dtype.numpy()))
        is_key.shape = None  # The inputs say what the axes are.
        return Bound(is_key, is_lengths=False, time_major=False, lengths=lengths)
    if lengths is None:
        return None
    return Bound(lengths, is_lengths=True, time_major=False)


def _lengths(graph: ir.Graph) -> ir.Value | None:
    """Those of the last recurrence that has any, or else those of the decoder.

    An earlier recurrence may run over the letters of each word.
    """
    recurrences = [node for node in reversed(graph) if node.op_type in RECURRENCES]
    places = [(node, SEQUENCE_LENS) for node in recurrences]
    decoders = [node for node in our_nodes(graph) if node.op_type == "CrfDecoding"]
    places += [(node, _LENGTHS_OF_DECODER) for node in decoders]
    found = [node.inputs[index] for node, index in places if index < len(node.inputs)]
    return next(filter(None, found), None)


def _mask_term(graph: ir.Graph) -> ir.Value | None:
    """What the first masked attention adds to its scores: it comes from inputs, but no product."""
    from_inputs = dependents(graph, fed_inputs(graph))
    products = [node.outputs[0] for node in graph if node.op_type == "MatMul"]
    from_products = dependents(graph, products)
    for node in graph:
        if node.op_type != "Add" or not any(x in from_products for x in node.inputs):
            continue
        for term in filter(None, node.inputs):
            is_mask = term in from_inputs and term not in from_products
            if is_mask and len(shape_of(term) or ()) == _RANK_OF_SCORES:
                return term
    return None
