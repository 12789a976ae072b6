"""The NumPy references, as onnx.reference.ReferenceEvaluator takes them."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx.reference.op_run import OpRun

from ortops._ops import OPS
from ortops._ops.spec import DOMAIN


def reference_ops() -> list[type]:
    """The ops, for `ReferenceEvaluator(model, new_ops=ortops.reference_ops())`."""

    def run(self: Any, *inputs: np.ndarray | None, **attributes: Any) -> tuple[np.ndarray, ...]:
        node: onnx.NodeProto = self.onnx_node
        given = [array if name else None for name, array in zip(node.input, inputs, strict=True)]
        written = {attribute.name: attributes[attribute.name] for attribute in node.attribute}
        return tuple(OPS[node.op_type].evaluate(given, written)[: len(node.output)])

    # With no schema, the evaluator leaves the attributes to us, and does not mistake our Squeeze
    # for ONNX's.
    return [
        type(name, (OpRun,), {"op_domain": DOMAIN, "op_schema": None, "_run": run}) for name in OPS
    ]
