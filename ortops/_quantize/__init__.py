"""Quantises a model, and holds the result to the float model's on samples.

`_passes/int8` does the rewriting. The samples choose how each product's input is balanced, and
which weights stay float.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._passes.int8 import Rounded, make_plain, write_int8
from ortops._passes.int8.rounding import round_matrix, round_table
from ortops._passes.int8.weights import Weight, find_uses
from ortops._passes.padding import is_packed, remove_padding
from ortops._passes.padding.blocks import run_in_blocks, undo_blocks
from ortops._passes.report import Report
from ortops._quantize.agreement import Agreement, agreement
from ortops._quantize.samples import Samples, feeds_for
from ortops._quantize.trials import observe, results_of, with_switches
from ortops._signature.metadata import TextSettings, stored_text_settings
from ortops._signature.reading import Arrays
from ortops._verify.compare import precision_of

# Errors are 1 less the agreement. Above the first, weights that do much harm stay float.
_GOOD_ERROR = 0.002
_WORST_ERROR = 0.01
_GOOD_SAME_TAGS = 0.995
_FEWEST_SAME_TAGS = 0.9
_LEAST_GAIN = 1 / 4  # Of the error, for which float products are worth their time.
_MUCH_HARM = 4  # Times a weight's share of all the error, against its share of the size.
_MOST_IN_FLOAT = 1 / 2  # Of the products' weights.
_MOST_TRIALS = 100
_MOST_NAMED = 5


def quantize(
    model: ir.Model,
    samples: Samples | None = None,
    settings: TextSettings | None = None,
    announce: Callable[[str], object] = lambda stage: None,
) -> tuple[ir.Model, Report]:
    """`model` is of no use afterwards. `announce` is told of each long stage as it begins."""
    report = Report()
    if precision_of(model).is_coarse:
        raise ValueError("the model is quantised or in 16 bits already; give the float32 one")
    model = _without_padding(model, report)
    undo_blocks(model)
    make_plain(model)
    weights = find_uses(model.graph).weights
    if not weights:
        raise ValueError("the model has no MatMul or Gemm with a stored float32 matrix")

    announce("running it in float")
    feeds, kind = feeds_for(model, samples, settings)
    try:
        expected, moments = observe(model, feeds)
    except ValueError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        advice = "Give samples= (--inputs) that it takes"
        if settings:
            advice = f"Is the tokenizer its own? {advice}"
        raise ValueError(f"the float model fails on {kind}. {advice}. {error}") from None

    announce("quantising, and comparing")
    rounded = {}
    for weight in weights:
        array = weight.read()
        if np.isfinite(array).all():
            rounded[weight] = (
                round_table(array) if weight.is_table else round_matrix(array, moments[weight])
            )
    result, found = _tried(model, rounded, feeds)
    agreed = agreement(found, expected)
    if not _is_good(agreed):
        announce(f"looking for the weights that do harm, at an agreement of {agreed}")
        errors = [agreement([a], [b]).error for a, b in zip(found, expected, strict=True)]
        harmless = _harmless(model, rounded, feeds, expected, int(np.argmax(errors)))
        fewer = {weight: rounded[weight] for weight in rounded if weight in harmless}
        other, found = _tried(model, fewer, feeds)
        better = agreement(found, expected)
        if _is_poor(agreed) or better.error < (1 - _LEAST_GAIN) * agreed.error:
            result, rounded, agreed = other, fewer, better

    in_float = [weight for weight in weights if weight not in rounded]
    if _is_poor(agreed) or all(weight.is_table for weight in rounded):
        raise ValueError(
            f"int8 does not keep this model's results: on {kind}, with {len(in_float)} of "
            f"{len(weights)} weights left in float, the agreement is {agreed}"
        )
    _describe(result, in_float, report)
    if stored_text_settings(result) is None:  # The Tagger makes its own blocks.
        run_in_blocks(result)
    report.add("agreement with float", f"{agreed}, on {kind}")
    return result, report


def _without_padding(model: ir.Model, report: Report) -> ir.Model:
    """Padded attention rounds differently at each length, and int8 would magnify that."""
    if is_packed(model):
        return model
    packed = model.clone()
    try:
        report.extend(remove_padding(packed, in_blocks=False).report)
    except ValueError as error:
        report.add("still works on padding", str(error))
        return model
    return packed


def _tried(model: ir.Model, rounded: Rounded, feeds: Sequence[Arrays]) -> tuple[ir.Model, list]:
    result = model.clone()
    write_int8(result, rounded)
    return result, results_of(result, feeds)


def _is_good(agreed: Agreement) -> bool:
    has_same_tags = agreed.same_tags is not None and agreed.same_tags >= _GOOD_SAME_TAGS
    return (has_same_tags or agreed.error <= _GOOD_ERROR) and not _is_poor(agreed)


def _is_poor(agreed: Agreement) -> bool:
    has_other_tags = agreed.same_tags is not None and agreed.same_tags < _FEWEST_SAME_TAGS
    return has_other_tags or agreed.error > _WORST_ERROR


def _product_size(weights: Sequence[Weight]) -> int:
    return sum(weight.size for weight in weights if not weight.is_table)


def _harmless(
    model: ir.Model, rounded: Rounded, feeds: Sequence[Arrays], expected: list[Arrays], worst: int
) -> set[Weight]:
    """Rounds one weight at a time on the worst feed, and then spares the most harmful ones."""
    switched = with_switches(model, rounded)
    weights = list(rounded)
    step = -(-len(weights) // _MOST_TRIALS)
    groups = [weights[at : at + step] for at in range(0, len(weights), step)]
    harms = np.array(
        [agreement([switched(feeds[worst], set(x))], [expected[worst]]).error for x in groups]
    )
    sizes = np.array([sum(weight.size for weight in group) for group in groups])
    excess = harms / max(harms.sum(), np.finfo(float).tiny) / (sizes / sizes.sum())

    chosen = set(weights)
    for number in np.argsort(-excess, kind="stable"):
        agreed = agreement([switched(feed, chosen) for feed in feeds], expected)
        is_worth_it = not _is_good(agreed) and excess[number] > _MUCH_HARM
        fewer = chosen - set(groups[number])
        is_too_few = _product_size(list(fewer)) < (1 - _MOST_IN_FLOAT) * _product_size(weights)
        if is_too_few or not (is_worth_it or _is_poor(agreed)):
            break
        chosen = fewer
    return chosen


def _describe(model: ir.Model, in_float: list[Weight], report: Report) -> None:
    counts = collections.Counter(node.op_type for node in model.graph)
    report.add(
        "in int8",
        f"matrix products, with those of one input joined: {counts['MatMulInteger']}; "
        f"fused between them, activations: {counts['ActivateRows']}, "
        f"norms: {counts['NormalizeRows']}",
    )
    if in_float:
        names = ", ".join(weight.name for weight in in_float[:_MOST_NAMED])
        more = len(in_float) - _MOST_NAMED
        report.add("left in float, for accuracy", names + (f" and {more} more" if more > 0 else ""))
