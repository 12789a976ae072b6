"""The one way to write nodes: `g.op("Add", x, 1)`.

A `Writer` makes the nodes, and its subclass says where they go: `build.Graph` appends them to a
model, and a `Fragment` collects them. Anything longer than one node is a function of a `Writer`.
"""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from ortops._graph.walk import graphs_of, values_of

OLDEST_OPSET = 13  # That the idioms and the portable bodies are written for.
# Of a new model. Every supported ONNX Runtime takes these; onnx's own defaults are often too new.
DEFAULT_OPSET = 17
DEFAULT_IR_VERSION = 8

# A value in the graph, the name of one, or data for a constant.
Tensor = ir.Value | str | ArrayLike


class Names:
    """Hands out names. ONNX wants a tensor's to be unique across nested graphs too."""

    def __init__(self, model: ir.Model) -> None:
        self._taken: set[str | None] = set()
        self._counts: dict[str, int] = {}
        for graph in graphs_of(model):
            self._taken.update(node.name for node in graph)
            self._taken.update(value.name for value in values_of(graph))

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            self._counts[hint] = self._counts.get(hint, 0) + 1
            name = f"{hint}_{self._counts[hint]}"
        self._taken.add(name)
        return name


def as_array(data: ArrayLike) -> np.ndarray:
    """Python integers become int64 and Python floats float32; arrays keep their type."""
    array = np.asarray(data)
    if isinstance(data, np.ndarray | np.generic):
        return array
    if array.size == 0:
        return array.astype(np.int64)
    if array.dtype == np.float64:
        return array.astype(np.float32)
    return array


class Writer(abc.ABC):
    def __init__(self, names: Names, opset: int) -> None:
        self._names = names
        self.opset = opset

    @abc.abstractmethod
    def constant(self, data: ArrayLike) -> ir.Value:
        """Arrays keep their type; Python integers become int64 and Python floats float32."""

    @abc.abstractmethod
    def _append(self, node: ir.Node) -> None: ...

    def __getitem__(self, name: str) -> ir.Value:
        """The tensor of that name."""
        raise KeyError(f"the graph has no tensor named {name!r}")

    @overload
    def op(
        self, op_type: str, *inputs: Tensor | None, outputs: Literal[1] = 1, **attributes: Any
    ) -> ir.Value: ...

    @overload
    def op(self, op_type: str, *inputs: Tensor | None, outputs: int, **attributes: Any) -> Any: ...

    def op(
        self,
        op_type: str,
        *inputs: Tensor | None,
        outputs: int = 1,
        domain: str = "",
        node_name: str | None = None,
        **attributes: Any,
    ) -> Any:
        """Adds a node, and returns its output, or a tuple if there are several.

        None skips an input or an attribute.
        """
        values = [None if tensor is None else as_value(self, tensor) for tensor in inputs]
        while values and values[-1] is None:
            values.pop()
        results = [ir.Value(name=self._names.fresh(f"{op_type}_out")) for _ in range(outputs)]
        node = ir.node(
            op_type,
            values,
            {name: value for name, value in attributes.items() if value is not None},
            domain=domain,
            outputs=results,
            name=self._names.fresh(node_name or f"{op_type}_node"),
        )
        self._append(node)
        return results[0] if outputs == 1 else tuple(results)


class Fragment(Writer):
    """Collects nodes, to take the place of another or to be the body of a loop or a function."""

    def __init__(self, names: Names, opset: int) -> None:
        super().__init__(names, opset)
        self.nodes: list[ir.Node] = []
        self._constants: dict[tuple[np.dtype, tuple[int, ...], bytes], ir.Value] = {}

    def constant(self, data: ArrayLike) -> ir.Value:
        # A node, since a function can have no initializers.
        array = as_array(data)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.op("Constant", value=ir.tensor(array))
        return self._constants[key]

    def nested(self) -> Fragment:
        """For a subgraph, which may use this fragment's values."""
        return Fragment(self._names, self.opset)

    def parameter(self, hint: str) -> ir.Value:
        """An input for `to_graph`."""
        return ir.Value(name=self._names.fresh(hint))

    def to_graph(self, inputs: Sequence[ir.Value], outputs: Sequence[ir.Value]) -> ir.Graph:
        return ir.Graph(inputs, outputs, nodes=self.nodes, name=self._names.fresh("step"))

    def _append(self, node: ir.Node) -> None:
        self.nodes.append(node)


def as_value(g: Writer, tensor: Tensor, dtype: ir.DataType | None = None) -> ir.Value:
    """`dtype` applies only to data."""
    if isinstance(tensor, ir.Value):
        return tensor
    if isinstance(tensor, str):
        return g[tensor]
    if dtype is None:
        return g.constant(tensor)
    with np.errstate(invalid="ignore"):
        array = np.asarray(tensor).astype(dtype.numpy())
    if dtype.is_integer() and not np.array_equal(array, tensor):
        raise ValueError(f"{tensor} does not fit the type {dtype.name.lower()}")
    return g.constant(array)


def as_tuple(outputs: ir.Value | tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
    """What `op` returned, however many outputs it has."""
    return outputs if isinstance(outputs, tuple) else (outputs,)
