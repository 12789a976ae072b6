"""Evaluates the parts of a graph that depend on no input, and checks the ops' constant weights."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import blaming, describe, nodes_behind
from ortops._ops import OPS, our_nodes


def _stored(value: ir.Value) -> np.ndarray | None:
    """An initializer that is also an input is only a default, and its file may not be known."""
    tensor = None if value.is_graph_input() else ir.convenience.get_const_tensor(value)
    if tensor is None or (isinstance(tensor, ir.ExternalTensor) and not tensor.base_dir):
        return None
    return tensor.numpy()


def constant_value(value: ir.Value, opset: int) -> np.ndarray | None:
    """None unless standard ops compute it from constants alone."""
    if (array := _stored(value)) is not None or value.producer() is None:
        return array
    nodes = set(nodes_behind(value))
    leaves = {each for node in nodes for each in node.inputs if each and each.producer() is None}
    if any(node.domain != "" for node in nodes) or any(each.is_graph_input() for each in leaves):
        return None
    feed = {each.name: _stored(each) for each in leaves}
    assert value.graph is not None
    in_order = [node for node in value.graph if node in nodes]
    if len(in_order) < len(nodes) or any(array is None for array in feed.values()):
        return None

    from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

    view: Any = ir.GraphView(list(leaves), [value], nodes=in_order)
    evaluator = ReferenceEvaluator(ir.serde.serialize_graph(view), opsets={"": opset})
    with np.errstate(all="ignore"):
        return np.asarray(evaluator.run(None, feed)[0])  # type: ignore[arg-type, index]


def check_constant_weights(model: ir.Model) -> None:
    """Raises ValueError for one that would fail every run. The model has been prepared."""
    for node in our_nodes(model.graph):
        op = OPS[node.op_type]
        for port, value in zip(op.inputs, node.inputs, strict=False):
            if port.check is None or value is None:
                continue
            array = constant_value(value, model.opset_imports.get("", 1))
            if array is not None:
                with blaming(f"{describe(node)}: {op.name}"):
                    port.check(port.name, array)
