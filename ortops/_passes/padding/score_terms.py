"""Tells what an attention adds to its scores: a mask of the padding, or a bias by position."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import cast
from ortops._ops.packed.attention import packed_attention
from ortops._passes.padding.layout import B, Layout, T, is_fixed
from ortops._passes.padding.plan import Facts, Packing, Plan
from ortops._passes.padding.probes import Probe
from ortops._passes.padding.rows import Masking

ATTENTION = "attention"
LOWEST = float(np.finfo(np.float32).min)

HIDES = -1000  # With this added, a key's weight is 0 in float.
_FLOAT = ir.DataType.FLOAT


@dataclasses.dataclass
class ScoreTerms:
    """Each method takes one term, and returns False if packed attention cannot do the same."""

    facts: Facts
    heads: int
    masking: Masking | None = None
    biases: list[tuple[ir.Value, float]] = dataclasses.field(default_factory=list)

    def add(self, term: ir.Value, factor: float = 1) -> bool:
        """The scores get `term * factor`."""
        probes = self.facts.probes
        if not probes.depends_on_data(term):
            if not any(probe[term].any() for probe in probes.each):
                return True
            return self._add_bias(term, factor)
        if self._add_mask(term, lambda probe: probe[term].astype(np.float64) * factor):
            return True
        node = term.producer()
        is_sum = node is not None and node.op_type == "Add"
        return is_sum and all(self.add(part, factor) for part in node.inputs)  # type: ignore[union-attr, arg-type]

    def hide(self, flags: ir.Value, where: bool, penalty: float) -> bool:
        """The keys for which `flags` is `where` get the penalty."""
        return self._add_mask(
            flags, lambda probe: np.where((probe[flags] != 0) == where, penalty, 0.0)
        )

    def hide_by_key(self, mask: ir.Value, penalty: float) -> bool:
        """A mask as ONNX Runtime's fused ops take it: [B,T], [B,T,T], or each sequence's length."""
        probes = self.facts.probes
        rank = probes.each[0][mask].ndim
        if rank == 1:
            self.masking = Masking(penalty, penalty, by_prefix=True)
            return all(np.array_equal(probe[mask], probe.kept.sum(1)) for probe in probes.each)
        new_axes = (1, 2) if rank == 2 else (1,)
        return rank < 4 and self._add_mask(
            mask, lambda probe: np.where(np.expand_dims(probe[mask], new_axes) > 0, 0.0, penalty)
        )

    def _add_mask(self, mask: ir.Value, added: Callable[[Probe], np.ndarray]) -> bool:
        """It must be 0 for the kept keys and hide the others, whichever kept query asks."""
        penalty = in_empty_rows = LOWEST
        for probe in self.facts.probes.each:
            batch, steps = probe.kept.shape
            term = added(probe)
            if term.ndim == 3 and len(term) == batch * self.heads:
                term = term.reshape(batch, self.heads, *term.shape[1:])
            try:
                term = np.broadcast_to(term, (batch, self.heads, steps, steps))
            except ValueError:
                return False
            for row, kept in zip(term, probe.kept, strict=True):
                asked = row[:, kept]
                if asked[:, :, kept].any() or not (asked[:, :, ~kept] <= HIDES).all():
                    return False
                if not kept.any():
                    in_empty_rows = float(row[0, 0, 0])
                elif not kept.all():
                    penalty = float(asked[:, :, ~kept].max())
        self.masking = Masking(_in_float(penalty), _in_float(in_empty_rows))
        self.facts.masks.append(mask)
        return True

    def _add_bias(self, term: ir.Value, factor: float) -> bool:
        probes = self.facts.probes
        # Spreading it over the batch would itself be work on padding.
        while (node := term.producer()) is not None and node.op_type in ("Expand", "Identity"):
            assert node.inputs[0] is not None
            term = node.inputs[0]
        axes = probes.axes(term)
        if axes is None or axes[-2:] != ((T,), (T,)) or len(axes) > 4:
            return False
        by_sequence, by_head = ((), (), *axes[:-2])[-2:]
        if not is_fixed(by_head) or by_sequence not in ((), (B,)):
            return False
        if by_sequence and not all((probe[term] == probe[term][:1]).all() for probe in probes.each):
            return False
        self.biases.append((term, factor))
        return True

    def _write_bias(self, packing: Packing) -> ir.Value | None:
        """[H or 1,T,T]"""
        g = packing.g
        total = None
        for term, factor in self.biases:
            rank = self.facts.probes.each[0][term].ndim
            bias = cast(g, term, _FLOAT)
            if rank == 4:
                bias = g.op("Gather", bias, 0)
            elif rank == 2:
                bias = g.op("Unsqueeze", bias, [0])
            if factor != 1:
                bias = g.op("Mul", bias, factor)
            total = bias if total is None else g.op("Add", total, bias)
        return total

    def plan(
        self,
        node: ir.Node,
        sources: Sequence[ir.Value],
        project: Callable[[Packing], Sequence[ir.Value]],
        scale: float,
        result: Layout,
    ) -> Plan:
        """`project` gives the packed query, key and value."""
        dtype = self.facts.probes.dtype(node.outputs[0])
        masking = self.masking or Masking(LOWEST, LOWEST)

        def write(packing: Packing) -> Sequence[ir.Value | None]:
            g = packing.g
            rows = packing.rows
            query, key, value = (
                x if dtype == _FLOAT else cast(g, x, _FLOAT) for x in project(packing)
            )
            context = packed_attention(
                g,
                query,
                key,
                value,
                rows.live.offsets,
                num_heads=self.heads,
                scale=float(scale),
                key_bias=rows.key_bias(masking),
                bias=self._write_bias(packing),
                positions=rows.position if self.biases else None,
            )
            unused = [None] * (len(node.outputs) - 1)
            return [context if dtype == _FLOAT else cast(g, context, dtype), *unused]

        layouts = [result, *[None] * (len(node.outputs) - 1)]
        return Plan(
            sources, layouts, write, ATTENTION, masking.by_prefix, sees_padding=self.masking is None
        )


def _in_float(penalty: float) -> float:
    return max(penalty, LOWEST) if np.isfinite(penalty) else penalty
