"""Writes an encoder with one of torch's two ONNX exporters."""

from __future__ import annotations

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ortops._graph.writer import DEFAULT_OPSET
from ortops._ops import newest_version
from ortops._ops.spec import DOMAIN
from ortops.torch._export.sample import Inputs
from ortops.torch._export.tracing import Tracing

Axes = Mapping[str, Mapping[int, str]]  # For each input, the names of its dynamic axes.


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of what might go wrong. Whether it has is checked afterwards."""
    disabled_before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled_before)


def _symbolic_len(sized: Any) -> Any:
    return sized.size(0) if isinstance(sized, Tensor) else len(sized)


@contextlib.contextmanager
def _len_kept_symbolic(model: nn.Module) -> Iterator[None]:
    """Python makes `len(x)` a plain number, which both exporters freeze.

    `x.size(0)` they follow.
    """
    sources = {kind.__module__ for each in model.modules() for kind in type(each).__mro__}
    with contextlib.ExitStack() as restore:
        for name in sources & sys.modules.keys():
            names = vars(sys.modules[name])
            if name.partition(".")[0] not in ("torch", "ortops") and "len" not in names:
                names["len"] = _symbolic_len
                restore.callback(names.pop, "len")
        yield


class _Traced(nn.Module):
    def __init__(self, encoder: nn.Module, tracing: Tracing) -> None:
        super().__init__()
        self.encoder = encoder
        self._tracing = tracing

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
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
) -> None:
    """The legacy exporter: quick, and the only one that takes packed sequences."""
    with _quiet(), _len_kept_symbolic(encoder):
        torch.onnx.export(
            _Traced(encoder, tracing).eval(),
            tuple(tensor.clone() for tensor in inputs.values()),
            str(path),
            dynamo=False,
            opset_version=DEFAULT_OPSET,
            custom_opsets={DOMAIN: newest_version()},
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: dict(named) for name, named in axes.items()},
        )


def by_dynamo(
    encoder: nn.Module, inputs: Inputs, axes: Axes, outputs: Sequence[str], path: Path
) -> None:
    """It knows more ops, and follows more arithmetic on sizes."""
    shapes = tuple(dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC) for name in inputs)
    with _quiet(), _len_kept_symbolic(encoder):
        program = torch.export.export(
            encoder.eval(), tuple(inputs.values()), dynamic_shapes=(shapes,), strict=False
        )
        torch.onnx.export(
            program, (), path, input_names=list(inputs), output_names=list(outputs), verbose=False
        )
