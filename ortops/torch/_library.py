"""Registers each op with torch.library, and teaches both ONNX exporters to write it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir
import onnxscript
import torch

# The public alternative, torch.onnx.ops.symbolic, cannot export a program that torch.export has already captured.
from torch.onnx._internal.exporter._torchlib._torchlib_registry import onnx_impl

from ortops._backends import native
from ortops._ops import OPS
from ortops._ops.operand import Operand
from ortops._ops.spec import DOMAIN, OPSET_VERSION, Op

_DTYPES = {
    getattr(torch, np.dtype(dtype.numpy()).name): dtype for op in OPS.values() for t in op.types.values() for dtype in t
}
_TORCH_DTYPES = {dtype: torch_dtype for torch_dtype, dtype in _DTYPES.items()}


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return (
        tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
    )


def _from_numpy(array: np.ndarray) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _split(op: Op, arguments: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    names = [attribute.name for attribute in op.attributes]
    return arguments[: len(op.inputs)], dict(zip(names, arguments[len(op.inputs) :], strict=True))


def _result(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _run(op: Op, *arguments: Any) -> Any:
    inputs, attributes = _split(op, arguments)
    outputs = native.run(op, [None if x is None else _to_numpy(x) for x in inputs], attributes)
    return _result([_from_numpy(output).to(inputs[0].device) for output in outputs])


def _fake(op: Op, exact_shapes: Callable[..., Sequence[Sequence[Any]]], *arguments: Any) -> Any:
    inputs, attributes = _split(op, arguments)

    def operand(name: str, tensor: torch.Tensor) -> Operand:
        shape = tuple(size if isinstance(size, int) else None for size in tensor.shape)
        return Operand(name, _DTYPES.get(tensor.dtype, ir.DataType.UNDEFINED), shape)

    outputs = op.infer(op.operands(inputs, operand), attributes)
    return _result(
        [
            inputs[0].new_empty(
                [torch.library.get_ctx().new_dynamic_size() if size is None else size for size in shape],
                dtype=_TORCH_DTYPES[output.dtype or ir.DataType.UNDEFINED],
            )
            for output, shape in zip(outputs, exact_shapes(*arguments), strict=True)
        ]
    )


def _for_dynamo(op: Op, *arguments: Any) -> Any:
    inputs, attributes = _split(op, arguments)
    written = {name: value for name, value in attributes.items() if value != []}
    return onnxscript.values.Opset(DOMAIN, OPSET_VERSION)[op.name](*inputs, **written)


def _for_legacy(op: Op, g: Any, *arguments: Any) -> Any:
    helper = torch.onnx.symbolic_helper
    inputs, given = _split(op, arguments)
    attributes = {a.name + "_i": helper._parse_arg(given[a.name], "is" if a.is_list else "i") for a in op.attributes}
    written = {name: value for name, value in attributes.items() if value != []}
    result = g.op(f"{DOMAIN}::{op.name}", *inputs, outputs=len(op.outputs), **written)
    # Without this the outputs would keep the sample's sizes.
    for output, traced in zip(result if len(op.outputs) > 1 else [result], g.original_node.outputs(), strict=True):
        output.setType(traced.type().with_sizes([None] * traced.type().dim()))
    return result


def register(name: str, exact_shapes: Callable[..., Sequence[Sequence[Any]]]) -> Callable[..., Any]:
    """Returns the torch op, which takes all inputs and then all attributes.

    `exact_shapes` takes the same. Unlike the op's shape rule it does arithmetic on symbolic sizes, which torch needs.
    None is a size that depends on the data.
    """
    op = OPS[name]
    parameters = [f"Tensor{'?' * port.optional} {port.name}" for port in op.inputs]
    parameters += [f"int{'[]' * attribute.is_list} {attribute.name}" for attribute in op.attributes]
    returns = "Tensor" if len(op.outputs) == 1 else f"({', '.join(['Tensor'] * len(op.outputs))})"
    qualified = f"ortops::{name}"
    torch.library.define(qualified, f"({', '.join(parameters)}) -> {returns}")
    torch.library.register_kernel(qualified, None, torch.compiler.disable(lambda *arguments: _run(op, *arguments)))
    torch.library.register_fake(qualified, functools.partial(_fake, op, exact_shapes))
    target = getattr(torch.ops.ortops, name).default
    onnx_impl(target, no_compile=True, opset_introduced=1)(lambda *arguments: _for_dynamo(op, *arguments))
    torch.onnx.register_custom_op_symbolic(qualified, lambda g, *arguments: _for_legacy(op, g, *arguments), 9)
    return target
