"""Calls a layer's own decoder, whatever its interface, on a batch with the batch first."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ortops._signature.inputs import FLAGS, Role
from ortops._signature.names import role_by_name

Paths = list[list[int]]
Slot = int | str  # An argument's position or keyword.


@dataclasses.dataclass(frozen=True)
class Call:
    """The arguments of a call to a decoder or a loss, and which of them is which."""

    arguments: Mapping[Slot, Any]
    emission_slot: Slot
    bound_slot: Slot | None  # Of the mask or the lengths.

    @classmethod
    def read(cls, arguments: Mapping[Slot, Any], names: Sequence[str]) -> Call | None:
        """None if there are no scores among them. `names` are the parameters' in order."""
        scores = (
            slot
            for slot, value in arguments.items()
            if isinstance(value, Tensor) and value.is_floating_point() and value.dim() in (2, 3)
        )
        emission_slot = next(scores, None)
        if emission_slot is None:
            return None

        def name_of(slot: Slot) -> str:
            if isinstance(slot, str):
                return slot
            return names[slot] if slot < len(names) else ""

        others = [
            slot
            for slot, value in arguments.items()
            if slot != emission_slot and isinstance(value, Tensor | list)
        ]
        named = [slot for slot in others if role_by_name(name_of(slot)) in (*FLAGS, Role.LENGTHS)]
        unnamed = [
            slot
            for slot in others
            if not any(word in name_of(slot) for word in ("tag", "label", "target"))
        ]
        return cls(arguments, emission_slot, next(iter(named or unnamed), None))

    @property
    def emission(self) -> Tensor:
        return self.arguments[self.emission_slot]

    @property
    def bound(self) -> Tensor | None:
        if self.bound_slot is None:
            return None
        bound = self.arguments[self.bound_slot]
        return bound if isinstance(bound, Tensor) else torch.as_tensor(bound)

    @property
    def has_other_tensors(self) -> bool:
        known = (self.emission_slot, self.bound_slot)
        return any(
            isinstance(value, Tensor) for slot, value in self.arguments.items() if slot not in known
        )

    def batch_first(self, time_major: bool) -> tuple[Tensor, Tensor | None]:
        """The emission [B,T,K] and the mask [B,T], in steps that can be exported."""
        emission = self.emission
        bound = self.bound
        if emission.dim() == 2:
            return emission.unsqueeze(0), None if bound is None else bound.reshape(1, -1) != 0
        if time_major:
            emission = emission.transpose(0, 1)
        if bound is None:
            return emission, None
        if bound.dim() == 1:
            steps = torch.arange(emission.shape[1], device=bound.device)
            return emission, steps < bound.unsqueeze(1)
        return emission, (bound.transpose(0, 1) if time_major else bound).to(torch.bool)


@dataclasses.dataclass(frozen=True)
class OwnDecoder:
    method: Callable[..., Any]
    example: Call  # Later calls look like this one.
    time_major: bool

    @property
    def takes_one_sequence(self) -> bool:
        return self.example.emission.dim() == 2

    def __call__(self, emission: np.ndarray, lengths: np.ndarray) -> Paths:
        """The best path of each row of [B,T,K]. No length is 0."""
        if not self.takes_one_sequence and self.example.bound is not None:
            return self._decode(emission[:, : lengths.max()], lengths)
        # It knows no padding, so sequences of one length go together, or each goes alone.
        paths: Paths = [[] for _ in lengths]
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            for group in rows[:, None] if self.takes_one_sequence else [rows]:
                for row, path in zip(
                    group, self._decode(emission[group, :length], lengths[group]), strict=True
                ):
                    paths[row] = path
        return paths

    def _decode(self, emission: np.ndarray, lengths: np.ndarray) -> Paths:
        order = np.argsort(-lengths, kind="stable")  # Some decoders want the longest first.
        result = self.own_result(emission[order], lengths[order])
        for paths in _readings(result):
            if _covers(paths, lengths[order]):
                cut = [path[:length] for path, length in zip(paths, lengths[order], strict=True)]
                return [cut[at] for at in np.argsort(order)]
        raise ValueError(f"its result, a {type(result).__name__}, is not a path for each sequence")

    def own_result(self, emission: np.ndarray, lengths: np.ndarray) -> Any:
        """In whatever form the decoder gives it."""
        example = self.example
        arguments = dict(example.arguments)
        arguments[example.emission_slot] = self._like(emission, example.emission)
        if example.bound_slot is not None:
            arguments[example.bound_slot] = self._bound(lengths, emission.shape[1])
        positional = [value for slot, value in arguments.items() if isinstance(slot, int)]
        named = {slot: value for slot, value in arguments.items() if isinstance(slot, str)}
        with torch.no_grad():
            return self.method(*positional, **named)

    def _like(self, array: np.ndarray, example: Tensor) -> Tensor:
        tensor = torch.tensor(array).to(example.device, example.dtype)
        if self.takes_one_sequence:
            return tensor[0]
        return tensor.transpose(0, 1).contiguous() if self.time_major else tensor

    def _bound(self, lengths: np.ndarray, steps: int) -> Tensor | list[int]:
        assert self.example.bound_slot is not None
        example = self.example.arguments[self.example.bound_slot]
        if isinstance(example, list):
            return lengths.tolist()
        if example.dim() == 1 and not self.takes_one_sequence:
            return torch.tensor(lengths).to(example.device, example.dtype)
        return self._like(np.arange(steps) < lengths[:, None], example)


def _plain(result: Any) -> Any:
    """With lists for tensors, arrays and tuples."""
    if isinstance(result, Tensor | np.ndarray | np.generic):
        return result.tolist()
    return [_plain(item) for item in result] if isinstance(result, list | tuple) else result


def _is_path(item: Any) -> bool:
    return isinstance(item, list) and all(isinstance(tag, numbers.Integral) for tag in item)


def _first_path(item: Any) -> list[int] | None:
    """Of one sequence's result, such as (tags, score) or a list of the n best of those."""
    if item and _is_path(item):
        return item
    inner = map(_first_path, item) if isinstance(item, list) else ()
    return next((path for path in inner if path is not None), None)


def _readings(result: Any) -> Iterator[Sequence[Any]]:
    """The ways in which a decoder's result may hold paths."""
    plain = _plain(result)
    if not isinstance(plain, list):
        return
    # A tuple has scores beside the paths, and a tensor of rank 3 has the n best first.
    is_ranked = isinstance(result, Tensor) and result.dim() == 3
    for part in plain if isinstance(result, tuple) or is_ranked else [plain]:
        if _is_path(part):
            yield [part]
        elif isinstance(part, list):
            yield [_first_path(item) for item in part]


def _covers(paths: Sequence[Any], lengths: np.ndarray) -> bool:
    if len(paths) != len(lengths):
        return False
    return all(path is not None and len(path) >= n for path, n in zip(paths, lengths, strict=True))
