"""Finds the matrix products and the tables whose weights are worth rounding."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import dependents, fed_inputs
from ortops._passes.int8.activations import Activation, find_activation
from ortops._passes.int8.constants import by_column, peeled, stored_floats
from ortops._passes.padding.ops import given, input_of, is_used, made_by, op_of
from ortops._passes.padding.shapes import constant_of

# Of the median matrix. A smaller one, such as a classifier's, saves little and decides much.
_SMALLEST_SHARE = 1 / 4
_MOST_CHANNELS = 2**16  # More could overflow an int32 sum.


@dataclasses.dataclass(frozen=True)
class Part:
    """Some columns of a stored matrix. It is equal to its like in a copy of the model."""

    name: str | None
    is_turned: bool
    columns: range
    tensor: ir.TensorProtocol = dataclasses.field(compare=False)

    @property
    def rows(self) -> int:
        return self.tensor.shape.numpy()[self.is_turned]

    def read(self) -> np.ndarray:
        matrix = self.tensor.numpy().T if self.is_turned else self.tensor.numpy()
        columns = self.columns
        return matrix[:, columns.start : columns.stop : columns.step]


@dataclasses.dataclass(frozen=True)
class Weight:
    """What is rounded as one: a table, or the matrices that one input meets, side by side."""

    parts: tuple[Part, ...]
    is_table: bool = False

    @property
    def size(self) -> int:
        return sum(part.rows * len(part.columns) for part in self.parts)

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(repr(part.name) for part in self.parts))

    def read(self) -> np.ndarray:
        matrices = [part.read() for part in self.parts]
        return np.hstack(matrices) if matrices[1:] else matrices[0]


@dataclasses.dataclass(frozen=True)
class Result:
    """`value` is a product's input times `part`, plus `bias`."""

    value: ir.Value
    part: Part
    bias: np.ndarray


@dataclasses.dataclass(eq=False)
class Product:
    """All the products of one input with stored matrices, such as queries, keys and values."""

    source: ir.Value
    nodes: list[ir.Node] = dataclasses.field(default_factory=list)
    results: list[Result] = dataclasses.field(default_factory=list)
    # Set if the source is an activation of just the results of an earlier product.
    activation: Activation | None = None
    earlier: Product | None = None

    @property
    def weight(self) -> Weight:
        return Weight(tuple(result.part for result in self.results))


@dataclasses.dataclass(frozen=True)
class Uses:
    products: list[Product]
    lookups: dict[ir.Node, Weight]  # Gather nodes, with their tables.

    @property
    def weights(self) -> list[Weight]:
        """Layers may share one."""
        return list(dict.fromkeys([*self.lookups.values(), *(x.weight for x in self.products)]))


def find_uses(graph: ir.Graph) -> Uses:
    """In the main graph, which is sorted."""
    varying = dependents(graph, fed_inputs(graph), by_shape_too=True)
    results = {node: result for node in graph if (result := _result_of(node))}
    results = {node: result for node, result in results.items() if node.inputs[0] in varying}
    if not results:
        return Uses([], {})
    usual_size = statistics.median(result.part.tensor.size for result in results.values())

    products: dict[ir.Value, Product] = {}
    for node, result in results.items():
        if result.part.rows <= _MOST_CHANNELS:
            source = given(node)[0]
            product = products.setdefault(source, Product(source))
            product.nodes.append(node)
            product.results += _followed(result)
    found = [x for x in products.values() if x.weight.size >= _SMALLEST_SHARE * usual_size]
    _link_activations(found)

    lookups = {}
    for node in graph:
        is_lookup = op_of(node) == "Gather" and node.attributes.get_int("axis", 0) == 0
        table = _whole_matrix(node.inputs[0]) if is_lookup and node.inputs[1] in varying else None
        if table and table.tensor.size >= usual_size:
            lookups[node] = Weight((table,), is_table=True)
    return Uses(found, lookups)


def _whole_matrix(value: ir.Value | None, is_turned: bool = False) -> Part | None:
    turn = made_by(value, "Transpose")
    if turn and turn.attributes.get_ints("perm") in (None, (1, 0)):
        return _whole_matrix(turn.inputs[0], not is_turned)
    tensor = stored_floats(value)
    if value is None or tensor is None or len(tensor.shape) != 2 or not tensor.size:
        return None
    return Part(value.name, is_turned, range(tensor.shape.numpy()[not is_turned]), tensor)


def _result_of(node: ir.Node) -> Result | None:
    attributes = node.attributes
    if op_of(node) not in ("MatMul", "Gemm") or attributes.get_int("transA"):
        return None
    part = _whole_matrix(node.inputs[1], bool(attributes.get_int("transB")))
    if part is None or any(attributes.get_float(name, 1) != 1 for name in ("alpha", "beta")):
        return None
    width = len(part.columns)
    added = input_of(node, 2)
    bias = np.zeros(width, np.float32) if added is None else by_column(added, width)
    return None if bias is None else Result(node.outputs[0], part, bias)


def _followed(result: Result) -> Iterator[Result]:
    """Takes in the biases that are added to it, and the cuts between its columns."""
    readers = [] if result.value.is_graph_output() else result.value.consumers()
    width = len(result.part.columns)
    cuts = [_cuts(node, result.value, width) for node in readers]
    if len(readers) == 1 and (added := peeled(readers[0].outputs[0], "Add", width)):
        yield from _followed(Result(readers[0].outputs[0], result.part, result.bias + added[1]))
    elif readers and all(cuts):
        for value, cut in (pair for each in cuts for pair in each.items()):
            part = dataclasses.replace(result.part, columns=result.part.columns[cut])
            yield from _followed(Result(value, part, result.bias[cut]))
    elif is_used(result.value):
        yield result


def _cuts(node: ir.Node, value: ir.Value, width: int) -> dict[ir.Value, slice]:
    """The columns of each of the node's outputs. Empty unless it only picks columns."""
    last_axes = (-1,) if value.shape is None else (-1, len(value.shape) - 1)
    tensors = [constant_of(each) for each in node.inputs[1:]]
    if op_of(node) not in ("Split", "Slice") or any(each is None for each in tensors):
        return {}
    numbers = [each.numpy().tolist() for each in tensors if each is not None]
    cuts = []
    if op_of(node) == "Slice" and len(numbers) > 2 and len(numbers[2]) == 1:
        (begin,), (end,), (axis,), (step,) = [*numbers, [1]][:4]
        cuts = [slice(begin, end, step)] if axis in last_axes and step > 0 else []
    elif op_of(node) == "Split" and node.attributes.get_int("axis", 0) in last_axes:
        sizes = numbers[0] if numbers else [-(-width // len(node.outputs))] * len(node.outputs)
        ends = np.cumsum(sizes).tolist()
        cuts = list(map(slice, [0, *ends], ends))
    are_filled = all(range(width)[cut] for cut in cuts)
    return dict(zip(node.outputs, cuts, strict=False)) if are_filled else {}


def _link_activations(products: list[Product]) -> None:
    makers = {result.value: product for product in products for result in product.results}
    for product in products:
        activation = find_activation(product.source, makers.keys())
        if activation is None:
            continue
        earlier = makers[activation.operands[0]]
        by_value = {result.value: result for result in earlier.results}
        widths = {len(result.part.columns) for result in earlier.results}
        is_taken = any(other.earlier is earlier for other in products)
        if by_value.keys() == set(activation.operands) and len(widths) == 1 and not is_taken:
            earlier.results = [by_value[value] for value in activation.operands]  # The gate first.
            product.activation = activation
            product.earlier = earlier
