"""Writes the nodes that deal with the padded batch as a grid [B,T]."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from ortops._graph.idioms import arange, cast, join, reduce, reshape
from ortops._graph.writer import Fragment, Names, Tensor, Writer, as_array, as_tuple, as_value
from ortops._ops import version_for
from ortops._ops.spec import BOOL, DOMAIN, INT64
from ortops._passes.padding.contents import MOST_ELEMENTS
from ortops._passes.padding.layout import Layout
from ortops._passes.padding.sizes import B, Size, T, parts
from ortops._passes.prepare import import_our_domain

REAL = ir.DataType.FLOAT


def attributes_key(attributes: Mapping[str, Any]) -> Hashable:
    def key(given: Any) -> Hashable:
        value = given.value if isinstance(given, ir.Attr) else given
        if isinstance(value, ir.TensorProtocol):
            return value.dtype, str(value.shape), value.tobytes()
        return repr(value)

    return frozenset((name, key(given)) for name, given in attributes.items())


class Grid(Writer):
    """Appends to the model's graph. It writes equal nodes once, so all layers share a mask."""

    def __init__(self, model: ir.Model, main: ir.Value, shape: Sequence[Size]) -> None:
        """`main` is an input with that shape, which has B and T."""
        super().__init__(Names(model), model.opset_imports[""])
        self._model = model
        self.nodes: set[ir.Node] = set()
        self._written: dict[Hashable, Any] = {}
        sizes = self.op("Shape", main)
        axes = {"B": shape.index(B), "T": shape.index(T)}
        self._sizes = {x: self.op("Slice", sizes, [at], [at + 1]) for x, at in axes.items()}

    def __getitem__(self, name: str) -> ir.Value:
        """An input."""
        return next(value for value in self._model.graph.inputs if value.name == name)

    def constant(self, data: ArrayLike) -> ir.Value:
        array = np.array(as_array(data), order="C")
        key = (
            (array.dtype, array.shape, array.tobytes()) if array.size <= MOST_ELEMENTS else object()
        )
        if key not in self._written:
            tensor = ir.tensor(array, name=self._names.fresh("constant"))
            self._written[key] = ir.val(tensor.name, const_value=tensor)
            self._model.graph.register_initializer(self._written[key])
        return self._written[key]

    def op(self, op_type: str, *inputs: Tensor | None, **options: Any) -> Any:
        values = tuple(None if tensor is None else as_value(self, tensor) for tensor in inputs)
        key = op_type, values, attributes_key(options)
        if key not in self._written:
            self._written[key] = super().op(op_type, *values, **options)
        return self._written[key]

    def _append(self, node: ir.Node) -> None:
        if node.domain == DOMAIN:
            import_our_domain(self._model, version_for([node]))
        self.nodes.add(node)
        self._model.graph.append(node)

    def fragment(self) -> Fragment:
        """For nodes that take another's place."""
        return Fragment(self._names, self.opset)

    def like(self, node: ir.Node, *inputs: Tensor | None, **changes: Any) -> tuple[ir.Value, ...]:
        """The same op on other inputs, with some attributes changed."""
        options = {**node.attributes, **changes, "domain": node.domain}
        name = f"{node.name or node.op_type}/packed"
        made = self.op(node.op_type, *inputs, outputs=len(node.outputs), node_name=name, **options)
        for old, new in zip(node.outputs, as_tuple(made), strict=True):
            new.name = old.name and new.name  # An optional output may be skipped.
            new.type = old.type
        return as_tuple(made)

    def size(self, size: Size) -> Tensor:
        """As a vector of one number."""
        number, symbols = parts(size)
        factors: list[Tensor] = [self._sizes[symbol] for symbol in symbols]
        if number != 1 or not factors:
            factors.append([number])
        return functools.reduce(functools.partial(self.op, "Mul"), factors)

    def sizes(self, sizes: Iterable[Size]) -> ir.Value:
        return join(self, *map(self.size, sizes))

    def reshaped(self, x: ir.Value, sizes: Sequence[Size]) -> ir.Value:
        if all(isinstance(size, int) for size in sizes):
            return self.op("Reshape", x, np.array(sizes, np.int64))
        return reshape(self, x, *map(self.size, sizes))

    def count(self, size: Size) -> ir.Value:
        """0, 1, 2, ..., as many."""
        return arange(self, self.op("Squeeze", self.size(size)))

    def prefix(self, lengths: ir.Value) -> ir.Value:
        """Flags [B,T] for the first steps of each sequence."""
        return self.op("Less", self.count(T), self.reshaped(cast(self, lengths, INT64), (B, 1)))

    def any(self, x: ir.Value, *axes: int) -> ir.Value:
        """Where `x` is not 0 somewhere along those axes, which are dropped."""
        counts = self.op("ReduceSum", self.op("Abs", cast(self, x, REAL)), axes, keepdims=1)
        return cast(self, self.op("Squeeze", counts, axes), BOOL)

    def highest(self, x: ir.Value, axis: int) -> ir.Value:
        return reduce(self, "Max", x, axis, keepdims=True)

    def inverse(self, order: ir.Value) -> ir.Value:
        return self.op("ScatterElements", self.count(B), order, self.count(B))

    def by_step(self, x: ir.Value, layout: Layout) -> ir.Value:
        """As [B|1, T|1, width], in the batch's own order."""
        factors = layout.factors
        order = layout.tokens_first
        if order != sorted(order):
            x = self.op("Transpose", self.reshaped(x, factors), perm=order)
        x = self.reshaped(x, [*(size if size in factors else 1 for size in (B, T)), layout.width])
        if layout.order and B in factors:
            x = self.op("Gather", x, self.inverse(layout.order))
        return x

    def laid_out(self, x: ir.Value, layout: Layout) -> ir.Value:
        """The other way, from [B,T,...]."""
        if layout.order:
            x = self.op("Gather", x, layout.order)
        factors = layout.factors
        order = layout.tokens_first
        if order != sorted(order):
            x = self.reshaped(x, [factors[at] for at in order])
            x = self.op("Transpose", x, perm=np.argsort(order).tolist())
        return self.reshaped(x, layout.shape)
