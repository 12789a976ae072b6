"""Takes a model through the padding pass, with the runs that it needs before and after."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common
import onnxruntime

from ortops._graph.shapes import listed, shape_of
from ortops._graph.walk import dependents, fed_inputs, named
from ortops._ops.spec import DOMAIN
from ortops._passes.check import infer_and_check
from ortops._passes.extend import Graph
from ortops._passes.fallback import embed_fallback
from ortops._passes.markers import with_polarity
from ortops._passes.padding.bound import Bound, bound_of, find_marker, padded_input, right_padded
from ortops._passes.padding.own_bound import find_own_bound
from ortops._passes.padding.packer import Outcome, Packer, plan_nodes
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.probes import Probes
from ortops._passes.prepare import prepare
from ortops._passes.report import Report
from ortops._runtime.hosting import open_session, quiet_options
from ortops._signature.inputs import Signature
from ortops._signature.metadata import store_signature
from ortops._signature.reading import signature_of
from ortops._verify.batch import made_up
from ortops._verify.compare import showing_scores
from ortops._verify.packed import Comparison, compare_with

_FUSED_DOMAIN = "com.microsoft"
_LARGEST_TRIED = 2**22  # Elements of a computed tensor, for each step of a sequence.
_TIMED_LENGTHS = np.geomspace(3, 54, 32).round().astype(int)  # As of English sentences.
_ROUNDS = 3
_ENOUGH_SECONDS = 3


class _OtherMaskError(ValueError):
    pass


@dataclasses.dataclass(frozen=True)
class Removal:
    report: Report
    left_padded: list[ir.Node]
    comparison: Comparison
    packed: onnxruntime.InferenceSession

    def speed_up(self) -> str:
        kept = right_padded(_TIMED_LENGTHS.clip(max=self.comparison.longest))
        feed = made_up(self.comparison.signature, kept).feed()
        original = self.comparison.original
        best = {original: np.inf, self.packed: np.inf}
        began = time.perf_counter()
        for _ in range(_ROUNDS):
            for session in best:
                start = time.perf_counter()
                session.run(None, feed)
                best[session] = min(best[session], time.perf_counter() - start)
            if time.perf_counter() - began > _ENOUGH_SECONDS:
                break
        return (
            f"{best[original] / best[self.packed]:.2f}x on one thread, "
            f"for {len(kept)} made-up sequences with {1 - kept.mean():.0%} padding"
        )


def remove_padding_in_place(
    model: ir.Model,
    *,
    mask: str | None = None,
    lengths: str | None = None,
    add_inputs: bool = False,
    as_if_alone: bool = False,
    invert_mask: bool | None = None,
    threads: int = 0,
) -> Removal:
    """`threads` are those of the sessions, where 0 is ONNX Runtime's choice."""
    had_fallback = any(function.domain == DOMAIN for function in model.functions.values())
    if any(node.domain == _FUSED_DOMAIN for node in model.graph):
        # ONNX Runtime's optimiser declares it only when it saves the model itself.
        model.opset_imports.setdefault(_FUSED_DOMAIN, 1)
    prepare(model)
    if model.functions:
        onnx_ir.passes.common.InlinePass()(model)
    model.graph.sort()

    g = Graph(model)
    signature = signature_of(model)
    marker = find_marker(g, model.graph, signature, mask, lengths, add_inputs)
    marker = with_polarity(marker, invert_mask)
    if g[marker.name].is_graph_input():
        signature = signature.replacing(marker)
    bound = bound_of(g, marker)
    try:
        removal = _rewrite(g, model, signature, bound, threads, as_if_alone or add_inputs)
    except _OtherMaskError:
        if add_inputs:
            raise
        removal = remove_padding_exactly(model, threads)
    removal.report.lines.insert(0, f"padding: by {marker.describe()}")
    if had_fallback:
        embed_fallback(model)
    return removal


def remove_padding_exactly(model: ir.Model, threads: int = 0) -> Removal:
    """Keeps the results even of inputs whose mask and lengths disagree.

    Raises ValueError if it cannot, and the model is then of no use.
    """
    g = Graph(model)
    signature = signature_of(model)
    bound = find_own_bound(g, model.graph)
    if bound is None:
        raise ValueError("it has no mask and no lengths, so every step of its input counts")
    padded_input(model.graph, signature)
    _require_small_tensors(model.graph)
    return _rewrite(g, model, signature, bound, threads, as_if_alone=False, is_exact=True)


