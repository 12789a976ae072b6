"""The arguments of `forward`, as named tensors, and as a call again."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from ortops.torch._library import to_numpy

Inputs = dict[str, Tensor]
# Makes one argument from the inputs.
_Maker = Callable[[Inputs], Any]


def as_arrays(inputs: Inputs) -> dict[str, np.ndarray]:
    return {name: to_numpy(tensor) for name, tensor in inputs.items()}


class Unread(list[Any]):
    """Stands for a list that cannot be an input, such as the words. It may only be ignored."""

    def __init__(self, name: str, items: Sequence[Any]) -> None:
        super().__init__(items)
        self._name = name

    def __bool__(self) -> bool:
        return True

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"{self._name} is a list that forward reads, so it would be frozen into the graph; "
            "give forward a tensor there"
        )

    __iter__ = __reversed__ = __len__ = __getitem__ = __contains__ = __add__ = _refuse
    copy = count = index = pop = _refuse


class Sample:
    """Tensors and lists of integers become inputs. Any other argument stays as it is."""

    def __init__(self, model: nn.Module, given: Sequence[Any] | Mapping[str, Any] | Tensor) -> None:
        if isinstance(given, Tensor):
            given = (given,)
        if not isinstance(given, Mapping | tuple | list):
            raise TypeError(
                f"sample is a {type(given).__name__}, but must be a tuple of forward's arguments, "
                "or a dict of them by name"
            )
        positional = () if isinstance(given, Mapping) else given
        named = dict(given) if isinstance(given, Mapping) else {}
        signature = inspect.signature(model.forward)
        try:
            signature.bind(*positional, **named)
        except TypeError as error:
            raise TypeError(
                f"sample does not fit {type(model).__name__}.forward: {error}"
            ) from None

        self._model = model
        self.inputs: Inputs = {}
        self.lists: list[str] = []  # The inputs that forward gets as lists.
        names = [
            name for name, each in signature.parameters.items() if each.kind < each.VAR_POSITIONAL
        ]
        names += [f"input_{at}" for at in range(len(names), len(positional))]
        self._positional = [self._take(names[at], value) for at, value in enumerate(positional)]
        self._named = {name: self._take(name, value) for name, value in named.items()}
        if not self.inputs:
            raise ValueError("sample holds no tensor")

    def call(self, inputs: Inputs) -> Any:
        """Runs the model on other inputs of the same names."""
        # Copies, since forward may write to them. A trace must see the inputs themselves.
        if not torch.jit.is_tracing():
            inputs = {name: tensor.clone() for name, tensor in inputs.items()}
        positional = [make(inputs) for make in self._positional]
        return self._model(
            *positional, **{name: make(inputs) for name, make in self._named.items()}
        )

    def _take(self, name: str, value: Any) -> _Maker:
        if isinstance(value, Mapping):
            makers = {key: self._take(str(key), item) for key, item in value.items()}
            return lambda inputs: {key: make(inputs) for key, make in makers.items()}
        is_sequence = isinstance(value, list | tuple) and len(value) > 0
        if is_sequence and all(type(item) is int for item in value):
            name = self._add(name, torch.tensor(value))
            self.lists.append(name)
            return lambda inputs: inputs[name].tolist()
        if is_sequence and any(isinstance(item, Tensor) for item in value):
            items = [self._take(f"{name}_{at}", item) for at, item in enumerate(value)]
            kind = list if isinstance(value, list) else tuple
            return lambda inputs: kind(make(inputs) for make in items)
        if is_sequence:
            return lambda inputs: Unread(name, value)
        if isinstance(value, np.ndarray):
            raise TypeError(
                f"{name} is a {type(value).__name__}, which would be frozen into the graph; "
                "give forward a tensor there"
            )
        if not isinstance(value, Tensor):
            return lambda inputs: value
        # NumPy, and so a session, has no bfloat16. The model itself computes in float.
        is_half = value.dtype in (torch.float16, torch.bfloat16)
        name = self._add(
            name, value.detach().float() if value.dtype == torch.bfloat16 else value.detach()
        )
        return lambda inputs: inputs[name].float() if is_half else inputs[name]

    def _add(self, name: str, tensor: Tensor) -> str:
        while name in self.inputs:
            name += "_"
        self.inputs[name] = tensor
        return name
