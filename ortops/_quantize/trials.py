"""Runs a model on the samples: in float, in int8, and with a switch for each weight."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.idioms import cast, reduce
from ortops._passes.extend import Graph
from ortops._passes.int8 import SWITCHES, Rounded, write_switches
from ortops._passes.int8.rounding import Moments
from ortops._passes.int8.weights import Weight, find_uses
from ortops._quantize.agreement import show_only_compared
from ortops._runtime.trial import TrialSession
from ortops._signature.reading import Arrays
from ortops._verify.trials import run

# The results for a feed, if just these weights are rounded.
Switched = Callable[[Arrays, Collection[Weight]], Arrays]


def _open(model: ir.Model) -> TrialSession:
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    return TrialSession(model)


def results_of(model: ir.Model, feeds: Sequence[Arrays]) -> list[Arrays]:
    model = model.clone()
    show_only_compared(model)
    session = _open(model)
    return [run(session, feed) for feed in feeds]


def observe(model: ir.Model, feeds: Sequence[Arrays]) -> tuple[list[Arrays], dict[Weight, Moments]]:
    """The float results, and what each product's input was like."""
    model = model.clone()
    products = find_uses(model.graph).products
    show_only_compared(model)
    g = Graph(model)
    watched = []
    for product in products:
        rows = g.op("Reshape", product.source, [-1, product.weight.parts[0].rows])
        # The row of zeros keeps the sums from being those of an empty tensor.
        rows = cast(g, g.op("Pad", rows, [1, 0, 0, 0]), ir.DataType.DOUBLE)
        sums = [g.op("Shape", rows), reduce(g, "Sum", rows, 0), reduce(g, "SumSquare", rows, 0)]
        model.graph.outputs.extend(sums)
        watched.append((product.weight, [value.name or "" for value in sums]))

    session = _open(model)
    results: list[Arrays] = []
    moments: dict[Weight, Moments] = {}
    for feed in feeds:
        outputs = run(session, feed)
        for weight, names in watched:
            shape, total, squares = map(outputs.pop, names)
            seen = Moments(int(shape[0]) - 1, total, squares)
            moments[weight] = moments[weight] + seen if weight in moments else seen
        results.append(outputs)
    return results, moments


def with_switches(model: ir.Model, rounded: Rounded) -> Switched:
    model = model.clone()
    write_switches(model, rounded)
    show_only_compared(model)
    session = _open(model)

    def switched(feed: Arrays, chosen: Collection[Weight]) -> Arrays:
        return run(session, {**feed, SWITCHES: np.array([each in chosen for each in rounded])})

    return switched
