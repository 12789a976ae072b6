"""Makes an empty input to a recurrence an error. ONNX Runtime's kernels abort the process on it."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.walk import RECURRENCES
from ortops._graph.writer import Names
from ortops._passes.extend import Graph

# ONNX Runtime's error quotes the node's name.
_GUARD = "a_recurrence_takes_no_empty_batch_without_ortops.remove_padding"


def guard_recurrences(model: ir.Model) -> None:
    nodes = [node for node in model.graph if node.op_type in RECURRENCES]
    if not nodes:
        return
    g = Graph(model)
    names = Names(model)
    for node in nodes:
        # This copies nothing, and fails where the -1 is left open by a size of 0.
        checked = g.op("Reshape", node.inputs[0], [0, 0, -1])
        guard = checked.producer()
        assert guard is not None
        guard.name = names.fresh(_GUARD)
        node.replace_input_with(0, checked)
    model.graph.sort()
