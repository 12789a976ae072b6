"""Finds the CRF layers of a model, and the transition under which ours decodes as each does."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ortops._verify.compare import difference
from ortops._weights.layouts import LAYOUTS, MATRIX_NAMES
from ortops.torch._layers.decoder import Call, OwnDecoder, Paths
from ortops.torch._layers.probe import RandomScores
from ortops.torch._library import to_numpy

_DECODER_NAMES = (
    "decode",
    "viterbi_decode",
    "viterbi_tags",
    "_viterbi_decode",
    "viterbi",
    "_viterbi",
)
_PASS_THE_TRANSITION = (
    "If it is a linear-chain CRF, pass its weights, with any constraints as -inf, "
    "as transition=ortops.transitions.pack(...) to ortops.torch.export"
)


@dataclasses.dataclass(frozen=True)
class CrfLayer:
    transition: np.ndarray
    decoder: OwnDecoder | None  # None where the user gave the transition and there is none to call.
    doubt: str | None = None  # Then why the transition may not be the model's.


def decoder_names(module: nn.Module) -> list[str]:
    return [name for name in _DECODER_NAMES if callable(getattr(module, name, None))]


def _own_tensors(module: nn.Module) -> dict[str, Tensor]:
    plain = ((name, value) for name, value in vars(module).items() if isinstance(value, Tensor))
    return dict(
        itertools.chain(
            module.named_parameters(recurse=False), module.named_buffers(recurse=False), plain
        )
    )


def looks_like_crf(module: nn.Module) -> bool:
    """By its weights, known or not. Such a layer is never dropped in silence."""
    is_named_so = "crf" in type(module).__name__.lower() or bool(decoder_names(module))
    for name, tensor in _own_tensors(module).items():
        is_square = tensor.dim() == 2 and tensor.shape[0] == tensor.shape[1]
        if name in MATRIX_NAMES or (is_square and (is_named_so or "transition" in name.lower())):
            return True
    return False


def holds_moves(module: nn.Module, transition: np.ndarray) -> bool:
    """Whether the transition was made from a matrix of this module's, either way round."""
    moves = transition[2:]
    is_free = np.isfinite(moves)
    if len(np.unique(moves[is_free])) < 2:
        return False
    squares = [to_numpy(x) for x in _own_tensors(module).values() if x.shape == moves.shape]
    return any(
        not difference(x[is_free], moves[is_free]) for each in squares for x in (each, each.T)
    )


def _candidates(module: nn.Module) -> list[np.ndarray]:
    """The module's weights under each layout that has them."""
    tensors = _own_tensors(module)
    # The tutorial's model knows which of its tags are START and STOP.
    numbers = getattr(module, "tag_to_ix", None)
    labels = sorted(numbers, key=numbers.get) if isinstance(numbers, dict) else None  # type: ignore[arg-type]
    candidates = []
    for layout in sorted(
        LAYOUTS.values(), key=lambda layout: -len(layout.required + layout.optional)
    ):
        if tensors.keys() >= set(layout.required):
            try:
                candidates.append(layout.transition(tensors, labels))
            except ValueError as error:
                if "must be finite" in str(error):
                    raise ValueError(f"{type(module).__name__}: {error}") from None
    return candidates


def _guessed_calls(module: nn.Module, tags: int) -> Iterator[Call]:
    """For a decoder that `forward` does not call."""
    weight = next(
        (x for x in _own_tensors(module).values() if x.is_floating_point()), torch.zeros(1)
    )
    emission = weight.new_zeros(1, 1, tags)
    mask = weight.new_ones(1, 1, dtype=torch.bool)
    yield Call({0: emission, 1: mask}, 0, 1)
    yield Call({0: emission, 1: mask[0].long()}, 0, 1)
    yield Call({0: emission}, 0, None)
    yield Call({0: emission[0]}, 0, None)


def _decoders(
    module: nn.Module, tags: int, seen: tuple[Callable[..., Any], Call] | None
) -> Iterator[OwnDecoder]:
    ways = (
        [seen]
        if seen
        else [
            (getattr(module, name), call)
            for name in decoder_names(module)
            for call in _guessed_calls(module, tags)
        ]
    )
    batch_first = getattr(module, "batch_first", None)
    for method, call in ways:
        for time_major in [False, True] if batch_first is None else [not batch_first]:
            yield OwnDecoder(method, call, time_major)


def probe_layer(
    module: nn.Module,
    seen: tuple[Callable[..., Any], Call] | None = None,
    given: np.ndarray | None = None,
) -> CrfLayer:
    """Raises ValueError, naming the class, unless ours decodes as the layer does.

    `seen` is a decoder with a call that `forward` made to it, and `given` the user's transition.
    """
    name = type(module).__name__
    candidates: Sequence[np.ndarray] = _candidates(module) if given is None else [given]
    if not candidates:
        raise ValueError(f"the weights of {name} are in no known layout. {_PASS_THE_TRANSITION}")
    if seen and seen[1].has_other_tensors:
        raise ValueError(
            f"the decoder of {name} takes tensors besides the scores and the mask, which would be "
            "lost. Apply them to the scores in forward, or give them as allowed="
        )

    probe = RandomScores.for_transition(candidates[0])
    differences = []
    failures = []
    for decoder in _decoders(module, candidates[0].shape[1], seen):
        try:
            paths = _quietly(decoder, probe)
        except Exception as error:  # Not this way of calling it.
            failures.append(f"{type(error).__name__}: {error}")
            continue
        for transition in candidates:
            words = probe.difference(paths, transition, may_forbid_more=given is not None)
            if words is None:
                return CrfLayer(transition, decoder)
            differences.append(words)

    if differences and given is not None:
        raise ValueError(f"{name} does not decode as the transition given says: {differences[0]}")
    if differences:
        raise ValueError(
            f"{name} does not decode as its weights say: {differences[0]}. "
            f"It may have constraints or scores of its own. {_PASS_THE_TRANSITION}"
        )
    reason = (
        failures[0] if failures else f"it has no method named {' or '.join(_DECODER_NAMES[:3])}"
    )
    if given is None:
        raise ValueError(
            f"the decoder of {name} could not be probed ({reason}). {_PASS_THE_TRANSITION}"
        )
    return CrfLayer(given, None, f"the decoder of {name} could not be probed ({reason})")


def _quietly(decoder: OwnDecoder, probe: RandomScores) -> Paths:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return decoder(probe.emission, probe.lengths)
