"""Runs a model up to its decoder: the part that is exported."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ortops.torch._export import results
from ortops.torch._export.sample import Inputs, Sample
from ortops.torch._layers.decoder import Call, Slot
from ortops.torch._layers.find import CrfLayer, decoder_names
from ortops.torch._layers.patching import replaced

LOSS = "forward"
_Places = Sequence[tuple[nn.Module, str]]  # Modules, each with the name of a method.


@dataclasses.dataclass(frozen=True)
class _Visit:
    module: nn.Module
    method: str
    call: Call

    def is_like(self, other: _Visit) -> bool:
        return self.module is other.module and self.method == other.method


class _Reached(BaseException):
    """Leaves `forward` at the decoder, past any `except Exception` of the model's."""


@contextlib.contextmanager
def _watching(places: _Places, react: Callable[[_Visit], Any]) -> Iterator[None]:
    """Calls with scores go to `react` first, which may return a result instead.

    Inner calls do not.
    """
    depth = 0

    def watcher(module: nn.Module, name: str) -> Callable[..., Any]:
        method = getattr(module, name)
        parameters = [
            each.name
            for each in inspect.signature(method).parameters.values()
            if each.kind < each.VAR_POSITIONAL
        ]

        def watch(*args: Any, **kwargs: Any) -> Any:
            nonlocal depth
            arguments: dict[Slot, Any] = dict([*enumerate(args), *kwargs.items()])
            call = None if depth else Call.read(arguments, parameters)
            if call is None:
                return method(*args, **kwargs)
            if (result := react(_Visit(module, name, call))) is not None:
                return result
            # A layer's forward may well call its decoder, and that is the call to see.
            is_decoder = name != LOSS
            depth += is_decoder
            try:
                return method(*args, **kwargs)
            finally:
                depth -= is_decoder

        return watch

    with contextlib.ExitStack() as stack:
        for module, name in places:
            stack.enter_context(replaced(module, name, watcher(module, name)))
        yield


@contextlib.contextmanager
def _tracer_unwound() -> Iterator[None]:
    """torch.export keeps a stack of the modules being run, and an exception leaves them on it."""
    mode = get_proxy_mode()
    stack = {} if mode is None else mode.tracer.module_stack
    depth = len(stack)
    yield
    while len(stack) > depth:
        stack.popitem()


class UpToDecoder(nn.Module):
    """From the sample's inputs, in order, to the emission [B,T,K] and any mask [B,T]."""

    def __init__(self, model: nn.Module, sample: Sample, places: _Places) -> None:
        super().__init__()
        self.model = model
        self.sample = sample
        self.places = places
        self.entry: _Visit | None = None  # The call that gets the scores.
        self.result_names: tuple[str, str | None] = ("", None)  # Or those of the scores and mask.
        self.layer: CrfLayer | None = None  # None if there is none, and no transition is given.
        self.time_major = False

    @property
    def calls_decoder(self) -> bool:
        """A layer that has no other decoder, and is given no tags, decodes in its `forward`."""
        entry = self.entry
        if entry is None or entry.method != LOSS:
            return entry is not None
        return not decoder_names(entry.module) and not entry.call.has_other_tensors

    def run_whole(self, inputs: Inputs) -> tuple[list[_Visit], Any]:
        """The calls to the places, and the result, which is None if forward fails after those."""
        visits: list[_Visit] = []
        return visits, self._result(inputs, visits, visits.append)

    def result_with(self, inputs: Inputs, decoded: Any) -> Any:
        """What forward returns if that is what its decoder gives."""
        entry = self.entry
        assert entry is not None
        visits: list[_Visit] = []

        def swap(visit: _Visit) -> Any:
            visits.append(visit)
            return decoded if visit.is_like(entry) else None

        return self._result(inputs, visits, swap)

    def _result(self, inputs: Inputs, visits: list[_Visit], react: Callable[[_Visit], Any]) -> Any:
        with _watching(self.places, react):
            try:
                return self.sample.call(inputs)
            except Exception:
                if not visits:  # What comes after the layer is left out, and so are its faults.
                    raise
        return None

    def require_one_call(self, inputs: Inputs) -> None:
        """On inputs with several rows. Those that the model does not take show nothing."""
        visits: list[_Visit] = []
        with contextlib.suppress(Exception):
            visits, _ = self.run_whole(inputs)
        choose_entry(visits)

    def has_batch_axis(self) -> bool:
        return self.reach(self.sample.inputs).emission.dim() == 3

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        call = self.reach(dict(zip(self.sample.inputs, tensors, strict=True)))
        emission, mask = call.batch_first(self.time_major)
        return (emission,) if mask is None else (emission, mask)

    def reach(self, inputs: Inputs) -> Call:
        entry = self.entry
        if entry is None:
            outputs: Mapping[Any, Any] = results.by_name(self.sample.call(inputs))
            return Call(outputs, *self.result_names)

        def stop(visit: _Visit) -> Tensor | None:
            if visit.is_like(entry):
                raise _Reached(visit.call)
            takes_tags = visit.call.has_other_tensors
            if visit.method == LOSS and takes_tags:  # It has loops that no exporter should meet.
                return visit.call.emission.new_zeros(())
            return None

        with _watching(self.places, stop), _tracer_unwound():
            try:
                self.sample.call(inputs)
            except _Reached as reached:
                return reached.args[0]
        raise ValueError(f"forward did not reach {type(entry.module).__name__} on these inputs")


def choose_entry(visits: Sequence[_Visit]) -> _Visit | None:
    """The call to a decoder or, where forward computes only a loss, the call to that."""
    chosen = [visit for visit in visits if visit.method != LOSS] or visits
    modules = list(dict.fromkeys(visit.module for visit in chosen))
    if len(modules) > 1:
        raise several_layers(modules)
    if len(chosen) > 1:
        raise ValueError(
            f"forward calls {type(modules[0]).__name__}.{chosen[0].method} {len(chosen)} times, "
            "perhaps in a Python loop over the rows, which would be frozen. "
            "Call it once, on the whole batch with a mask"
        )
    return chosen[0] if chosen else None


def several_layers(modules: Sequence[nn.Module]) -> ValueError:
    names = ", ".join(type(module).__name__ for module in modules)
    return ValueError(f"the model has several CRF layers ({names}); pass one of them as layer=")
