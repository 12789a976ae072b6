"""Runs a model up to its decoder: the part that is exported."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ortops._labels.reading import read_labels
from ortops._passes.attach.options import AttachOptions
from ortops.torch._export import orientation, results
from ortops.torch._export.sample import Inputs, Sample
from ortops.torch._layers.decoder import Call, Slot
from ortops.torch._layers.find import CrfLayer, decoder_names, looks_like_crf, probe_layer
from ortops.torch._layers.patching import replaced

_LOSS = "forward"


@dataclasses.dataclass(frozen=True)
class _Visit:
    module: nn.Module
    method: str
    call: Call


class _Reached(BaseException):
    """Leaves `forward` at the decoder, past any `except Exception` of the model's."""


@contextlib.contextmanager
def _watching(
    places: Sequence[tuple[nn.Module, str]], react: Callable[[_Visit], Any]
) -> Iterator[None]:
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
            is_decoder = name != _LOSS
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
    """From the sample's inputs, in order, to the emission [B,T,K] and any mask [B,T].

    `layer` is None for a model with no CRF layer, when no transition is given either.
    """

    def __init__(
        self,
        model: nn.Module,
        sample: Sample,
        *,
        layer: nn.Module | None,
        transition: np.ndarray | None,
        options: AttachOptions,
    ) -> None:
        super().__init__()
        self.model = model
        self.sample = sample
        layers = (
            [layer]
            if layer is not None
            else [each for each in model.modules() if looks_like_crf(each)]
        )
        watched = layers
        if transition is not None and layer is None:  # Then any module's decoder may be the one.
            watched = [each for each in model.modules() if each in layers or decoder_names(each)]
        self._places = [(each, name) for each in watched for name in decoder_names(each)]
        self._places += [(each, _LOSS) for each in layers if each is not model]

        visits, result = self._run(sample.inputs)
        self._entry = _choose_entry(visits)
        self.layer = self._probe(layers, transition)
        if self.layer is not None:
            self._tags = self.layer.transition.shape[1]
        elif options.labels is not None:
            self._tags = len(read_labels(options.labels))
        else:
            raise ValueError(
                f"{type(model).__name__} has no CRF layer that is known. Pass transition=, or "
                "labels= to decode under their scheme's constraints alone"
            )
        if self._entry is None:
            self._read_result(results.by_name(result), options)
        elif options.time_major is None:
            self.time_major = self._layer_is_time_major()
        else:
            self.time_major = options.time_major

    def _layer_is_time_major(self) -> bool:
        if self.layer is not None and self.layer.decoder is not None:
            return self.layer.decoder.time_major
        return self._entry is not None and not getattr(self._entry.module, "batch_first", True)

    def _read_result(self, outputs: dict[str, Any], options: AttachOptions) -> None:
        """Where no layer is called, the sample's result shows which part is what."""
        self._emission_name = results.emission_name(outputs, self._tags, options.emission)
        scores = outputs[self._emission_name]
        self._bound_name = None
        if options.mask is None and options.lengths is None:
            self._bound_name = results.bound_name(outputs, scores)
        if options.time_major is not None:
            self.time_major = options.time_major
            return
        self.time_major = orientation.is_time_major(
            lambda inputs: self._reach(inputs).emission,
            self.sample.inputs,
            scores,
            self._layer_is_time_major(),
        )

    @property
    def reaches_layer(self) -> bool:
        """Then the model itself says which steps to keep."""
        return self._entry is not None

    @property
    def may_return_tags(self) -> bool:
        """It calls the decoder, or may have one that was not found."""
        if self.layer is None:
            return False
        return self.layer.decoder is None or self._seen_decoder() is not None

    def result(self, inputs: Inputs) -> Any:
        """Of the whole of `forward`, or None if that fails after the layer."""
        return self._run(inputs)[1]

    def _run(self, inputs: Inputs) -> tuple[list[_Visit], Any]:
        visits: list[_Visit] = []
        with _watching(self._places, visits.append):
            try:
                return visits, self.sample.call(inputs)
            except Exception:
                if not visits:  # What comes after the layer is left out, and so are its faults.
                    raise
        return visits, None

    def _seen_decoder(self) -> tuple[Callable[..., Any], Call] | None:
        """A layer that has no other decoder, and is given no tags, decodes in its `forward`."""
        entry = self._entry
        if entry is None:
            return None
        if entry.method == _LOSS and (decoder_names(entry.module) or entry.call.has_other_tensors):
            return None
        return getattr(entry.module, entry.method), entry.call

    def _probe(self, layers: list[nn.Module], transition: np.ndarray | None) -> CrfLayer | None:
        if self._entry is not None:
            return probe_layer(self._entry.module, self._seen_decoder(), transition)
        if len(layers) > 1:
            raise _several_layers(layers)
        if layers:
            return probe_layer(layers[0], None, transition)
        if transition is None:
            return None
        warnings.warn(
            f"the transition was not checked against a decoder, as {type(self.model).__name__} "
            "has no CRF layer that is known. If one of its modules decodes, pass that as layer=",
            stacklevel=4,
        )
        return CrfLayer(transition, None)

    def require_one_call(self, inputs: Inputs) -> None:
        """On inputs with several rows. Those that the model does not take show nothing."""
        visits: list[_Visit] = []
        with contextlib.suppress(Exception):
            visits, _ = self._run(inputs)
        _choose_entry(visits)

    def has_batch_axis(self) -> bool:
        return self._reach(self.sample.inputs).emission.dim() == 3

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        call = self._reach(dict(zip(self.sample.inputs, tensors, strict=True)))
        emission, mask = call.batch_first(self.time_major)
        return (emission,) if mask is None else (emission, mask)

    def _reach(self, inputs: Inputs) -> Call:
        entry = self._entry
        if entry is None:
            outputs: Mapping[Any, Any] = results.by_name(self.sample.call(inputs))
            return Call(outputs, self._emission_name, self._bound_name)

        def stop(visit: _Visit) -> Tensor | None:
            if visit.module is entry.module and visit.method == entry.method:
                raise _Reached(visit.call)
            takes_tags = visit.call.has_other_tensors
            if visit.method == _LOSS and takes_tags:  # It has loops that no exporter should meet.
                return visit.call.emission.new_zeros(())
            return None

        with _watching(self._places, stop), _tracer_unwound():
            try:
                self.sample.call(inputs)
            except _Reached as reached:
                return reached.args[0]
        raise ValueError(f"forward did not reach {type(entry.module).__name__} on these inputs")


def _choose_entry(visits: Sequence[_Visit]) -> _Visit | None:
    """The call to a decoder or, where forward computes only a loss, the call to that."""
    chosen = [visit for visit in visits if visit.method != _LOSS] or visits
    modules = list(dict.fromkeys(visit.module for visit in chosen))
    if len(modules) > 1:
        raise _several_layers(modules)
    if len(chosen) > 1:
        raise ValueError(
            f"forward calls {type(modules[0]).__name__}.{chosen[0].method} {len(chosen)} times, "
            "perhaps in a Python loop over the rows, which would be frozen. "
            "Call it once, on the whole batch with a mask"
        )
    return chosen[0] if chosen else None


def _several_layers(modules: Sequence[nn.Module]) -> ValueError:
    names = ", ".join(type(module).__name__ for module in modules)
    return ValueError(f"the model has several CRF layers ({names}); pass one of them as layer=")
