"""Rewrites a model's matrix products, and all that lies between them, for int8.

Any product becomes QuantizeRows, MatMulInteger and DequantizeRows. Where an activation or a norm is
recognised between two products, one op reads the first's sums and writes the second's bytes. Float
nodes stay for as long as anything else reads them, so recognition decides only the speed.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.idioms import arange, cast, flat, reshape
from ortops._graph.shapes import shape_of
from ortops._ops.int8.activate_rows import activate_rows
from ortops._ops.int8.dequantize_rows import dequantize_rows
from ortops._ops.int8.normalize_rows import normalize_rows
from ortops._ops.int8.quantize_rows import quantize_rows
from ortops._passes.check import infer_and_check
from ortops._passes.extend import Graph, shared_constant
from ortops._passes.int8.norms import find_norm
from ortops._passes.int8.rounding import RoundedMatrix, RoundedTable
from ortops._passes.int8.weights import Product, Weight, find_uses
from ortops._passes.padding.ops import CONTRIB, input_of, op_of
from ortops._passes.prepare import prepare

Rounded = Mapping[Weight, RoundedMatrix | RoundedTable]
_Sums = tuple[ir.Value, ir.Value, ir.Value]  # With their ranges and columns.

SWITCHES = "ortops_switches"
_PLACE_OF_BIAS = {
    "BiasGelu": 1,
    "FastGelu": 1,
    "SkipLayerNormalization": 4,
    "SkipSimplifiedLayerNormalization": 3,
}


def make_plain(model: ir.Model) -> None:
    """Brings weights and biases to where `find_uses` looks for them. Results stay the same."""
    if any(node.domain == CONTRIB for node in model.graph):
        model.opset_imports.setdefault(CONTRIB, 1)
    prepare(model)
    if model.functions:
        onnx_ir.passes.common.InlinePass()(model)
    model.graph.sort()
    g = Graph(model)
    for node in list(model.graph):
        if op_of(node) == "Identity" and not node.outputs[0].is_graph_output():
            node.outputs[0].replace_all_uses_with(node.inputs[0])  # type: ignore[arg-type]
        if op_of(node) == "EmbedLayerNormalization":
            _look_up_words_first(g, node)
        place = _PLACE_OF_BIAS.get(op_of(node))
        if place and (bias := input_of(node, place)):
            node.replace_input_with(0, g.op("Add", node.inputs[0], bias))
            node.resize_inputs(place)
            node.op_type = "Gelu" if node.op_type == "BiasGelu" else node.op_type
    _finish(model)


def _look_up_words_first(g: Graph, node: ir.Node) -> None:
    """The fused node then gets a small table, with a row for each step, and those rows' numbers."""
    ids, _, table = node.inputs[:3]
    assert ids is not None
    numbers = reshape(g, arange(g, g.op("Size", ids)), g.op("Shape", ids))
    node.replace_input_with(0, cast(g, numbers, ir.DataType.INT32))
    node.replace_input_with(2, g.op("Gather", table, flat(g, ids)))


def write_int8(model: ir.Model, rounded: Rounded) -> None:
    """In place, on a plain model. Weights that are not in `rounded` stay float."""
    writer = _Writer(model, rounded, fuses=True)
    for old, new, _ in writer.replacements:
        _replace(old, new)
    _finish(model)


def write_switches(model: ir.Model, rounded: Rounded) -> None:
    """The same, but the new input `SWITCHES` says for each weight whether it is rounded."""
    writer = _Writer(model, rounded, fuses=False)
    g = writer.g
    switches = g.input(SWITCHES, bool, [len(rounded)])
    numbers = {weight: number for number, weight in enumerate(rounded)}
    for old, new, weight in writer.replacements:
        chosen = g.op("Where", g.op("Gather", switches, numbers[weight]), new, new)
        _replace(old, chosen)
        chosen.producer().replace_input_with(2, old)  # type: ignore[union-attr]
    _finish(model)


