"""Registers each op with torch.library, and teaches both ONNX exporters to write it.

`torch.ops.ortops.<Name>` takes all the op's inputs and then all its attributes.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
import onnx_ir as ir
import onnxscript
import torch

# The public alternative, torch.onnx.ops.symbolic, cannot export a program that torch.export has
# already captured.
from torch.onnx._internal.exporter._torchlib._torchlib_registry import onnx_impl
from torch.onnx.symbolic_helper import _parse_arg

from ortops._graph.shapes import Dim, Traced
from ortops._ops import OPS
from ortops._ops.attribute import FLOAT, FLOATS, INT, INTS, STRING
from ortops._ops.operand import Operand
from ortops._ops.spec import ANY_TYPE, DOMAIN, Op
from ortops._runtime import native
from ortops.torch._legacy_version import teach_legacy_exporter_our_version

Output = TypeVar("Output")

_TORCH_DTYPES = {dtype: getattr(torch, np.dtype(dtype.numpy()).name) for dtype in ANY_TYPE}
_ONNX_DTYPES = {torch_dtype: dtype for dtype, torch_dtype in _TORCH_DTYPES.items()}
# An attribute's type in torch's schemas, and in the legacy exporter, whose suffix is the first
# letter.
_SCHEMA_TYPES = {INT: "int", INTS: "int[]", FLOAT: "float", FLOATS: "float[]", STRING: "str"}
_LEGACY_TYPES: dict[ir.AttributeType, Any] = {
    INT: "i",
    INTS: "is",
    FLOAT: "f",
    FLOATS: "fs",
    STRING: "s",
}
_OLDEST_LEGACY_OPSET = 9


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def from_numpy(array: np.ndarray) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _split(op: Op, arguments: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    """Into inputs and attributes."""
    count = len(op.inputs)
    names = [attribute.name for attribute in op.attributes]
    return arguments[:count], dict(zip(names, arguments[count:], strict=True))


def _result(outputs: Sequence[Output]) -> Output | tuple[Output, ...]:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _run(op: Op, *arguments: Any) -> Any:
    inputs, attributes = _split(op, arguments)
    arrays = [None if tensor is None else to_numpy(tensor) for tensor in inputs]
    device = inputs[0].device
    return _result([from_numpy(output).to(device) for output in native.run(op, arrays, attributes)])


def _operand(name: str, tensor: torch.Tensor) -> Operand:
    shape = tuple(size if isinstance(size, int) else Traced(size) for size in tensor.shape)
    return Operand(name, _ONNX_DTYPES.get(tensor.dtype, ir.DataType.UNDEFINED), shape)


def _size(dim: Dim) -> int | torch.SymInt:
    if isinstance(dim, int):
        return dim
    if isinstance(dim, Traced):
        return dim.size
    return torch.library.get_ctx().new_dynamic_size()  # It depends on the data.


def _fake(op: Op, *arguments: Any) -> Any:
    """Empty outputs with the shapes that the op's own rule gives."""
    inputs, attributes = _split(op, arguments)
    outputs = []
    for known in op.infer(op.operands(inputs, _operand), attributes):
        assert known.shape is not None
        assert known.dtype is not None
        outputs.append(
            inputs[0].new_empty(list(map(_size, known.shape)), dtype=_TORCH_DTYPES[known.dtype])
        )
    return _result(outputs)


def _for_dynamo(op: Op, *arguments: Any) -> Any:
    inputs, attributes = _split(op, arguments)
    written = {name: value for name, value in attributes.items() if value != []}
    return onnxscript.values.Opset(DOMAIN, op.since_version)[op.name](*inputs, **written)


def _for_legacy(op: Op, g: Any, *arguments: Any) -> Any:
    inputs, attributes = _split(op, arguments)
    written = {}
    for attribute in op.attributes:
        kind = _LEGACY_TYPES[attribute.type]
        value = _parse_arg(attributes[attribute.name], kind)
        if value != []:
            written[f"{attribute.name}_{kind[0]}"] = value
    result = g.op(f"{DOMAIN}::{op.name}", *inputs, outputs=len(op.outputs), **written)
    outputs = result if len(op.outputs) > 1 else [result]
    for output, traced in zip(outputs, g.original_node.outputs(), strict=True):
        # Or the output would keep the sample's sizes. A module that was traced before has no rank.
        rank = traced.type().dim()
        output.setType(traced.type() if rank is None else traced.type().with_sizes([None] * rank))
    return result


def _schema(op: Op) -> str:
    parameters = [f"Tensor{'?' if port.optional else ''} {port.name}" for port in op.inputs]
    parameters += [f"{_SCHEMA_TYPES[each.type]} {each.name}" for each in op.attributes]
    returns = ", ".join(["Tensor"] * len(op.outputs))
    if len(op.outputs) > 1:
        returns = f"({returns})"
    return f"({', '.join(parameters)}) -> {returns}"


def register(op: Op) -> None:
    # torch inspects these functions, and cannot see through a functools.partial.
    def run(*arguments: Any) -> Any:
        return _run(op, *arguments)

    def for_dynamo(*arguments: Any) -> Any:
        return _for_dynamo(op, *arguments)

    def for_legacy(g: Any, *arguments: Any) -> Any:
        return _for_legacy(op, g, *arguments)

    qualified = f"ortops::{op.name}"
    torch.library.define(qualified, _schema(op))
    torch.library.register_kernel(qualified, None, torch.compiler.disable(run))
    torch.library.register_fake(qualified, functools.partial(_fake, op))
    onnx_impl(torch_op(op.name), no_compile=True, opset_introduced=1)(for_dynamo)
    torch.onnx.register_custom_op_symbolic(qualified, for_legacy, _OLDEST_LEGACY_OPSET)


def torch_op(name: str) -> Any:
    return getattr(torch.ops.ortops, name).default


for _op in OPS.values():
    register(_op)
teach_legacy_exporter_our_version()
