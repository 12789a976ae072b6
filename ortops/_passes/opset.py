"""Raises an old model to the oldest opset that the bodies and the builders are written for."""

from __future__ import annotations

import onnx
import onnx.version_converter
import onnx_ir as ir

from ortops._graph.save import fits_one_file, to_proto
from ortops._graph.writer import DEFAULT_OPSET, OLDEST_OPSET

_IR_VERSION_OF_OLDEST_OPSET = 7
_ERRORS = (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError)


def raise_opset(model: ir.Model) -> bool:
    """Returns whether the graph was replaced. Then its values need their types inferred again."""
    version = model.opset_imports.setdefault("", DEFAULT_OPSET)
    if version >= OLDEST_OPSET:
        return False
    problem = (
        f"the model has opset {version}, but needs {OLDEST_OPSET} or newer, "
        "and onnx could not convert it"
    )
    if model.functions or not fits_one_file(model):
        raise ValueError(f"{problem}: it has functions or is over 2 GB")
    try:
        converted = onnx.version_converter.convert_version(to_proto(model), OLDEST_OPSET)
    except _ERRORS as error:
        raise ValueError(f"{problem}: {error}") from None
    model.graph = ir.serde.deserialize_model(converted).graph
    model.ir_version = max(model.ir_version, _IR_VERSION_OF_OLDEST_OPSET)
    return True
