"""Changes a model for a while, and puts it back as it was."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

_HALVES = (torch.float16, torch.bfloat16)


@contextlib.contextmanager
def replaced(module: nn.Module, name: str, method: Callable[..., Any]) -> Iterator[None]:
    """On this object only, not on its class."""
    own = vars(module)
    with contextlib.ExitStack() as restore:
        if name in own:
            restore.callback(own.update, {name: own[name]})
        else:
            restore.callback(own.pop, name)
        own[name] = method
        yield


@contextlib.contextmanager
def for_inference(model: nn.Module) -> Iterator[None]:
    """In eval mode and in float, which ONNX Runtime's CPU kernels compute in.

    Afterwards each module has the attributes that it had, whatever `forward` stored meanwhile.
    """
    with contextlib.ExitStack() as restore, torch.no_grad(), torch.random.fork_rng([]):
        for module in model.modules():
            for state in (vars(module), module._buffers):  # noqa: SLF001
                restore.callback(state.update, dict(state))
                restore.callback(state.clear)
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor.dtype in _HALVES:
                restore.callback(setattr, tensor, "data", tensor.data)
                tensor.data = tensor.data.float()
        model.eval()
        yield
