"""Finds, or adds, the tensor that says which steps are padding."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import listed
from ortops._graph.walk import fed_inputs, nodes_behind
from ortops._passes.extend import Graph
from ortops._passes.markers import kept_flags, named_marker
from ortops._signature.inputs import BATCH, STEPS, Input, Polarity, Role, Signature
from ortops._signature.names import USUAL_MASK

Feed = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Bound:
    """The tensor that marks the steps to keep."""

    value: ir.Value
    is_lengths: bool
    time_major: bool  # Of a mask.
    # Set where the model has lengths of its own beside a mask. They need not agree with it.
    lengths: ir.Value | None = None

    @property
    def values(self) -> list[ir.Value]:
        return [self.value] if self.lengths is None else [self.value, self.lengths]

    def nodes_behind(self) -> set[ir.Node]:
        """All that it takes to compute its values."""
        return {node for value in self.values for node in nodes_behind(value)}

    def kept(self, array: np.ndarray, steps: int) -> np.ndarray:
        """What it holds, as flags [B,T]."""
        if self.is_lengths:
            return np.arange(steps) < array.reshape(-1, 1)
        return (array.T if self.time_major else array) != 0


def right_padded(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.arange(max(lengths)) < np.array(lengths)[:, None]


def oddly_padded(steps: int) -> np.ndarray:
    """Five rows: padded on the left, with holes, full, empty, and padded on the right."""
    at = np.arange(steps)
    return np.array([at >= steps // 3, at % 3 != 1, at >= 0, at < 0, at < steps // 2 - 1])


def padded_input(graph: ir.Graph, signature: Signature) -> Input:
    """One with a batch and a length, both dynamic."""
    main = signature.main
    if main is None or BATCH not in main.axes:
        raise ValueError(f"no input has a batch and a length: {listed(fed_inputs(graph))}")
    if any(isinstance(dim, int) for dim in signature.dims(BATCH) | signature.dims(STEPS)):
        raise ValueError(
            f"one of {listed(fed_inputs(graph))} has a fixed size; "
            "export the model with a dynamic batch and length"
        )
    return main


def find_marker(
    g: Graph,
    graph: ir.Graph,
    signature: Signature,
    mask: str | None,
    lengths: str | None,
    add_inputs: bool,
) -> Input:
    if mask is False or (mask and lengths):
        raise ValueError("name either the mask or the lengths, which say where the padding is")
    main = padded_input(graph, signature)
    if name := mask or lengths:
        role = Role.MASK if mask else Role.LENGTHS
        return named_marker(g, graph, signature, name, role, main, add_inputs).but(role=role)
    return _own_marker(g, signature, main)


def _own_marker(g: Graph, signature: Signature, main: Input) -> Input:
    candidates = signature.having(Role.MASK, Role.LENGTHS)
    # Beside that one, any other mask is a decoder's, which keeps some of its steps.
    candidates = [each for each in candidates if each.name == USUAL_MASK] or candidates
    if len(candidates) > 1:
        raise ValueError(
            "cannot tell which input marks the padding; name the mask or the lengths. "
            f"Candidates: {listed(g[each.name] for each in candidates)}"
        )
    if candidates or main.pad_id is not None:
        return next(iter(candidates), main)
    for each in signature.having(Role.FIRST_PIECES):
        raise ValueError(
            f"{each.name!r} may mark each word's first piece rather than all that is not padding. "
            f"Add a mask for that with mask={USUAL_MASK!r}, add_inputs=True "
            f"(--mask {USUAL_MASK} --add-inputs), or confirm mask={each.name!r}"
        )
    raise ValueError(
        "the model has no input that marks the padding; name a mask or lengths, "
        "with add_inputs=True (--add-inputs) to add it"
    )


def bound_of(g: Graph, marker: Input) -> Bound:
    if marker.role is Role.LENGTHS:
        return Bound(g[marker.name], is_lengths=True, time_major=False)
    is_plain = marker.role is Role.MASK and marker.polarity is Polarity.KEEPS
    if is_plain and len(marker.axes) == 2:
        return Bound(g[marker.name], is_lengths=False, time_major=marker.axes[0] == STEPS)
    return Bound(kept_flags(g, marker), is_lengths=False, time_major=False)
