"""Adds inputs, nodes and outputs to a model's main graph."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike

from ortops._graph.load import ModelLike, load
from ortops._graph.node_types import infer_node
from ortops._graph.save import to_proto
from ortops._graph.walk import values_of
from ortops._graph.writer import (
    DEFAULT_IR_VERSION,
    DEFAULT_OPSET,
    Fragment,
    Names,
    Tensor,
    Writer,
    as_array,
    as_value,
)
from ortops._ops import version_for
from ortops._ops.spec import DOMAIN
from ortops._passes.check import infer_and_check
from ortops._passes.opset import raise_opset
from ortops._passes.prepare import import_our_domain


def new_model() -> ir.Model:
    graph = ir.Graph([], [], nodes=[], name="ortops", opset_imports={"": DEFAULT_OPSET})
    return ir.Model(graph, ir_version=DEFAULT_IR_VERSION, producer_name="ortops")


class Graph(Writer):
    """A graph under construction: empty, or a copy of `model` to extend.

    An `onnx_ir.Model` is extended in place. Wherever a tensor is wanted, give a value that a
    builder returned, the name of a tensor, or data for a constant.
    """

    def __init__(self, model: ModelLike | ir.Model | None = None) -> None:
        if model is None:
            self._model = new_model()
        else:
            self._model = model if isinstance(model, ir.Model) else load(model)
            raise_opset(self._model)
            infer_and_check(self._model)
        super().__init__(Names(self._model), self._model.opset_imports[""])

    def __getitem__(self, name: str) -> ir.Value:
        for value in values_of(self._model.graph):
            if value.name == name:
                return value
        return super().__getitem__(name)

    def input(
        self, name: str, dtype: DTypeLike | int, shape: Sequence[int | str | None] | None
    ) -> ir.Value:
        """Adds an input.

        `dtype` is NumPy's or an `onnx.TensorProto` number. A string in `shape` is a dynamic size.
        """
        _claim(self._model.graph, self._names, name)
        element = (
            ir.DataType(dtype)
            if isinstance(dtype, int)
            else ir.DataType.from_numpy(np.dtype(dtype))
        )
        value = ir.val(name, element, shape)
        self._model.graph.inputs.append(value)
        return value

    def constant(self, data: ArrayLike) -> ir.Value:
        """Adds an initializer.

        Arrays keep their type; Python integers become int64 and Python floats float32.
        """
        array = np.array(as_array(data), order="C")  # A copy, since the caller may change theirs.
        tensor = ir.tensor(array, name=self._names.fresh("constant"))
        value = ir.val(tensor.name, const_value=tensor)
        self._model.graph.register_initializer(value)
        return value

    def model(
        self, outputs: Mapping[str, Tensor] | None = None, /, **named: Tensor
    ) -> onnx.ModelProto:
        """Adds outputs under the given names, infers shapes, and returns a model ready to run."""
        tensors = {**(outputs or {}), **named}
        add_outputs(self._model, {name: as_value(self, tensor) for name, tensor in tensors.items()})
        self._names = Names(self._model)
        return to_proto(self._model)

    def _append(self, node: ir.Node) -> None:
        if node.domain == "":
            infer_node(node, self.opset)
        elif node.domain == DOMAIN:
            import_our_domain(self._model, version_for([node]))
        else:
            self._model.opset_imports.setdefault(node.domain, 1)
        self._model.graph.append(node)


def shared_constant(g: Graph, array: np.ndarray) -> ir.Value:
    """Without the copy that `Graph.constant` makes."""
    value = g.constant(array[:0])
    value.const_value = ir.tensor(array, name=value.name)
    value.shape = ir.Shape(array.shape)
    return value


def add_outputs(model: ir.Model, outputs: Mapping[str, ir.Value]) -> None:
    """The last step of building: it also infers shapes and checks the model."""
    graph = model.graph
    names = Names(model)
    for name, value in outputs.items():
        if value.name != name:
            _claim(graph, names, name)
            # Renaming an input, a weight or another output would change what its name means.
            if value.producer() is None or value.is_graph_output():
                g = Fragment(names, model.opset_imports[""])
                value = g.op("Identity", value)
                graph.extend(g.nodes)
            value.name = name
        if not value.is_graph_output():
            graph.outputs.append(value)
    if not graph.outputs:
        raise ValueError("the model has no outputs; name them, as in graph.model(path=path)")
    infer_and_check(model)


def _claim(root: ir.Graph, names: Names, name: str) -> None:
    """Reserves a name for an input or an output, and renames any inner tensor that has it."""
    if names.fresh(name) == name:
        return
    if any(value.name == name for value in (*root.inputs, *root.outputs)):
        raise ValueError(f"the model already has an input or output named {name!r}")
    for graph in (root, *root.subgraphs()):
        for value in [value for value in values_of(graph) if value.name == name]:
            if isinstance(value.const_value, ir.TensorProtoTensor):
                # It is part of the caller's model, and would be renamed there too.
                value.const_value = ir.TensorProtoTensor(copy.deepcopy(value.const_value.raw))
            value.name = names.fresh(name)
