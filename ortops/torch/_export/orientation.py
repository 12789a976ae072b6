"""Tells which axis is the batch, in scores that `forward` returns and never hands to a layer.

A layer's `batch_first` says little of those: pytorch-crf's is false unless someone thought of it.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ortops._signature.inputs import Role
from ortops._signature.names import role_by_name
from ortops.torch._export.sample import Inputs


def is_time_major(
    scores_of: Callable[[Inputs], Tensor], inputs: Inputs, scores: Tensor, layer_says: bool
) -> bool:
    """Time comes first only where the layer and the scores agree on that."""
    if scores.dim() != 3:
        return False
    time_axis = _axis_that_mixes(scores_of, inputs, scores)
    if time_axis is None and not layer_says:
        return False
    if time_axis is None:
        time_axis = _time_axis_by_sizes(inputs, scores)
    if time_axis == 1:
        return False
    if time_axis == 0 and layer_says:
        return True
    reason = "the CRF layer is not batch_first, and the model treats both axes alike"
    if time_axis == 0:
        reason = "the model reads along the first axis, as an LSTM without batch_first=True does"
    raise ValueError(
        f"cannot tell which axis of the scores {list(scores.shape)} is the batch: {reason}. "
        "Pass time_major=False if they are [B,T,K], or time_major=True if they are [T,B,K]"
    )


def _axis_that_mixes(
    scores_of: Callable[[Inputs], Tensor], inputs: Inputs, scores: Tensor
) -> int | None:
    """A change to one token reaches other steps of its sequence, but no other sequence."""
    changed = {name: _with_other_first_token(tensor) for name, tensor in inputs.items()}
    try:
        differs = ~torch.isclose(scores_of(changed), scores, 1e-5, 1e-6, equal_nan=True)
    except Exception:  # The model does not take that token, which shows nothing.
        return None
    cells = differs.any(2)
    spread = [axis for axis in (0, 1) if cells.any(1 - axis).sum() > 1]
    return spread[0] if len(spread) == 1 else None


def _with_other_first_token(tensor: Tensor) -> Tensor:
    if tensor.dim() < 2 or ((tensor == 0) | (tensor == 1)).all():  # Lengths, or a mask.
        return tensor
    other = tensor.clone()
    if tensor.is_floating_point():
        other[0, 0] = 1 - tensor[0, 0]
    else:
        largest = tensor.max()  # Any id up to it exists.
        other[0, 0] = torch.where(tensor[0, 0] == largest, largest - 1, largest)
    return other


def _time_axis_by_sizes(inputs: Inputs, scores: Tensor) -> int | None:
    """The batch is as large as the lengths are many. Without those, an axis of 1 is the batch."""
    vectors = {name: tensor for name, tensor in inputs.items() if tensor.dim() == 1}
    counts = [len(x) for name, x in vectors.items() if role_by_name(name) is Role.LENGTHS]
    batch = counts[0] if counts else 1
    others = [axis for axis in (0, 1) if scores.shape[axis] != batch]
    return others[0] if len(others) == 1 else None
