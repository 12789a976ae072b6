"""What the adapters share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ortops._verify.compare import difference
from ortops.torch._layers.decoder import Paths
from ortops.torch._library import to_numpy

Module = TypeVar("Module", bound=nn.Module)


class Crf(nn.Module):
    """A library's decoder as a layer, which is then probed like any other."""

    batch_first = True

    def __init__(self, transition: np.ndarray, decode: Callable[[Tensor, Tensor], Paths]) -> None:
        super().__init__()
        self.transition = torch.tensor(transition)
        self._decode = decode

    def decode(self, emission: Tensor, lengths: Tensor) -> Paths:
        order = LongestFirst(lengths)
        paths = self._decode(order.sort(emission), order.sort(lengths))
        return [paths[row] for row in order.places.tolist()]


class LongestFirst:
    """The order that packed sequences need, and the way back."""

    def __init__(self, lengths: Tensor) -> None:
        self._rows = lengths.argsort(descending=True)
        self.places = self._rows.argsort()

    def sort(self, batch: Tensor) -> Tensor:
        return batch.index_select(0, self._rows.to(batch.device))

    def restore(self, batch: Tensor) -> Tensor:
        return batch.index_select(0, self.places.to(batch.device))


def named_after(original: Any, stand_in: type[Module]) -> type[Module]:
    """So that errors name the class that the user knows."""
    return type(type(original).__name__, (stand_in,), {})


def is_close(ours: Tensor, theirs: Any) -> bool:
    if not isinstance(theirs, Tensor) or theirs.shape != ours.shape:
        return False
    return not difference(to_numpy(ours), to_numpy(theirs.to(ours)))
