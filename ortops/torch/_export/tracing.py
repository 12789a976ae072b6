"""Keeps what taggers commonly do traceable, and notes where Python takes a value out of a tensor.

A packed sequence becomes the whole padded batch, [T*B,...] with the time first, and its lengths are
kept aside. Whatever acts on its rows then exports as it is, and a recurrent layer gets the lengths.
"""

from __future__ import annotations

import inspect
import linecache
import os
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType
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
# The number of axes that each pools, and its reduction.
_POOLS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "max_pool1d": (1, torch.amax),
    "max_pool2d": (2, torch.amax),
    "avg_pool1d": (1, torch.mean),
    "avg_pool2d": (2, torch.mean),
}
_OUR_FOLDERS = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[2]}{os.sep}")
_PACKAGES = sysconfig.get_path("purelib")


class Tracing(TorchFunctionMode):
    """Unpacking keeps the batch's width, unless `stops_at_longest` makes it do as torch does."""

    def __init__(self, *, stops_at_longest: bool = False) -> None:
        super().__init__()
        self._stops_at_longest = stops_at_longest
        self._lines: dict[tuple[str, int], None] = {}
        # By the id of an object that is kept alive beside it.
        self._lengths_of_packed: dict[int, tuple[Tensor, Tensor]] = {}
        self._source_of_list: dict[int, tuple[Any, list[int], Tensor]] = {}
        self._zero_in_padding: dict[int, Tensor] = {}
        self._traced_vectors: dict[int, Tensor] = {}
        self._outer_frame: FrameType | None = None
        self.keeps_padding = False  # Whether it has kept any that torch would cut off.

    def start(self, inputs: Sequence[Tensor]) -> None:
        """The caller is the one that runs the model. No line beyond it is the model's."""
        frame = inspect.currentframe()
        self._outer_frame = None if frame is None else frame.f_back
        self._note_vectors(inputs)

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
        if self._source_of_list:
            args = [self._followed(value) for value in args]
        kwargs = {key: self._followed(value) for key, value in (kwargs or {}).items()}
        result = self._call(func, args, kwargs)
        self._note_vectors(result if isinstance(result, tuple) else [result])
        return result

    def _call(self, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("as_tensor", "tensor", "from_numpy") and args:
            if (source := self.source(args[0])) is not None:
                return source.to(kwargs.get("dtype") or source.dtype)
        elif name in _POOLS:
            if (pooled := _pool_whole_axes(name, *args, **kwargs)) is not None:
                return pooled
        elif name == "size" and self._stops_at_longest and id(args[0]) in self._lengths_of_packed:
            _, lengths = self._lengths_of_packed[id(args[0])]
            return lengths.max()  # pad_packed_sequence's default for total_length.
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
        while frame is not None and frame is not self._outer_frame:
            if not frame.f_code.co_filename.startswith(_OUR_FOLDERS):
                self._lines[frame.f_code.co_filename, frame.f_lineno] = None
                return
            frame = frame.f_back

    def _note_vectors(self, values: Sequence[Any]) -> None:
        self._traced_vectors |= {id(value): value for value in values if _is_vector(value)}

    def _followed(self, value: Any) -> Any:
        """`torch.LongTensor(lengths)` goes unseen, so its result is known by what it holds."""
        if not _is_vector(value) or id(value) in self._traced_vectors:
            return value
        for _, items, source in self._source_of_list.values():
            if value.numel() == len(items) and value.tolist() == items:
                return source.to(value.dtype)
        return value

    def source(self, data: Any) -> Tensor | None:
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
        rows = hidden.flatten(0, 1)
        self._zero_in_padding[id(rows)] = rows
        return rows, *states

    def _unpack(
        self,
        data: Tensor,
        batch_sizes: Tensor,
        batch_first: bool,
        padding_value: float,
        total_length: int | Tensor,
    ) -> tuple[Tensor, Tensor]:
        padded, lengths = self._as_padded(data, batch_sizes)
        if self._stops_at_longest:
            padded = padded[:total_length]
        else:  # That changes no step that counts, and fits any mask made for the whole batch.
            self.keeps_padding = True
        # A recurrence leaves zeros there, and a needless fill would hinder remove_padding.
        if padding_value != 0 or id(data) not in self._zero_in_padding:
            is_padding = torch.arange(padded.shape[0]).unsqueeze(1) >= lengths
            is_padding = is_padding.to(padded.device)[(..., *[None] * (padded.dim() - 2))]
            padded = padded.masked_fill(is_padding, padding_value)
        return (padded.transpose(0, 1) if batch_first else padded), lengths


def _is_vector(value: Any) -> bool:
    return type(value) is Tensor and value.dim() == 1


def _pool_whole_axes(
    name: str,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    *_: Any,
    **options: Any,
) -> Tensor | None:
    """A window as large as `x.size(2)` is a reduction. ONNX's windows have fixed sizes."""
    rank, reduce = _POOLS[name]
    window = list(kernel_size) if isinstance(kernel_size, tuple | list) else [kernel_size] * rank
    is_traced = any(isinstance(size, Tensor) for size in window)
    if not is_traced or np.any(padding) or options.get("return_indices"):
        return None
    axes = []
    for axis, size in zip(range(input.dim() - rank, input.dim()), window, strict=False):
        if int(size) == int(input.shape[axis]) and (isinstance(size, Tensor) or size != 1):
            axes.append(axis)
        elif int(size) != 1 or stride:
            return None
    return reduce(input, axes, keepdim=True) if axes else None
