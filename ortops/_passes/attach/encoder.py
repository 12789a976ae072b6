"""Finds the tensors of a user's encoder that a decoder needs.

Where it would have to guess, it lists the candidates.
"""

from __future__ import annotations

import re

import onnx_ir as ir

from ortops._graph.shapes import fits, listed, shape_of
from ortops._graph.walk import fed_inputs
from ortops._ops.common.bounds import Bounds

_LIKE_LENGTHS = re.compile(r"len(gth)?s?(?![a-z])")
_LIKE_IDS = re.compile(r"(?<![a-z])ids?(?![a-z])")


def quantizer_of(value: ir.Value) -> ir.Node | None:
    node = value.producer()
    return node if node is not None and node.op_type == "QuantizeLinear" else None


def _may_hold_scores(value: ir.Value) -> bool:
    return value.dtype is None or value.dtype.is_floating_point() or quantizer_of(value) is not None


def possible_emissions(graph: ir.Graph, tags: int | None = None) -> list[ir.Value]:
    return [
        x for x in graph.outputs if _may_hold_scores(x) and fits(shape_of(x), (None, None, tags))
    ]


def width_of(emission: ir.Value) -> int | None:
    """K, if the model states it."""
    shape = shape_of(emission) or ()
    if len(shape) == 3 and isinstance(shape[2], int):
        return shape[2]
    return None


def find_emission(graph: ir.Graph, tags: int) -> ir.Value:
    fitting = possible_emissions(graph, tags)
    if len(fitting) > 1:
        raise ValueError(f"several outputs could be the emission; name one: {listed(fitting)}")
    if not fitting:
        raise ValueError(
            f"no output is a float [B,T,{tags}] emission; name the tensor. "
            f"Outputs: {listed(graph.outputs)}"
        )
    return fitting[0]


def _name(value: ir.Value) -> str:
    return (value.name or "").lower()


def _is_like_mask(value: ir.Value) -> bool:
    is_flags = "mask" in _name(value) or value.dtype == ir.DataType.BOOL
    return is_flags and fits(shape_of(value), (None, None))


def is_like_padding_mask(value: ir.Value) -> bool:
    """In PyTorch, a padding mask is true where others are false."""
    return "pad" in _name(value).rpartition("/")[2]


def _is_like_lengths(value: ir.Value) -> bool:
    is_vector = fits(shape_of(value), (None,)) or fits(shape_of(value), (None, 1))
    return is_vector and bool(_LIKE_LENGTHS.search(_name(value)))


def find_bounds(graph: ir.Graph, *, knows_polarity: bool = False) -> Bounds[ir.Value]:
    """The input that says where sequences end, if there is one."""
    inputs = [value for value in fed_inputs(graph) if value.dtype is not None]
    candidates = [value for value in inputs if _is_like_mask(value) or _is_like_lengths(value)]
    if len(candidates) == 1:
        (only,) = candidates
        if not _is_like_mask(only):
            return Bounds(lengths=only)
        if knows_polarity or not is_like_padding_mask(only):
            return Bounds(mask=only)
    if not candidates:
        # The first input is the data. Any other could be a mask under a name that says nothing.
        others = [value for value in inputs[1:] if not _LIKE_IDS.search(_name(value))]
        candidates = [value for value in others if len(shape_of(value) or ()) in (1, 2)]
    if candidates:
        advice = ""
        if any(map(is_like_padding_mask, candidates)):
            advice = ". If the mask is true at the padding, add invert_mask=True (--invert-mask)"
        raise ValueError(
            "cannot tell which input marks the steps to keep; name the mask or the lengths, or "
            f"pass mask=False (--no-mask) to decode every step. Candidates: {listed(candidates)}"
            f"{advice}"
        )
    return Bounds()
