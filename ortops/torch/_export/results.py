"""Reads what `forward` returns: the scores, what marks their steps, and any tags."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ortops._signature.inputs import FLAGS, Role
from ortops._signature.names import role_by_name
from ortops.torch._export.sample import Inputs, Unread
from ortops.torch._layers.decoder import Paths


def by_name(result: Any) -> dict[str, Any]:
    """The parts of a plain tuple are named by their positions."""
    if isinstance(result, Mapping):
        return {str(name): part for name, part in result.items()}
    parts = result if isinstance(result, tuple | list) else [result]
    return {str(at): part for at, part in enumerate(parts)}


def emission_name(outputs: Mapping[str, Any], tags: int, asked: str | None) -> str:
    fitting = [name for name, value in outputs.items() if _may_be_emission(value, tags)]
    fitting = [name for name in fitting if outputs[name].dim() == 3] or fitting
    if not fitting:
        raise ValueError(
            f"forward calls no decoder that is known, and returns no float [B,T,{tags}] "
            "scores. Give it arguments for which it does either, or export a module that returns "
            "the scores"
        )
    if asked is None and len(fitting) == 1:
        return fitting[0]
    wanted = asked or "logits"
    if wanted not in fitting:
        raise ValueError(
            "say with emission= which result of forward holds the scores: "
            f"{', '.join(map(repr, fitting))}"
        )
    return wanted


def _may_be_emission(value: Any, tags: int) -> bool:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return False
    return value.dim() in (2, 3) and value.shape[-1] == tags


def bound_name(outputs: Mapping[str, Any], emission: Tensor) -> str | None:
    """Of the mask, or else the lengths, that `forward` returns beside the scores."""
    tensors = {name: value for name, value in outputs.items() if isinstance(value, Tensor)}
    masks = [name for name, value in tensors.items() if _is_mask(name, value, emission)]
    lengths = [name for name, value in tensors.items() if _is_lengths(name, value, emission)]
    found = masks or lengths
    if len(found) > 1:
        raise ValueError(
            f"several results of forward could mark the steps to keep: {', '.join(found)}. "
            "Return only one, or name an input with mask= or lengths="
        )
    return found[0] if found else None


def _is_mask(name: str, value: Tensor, emission: Tensor) -> bool:
    if value.shape != emission.shape[:-1]:
        return False
    if role_by_name(name) in FLAGS or value.dtype in (torch.bool, torch.uint8):
        return True
    # Tags may be all 0 and 1 too, but a mask keeps the first step and is not the best tags.
    is_flags = bool(((value == 0) | (value == 1)).all())
    keeps_first = bool(value.flatten()[0])
    return name.isdigit() and is_flags and keeps_first and not (value == emission.argmax(-1)).all()


def _is_lengths(name: str, value: Tensor, emission: Tensor) -> bool:
    if emission.dim() != 3 or value.dim() != 1 or value.dtype not in (torch.int32, torch.int64):
        return False
    if not name.isdigit():
        return role_by_name(name) is Role.LENGTHS and len(value) in emission.shape[:2]
    sizes = sorted([len(value), int(value.max())])
    return int(value.min()) > 0 and sizes == sorted(emission.shape[:2])


def returned_tags(result: Any, inputs: Inputs) -> list[list[list[Any]]]:
    """The parts that could be rows of tags or labels, and are no inputs that were passed on."""
    passed_on = [tensor.tolist() for tensor in inputs.values()]
    return [x for x in _tables(result) if x not in passed_on and x[0] not in passed_on]


def has_other_tags(result: Any, paths: Paths, kept: np.ndarray, inputs: Inputs) -> bool:
    """Whether the result holds tags, and none of them are the paths, padded or named."""
    if any(_holds(table, paths, kept) for table in _tables(result)):
        return False
    return bool(returned_tags(result, inputs))


def _is_row(item: Any) -> bool:
    return isinstance(item, list) and all(map(_is_tag, item))


def _is_tag(item: Any) -> bool:
    return type(item) in (int, str) or (type(item) is float and item.is_integer())


def _plain(item: Any) -> Any:
    if isinstance(item, Tensor | np.ndarray | np.generic):
        return item.tolist()
    if isinstance(item, Mapping):
        item = list(item.values())
    if isinstance(item, list | tuple) and not isinstance(item, Unread):
        return [_plain(part) for part in item if not _is_scores(part)]
    return None if isinstance(item, Unread) else item


def _is_scores(item: Any) -> bool:
    return isinstance(item, Tensor) and item.is_floating_point() and item.dim() > 2


def _tables(result: Any) -> Iterator[list[list[Any]]]:
    """Each part that could be rows of tags or labels."""
    parts = [_plain(result)]
    while parts:
        part = parts.pop()
        if not isinstance(part, list) or not part:
            continue
        if _is_row(part):
            yield [part]
        elif all(map(_is_row, part)):
            yield part
        elif all(isinstance(pair, list) and pair and _is_row(pair[0]) for pair in part):
            yield [pair[0] for pair in part]  # Each row's tags come with their score.
            parts += part
        else:
            parts += part


def _holds(table: Sequence[list[Any]], paths: Paths, kept: np.ndarray) -> bool:
    end_to_end = [[tag for path in paths for tag in path]]
    time_major = [list(column) for column in zip(*table, strict=False)]
    in_place = [list(itertools.compress(*each)) for each in zip(table, kept, strict=False)]
    return any(_starts_with(x, paths) for x in (table, time_major, in_place)) or table == end_to_end


def _starts_with(rows: Sequence[list[Any]], paths: Paths) -> bool:
    if len(rows) != len(paths):
        return False
    pairs: set[tuple[int, Any]] = set()
    for row, path in zip(rows, paths, strict=True):
        if len(row) < len(path):
            return False
        pairs.update(zip(path, row, strict=False))
    if all(isinstance(returned, str) for _, returned in pairs):  # Each tag has one label.
        return len(pairs) == len(dict(pairs))
    return all(tag == returned for tag, returned in pairs)
