"""Decoding with a trained CRF layer. Training stays with the library that defines it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ortops._tagging.weights import as_transition
from ortops.torch._functions import crf_decode

_PARAMETERS = ("start_transitions", "end_transitions", "transitions")


def _is_crf(module: Any) -> bool:
    """pytorch-crf's layer, or one of the many copies of it."""
    return all(hasattr(module, name) for name in (*_PARAMETERS, "batch_first", "decode"))


def _transition(layer: Any) -> Tensor:
    return torch.cat(
        [
            layer.start_transitions.unsqueeze(0),
            layer.end_transitions.unsqueeze(0),
            layer.transitions,
        ]
    )


def _decode(
    emission: Tensor, transition: Tensor, mask: Tensor | None, batch_first: bool, **options: Any
) -> tuple[Tensor, Tensor]:
    if not batch_first:
        emission = emission.transpose(0, 1)
        mask = None if mask is None else mask.transpose(0, 1)
    return crf_decode(emission, transition, mask=mask, **options)


class CrfDecoder(torch.nn.Module):
    """Decodes with a copy of the weights of a pytorch-crf layer, or with a [K+2,K] transition.

    `batch_first` is the inputs' layout, and defaults to the layer's. The outputs are `path` [B,T]
    and `score` [B].
    """

    transition: Tensor

    def __init__(self, crf: Any, *, batch_first: bool | None = None, pad_value: int = 0) -> None:
        super().__init__()
        if isinstance(crf, torch.nn.Module) and not _is_crf(crf):
            raise TypeError(
                f"{type(crf).__name__} is not a pytorch-crf layer; "
                "pack its weights with ortops.transitions"
            )
        self.batch_first = getattr(crf, "batch_first", True) if batch_first is None else batch_first
        self.pad_value = pad_value
        weights = _transition(crf) if _is_crf(crf) else crf
        self.register_buffer("transition", torch.from_numpy(as_transition(weights)))

    def forward(
        self, emission: Tensor, mask: Tensor | None = None, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return _decode(
            emission,
            self.transition,
            mask,
            self.batch_first,
            lengths=lengths,
            pad_value=self.pad_value,
        )


def _replacement(layer: Any, pad_value: int) -> Any:
    def decode(emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        return _decode(emissions, _transition(layer), mask, layer.batch_first, pad_value=pad_value)[
            0
        ]

    return decode


@contextlib.contextmanager
def exportable(model: torch.nn.Module, *, pad_value: int = 0) -> Iterator[torch.nn.Module]:
    """Within this, `decode` of every pytorch-crf layer in `model` is CrfDecoding, and returns a
    tensor [B,T].
    """
    layers = [module for module in model.modules() if _is_crf(module)]
    if not layers:
        raise ValueError(
            f"{type(model).__name__} has no pytorch-crf layer; "
            "call ortops.torch.crf_decode in its forward"
        )
    with contextlib.ExitStack() as restore:
        for layer in layers:
            own = vars(layer)
            if "decode" in own:
                restore.callback(own.update, decode=own["decode"])
            else:
                restore.callback(own.pop, "decode")
            own["decode"] = _replacement(layer, pad_value)
        yield model
