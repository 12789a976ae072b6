"""Gives a graph that was exported without its weights the module's own memory for them.

torch's exporter would hold three copies of each.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from torch import Tensor

from ortops._graph.writer import Names


def bind_weights(model: ir.Model, weights: Mapping[str, Tensor]) -> None:
    graph = model.graph
    names = Names(model)
    for value in [value for value in graph.inputs if value.name in weights]:
        array = weights[value.name or ""].detach().numpy()
        graph.inputs.remove(value)
        value.const_value = ir.tensor(array, name=value.name)
        graph.register_initializer(value)
        # Other quantisers look for a product's matrix among the initializers.
        turns = [node for node in value.consumers() if node.op_type == "Transpose"]
        turns = [node for node in turns if node.attributes.get_ints("perm") == (1, 0)]
        if turns:
            turned = _transposed(array, names.fresh(f"{value.name}.T"))
            graph.register_initializer(turned)
            for node in turns:
                node.outputs[0].replace_all_uses_with(turned)
            graph.remove(turns, safe=True)


def _transposed(array: np.ndarray, name: str) -> ir.Value:
    """It is copied only while it is written."""
    tensor = ir.LazyTensor(
        lambda: ir.tensor(np.ascontiguousarray(array.T)),
        dtype=ir.DataType.from_numpy(array.dtype),
        shape=ir.Shape(array.T.shape),
        name=name,
    )
    return ir.val(name, const_value=tensor)