def _rewrite(
    g: Graph,
    model: ir.Model,
    signature: Signature,
    bound: Bound,
    threads: int,
    as_if_alone: bool,
    is_exact: bool = False,
) -> Removal:
    report = Report()
    with showing_scores(model), _running():
        probes = Probes(
            model,
            bound,
            lambda kept: made_up(signature, kept).feed(),
            lambda probed: _open(probed, threads, optimise=False),
        )
        facts = plan_nodes(model.graph, probes)
        if not is_exact:
            _refuse_other_masks(model.graph, bound, facts)
        comparison = compare_with(_open(model, threads), model, signature, bound, facts)
        outcome = Packer(g, model, bound, facts, keeps_fillers=is_exact).rewrite()
        infer_and_check(model)
        packed = _open(model, threads)
        _require_same_results(comparison, packed, outcome, as_if_alone, report)
        if is_exact:
            marks = ir.convenience.extract(model.graph, fed_inputs(model.graph), bound.values)
            of_marks = _open(ir.Model(marks, ir_version=model.ir_version), threads=1)
            difference = comparison.from_original(packed, odd=True)
            if difference := difference or comparison.from_original_on_any_input(packed, of_marks):
                raise _unsafe(difference, outcome)
    store_signature(model, signature)

    report.add("packed", ", ".join(f"{count} {kind}" for kind, count in outcome.packed.items()))
    if outcome.left_padded:
        report.add("padded again for", named(outcome.left_padded))
    return Removal(report, outcome.left_padded, comparison, packed)


def _require_small_tensors(graph: ir.Graph) -> None:
    """The model is about to be run, and may be a stranger's."""
    computed = [value for node in graph for value in node.outputs]
    for value in (*graph.inputs, *computed):
        fixed_sizes = [size for size in shape_of(value) or () if isinstance(size, int)]
        if math.prod(fixed_sizes) > _LARGEST_TRIED:
            raise ValueError(f"{listed([value])} is too large to try the model on made-up inputs")


def _refuse_other_masks(graph: ir.Graph, bound: Bound, facts: Facts) -> None:
    """On made-up batches they hide just the padding. On real ones they may not."""
    reach = {value: dependents(graph, [value]) for value in fed_inputs(graph)}
    others = [value for value in reach if bound.value not in reach[value]]
    if sources := [value for value in others if not reach[value].isdisjoint(facts.masks)]:
        raise _OtherMaskError(
            f"the attention has a mask of its own, made from {listed(sources)}, which need not "
            f"agree with {bound.value.name!r}. Leave add_inputs out"
        )


@contextlib.contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("onnxruntime"):
            raise ValueError(
                "the model does not run on made-up inputs, so it cannot be rewritten safely: "
                f"{error}"
            ) from None
        raise


def _open(model: ir.Model, threads: int, *, optimise: bool = True) -> onnxruntime.InferenceSession:
    return open_session(model, quiet_options(threads=threads, optimise=optimise), None)


def _require_same_results(
    comparison: Comparison,
    packed: onnxruntime.InferenceSession,
    outcome: Outcome,
    as_if_alone: bool,
    report: Report,
) -> None:
    """Or, with `as_if_alone`, the results of each sequence alone."""
    if not outcome.saw_padding and comparison.from_original(packed, odd=False) is None:
        # On the right, padding never reaches a forward layer. Elsewhere it does.
        difference = comparison.from_original(packed, odd=True)
        if difference is None:
            return
        if comparison.from_original(packed, odd=True, empty_rows=False) is None:
            report.add("a row with no tokens", "no longer gives what its padding gave")
            return
        if not outcome.saw_leading_padding:
            raise _unsafe(difference, outcome)

    if difference := comparison.from_rows_alone(packed, odd=False):
        raise _unsafe(difference, outcome)
    suspects = named(outcome.saw_padding or outcome.saw_leading_padding or outcome.left_padded)
    if not as_if_alone:
        raise ValueError(
            f"the model lets padding into its results, at {suspects}, so they would change. "
            "With as_if_alone=True (--as-if-alone), remove_padding makes each row give what that "
            "sequence gives alone"
        )
    meaning = f"as if alone, where the original let padding in at {suspects}"
    if comparison.from_rows_alone(packed, odd=True) is not None:
        meaning += "; but only if its padding is all at the end"
    report.add("each row", meaning)


def _unsafe(difference: str, outcome: Outcome) -> ValueError:
    cause = "A layer may treat long inputs or padding in a way of its own"
    if outcome.left_padded:
        cause = f"These may read the padding: {named(outcome.left_padded)}"
    return ValueError(f"the padding cannot be removed safely: {difference}. {cause}")
