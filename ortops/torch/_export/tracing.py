"""Keeps what taggers commonly do traceable, and notes where Python takes a value out of a tensor.

A packed sequence becomes the whole padded batch, [T*B,...] with the time first, and its lengths are
kept aside. Whatever acts on its rows then exports as it is, and a recurrent layer gets the lengths.
"""

from __future__ import annotations

import inspect
import linecache
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.overrides import TorchFunctionMode

_TO_PYTHON = {
    "item",
    "tolist",
    "numpy",
    "__array__",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__len__",
    "__iter__",
}
_RECURRENCES = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
_OUR_FOLDERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[2]))
_PACKAGES = sysconfig.get_path("purelib")


class Tracing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[tuple[str, int], None] = {}
        # By the id of an object that is kept alive beside it.
        self._lengths_of_packed: dict[int, tuple[Tensor, Tensor]] = {}
        self._source_of_list: dict[int, tuple[Any, list[int], Tensor]] = {}

    def frozen_lines(self) -> list[str]:
        """Where values left the trace: the user's own code, or failing that a library's."""
        own = [line for line in self._lines if not line[0].startswith(_PACKAGES)]
        return [
            f"{Path(file).name}:{number}: {linecache.getline(file, number).strip()}"
            for file, number in own or self._lines
        ]

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        kwargs = kwargs or {}
        if name in ("as_tensor", "tensor", "from_numpy") and args:
            if (source := self._source(args[0])) is not None:
                return source.to(kwargs.get("dtype") or source.dtype)
        elif name == "_pack_padded_sequence":
            return self._pack(*args, **kwargs)
        elif name == "_pad_packed_sequence":
            return self._unpack(*args, **kwargs)
        elif name in _RECURRENCES and id(args[1]) in self._lengths_of_packed:
            return self._recur(func, *args)

        result = func(*args, **kwargs)
        if name in _TO_PYTHON:
            self._note_line()
        if name in ("tolist", "numpy") and args[0].dim() == 1:
            self._source_of_list[id(result)] = (result, list(result), args[0])
        return result

    def _note_line(self) -> None:
        frame = inspect.currentframe()
        while frame is not None and frame.f_code.co_filename.startswith(_OUR_FOLDERS):
            frame = frame.f_back
        if frame is not None and frame.f_code.co_name != "export":
            self._lines[frame.f_code.co_filename, frame.f_lineno] = None

    def _source(self, data: Any) -> Tensor | None:
        """The tensor that a list or an array came from, unless it has been changed since."""
        if not isinstance(data, list | np.ndarray) or id(data) not in self._source_of_list:
            return None
        _, items, source = self._source_of_list[id(data)]
        return source if list(data) == items else None

    def _pack(self, padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
        if batch_first:
            padded = padded.transpose(0, 1)
        batch_sizes = torch.ones(padded.shape[0], dtype=torch.int64) * padded.shape[1]
        self._lengths_of_packed[id(batch_sizes)] = (batch_sizes, lengths)
        return padded.flatten(0, 1), batch_sizes

    def _as_padded(self, data: Tensor, batch_sizes: Tensor) -> tuple[Tensor, Tensor]:
        _, lengths = self._lengths_of_packed[id(batch_sizes)]
        return data.reshape(batch_sizes.shape[0], lengths.shape[0], *data.shape[1:]), lengths

    def _recur(
        self, layer: Callable[..., Any], data: Tensor, batch_sizes: Tensor, *rest: Any
    ) -> tuple[Tensor, ...]:
        # The exporter knows these three steps, side by side, as one layer with lengths.
        padded, lengths = self._as_padded(data, batch_sizes)
        packed = pack_padded_sequence(padded, lengths)
        rows, *states = layer(packed.data, packed.batch_sizes, *rest)
        hidden, _ = pad_packed_sequence(
            packed._replace(data=rows), total_length=int(padded.shape[0])
        )
        return hidden.flatten(0, 1), *states

    def _unpack(
        self,
        data: Tensor,
        batch_sizes: Tensor,
        batch_first: bool,
        padding_value: float,
        total_length: int | Tensor,
    ) -> tuple[Tensor, Tensor]:
        padded, lengths = self._as_padded(data, batch_sizes)
        # Here torch would stop at the longest sequence, if that is shorter than the batch is wide.
        # Keeping the padding changes no step that counts, and fits any mask made for the batch.
        is_padding = torch.arange(padded.shape[0]).unsqueeze(1) >= lengths
        is_padding = is_padding.to(padded.device)[(..., *[None] * (padded.dim() - 2))]
        padded = padded.masked_fill(is_padding, padding_value)
        return (padded.transpose(0, 1) if batch_first else padded), lengths
