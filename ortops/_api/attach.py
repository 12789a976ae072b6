"""Attaches a decoder to a model."""

from __future__ import annotations

import warnings
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike

from ortops._graph.load import ModelLike, load
from ortops._graph.save import to_proto
from ortops._passes.attach.decoder import ALL_STEPS, Attachment
from ortops._passes.attach.options import AttachOptions, takes_attach_options
from ortops._runtime.missing_types import fill_types_or_assume


@takes_attach_options
def attach_crf(model: ModelLike, transition: ArrayLike | None, **options: Any) -> onnx.ModelProto:
    """Adds the outputs `path` [B,T] and `score` [B]. All new outputs have the batch first.

    `transition` is [K+2,K], from `ortops.transitions`. None uses only the constraints of `labels`.
    """
    chosen = AttachOptions(**options)
    loaded = load(model)
    choices = attach_in_place(loaded, transition, chosen)
    if choices["steps"] == ALL_STEPS and chosen.mask is None:
        advice = "name one, with add_inputs=True if the model lacks it, or pass mask=False"
        warnings.warn(f"{ALL_STEPS}; {advice}", stacklevel=2)
    return to_proto(loaded)


def attach_in_place(
    model: ir.Model, transition: ArrayLike | None, options: AttachOptions
) -> dict[str, str]:
    """Returns what was chosen, by topic."""
    attachment = Attachment(model, transition, options)
    fill_types_or_assume(model, [attachment.emission], "it holds floats")
    return attachment.finish()
