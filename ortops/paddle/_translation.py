"""The table of translators, and what each of them takes."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import TypeVar

from ortops.paddle._program import AttributeValue, Operation
from ortops.paddle._step import Step
from ortops.paddle._variable import Variable

Attributes = Mapping[str, AttributeValue | None]
Slot = Variable | list[Variable]
Translate = Callable[[Step], Slot | tuple[Slot, ...]]
_Function = TypeVar("_Function", bound=Translate)


@dataclasses.dataclass(frozen=True)
class Translator:
    function: Translate
    inputs: Sequence[str]
    outputs: Sequence[str]
    # The attribute values that it handles, where that is not all.
    accepts: Mapping[str, Container[object]]
    # Whether the attributes show that the op was saved in training mode, and acts on that.
    is_training: Callable[[Attributes], bool] | None

    def run(self, step: Step) -> dict[str, list[Variable]]:
        """The variables for each output slot."""
        made = self.function(step)
        slots = made if isinstance(made, tuple) else (made,)
        lists = [slot if isinstance(slot, list) else [slot] for slot in slots]
        return dict(zip(self.outputs, lists, strict=True))


TRANSLATORS: dict[str, Translator] = {}
# With these, Paddle's optimiser folds the neighbours of an op into it, for some of its kernels.
_FUSED = re.compile("fused_.*|fuse_(activation|b?relu|with_relu|relu_before_depthwise_conv)")
_LOOP_ADVICE = " (nn.LSTM, nn.GRU and paddle.text.ViterbiDecoder are saved without a loop)"


def translates(
    *op_types: str,
    inputs: str = "X",
    outputs: str = "Out",
    is_training: Callable[[Attributes], bool] | None = None,
    **accepts: Container[object],
) -> Callable[[_Function], _Function]:
    """Registers a function that returns `outputs` in order, as a tuple if there are several.

    Any other input, or any other output in use, is refused.
    """

    def register(function: _Function) -> _Function:
        for op_type in op_types:
            TRANSLATORS[op_type] = Translator(
                function, inputs.split(), outputs.split(), accepts, is_training
            )
        return function

    return register


def obstacles(operation: Operation, in_use: set[str]) -> Iterator[str]:
    """What can be seen to be unsupported without translating anything."""
    translator = TRANSLATORS.get(operation.type)
    if translator is None:
        yield f"op {operation.type}{_LOOP_ADVICE if operation.type.endswith('while') else ''}"
        return
    for slot in operation.inputs:
        if slot not in translator.inputs:
            yield f"{operation.type} with input {slot}"
    for name in operation.tensor_attributes:
        if name in translator.accepts:
            yield f"{operation.type} with {name} as a tensor"
    for slot, names in operation.outputs.items():
        if slot not in translator.outputs and in_use.intersection(names):
            yield f"{operation.type} with its output {slot} in use"
    if translator.is_training and translator.is_training(operation.attributes):
        yield f"{operation.type} with is_test=False (call eval() on the model before saving it)"
    for name, accepted in translator.accepts.items():
        value = operation.attributes.get(name)
        if value is not None and not _is_among(value, accepted):
            yield f"{operation.type} with {name}={value!r}"
    for name, value in operation.attributes.items():
        if value and _FUSED.fullmatch(name):
            yield f"{operation.type} with {name}={value!r}"


def _is_among(value: AttributeValue, accepted: Container[object]) -> bool:
    # A range would compare a string with each of its numbers.
    comparable = int if isinstance(accepted, range) else int | str
    return isinstance(value, comparable) and value in accepted
