"""Writes an encoder with one of torch's two ONNX exporters."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from ortops._graph.load import load
from ortops._graph.writer import DEFAULT_OPSET
from ortops._ops import newest_version
from ortops._ops.spec import DOMAIN
from ortops.torch._export.sample import Inputs
from ortops.torch._export.tracing import Tracing
from ortops.torch._export.trials import Axes
from ortops.torch._export.weights import bind_weights


@contextlib.contextmanager
def _without_output() -> Iterator[None]:
    """torch's C++ writes warnings and whole graphs straight to the file descriptors."""
    with contextlib.ExitStack() as restore, open(os.devnull, "w") as nowhere:
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            if stream is not None:
                stream.flush()
            with contextlib.suppress(OSError):  # A service may have closed it.
                saved = os.dup(descriptor)
                restore.callback(os.close, saved)
                restore.callback(os.dup2, saved, descriptor)
                os.dup2(nowhere.fileno(), descriptor)
        restore.enter_context(contextlib.redirect_stdout(io.StringIO()))
        restore.enter_context(contextlib.redirect_stderr(io.StringIO()))
        yield


@contextlib.contextmanager
def without_logging() -> Iterator[None]:
    disabled_before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(disabled_before)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of what might go wrong. Whether it has is checked afterwards."""
    with without_logging(), warnings.catch_warnings(), _without_output():
        warnings.simplefilter("ignore")
        yield


def _symbolic_builtins(tracing: Tracing) -> dict[str, Callable[..., Any]]:
    def as_tensor(value: Any) -> Tensor | None:
        return value if isinstance(value, Tensor) else tracing.source(value)

    def symbolic_len(sized: Any) -> Any:
        tensor = as_tensor(sized)
        return len(sized) if tensor is None else tensor.size(0)

    def symbolic_max(*args: Any, **kwargs: Any) -> Any:
        tensor = as_tensor(args[0]) if len(args) == 1 and not kwargs else None
        if tensor is None or tensor.dim() != 1:
            return max(*args, **kwargs)
        return tensor.max()

    return {"len": symbolic_len, "max": symbolic_max}


@contextlib.contextmanager
def _builtins_kept_symbolic(model: nn.Module, tracing: Tracing) -> Iterator[None]:
    """Python makes `len(x)` and `max(lengths)` plain numbers, which both exporters freeze.

    `x.size(0)` and `lengths.max()` they follow.
    """
    sources = {kind.__module__ for each in model.modules() for kind in type(each).__mro__}
    with contextlib.ExitStack() as restore:
        for source in sources & sys.modules.keys():
            if source.partition(".")[0] in ("torch", "ortops", "builtins"):
                continue
            names = vars(sys.modules[source])
            for name, function in _symbolic_builtins(tracing).items():
                if name not in names:
                    names[name] = function
                    restore.callback(names.pop, name)
        yield


class _UnderTracing(nn.Module):
    def __init__(self, encoder: nn.Module, tracing: Tracing) -> None:
        super().__init__()
        self.encoder = encoder
        self._tracing = tracing

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        self._tracing.start(tensors)
        with self._tracing:
            outputs = self.encoder(*tensors)
        # An input that is also an output would lose its name.
        return tuple(output.clone() for output in outputs)


def by_tracing(
    encoder: nn.Module,
    inputs: Inputs,
    axes: Axes,
    outputs: Sequence[str],
    path: Path,
    tracing: Tracing,
    *,
    shares_weights: bool,
) -> ir.Model:
    """The legacy exporter: quick, and the only one that takes packed sequences."""
    traced = _UnderTracing(encoder, tracing).eval()
    with _quiet(), _builtins_kept_symbolic(encoder, tracing):
        torch.onnx.export(
            traced,
            tuple(tensor.clone() for tensor in inputs.values()),
            str(path),
            dynamo=False,
            opset_version=DEFAULT_OPSET,
            custom_opsets={DOMAIN: newest_version()},
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: dict(named) for name, named in axes.items()},
            export_params=not shares_weights,
            do_constant_folding=not shares_weights,
        )
    model = load(path)
    if shares_weights:
        bind_weights(model, traced.state_dict())
    return model


def by_dynamo(
    encoder: nn.Module, inputs: Inputs, axes: Axes, outputs: Sequence[str], path: Path
) -> ir.Model:
    """It knows more ops, and follows more arithmetic on sizes."""
    shapes = tuple(dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC) for name in inputs)
    with _quiet(), _builtins_kept_symbolic(encoder, Tracing()):
        program = torch.export.export(
            encoder.eval(), tuple(inputs.values()), dynamic_shapes=(shapes,), strict=False
        )
        torch.onnx.export(
            program, (), path, input_names=list(inputs), output_names=list(outputs), verbose=False
        )
    return load(path)
