"""Finds the tensors of a user's encoder that a decoder needs. Where it would have to guess, it lists the candidates."""

from __future__ import annotations

import re
from collections.abc import Iterable

import onnx_ir as ir

from ortops._ops.operand import Operand, Shape, show
from ortops._ops.spec import type_name


def shape_of(value: ir.Value) -> Shape | None:
    return Operand.of_value("", value).shape


def listed(values: Iterable[ir.Value]) -> str:
    def entry(value: ir.Value) -> str:
        shape = shape_of(value)
        return (
            f"{value.name!r} ({type_name(value.dtype) if value.dtype else '?'}{'' if shape is None else show(shape)})"
        )

    return ", ".join(map(entry, values)) or "none"


def quantizer_of(value: ir.Value) -> ir.Node | None:
    node = value.producer()
    return node if node is not None and node.op_type == "QuantizeLinear" else None


def find_emission(graph: ir.Graph, tags: int) -> ir.Value:
    scores = [x for x in graph.outputs if x.dtype is None or x.dtype.is_floating_point() or quantizer_of(x)]
    fitting = [x for x in scores if Operand.of_value("", x).fits((None, None, tags))]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise ValueError(f"several outputs could be the emission; name one: {listed(fitting)}")
    raise ValueError(f"no output is a float [B,T,{tags}] emission; name the tensor. Outputs: {listed(graph.outputs)}")


def find_bound(graph: ir.Graph) -> dict[str, ir.Value]:
    """The input that says where sequences end, as {"mask": value} or {"lengths": value}; empty if there is none."""
    inputs = [x for x in graph.inputs if not x.is_initializer() and x.dtype is not None]

    def role(value: ir.Value) -> str | None:
        name, operand = (value.name or "").lower(), Operand.of_value("", value)
        if ("mask" in name or value.dtype == ir.DataType.BOOL) and operand.fits((None, None)):
            return "mask"
        is_vector = operand.fits((None,)) or operand.fits((None, 1))
        return "lengths" if re.search(r"len(gth)?s?(?![a-z])", name) and is_vector else None

    named = [(kind, value) for value in inputs if (kind := role(value))]
    # In PyTorch, a padding mask is true where the others are false.
    if len(named) == 1 and not (named[0][0] == "mask" and "pad" in (named[0][1].name or "").lower()):
        return dict(named)
    candidates = [value for _, value in named] or [
        value
        for value in inputs[1:]
        if len(shape_of(value) or ()) in (1, 2)
        and not re.search(r"(?<![a-z])ids?(?![a-z])", (value.name or "").lower())
    ]
    if candidates:
        raise ValueError(
            "cannot tell which input marks the steps to keep; name the mask or the lengths, or pass mask=False "
            f"(--no-mask) to decode every step. Candidates: {listed(candidates)}"
        )
    return {}


def is_time_major(emission: ir.Value, lengths: ir.Value | None) -> bool:
    """True only where the names of the axes say so."""
    first, second, *_ = (*(shape_of(emission) or ()), None, None)
    batch = None if lengths is None else (shape_of(lengths) or (None,))[0]
    if batch is not None and first != second and batch in (first, second):
        return batch == second
    return "batch" in str(second).lower() and "batch" not in str(first).lower()


def is_transposed(mask: ir.Value, emission: ir.Value) -> bool:
    """Whether the axes show that the mask's order is the opposite of the emission's."""
    ours, theirs = shape_of(mask), shape_of(emission)
    return bool(ours and theirs and None not in ours and ours[0] != ours[-1] and ours == theirs[1::-1])
