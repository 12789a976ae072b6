"""A session for a few runs, on a model that is in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._graph.save import fits_one_file
from ortops._runtime.hosting import quiet_options
from ortops._runtime.sessions import open_loaded

_FED_BYTES = 2**16


class TrialSession:
    """It makes no copy of the weights: those of a huge model are fed with each run."""

    def __init__(self, model: ir.Model) -> None:
        self._weights: dict[str, np.ndarray] = {}
        if not fits_one_file(model):
            model = model.clone()
            self._weights = _made_inputs(model.graph)
        options = quiet_options()
        options.add_session_config_entry("session.disable_prepacking", "1")
        self._session = open_loaded(model, options, None, "native")

    def get_inputs(self) -> list[Any]:
        return [each for each in self._session.get_inputs() if each.name not in self._weights]

    def get_outputs(self) -> list[Any]:
        return self._session.get_outputs()

    def run(self, names: Sequence[Any] | None, feed: Mapping[str, np.ndarray]) -> list[Any]:
        return self._session.run(names, {**feed, **self._weights})


def _made_inputs(graph: ir.Graph) -> dict[str, np.ndarray]:
    weights = {}
    for name, value in list(graph.initializers.items()):
        tensor = value.const_value
        if tensor is not None and tensor.nbytes >= _FED_BYTES and not value.is_graph_input():
            weights[name] = tensor.numpy()
            del graph.initializers[name]
            value.const_value = None
            value.dtype = tensor.dtype
            value.shape = ir.Shape(tensor.shape.numpy())
            graph.inputs.append(value)
    return weights
