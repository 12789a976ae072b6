"""Finds or adds the mask or the lengths that a user names, and reads a mask as flags."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast, guarded
from ortops._graph.shapes import declared_dims, listed
from ortops._graph.walk import fed_inputs
from ortops._graph.writer import Writer
from ortops._ops.building import as_flags
from ortops._passes.extend import Graph
from ortops._signature.inputs import BATCH, FLAGS, STEPS, Input, Polarity, Role, Signature
from ortops._signature.reading import as_marker


def named_marker(
    g: Graph, graph: ir.Graph, signature: Signature, name: str, role: Role, like: Input, add: bool
) -> Input:
    """Where the signature does not have it in that role, its axes are those of `like`."""
    known = signature.get(name)
    if known is not None and known.role in (FLAGS if role is Role.MASK else (role,)):
        return known
    try:
        value = g[name]
    except KeyError:
        if not add:
            raise ValueError(
                f"{role.value} is {name!r}, but the model has no such tensor; add_inputs=True "
                f"(--add-inputs) adds it. Inputs: {listed(fed_inputs(graph))}"
            ) from None
        dims = declared_dims(like.shape[:2])
        if role is Role.LENGTHS:
            value = g.input(name, np.int64, [dims[like.axes.index(BATCH)]])
        else:
            value = g.input(name, bool, dims)
    return as_marker(graph, value, role, like)


def with_polarity(marker: Input, invert: bool | None) -> Input:
    if marker.role not in FLAGS:
        if invert:
            raise ValueError("invert_mask needs a mask; name one with mask= (--mask)")
        return marker
    if invert is False:
        return marker.but(polarity=Polarity.KEEPS)
    if invert and marker.polarity is not Polarity.ADDS:
        return marker.but(polarity=Polarity.PADS)
    if marker.polarity is None:
        raise ValueError(
            f"cannot tell which steps the mask {marker.name!r} keeps. If it is 0 at those, as "
            "PyTorch's padding masks and additive masks are, pass invert_mask=True "
            "(--invert-mask). If it is 0 at the padding, pass invert_mask=False (--no-invert-mask)"
        )
    return marker


def kept_flags(g: Writer, marker: Input) -> ir.Value:
    """True at the steps [B,T] that a mask keeps, or ids from which the model makes its own."""
    value = g[marker.name]
    axes = marker.axes
    if len(axes) > 2:
        others = [at for at, axis in enumerate(axes) if axis not in (BATCH, STEPS)]
        if len(axes) - len(others) != 2 or any(marker.shape[at] != 1 for at in others):
            raise ValueError(
                f"the mask {listed([value])} is not one flag for each step; name a [B,T] tensor "
                "with mask= (--mask), and add_inputs=True (--add-inputs) if the model has none"
            )
        value = g.op("Squeeze", value, others)
        axes = tuple(axis for axis in axes if axis in (BATCH, STEPS))
    if axes[:1] == (STEPS,) or axes[1:] == (BATCH,):
        value = g.op("Transpose", value, perm=[1, 0])

    if marker.role is Role.IDS:
        is_padding = g.op("Equal", cast(g, value, ir.DataType.INT64), marker.pad_id)
    elif marker.polarity in (Polarity.PADS, Polarity.ADDS):
        is_padding = cast(g, value, ir.DataType.BOOL)
    else:
        return as_flags(g, value, "mask")
    if marker.polarity is Polarity.ADDS:
        is_positive = g.op("Greater", cast(g, value, ir.DataType.FLOAT), 0.0)
        message = "ortops: the model adds its mask to its scores, so it must be 0 or negative"
        is_padding = guarded(g, is_padding, is_positive, message)
    flags = g.op("Not", is_padding)
    flags.dtype = ir.DataType.BOOL
    return flags
