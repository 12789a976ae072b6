"""Decoding with a trained CRF layer, in a model that the user exports.

Training stays with the layer.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ortops._ops import OPS
from ortops._weights.arrays import as_transition
from ortops.torch._derived import derive
from ortops.torch._layers.find import looks_like_crf, probe_layer
from ortops.torch._layers.patching import for_inference, replaced

crf_decode = derive(OPS["CrfDecoding"])
crf_n_best = derive(OPS["CrfNBest"])

_PYTORCH_CRF = ("start_transitions", "end_transitions", "transitions", "batch_first", "decode")
# Iterating calls unbind, and NumPy calls numpy.
_LEAVE_THE_GRAPH = ("tolist", "numpy", "unbind")
_KEEP_THE_TAGS = ("cpu", "detach", "clone", "long", "int", "to", "squeeze", "contiguous")


def _batch_first(
    emission: Tensor, mask: Tensor | None, is_so: bool
) -> tuple[Tensor, Tensor | None]:
    if is_so:
        return emission, mask
    return emission.transpose(0, 1), None if mask is None else mask.transpose(0, 1)


class CrfDecoder(nn.Module):
    """Decodes with a copy of a CRF layer's weights, or with a [K+2,K] transition.

    A layer is refused unless ours decodes as it does. `batch_first` is the inputs' layout, and
    defaults to the layer's. The outputs are `path` [B,T] and `score` [B].
    """

    transition: Tensor

    def __init__(
        self, crf: nn.Module | ArrayLike, *, batch_first: bool | None = None, pad_value: int = 0
    ) -> None:
        super().__init__()
        if not isinstance(crf, nn.Module):
            transition = as_transition(crf)
        elif looks_like_crf(crf):
            with for_inference(crf):
                transition = probe_layer(crf).transition
        else:
            raise TypeError(
                f"{type(crf).__name__} is not a pytorch-crf layer, nor another that is known; "
                "pack its weights with ortops.transitions"
            )
        self.batch_first = getattr(crf, "batch_first", True) if batch_first is None else batch_first
        self.pad_value = pad_value
        self.register_buffer("transition", torch.from_numpy(transition))

    def forward(
        self, emission: Tensor, mask: Tensor | None = None, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        emission, mask = _batch_first(emission, mask, self.batch_first)
        return crf_decode(
            emission, self.transition, mask=mask, lengths=lengths, pad_value=self.pad_value
        )


def _transition(layer: Any) -> Tensor:
    """From the parameters themselves, so that an export holds no copy of them."""
    ends = [layer.start_transitions.unsqueeze(0), layer.end_transitions.unsqueeze(0)]
    return torch.cat([*ends, layer.transitions])


class _Replacement:
    """Makes the `decode` that stands in for a layer's, and notes what becomes of its result."""

    def __init__(self, layer: Any, pad_value: int) -> None:
        self._layer = layer
        self._pad_value = pad_value
        self.was_called = False
        self.misuse: ValueError | None = None

        name = type(layer).__name__
        with for_inference(layer):
            probed = probe_layer(layer).transition
            if not (probed == as_transition(_transition(layer))).all():
                raise ValueError(
                    f"{name} does not decode as pytorch-crf does; use ortops.torch.export"
                )
        is_fork = "nbest" in inspect.signature(layer.decode).parameters
        self.decode: Callable[..., Tensor] = self._decode_ranked if is_fork else self._decode

    def _decode(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._guarded(self._best(emissions, mask, self._pad_value))

    def _decode_ranked(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        nbest: int | None = None,
        pad_tag: int | None = None,
    ) -> Tensor:
        """The much copied fork's interface: [nbest,B,T]."""
        pad_value = self._pad_value if pad_tag is None else pad_tag
        if nbest in (None, 1):
            return self._guarded(self._best(emissions, mask, pad_value).unsqueeze(0))
        emissions, mask = _batch_first(emissions, mask, self._layer.batch_first)
        paths, _ = crf_n_best(
            emissions, _transition(self._layer), nbest, mask=mask, pad_value=pad_value
        )
        return self._guarded(paths.permute(2, 0, 1))

    def _best(self, emissions: Tensor, mask: Tensor | None, pad_value: int) -> Tensor:
        emissions, mask = _batch_first(emissions, mask, self._layer.batch_first)
        return crf_decode(emissions, _transition(self._layer), mask=mask, pad_value=pad_value)[0]

    def _guarded(self, tags: Tensor) -> Tensor:
        """During an export, makes the ways of reading tags as lists raise."""
        self.was_called = True
        is_exporting = torch.jit.is_tracing() or torch.compiler.is_exporting()
        if torch.compiler.is_dynamo_compiling() or not is_exporting:
            return tags
        for name in _LEAVE_THE_GRAPH:
            setattr(tags, name, self._refuse)
        for name in _KEEP_THE_TAGS:
            setattr(tags, name, functools.partial(self._passed_on, tags, name))
        return tags

    def _passed_on(self, tags: Tensor, method: str, *args: Any, **kwargs: Any) -> Tensor:
        return self._guarded(getattr(type(tags), method)(tags, *args, **kwargs))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self.misuse = ValueError(
            "forward loops over the result of decode, or turns it into lists or NumPy arrays. "
            "Under exportable that result is a padded tensor, and such code would be frozen at the "
            "sample's tags. Use ortops.torch.export, which leaves that code out"
        )
        raise self.misuse


@contextlib.contextmanager
def exportable(model: nn.Module, *, pad_value: int = 0) -> Iterator[nn.Module]:
    """Within this, `decode` of every pytorch-crf layer in `model` is CrfDecoding.

    It returns a tensor [B,T], or [nbest,B,T] for the fork that does. A layer is refused unless ours
    decodes as it does.
    """
    layers = [each for each in model.modules() if all(hasattr(each, name) for name in _PYTORCH_CRF)]
    if not layers:
        raise ValueError(
            f"{type(model).__name__} has no pytorch-crf layer; use ortops.torch.export, "
            "or call ortops.torch.crf_decode in its forward"
        )
    replacements = [_Replacement(layer, pad_value) for layer in layers]
    with contextlib.ExitStack() as restore:
        for layer, replacement in zip(layers, replacements, strict=True):
            restore.enter_context(replaced(layer, "decode", replacement.decode))
        try:
            yield model
        finally:
            # An exporter may wrap the error beyond recognition, or try again another way.
            for replacement in replacements:
                if replacement.misuse is not None:
                    raise replacement.misuse
    if not any(replacement.was_called for replacement in replacements):
        raise ValueError(
            "decode was never called under exportable, so no decoder was exported. "
            "If forward returns the scores, use ortops.torch.export"
        )
