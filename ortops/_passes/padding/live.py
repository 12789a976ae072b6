"""Writes the nodes that choose, for each batch, the steps that get a row."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, flat
from ortops._ops.packed.masked_attention import DROPPING_GAP
from ortops._ops.spec import INT64
from ortops._passes.padding.grid import REAL, Grid
from ortops._passes.padding.needs import Needs
from ortops._passes.padding.sizes import B, T


def union(g: Grid, flags: Iterable[ir.Value]) -> ir.Value:
    return functools.reduce(functools.partial(g.op, "Or"), dict.fromkeys(flags))


def wanted_steps(g: Grid, kept: ir.Value, needs: Needs) -> ir.Value:
    """[B,T]: those that an output, a reader or a recurrence asks for."""
    prefixes = [plan.prefix for plan in needs.packed.values() if plan.prefix]
    return union(g, [kept, *needs.marks, *prefixes])


def first_unwanted(g: Grid, wanted: ir.Value) -> ir.Value:
    """[B,T], true at one step at most. It stands for all those that lie beyond every length."""
    unwanted = flat(g, g.op("Not", wanted))
    count = g.op("CumSum", cast(g, unwanted, INT64), 0)
    return g.reshaped(g.op("And", unwanted, g.op("Equal", count, 1)), (B, T))


def live_steps(g: Grid, wanted: ir.Value, needs: Needs) -> ir.Value:
    """Those, and all that their results depend on.

    A sequence in which a step reads one that is not wanted keeps all its steps, which is the
    original computation.
    """
    live = _widened(g, wanted, needs.reach) if needs.reach else wanted
    plans = needs.packed.values()
    failures = [_reads_others(g, plan.terms, wanted, live) for plan in plans if plan.terms]
    if any(plan.is_causal for plan in plans):
        gaps_before = g.op("CumSum", cast(g, g.op("Not", wanted), INT64), 1)
        failures.append(g.any(g.op("Mul", gaps_before, cast(g, wanted, INT64)), 1))
    if not failures:
        return live
    return g.op("Or", live, g.reshaped(union(g, failures), (B, 1)))


def _widened(g: Grid, flags: ir.Value, reach: int) -> ir.Value:
    totals = g.op("CumSum", g.op("Pad", cast(g, flags, INT64), np.array([0, 1, 0, 0])), 1)
    begins = g.op("Max", g.op("Sub", g.count(T), reach), 0)
    ends = g.op("Min", g.op("Add", g.count(T), reach + 1), g.size(T))
    return g.op("Greater", *(g.op("Gather", totals, at, axis=1) for at in (ends, begins)))


def _reads_others(g: Grid, terms: ir.Value, keys: ir.Value, queries: ir.Value) -> ir.Value:
    """[B]: whether the kernel would not drop some other key, for one of those queries."""

    def best_among(flags: ir.Value) -> ir.Value:
        only = g.reshaped(g.op("Where", flags, 0.0, -math.inf), (B, 1, 1, T))
        # With no keys, leave no query: ONNX Runtime 1.18 has no maximum of nothing.
        only = g.op("Slice", only, [0], g.size(T), [2])
        return g.highest(g.op("Add", terms, only), 3)

    floor = g.op("Max", g.op("Sub", best_among(keys), DROPPING_GAP), np.finfo(REAL.numpy()).min)
    is_dropped = g.op("Less", best_among(g.op("Not", keys)), floor)
    return g.any(g.op("And", g.op("Not", is_dropped), g.reshaped(queries, (B, 1, T, 1))), 1, 2, 3)
