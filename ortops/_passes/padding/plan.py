"""What a rule works with, and what it gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import onnx_ir as ir

from ortops._graph.writer import Writer, as_tuple
from ortops._passes.padding.layout import Layout, has_tokens
from ortops._passes.padding.probes import Probes
from ortops._passes.padding.rows import Rows


class Packing(Protocol):
    g: Writer
    rows: Rows

    def packed(self, value: ir.Value) -> ir.Value:
        """A token tensor as [N,F]."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to get a node's outputs from packed rows."""

    sources: Sequence[ir.Value]  # The token tensors that it reads.
    # One for each output. Where that is None, `write` gives the output as it is, not packed.
    layouts: Sequence[Layout | None]
    write: Callable[[Packing], Sequence[ir.Value | None]]
    # What the node is, if it is worth packing for its own sake. Others only go along with those.
    kind: str | None = None
    needs_prefix: bool = False
    # Whether in the original any padding reaches its results, or only what precedes a step.
    sees_padding: bool = False
    sees_leading_padding: bool = False


class Facts:
    """What is known of the tensors, up to the node being planned."""

    def __init__(self, probes: Probes) -> None:
        self.probes = probes
        self.plans: dict[ir.Node, Plan] = {}
        self.masks: list[ir.Value] = []  # With which an attention was seen to hide the padding.

    def layout(self, value: ir.Value | None) -> Layout | None:
        """None unless it is a token tensor."""
        if value is None or not value.name:
            return None
        node = value.producer()
        if node in self.plans:
            return self.plans[node].layouts[node.outputs.index(value)]
        axes = self.probes.axes(value)
        return Layout(axes) if axes is not None and has_tokens(axes) else None

    def has_fixed_shape(self, value: ir.Value | None) -> bool:
        """An input that is left out has, too."""
        axes = () if value is None else self.probes.axes(value)
        return axes is not None and all(isinstance(f, int) for axis in axes for f in axis)


def input_of(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def is_used(node: ir.Node, output: int) -> bool:
    if output >= len(node.outputs):
        return False
    return bool(node.outputs[output].uses()) or node.outputs[output].is_graph_output()


def write_like(
    g: Writer, node: ir.Node, inputs: Sequence[ir.Value | None], **changes: object
) -> Sequence[ir.Value]:
    """The same op on other inputs, with some attributes changed."""
    attributes = {**node.attributes, **changes}
    name = f"{node.name or node.op_type}/packed"
    made = g.op(
        node.op_type,
        *inputs,
        outputs=len(node.outputs),
        domain=node.domain,
        node_name=name,
        **attributes,
    )
    for old, new in zip(node.outputs, as_tuple(made), strict=True):
        if not old.name:  # An optional output that is skipped.
            new.name = ""
    return as_tuple(made)
