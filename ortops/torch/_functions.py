"""One function for each op. docs/operators.md says what the ops do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ortops._labels import Labels, read_labels
from ortops._schemes import parse_labels
from ortops.torch._library import register


def _batch(emission: Tensor, offsets: Tensor | None) -> Any:
    return emission.shape[0] if emission.dim() == 3 else 1 if offsets is None else offsets.shape[0] - 1


def _squeezed(x: Tensor, axis: Sequence[int]) -> list[Any]:
    named = [at % x.dim() for at in axis]
    return [size for at, size in enumerate(x.shape) if (at not in named if named else size != 1)]


_decoding = register("CrfDecoding", lambda x, _, _l, offsets, *_r: [(*x.shape[:-1], 1)[:2], [_batch(x, offsets)]])
_marginals = register("CrfMarginals", lambda x, _, _l, offsets, _m: [x.shape, [_batch(x, offsets)]])
_n_best = register("CrfNBest", lambda x, _, _l, offsets, _m, n, _p: [(*x.shape[:-1], n), (_batch(x, offsets), n)])
_spans = register("TagSpans", lambda *_: [(None, 4)])
_unpad = register("SequenceUnpad", lambda x, _: [(None, *(x.shape[2:] or [1])), [x.shape[0] + 1]])
_pad = register(
    "SequencePad",
    lambda x, offsets, _, steps: [
        (offsets.shape[0] - 1, None if steps < 0 else steps, *x.shape[1:]),
        [offsets.shape[0] - 1],
    ],
)
_levels = register("SliceLodLevels", lambda _, _s, begin, end: [[None], [end - begin + 1]])
_elements = register("SliceLodElements", lambda _, splits, _b, _e, level, _t: [[None], [splits.shape[0] - level], [2]])
_remove = register("RemoveRowElements", lambda x, _: [(x.shape[0], x.shape[1] - 1), x.shape[:1]])
_squeeze = register("Squeeze", lambda x, axis: [_squeezed(x, axis)])


def _integers(values: Any, name: str) -> Tensor | None:
    if values is None:
        return None
    # Unlike torch.tensor, this keeps a size that is symbolic during an export.
    is_number = isinstance(values, int | torch.SymInt)
    tensor = torch.scalar_tensor(values, dtype=torch.int64) if is_number else values
    tensor = tensor if isinstance(tensor, Tensor) else torch.as_tensor(tensor)
    if tensor.is_floating_point() or tensor.dtype == torch.bool:
        raise ValueError(f"{name} has type {tensor.dtype}, but must hold integers")
    return tensor if tensor.dtype == torch.int64 else tensor.to(torch.int64)


def _bounds(lengths: Tensor | None, offsets: Tensor | None, mask: Tensor | None) -> list[Tensor | None]:
    flags = mask if mask is None or mask.dtype == torch.bool else mask.to(torch.bool)
    return [_integers(lengths, "lengths"), _integers(offsets, "offsets"), flags]


def _scores(emission: Tensor, transition: Any) -> list[Tensor]:
    """In the wider of their two types, since mixed precision leaves a transition in float."""
    transition = transition if isinstance(transition, Tensor) else torch.as_tensor(transition)
    dtype = torch.promote_types(emission.dtype, transition.dtype)
    dtype = torch.float32 if dtype == torch.bfloat16 else dtype
    return [x.detach() if x.dtype == dtype else x.detach().to(dtype) for x in (emission, transition)]


def crf_decode(
    emission: Tensor,
    transition: Tensor,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    label: Tensor | None = None,
    pad_value: int = 0,
) -> tuple[Tensor, Tensor]:
    """CrfDecoding: returns `path, score`."""
    return _decoding(
        *_scores(emission, transition), *_bounds(lengths, offsets, mask), _integers(label, "label"), pad_value
    )


def crf_marginals(
    emission: Tensor,
    transition: Tensor,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns `marginals, log_partition`."""
    return _marginals(*_scores(emission, transition), *_bounds(lengths, offsets, mask))


def crf_n_best(
    emission: Tensor,
    transition: Tensor,
    n: int,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    pad_value: int = 0,
) -> tuple[Tensor, Tensor]:
    """Returns `paths, scores`."""
    return _n_best(*_scores(emission, transition), *_bounds(lengths, offsets, mask), n, pad_value)


@torch.compiler.assume_constant_result
def _roles_and_types(labels: Labels, scheme: str | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    tagging = parse_labels(read_labels(labels), scheme)
    return tuple(map(int, tagging.roles)), tuple(tagging.types)


def tag_spans(
    path: Tensor,
    labels: Labels,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    scheme: str | None = None,
) -> Tensor:
    """Returns `spans`. A path of rank 2 is taken as padded unless `offsets` is given."""
    return _spans(_integers(path, "path"), *_bounds(lengths, offsets, mask), *_roles_and_types(labels, scheme))


def sequence_unpad(x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Returns `values, offsets`."""
    return _unpad(x.detach(), _integers(lengths, "lengths"))


def sequence_pad(
    values: Tensor, offsets: Tensor, *, pad_value: Tensor | float | None = None, padded_length: int = -1
) -> tuple[Tensor, Tensor]:
    """Returns `padded, lengths`."""
    if pad_value is not None and not isinstance(pad_value, Tensor):
        pad_value = torch.full((), pad_value, dtype=values.dtype)
    filler = None if pad_value is None else pad_value.detach()
    return _pad(values.detach(), _integers(offsets, "offsets"), filler, padded_length)


def slice_lod_levels(lod: Tensor, splits: Tensor, begin: int, end: int) -> tuple[Tensor, Tensor]:
    """Returns `lod, splits`."""
    return _levels(_integers(lod, "lod"), _integers(splits, "splits"), begin, end)


def slice_lod_elements(
    lod: Tensor, splits: Tensor, begin: Tensor | int, end: Tensor | int, *, level: int = 0, tensor_shared: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns `lod, splits, rows`."""
    named = {"lod": lod, "splits": splits, "begin": begin, "end": end}
    return _elements(*[_integers(x, name) for name, x in named.items()], level, int(tensor_shared))


def remove_row_elements(input_mat: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """Returns `output_mat, removed_elems`."""
    return _remove(input_mat.detach(), _integers(index, "index"))


def squeeze(x: Tensor, axis: int | Sequence[int] = ()) -> Tensor:
    """Returns `y`. Name the axes in a model to export, or a batch of 1 is dropped too."""
    return _squeeze(x.detach(), [axis] if isinstance(axis, int) else list(axis))
