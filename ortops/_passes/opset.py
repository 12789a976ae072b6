"""Raises an old model to the oldest opset that the portable bodies and the builders are written for."""

from __future__ import annotations

import onnx
import onnx.version_converter
import onnx_ir as ir

from ortops import _files
from ortops._emitter import OLDEST_OPSET


def raise_opset(model: ir.Model) -> None:
    version = model.opset_imports[""]
    problem = f"the model has opset {version}, but needs {OLDEST_OPSET} or newer, and onnx could not convert it"
    if model.functions or not _files.fits_one_file(model):
        raise ValueError(f"{problem}: it has functions or is over 2 GB")
    try:
        converted = onnx.version_converter.convert_version(_files.to_proto(model), OLDEST_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise ValueError(f"{problem}: {error}") from None
    model.graph = ir.serde.deserialize_model(converted).graph
    model.ir_version = max(model.ir_version, 7)
