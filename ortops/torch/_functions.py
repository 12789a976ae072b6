"""The torch functions whose arguments differ from their ops'.

docs/operators.md says what the ops do.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ortops._labels.reading import Labels, read_labels
from ortops._labels.schemes import parse_labels
from ortops.torch._derived import as_flags, as_integers

_ops = torch.ops.ortops


@torch.compiler.assume_constant_result
def _span_attributes(
    labels: Labels, scheme: str | None, outside: Iterable[str]
) -> tuple[tuple[int, ...], ...]:
    """The roles and the types; and where a label is X, the roles of words and at an opening."""
    tagging = parse_labels(read_labels(labels), scheme, outside)
    lists: list[Sequence[int]] = [tagging.roles, tagging.types]
    if tagging.continuations:
        lists += [tagging.word_roles, tagging.opening_roles]
    return tuple(tuple(map(int, numbers)) for numbers in lists)


def tag_spans(
    path: Tensor,
    labels: Labels,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    mask: Tensor | None = None,
    scheme: str | None = None,
    outside: Iterable[str] = (),
) -> Tensor:
    """Returns `spans`. A path of rank 2 is taken as padded unless `offsets` is given."""
    tags = as_integers(path, "path")
    assert tags is not None
    lengths = as_integers(lengths, "lengths")
    offsets = as_integers(offsets, "offsets")
    mask = as_flags(mask)
    roles, types, *for_words = _span_attributes(labels, scheme, outside)
    if not for_words:
        return _ops.TagSpans(tags, lengths, offsets, mask, roles, types)

    # As in the builder: join each tag to its Xs, then read the words of all sequences as one.
    word_roles, opening_roles = for_words
    words = _ops.TagSpans(tags, lengths, offsets, mask, word_roles, [0] * len(roles))
    sequence, begin, end, _ = words.unbind(1)
    origin = sequence * tags.shape[-1] if offsets is None else offsets[sequence]
    previous = torch.cat([sequence.new_full([1], -1), sequence])[torch.arange(sequence.shape[0])]
    word_tags = tags.reshape(-1)[origin + begin] + len(roles) * (sequence != previous).long()
    spans = _ops.TagSpans(word_tags, None, None, None, roles + opening_roles, types * 2)
    _, first, past_last, entity_type = spans.unbind(1)
    return torch.stack([sequence[first], begin[first], end[past_last - 1], entity_type], 1)


def sequence_pad(
    values: Tensor,
    offsets: Tensor,
    *,
    pad_value: Tensor | float | None = None,
    padded_length: int = -1,
) -> tuple[Tensor, Tensor]:
    """Returns `padded, lengths`."""
    if pad_value is not None and not isinstance(pad_value, Tensor):
        pad_value = torch.full((), pad_value, dtype=values.dtype)
    filler = None if pad_value is None else pad_value.detach()
    return _ops.SequencePad(values.detach(), as_integers(offsets, "offsets"), filler, padded_length)


def slice_lod_levels(lod: Tensor, splits: Tensor, begin: int, end: int) -> tuple[Tensor, Tensor]:
    """Returns `lod, splits`."""
    return _ops.SliceLodLevels(as_integers(lod, "lod"), as_integers(splits, "splits"), begin, end)


def slice_lod_elements(
    lod: Tensor,
    splits: Tensor,
    begin: Tensor | int,
    end: Tensor | int,
    *,
    level: int = 0,
    tensor_shared: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns `lod, splits, rows`."""
    return _ops.SliceLodElements(
        as_integers(lod, "lod"),
        as_integers(splits, "splits"),
        as_integers(begin, "begin"),
        as_integers(end, "end"),
        level,
        int(tensor_shared),
    )


def squeeze(x: Tensor, axis: int | Sequence[int] = ()) -> Tensor:
    """Returns `y`. Name the axes in a model to export, or a batch of 1 is dropped too."""
    return _ops.Squeeze(x.detach(), [axis] if isinstance(axis, int) else list(axis))
