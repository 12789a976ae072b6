"""The public functions on whole models.

Each takes a ModelProto, a path or bytes, and leaves it alone. The steps on an `ir.Model` serve the
command line too, which keeps large weights on disk.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike

from ortops import _quantize
from ortops._graph.load import ModelLike, load
from ortops._graph.save import to_proto, write
from ortops._ops.spec import DOMAIN
from ortops._passes import fallback, padding
from ortops._passes import lower as lowering
from ortops._passes.attach import attach
from ortops._passes.attach.options import AttachOptions, takes_attach_options
from ortops._passes.check import check_with_onnx, infer_and_check
from ortops._passes.constants import check_constant_weights
from ortops._passes.infer import without_weights
from ortops._passes.opset import settle_our_version
from ortops._passes.prepare import prepare
from ortops._passes.report import Report
from ortops._quantize.samples import Samples, tokenizer_beside
from ortops._runtime.missing_types import fill_types_if_possible, prepare_for_bodies
from ortops._verify.order import mixes_rows


def save(model: ModelLike, path: str | os.PathLike) -> None:
    """Writes a model atomically.

    One over 2 GB, or one read from a path with external data, gets a `.data` file. A data file
    of the model that is read is never overwritten.
    """
    loaded = load(model)
    settle_our_version(loaded)
    write(loaded, path)


def infer_shapes(model: ModelLike) -> onnx.ModelProto:
    """Adds `value_info`, which is how ONNX Runtime learns the shapes of these ops' outputs."""
    loaded = load(model)
    settle_our_version(loaded)
    infer_and_check(loaded)
    return to_proto(loaded)


def check(model: ModelLike) -> None:
    """Raises ValueError, naming the node, for what onnx's full check refuses or lets through."""
    loaded = load(model, to_rewrite=False)
    settle_our_version(loaded)
    as_given = without_weights(loaded)
    fallback.check_fallback(loaded)
    prepare(loaded)  # Before onnx, since it has the better messages.
    check_constant_weights(loaded)
    check_with_onnx(as_given)


def lower(model: ModelLike) -> onnx.ModelProto:
    """The same model in standard ONNX ops only."""
    loaded = load(model)
    lower_in_place(loaded)
    return to_proto(loaded)


def embed_fallback(model: ModelLike) -> onnx.ModelProto:
    """One model for every host: the kernels where the library is loaded, else standard ops."""
    loaded = load(model)
    embed_fallback_in_place(loaded)
    return to_proto(loaded)


def lower_in_place(model: ir.Model) -> None:
    prepare_for_bodies(model)
    lowering.lower(model)


def embed_fallback_in_place(model: ir.Model) -> None:
    prepare_for_bodies(model)
    fallback.embed_fallback(model)


@takes_attach_options()
def attach_crf(model: ModelLike, transition: ArrayLike | None, **options: Any) -> onnx.ModelProto:
    """Adds the outputs `path` [B,T] and `score` [B]. All new outputs have the batch first.

    `transition` is [K+2,K], from `ortops.transitions`. None uses only the constraints of `labels`.
    """
    chosen = AttachOptions(**options)
    loaded = load(model)
    attach_in_place(loaded, transition, chosen).log()
    return to_proto(loaded)


def attach_in_place(
    model: ir.Model, transition: ArrayLike | None, options: AttachOptions
) -> Report:
    attached = attach(model, transition, options, fill_types_if_possible)
    if attached.is_order_assumed and mixes_rows(model, attached.outputs["score"]):
        raise ValueError(
            "nothing names the emission's axes, and the model reads along the first. Pass "
            "time_major=True (--time-major) if it is [T,B,K], or time_major=False (--no-time-major)"
        )
    return attached.report


def remove_padding(
    model: ModelLike,
    *,
    mask: str | None = None,
    lengths: str | None = None,
    add_inputs: bool = False,
    as_if_alone: bool = False,
    invert_mask: bool | None = None,
) -> onnx.ModelProto:
    """The same model, with the same inputs and outputs, working on the real tokens only.

    Results at the kept steps stay the same for every batch, and per-token outputs hold 0 in the
    padding, unless the model fills it. What the graph does not prove safe stays padded, and if that
    leaves no gain, this raises ValueError. The logger `ortops` gets the report.

    `mask` or `lengths` names the tensor that marks the steps to keep; left out, it is the model's
    own. `add_inputs` adds one that the model lacks, and `invert_mask` is as for `attach_crf`.
    With `as_if_alone`, which `add_inputs` implies, each row gives what that sequence gives alone.
    """
    loaded = load(model)
    had_fallback = _has_fallback(loaded)
    padding.remove_padding(
        loaded,
        mask=mask,
        lengths=lengths,
        add_inputs=add_inputs,
        as_if_alone=as_if_alone,
        invert_mask=invert_mask,
    ).report.log()
    if had_fallback:
        embed_fallback_in_place(loaded)
    return to_proto(loaded)


def quantize(model: ModelLike, *, samples: Samples | None = None) -> onnx.ModelProto:
    """The same model in int8, and without its work on padding where `remove_padding` can do that.

    `samples` are feeds or, if the model holds or lies beside its tokenizer, texts. Left out, they
    are built in. Weights whose rounding spoils the results on them stay float, and if that does not
    help, this raises ValueError. The logger `ortops` gets the report, with the agreement.
    """
    loaded = load(model)
    had_fallback = _has_fallback(loaded)
    is_path = isinstance(model, str | os.PathLike)
    settings = tokenizer_beside(Path(model), loaded) if is_path else None  # type: ignore[arg-type]
    small, report = _quantize.quantize(loaded, samples, settings)
    report.log()
    if had_fallback:
        embed_fallback_in_place(small)
    return to_proto(small)


def _has_fallback(model: ir.Model) -> bool:
    return any(function.domain == DOMAIN for function in model.functions.values())
