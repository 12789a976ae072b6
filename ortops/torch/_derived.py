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


def _in_one_type(emission: Tensor, transition: Any) -> list[Tensor]:
    """The wider of their two, since mixed precision leaves a transition in float."""
    if not isinstance(transition, Tensor):
        transition = torch.as_tensor(transition)
    dtype = torch.promote_types(emission.dtype, transition.dtype)
    dtype = torch.float32 if dtype == torch.bfloat16 else dtype
    return [x if x.dtype == dtype else x.to(dtype) for x in (emission, transition)]


def function_name(op: Op) -> str:
    """CrfNBest gives crf_n_best."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", op.name).lower()
    return "crf_decode" if name == "crf_decoding" else name


def _signature(op: Op) -> inspect.Signature:
    """What is required, and then by keyword the optional inputs and attributes."""
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    keyword = inspect.Parameter.KEYWORD_ONLY
    required = [port.name for port in op.inputs if not port.optional]
    required += [each.name for each in op.attributes if each.default is None]
    defaults: dict[str, Any] = {port.name: None for port in op.inputs if port.optional}
    defaults |= {each.name: each.default for each in op.attributes if each.default is not None}
    return inspect.Signature(
        [inspect.Parameter(name, positional) for name in required]
        + [inspect.Parameter(name, keyword, default=value) for name, value in defaults.items()]
    )


def derive(op: Op) -> Callable[..., Any]:
    signature = _signature(op)
    target = torch_op(op.name)

    def function(*args: Any, **kwargs: Any) -> Any:
        given = dict(signature.bind(*args, **kwargs).arguments)
        if "transition" in given:
            given["emission"], given["transition"] = _in_one_type(
                given["emission"], given["transition"]
            )
        inputs = [_as_input(port, given.get(port.name)) for port in op.inputs]
        attributes = [given.get(each.name, each.default) for each in op.attributes]
        return target(*inputs, *attributes)

    function.__name__ = function.__qualname__ = function_name(op)
    function.__doc__ = f"{op.name}: returns `{', '.join(port.name for port in op.outputs)}`."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
