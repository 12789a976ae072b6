"""Removes the padding for an importer, which must keep the results of every input."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence

import onnx_ir as ir
import onnx_ir.passes.common
import onnxruntime

from ortops._api.padding import open_quietly, running, study, unsafe
from ortops._graph.shapes import listed, shape_of
from ortops._graph.walk import fed_inputs
from ortops._passes.check import infer_and_check
from ortops._passes.extend import Graph
from ortops._passes.padding.batches import Batches, Bound
from ortops._passes.padding.own_bound import RECURRENCES, find_own_bound
from ortops._passes.padding.packer import Outcome, Packer
from ortops._passes.padding.probes import NotThePaddingError

_LARGEST_TRIED = 2**22  # Elements of a computed tensor, for each step of a sequence.
_CHOICES = ("ArgMax", "TopK")


def remove_padding_exactly(model: ir.Model) -> None:
    """Raises ValueError if it cannot, and the model is then of no use."""
    g = Graph(model)
    bound = find_own_bound(g, model.graph)
    if bound is None:
        raise ValueError("it has no mask and no lengths, so every step of its input counts")
    _require_small_tensors(model.graph)
    try:
        with _showing_scores(g, model):
            outcome = _rewrite(g, model, bound)
    except NotThePaddingError:
        raise ValueError("its mask or its lengths mark other steps than the padding") from None

    costly = [node for node in model.graph if node.op_type in (*RECURRENCES, "Conv", "Einsum")]
    costly += [node for node in outcome.left_padded if node.op_type == "MatMul"]
    if costly:
        kinds = ", ".join(dict.fromkeys(node.op_type for node in costly))
        warnings.warn(f"the model still works on padding at {kinds}", stacklevel=4)


def _require_small_tensors(graph: ir.Graph) -> None:
    """The model is about to be run, and may be a stranger's."""
    computed = [value for node in graph for value in node.outputs]
    for value in (*graph.inputs, *computed):
        fixed_sizes = [size for size in shape_of(value) or () if isinstance(size, int)]
        if math.prod(fixed_sizes) > _LARGEST_TRIED:
            raise ValueError(f"{listed([value])} is too large to try the model on made-up inputs")


@contextlib.contextmanager
def _showing_scores(g: Graph, model: ir.Model) -> Iterator[None]:
    """Makes outputs of the scores behind any tags. On made-up text, equal tags show little."""
    graph = model.graph
    scores = [node.outputs[1] for node in graph if node.op_type == "CrfDecoding"]
    scores += [node.inputs[0] for node in graph if node.op_type in _CHOICES and node.inputs[0]]
    own_count = len(graph.outputs)
    graph.outputs.extend([g.op("Identity", value) for value in scores])
    yield
    while len(graph.outputs) > own_count:
        graph.outputs.pop()
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)


def _rewrite(g: Graph, model: ir.Model, bound: Bound) -> Outcome:
    facts, _, comparison = study(model, Batches(model.graph, bound), threads=0)
    outcome = Packer(g, model, bound, facts, keeps_fillers=True).rewrite()
    if outcome.saw_padding:
        kinds = " and ".join(sorted({facts.plans[node].kind or "" for node in outcome.saw_padding}))
        raise ValueError(
            f"its {kinds} is not told where the padding is, so the results may depend on it. "
            "remove-padding makes each row give what that sequence gives alone"
        )
    infer_and_check(model)
    with running():
        packed = open_quietly(model, threads=0)
        difference = (
            comparison.from_original(packed, odd=False)
            or comparison.from_original(packed, odd=True)
            or comparison.from_original_on_any_input(packed, _open_part(model, bound.values))
        )
    if difference is not None:
        raise unsafe(difference, outcome)
    return outcome


def _open_part(model: ir.Model, values: Sequence[ir.Value]) -> onnxruntime.InferenceSession:
    part = ir.convenience.extract(model.graph, fed_inputs(model.graph), values)
    return open_quietly(ir.Model(part, ir_version=model.ir_version), threads=1)
