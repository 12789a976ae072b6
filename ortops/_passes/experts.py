"""Writes a mixture of experts in standard ops, so that each token meets only its own experts.

The tokens are sorted by expert and split, and each expert has matrix products of its own. Until
then a layer is one node, `EXPERTS`, which other passes can see to work on each token alone. No file
holds that node.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.idioms import arange, flat, repeated
from ortops._graph.writer import Writer
from ortops._passes.check import infer_and_check
from ortops._passes.extend import Graph, shared_constant

# It takes tokens [N,H], their experts [N,k] and those experts' shares [N,k], and has a `layer`.
DRAFT_DOMAIN = "ortops.draft"
EXPERTS = "Experts"


@dataclasses.dataclass(frozen=True)
class Projections:
    name: str
    matrices: np.ndarray  # [E,in,out], or [E,out,in] if turned.
    biases: np.ndarray | None  # [E,out]
    is_turned: bool

    def apply(self, g: Graph, x: ir.Value, expert: int) -> ir.Value:
        bias = None if self.biases is None else self.biases[expert]
        matrix = shared_constant(g, self.matrices[expert])
        matrix.name = f"{self.name}[{expert}]"
        return g.op("Gemm", x, matrix, bias, transB=int(self.is_turned))


@dataclasses.dataclass(frozen=True)
class Experts:
    up: Projections
    activate: Callable[[Writer, ir.Value], ir.Value]
    down: Projections


def write_experts(model: ir.Model, layers: Mapping[int, Experts]) -> None:
    """In place of the draft nodes."""
    drafts = [node for node in model.graph if node.domain == DRAFT_DOMAIN]
    if not drafts:
        return
    g = Graph(model)
    for node in drafts:
        tokens, chosen, shares = (value for value in node.inputs if value)
        mixed = _mixture(g, layers[node.attributes["layer"].as_int()], tokens, chosen, shares)
        mixed.shape = node.outputs[0].shape
        node.outputs[0].replace_all_uses_with(mixed)
    model.graph.sort()
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    del model.opset_imports[DRAFT_DOMAIN]
    infer_and_check(model)


def _mixture(
    g: Graph, experts: Experts, tokens: ir.Value, chosen: ir.Value, shares: ir.Value
) -> ir.Value:
    """A visit is one token at one of its experts."""
    count = len(experts.up.matrices)
    visits = flat(g, chosen)
    size = g.op("Shape", visits)
    _, order = g.op("TopK", visits, size, largest=0, outputs=2)
    none_yet = np.zeros(count, np.int64)
    counts = g.op("ScatterElements", none_yet, visits, repeated(g, 1, size), reduction="add")
    visitors = g.op("Div", order, g.op("Shape", chosen, start=1))

    results = []
    for expert, own in enumerate(g.op("Split", visitors, counts, outputs=count)):
        inner = experts.up.apply(g, g.op("Gather", tokens, own), expert)
        results.append(experts.down.apply(g, experts.activate(g, inner), expert))

    places = g.op("ScatterElements", order, order, arange(g, g.op("Size", visits)))
    places = g.op("Reshape", places, g.op("Shape", chosen), allowzero=1)
    by_token = g.op("Gather", g.op("Concat", *results, axis=0), places)
    return g.op("Squeeze", g.op("MatMul", g.op("Unsqueeze", shares, [1]), by_token), [1])
