"""The torch function that follows from an op's declaration, for ops with none written by hand."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ortops._ops.spec import BOOL, INT64, Op, Port
from ortops.torch._library import torch_op


def as_integers(values: Any, name: str) -> Tensor | None:
    """In int64."""
    if values is None:
        return None
    if isinstance(values, int | torch.SymInt):
        # Unlike torch.tensor, this keeps a size that is symbolic during an export.
        return torch.scalar_tensor(values, dtype=torch.int64)  # type: ignore[arg-type]
    tensor = values if isinstance(values, Tensor) else torch.as_tensor(values)
    if tensor.is_floating_point() or tensor.dtype == torch.bool:
        raise ValueError(f"{name} has type {tensor.dtype}, but must hold integers")
    return tensor if tensor.dtype == torch.int64 else tensor.to(torch.int64)


def as_flags(mask: Tensor | None) -> Tensor | None:
    if mask is None or mask.dtype == torch.bool:
        return mask
    return mask.to(torch.bool)


def _as_input(port: Port, tensor: Tensor | None) -> Tensor | None:
    if port.type == INT64:
        return as_integers(tensor, port.name)
    if port.type == BOOL:
        return as_flags(tensor)
    return None if tensor is None else tensor.detach()


def function_name(op: Op) -> str:
    """CrfNBest gives crf_n_best."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", op.name).lower()


def _signature(op: Op) -> inspect.Signature:
    """Required inputs, and then by keyword the optional ones and the attributes."""
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(port.name, positional) for port in op.inputs if not port.optional
    ]
    parameters += [
        inspect.Parameter(port.name, keyword, default=None) for port in op.inputs if port.optional
    ]
    for attribute in op.attributes:
        default = inspect.Parameter.empty if attribute.default is None else attribute.default
        parameters.append(inspect.Parameter(attribute.name, keyword, default=default))
    return inspect.Signature(parameters)


def derive(op: Op) -> Callable[..., Any]:
    signature = _signature(op)
    target = torch_op(op.name)

    def function(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        inputs = [_as_input(port, given.get(port.name)) for port in op.inputs]
        attributes = [given.get(each.name, each.default) for each in op.attributes]
        return target(*inputs, *attributes)

    function.__name__ = function.__qualname__ = function_name(op)
    function.__doc__ = f"{op.name}: returns `{', '.join(port.name for port in op.outputs)}`."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
