"""The graph that the builders add to."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ortops import _files
from ortops._emitter import OLDEST_OPSET
from ortops._ops.builder import Builder, Tensor
from ortops._passes.infer import infer
from ortops._passes.opset import raise_opset

# Every supported ONNX Runtime takes these; onnx's own defaults are often too new.
OPSET, IR_VERSION = 17, 8


class Graph(Builder):
    """A graph under construction: empty, or a copy of `model` to extend. An `onnx_ir.Model` is extended in place.

    Wherever a tensor is wanted, give a value that a builder returned, the name of a tensor, or data for a constant.
    """

    def __init__(self, model: _files.ModelLike | ir.Model | None = None) -> None:
        if model is None:
            graph = ir.Graph([], [], nodes=[], name="ortops", opset_imports={"": OPSET})
            model = ir.Model(graph, ir_version=IR_VERSION, producer_name="ortops")
        else:
            model = model if isinstance(model, ir.Model) else _files.load(model)
            if model.opset_imports.setdefault("", OPSET) < OLDEST_OPSET:
                raise_opset(model)
            infer(model)
        super().__init__(model)

    def input(self, name: str, dtype: Any, shape: Sequence[int | str | None] | None) -> ir.Value:
        """Adds an input. `dtype` is NumPy's or an `onnx.TensorProto` number; a string in `shape` is a dynamic size."""
        if self._emit.names.fresh(name) != name:
            self._make_way(name)
        element = ir.DataType(dtype) if isinstance(dtype, int) else ir.DataType.from_numpy(np.dtype(dtype))
        value = ir.Value(name=name, type=ir.TensorType(element), shape=None if shape is None else ir.Shape(shape))
        self._model.graph.inputs.append(value)
        return value

    def constant(self, data: Any) -> ir.Value:
        """Adds an initializer. Arrays keep their type; Python integers become int64 and Python floats float32."""
        return self._emit.constant(data)

    def op(self, op_type: str, *inputs: Tensor, outputs: int = 1, domain: str = "", **attributes: Any) -> Any:
        """Adds any other node, and returns its output, or a tuple if there are several. None skips an input."""
        values = [None if x is None else self._value(x) for x in inputs]
        self._model.opset_imports.setdefault(domain, 1)
        results = self._emit.node(op_type, values, attributes, outputs=outputs, domain=domain)
        return results[0] if outputs == 1 else tuple(results)

    def model(self, outputs: Mapping[str, Tensor] | None = None, /, **named: Tensor) -> onnx.ModelProto:
        """Adds outputs under the given names, infers shapes, and returns a model that is ready to run."""
        self._finish({**(outputs or {}), **named})
        return _files.to_proto(self._model)

    def _finish(self, outputs: Mapping[str, Tensor]) -> None:
        graph = self._model.graph
        for name, value in [(name, self._value(tensor)) for name, tensor in outputs.items()]:
            if value.name != name:
                if self._emit.names.fresh(name) != name:
                    self._make_way(name)
                # Renaming an input, a weight or another output would change what its name means.
                if value.producer() is None or value.is_graph_output():
                    value = self._emit.Identity(value)
                value.name = name
            if not value.is_graph_output():
                graph.outputs.append(value)
        if not graph.outputs:
            raise ValueError("the model has no outputs; name them, as in graph.model(path=path)")
        infer(self._model)

    def _make_way(self, name: str) -> None:
        """Renames any inner tensor that has this name."""
        root = self._model.graph
        if any(value.name == name for value in (*root.inputs, *root.outputs)):
            raise ValueError(f"the model already has an input or output named {name!r}")
        for graph in (root, *root.subgraphs()):
            for value in [
                *graph.inputs,
                *graph.initializers.values(),
                *(out for node in graph for out in node.outputs),
            ]:
                if value.name == name:
                    if isinstance(value.const_value, ir.TensorProtoTensor):  # It is part of the caller's model.
                        value.const_value = ir.TensorProtoTensor(copy.deepcopy(value.const_value.raw))
                    value.name = self._emit.names.fresh(name)
