"""Taggers whose `forward` takes text, or whose decoder is no method of a layer."""

from __future__ import annotations

from typing import Any

from torch import nn

from ortops._passes.attach.options import AttachOptions


def adapt(
    model: nn.Module, sample: Any, options: AttachOptions
) -> tuple[nn.Module, Any, AttachOptions]:
    """A module on tensors that hands its scores to a layer, with its sample and its options."""
    return model, sample, options
