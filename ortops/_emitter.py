"""Appends ONNX nodes under names that clash with nothing in the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

OLDEST_OPSET = 13


def graphs_of(model: ir.Model) -> Iterator[ir.Graph]:
    """The main graph, the functions' graphs, and every graph nested in them."""
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        yield root
        yield from root.subgraphs()


class Names:
    """Hands out names. ONNX wants a tensor's to be unique across nested graphs too."""

    def __init__(self, model: ir.Model) -> None:
        self._taken: set[str | None] = set()
        self._counts: dict[str, int] = {}
        for graph in graphs_of(model):
            self._taken.update(value.name for value in graph.inputs)
            self._taken.update(graph.initializers)
            for node in graph:
                self._taken.update([node.name, *(value.name for value in node.outputs)])

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            self._counts[hint] = self._counts.get(hint, 0) + 1
            name = f"{hint}_{self._counts[hint]}"
        self._taken.add(name)
        return name


def as_array(value: Any) -> np.ndarray:
    """Python integers become int64 and Python floats float32; arrays keep their type."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    array = np.asarray(value)
    if array.size == 0:
        return array.astype(np.int64)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _is_vector(value: Any) -> bool:
    """Whether the nodes that make a value show it to have rank 1. Knowing saves a Reshape in every run."""
    if not isinstance(value, ir.Value):
        return False
    node = value.producer()
    if value.shape is not None or node is None or node.domain != "":
        return value.shape is not None and len(value.shape) == 1
    if node.op_type in ("Slice", "Concat", "CumSum", "Cast", "Not"):
        return _is_vector(node.inputs[0])
    if node.op_type == "Reshape" and (shape := node.inputs[1]) is not None:
        sizes = ir.convenience.get_const_tensor(shape)
        return sizes is not None and sizes.size == 1
    return node.op_type in ("Shape", "Range")


class Emitter:
    """Collects nodes. `emitter.Add(a, 1)` adds a standard op; inputs that are not values become constants."""

    def __init__(self, names: Names, opset: int) -> None:
        self.names = names
        self.opset = opset
        self.nodes: list[ir.Node] = []
        self._constants: dict[tuple[Any, ...], ir.Value] = {}

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.node(op_type, inputs, attributes)[0]

    def node(
        self,
        op_type: str,
        inputs: Sequence[Any],
        attributes: dict[str, Any] | None = None,
        *,
        outputs: int = 1,
        domain: str = "",
        name: str | None = None,
    ) -> Sequence[ir.Value]:
        values = [x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        while values and values[-1] is None:
            values.pop()
        node = ir.node(
            op_type,
            values,
            {key: value for key, value in (attributes or {}).items() if value is not None},
            domain=domain,
            outputs=[ir.Value(name=self.names.fresh(f"{op_type}_out")) for _ in range(outputs)],
            name=self.names.fresh(name or f"{op_type}_node"),
        )
        self.added(node)
        return node.outputs

    def added(self, node: ir.Node) -> None:
        self.nodes.append(node)

    def constant(self, value: Any) -> ir.Value:
        array = as_array(value)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.Constant(value=ir.tensor(array))
        return self._constants[key]

    def cast(self, value: Any, dtype: ir.DataType) -> ir.Value:
        return self.Cast(value, to=int(dtype))

    def flat(self, value: Any) -> ir.Value:
        return value if _is_vector(value) else self.Reshape(value, [-1])

    def join(self, *parts: Any) -> ir.Value:
        """One vector of the elements of all the parts."""
        return self.Concat(*(self.flat(x) if isinstance(x, ir.Value) else as_array(x).ravel() for x in parts), axis=0)

    def part(self, value: ir.Value, begin: int, end: int = 2**62) -> ir.Value:
        """value[begin:end]"""
        return self.Slice(value, [begin], [end])

    def reduce(self, kind: str, value: ir.Value, axis: int, *, keepdims: bool = False) -> ir.Value:
        if kind == "Sum" or self.opset >= 18:
            return self.node(f"Reduce{kind}", [value, [axis]], {"keepdims": int(keepdims)})[0]
        return self.node(f"Reduce{kind}", [value], {"keepdims": int(keepdims), "axes": [axis]})[0]

    def assert_zero(self, count: ir.Value, message: str) -> ir.Value:
        """Fails the run unless `count` is 0, which it returns. ONNX has no assertion, but Gather checks its index."""
        return self.node("Gather", [[0], count], name=message)[0]

    def count_true(self, flags: ir.Value) -> ir.Value:
        return self.Size(self.NonZero(self.flat(flags)))

    def after(self, zero: ir.Value, value: ir.Value) -> ir.Value:
        """`value`, but only once `zero` has been computed. The runtime reshapes without a copy."""
        return self.Reshape(value, self.Add(self.Shape(value), zero))


def replace_node(node: ir.Node, new_nodes: Sequence[ir.Node], results: Sequence[ir.Value]) -> None:
    """Gives `results` the names and the uses of the node's outputs."""
    pairs = [(old, new) for old, new in zip(node.outputs, results, strict=False) if old.name]
    assert node.graph is not None
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [node], new_nodes, [old for old, _ in pairs], [new for _, new in pairs]
    )
