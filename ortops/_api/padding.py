"""Removes a model's work on padding, and checks the result against the original."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Sequence

import onnx
import onnx_ir as ir
import onnx_ir.passes.common
import onnxruntime

from ortops._graph.load import ModelLike, load
from ortops._graph.save import to_proto
from ortops._graph.walk import dependents, describe, fed_inputs
from ortops._ops.spec import DOMAIN
from ortops._passes.check import infer_and_check
from ortops._passes.extend import Graph
from ortops._passes.fallback import embed_fallback
from ortops._passes.padding.batches import Batches, Bound
from ortops._passes.padding.bound import find_bound
from ortops._passes.padding.compare import Comparison
from ortops._passes.padding.packer import Outcome, Packer, plan_nodes
from ortops._passes.padding.plan import Facts
from ortops._passes.padding.probes import Probes
from ortops._passes.prepare import prepare
from ortops._runtime.hosting import open_session, quiet_options

_FUSED_DOMAIN = "com.microsoft"
_MOST_NODES_NAMED = 5


@dataclasses.dataclass(frozen=True)
class Removal:
    outcome: Outcome
    batches: Batches
    longest: int  # The most steps that the model was seen to take.
    original: onnxruntime.InferenceSession
    packed: onnxruntime.InferenceSession


def remove_padding(
    model: ModelLike,
    *,
    mask: str | None = None,
    lengths: str | None = None,
    add_inputs: bool = False,
) -> onnx.ModelProto:
    """The same model, with the same inputs and outputs, working on the real tokens only.

    Per-token outputs hold 0 in the padding. `mask` or `lengths` names the tensor that marks the
    steps to keep; left out, it is the input named like either. `add_inputs` adds one that the model
    lacks. The result has been compared with the original; if they differ, this raises ValueError.
    """
    loaded = load(model)
    remove_padding_in_place(loaded, mask, lengths, add_inputs)
    return to_proto(loaded)


def remove_padding_in_place(
    model: ir.Model, mask: str | None, lengths: str | None, add_inputs: bool, *, threads: int = 0
) -> Removal:
    """`threads` are those of the sessions, where 0 is ONNX Runtime's choice."""
    had_fallback = any(function.domain == DOMAIN for function in model.functions.values())
    _import_fused_ops(model)
    prepare(model)
    _inline_all(model)
    model.graph.sort()
    g = Graph(model)
    batches = Batches(model.graph, find_bound(g, model.graph, mask, lengths, add_inputs))
    facts, original, comparison = study(model, batches, threads)
    _warn_of_other_masks(model.graph, batches.bound, facts.masks)
    outcome = Packer(g, model, batches.bound, facts).rewrite()
    infer_and_check(model)
    packed = open_quietly(model, threads)
    _require_same_results(comparison, packed, outcome)
    if had_fallback:
        embed_fallback(model)
    return Removal(outcome, batches, comparison.longest, original, packed)


def _warn_of_other_masks(graph: ir.Graph, bound: Bound, masks: Sequence[ir.Value]) -> None:
    """On made-up batches they hide just the padding. On real ones they may not."""
    reach = {value: dependents(graph, [value]) for value in fed_inputs(graph)}
    others = [value for value in reach if bound.value not in reach[value]]
    sources = [repr(value.name) for value in others if not reach[value].isdisjoint(masks)]
    if sources:
        warnings.warn(
            f"the attention has a mask of its own, made from {' and '.join(sources)}. It is taken "
            f"to hide just the steps that {bound.value.name!r} marks as padding",
            stacklevel=4,
        )


def study(
    model: ir.Model, batches: Batches, threads: int
) -> tuple[Facts, onnxruntime.InferenceSession, Comparison]:
    """Runs the original, to plan its nodes and to have results to compare with."""
    with running():
        facts = plan_nodes(
            model.graph,
            Probes(model, batches, lambda probed: open_quietly(probed, threads, optimise=False)),
        )
        original = open_quietly(model, threads)
        return facts, original, Comparison(model, facts, batches, original)


@contextlib.contextmanager
def running() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("onnxruntime"):
            raise ValueError(
                "the model does not run on made-up inputs, so it cannot be rewritten safely: "
                f"{error}"
            ) from None
        raise


def _import_fused_ops(model: ir.Model) -> None:
    """ONNX Runtime's optimiser declares their domain only when it saves the model itself."""
    if any(node.domain == _FUSED_DOMAIN for node in model.graph):
        model.opset_imports.setdefault(_FUSED_DOMAIN, 1)


def _inline_all(model: ir.Model) -> None:
    if model.functions:
        onnx_ir.passes.common.InlinePass()(model)


def open_quietly(
    model: ir.Model, threads: int, *, optimise: bool = True
) -> onnxruntime.InferenceSession:
    return open_session(model, quiet_options(threads=threads, optimise=optimise), None)


def named(nodes: Sequence[ir.Node]) -> str:
    names = [f"{node.op_type} ({describe(node)})" for node in nodes[:_MOST_NODES_NAMED]]
    more = len(nodes) - len(names)
    return ", ".join(names) + (f" and {more} more" if more else "")


def _require_same_results(
    comparison: Comparison, packed: onnxruntime.InferenceSession, outcome: Outcome
) -> None:
    """Or, where the original lets padding in, the results of each sequence alone."""
    if not outcome.saw_padding:
        difference = comparison.from_original(packed, odd=False)
        if difference is None:
            # On the right, padding never reaches a forward layer. Elsewhere it does.
            difference = comparison.from_original(packed, odd=True)
            if difference is None:
                return
            if comparison.from_original(packed, odd=True, empty_rows=False) is None:
                warnings.warn(
                    "for a row with no tokens, the original's result comes from the padding, so "
                    "it is not kept",
                    stacklevel=4,
                )
                return
            if not outcome.saw_leading_padding:
                raise unsafe(difference, outcome)

    if difference := comparison.from_rows_alone(packed, odd=False):
        raise unsafe(difference, outcome)
    suspects = outcome.saw_padding or outcome.saw_leading_padding or outcome.left_padded
    message = (
        f"the original lets padding into its results, at {named(suspects)}. "
        "Each row now gives what that sequence gives alone"
    )
    if comparison.from_rows_alone(packed, odd=True) is not None:
        message += ", provided that its padding is all at the end"
    warnings.warn(message, stacklevel=4)


def unsafe(difference: str, outcome: Outcome) -> ValueError:
    cause = "A layer may treat long inputs or padding in a way of its own"
    if outcome.left_padded:
        cause = f"These may read the padding: {named(outcome.left_padded)}"
    return ValueError(f"the padding cannot be removed safely: {difference}. {cause}")