def _replace(old: ir.Value, new: ir.Value) -> None:
    if old.shape is not None:
        new.shape = old.shape
    if old.is_graph_output():
        old.name, new.name = new.name, old.name
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def _finish(model: ir.Model) -> None:
    model.graph.sort()
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    infer_and_check(model)


class _Writer:
    """Adds the new nodes beside the old ones, and lists the values that they can stand for."""

    def __init__(self, model: ir.Model, rounded: Rounded, *, fuses: bool) -> None:
        self.g = Graph(model)
        self.replacements: list[tuple[ir.Value, ir.Value, Weight]] = []
        self._fuses = fuses
        self._stored: dict[Weight, list[ir.Value]] = {}
        self._sums: dict[Product, _Sums] = {}
        self._sole_results: dict[ir.Value, _Sums] = {}

        uses = find_uses(model.graph)
        for node, weight in uses.lookups.items():
            if isinstance(table := rounded.get(weight), RoundedTable):
                self._look_up(node, weight, table)
        for product in uses.products:
            if isinstance(matrix := rounded.get(product.weight), RoundedMatrix):
                self._multiply(product, matrix)

    def _constants(self, weight: Weight, *arrays: np.ndarray) -> list[ir.Value]:
        """Once, for all the layers that share the weight."""
        if weight not in self._stored:
            self._stored[weight] = [shared_constant(self.g, array) for array in arrays]
        return self._stored[weight]

    def _look_up(self, node: ir.Node, weight: Weight, table: RoundedTable) -> None:
        g = self.g
        stored = self._constants(weight, table.integers, table.scales)
        integers, scales = (g.op("Gather", each, node.inputs[1]) for each in stored)
        rows = g.op("Mul", cast(g, integers, ir.DataType.FLOAT), scales)
        self.replacements.append((node.outputs[0], rows, weight))

    def _multiply(self, product: Product, matrix: RoundedMatrix) -> None:
        g = self.g
        integers, balance = self._constants(product.weight, matrix.integers, matrix.balance)
        fused = self._fuses and (
            self._activated(product, balance) or self._normed(product, balance)
        )
        levels, ranges = fused or quantize_rows(g, product.source, balance)
        columns = matrix.columns.copy()
        columns[2] += np.concatenate([result.bias for result in product.results])
        sums = g.op("MatMulInteger", levels, integers), ranges, g.constant(columns)
        self._sums[product] = sums
        if len(product.results) == 1:
            self._sole_results[product.results[0].value] = sums

        begin = 0
        for result in product.results:
            end = begin + len(result.bias)
            floats = dequantize_rows(g, *sums, [begin, end])
            self.replacements.append((result.value, floats, product.weight))
            begin = end

    def _activated(self, product: Product, balance: ir.Value) -> tuple[ir.Value, ...] | None:
        sums = product.earlier and self._sums.get(product.earlier)
        if not sums or not product.activation:
            return None
        return activate_rows(self.g, *sums, balance, **product.activation.attributes)

    def _normed(self, product: Product, balance: ir.Value) -> tuple[ir.Value, ...] | None:
        normed = product.source
        width = product.weight.parts[0].rows
        norm = find_norm(normed, width)
        if norm is None or not _have_one_shape(norm.terms, width):
            return None
        result, residual = sorted(norm.terms, key=lambda term: term not in self._sole_results)
        if result not in self._sole_results:
            return None
        keeps_sum = set(normed.consumers()) <= set(product.nodes) and not normed.is_graph_output()
        levels, ranges, kept = normalize_rows(
            self.g,
            *self._sole_results[result],
            residual,
            np.stack([norm.gain, norm.shift]),
            balance,
            epsilon=norm.epsilon,
            rms=norm.is_rms,
            keep_sum=keeps_sum,
        )
        if (replaced := norm.total if keeps_sum else normed) and replaced.name:
            self.replacements.append((replaced, kept, product.weight))
        return levels, ranges


def _have_one_shape(terms: list[ir.Value], width: int) -> bool:
    """Or the sum may broadcast one of them."""
    shape, other = map(shape_of, terms)
    return shape is not None and shape == other and None not in shape and shape[-1:] == (width,)
