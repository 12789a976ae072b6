"""Makes up inputs for a model, with padding where it is asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Dim, listed, shape_of
from ortops._graph.walk import fed_inputs, nodes_behind

Feed = dict[str, np.ndarray]

_PASS_IDS_ON = ("Cast", "Reshape", "Transpose", "Identity", "Squeeze", "Unsqueeze", "Flatten")
_TABLE_OF_FUSED_IDS = {0: 2, 1: 4}  # Of EmbedLayerNormalization's inputs.


@dataclasses.dataclass(frozen=True)
class Bound:
    """The tensor that marks the steps to keep."""

    value: ir.Value
    is_lengths: bool
    time_major: bool  # Of the model's inputs.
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


class Batches:
    def __init__(self, graph: ir.Graph, bound: Bound) -> None:
        self.bound = bound
        self._inputs = fed_inputs(graph)
        self._before_bound = bound.nodes_behind()
        sized = [x for x in (bound.value, *self._inputs) if len(shape_of(x) or ()) >= 2]
        if bound.is_lengths:
            sized = [x for x in sized if x is not bound.value]
        if not sized or any(shape_of(x) is None or x.dtype is None for x in self._inputs):
            raise ValueError(
                "the inputs must declare their types and ranks, with a batch and a length, "
                f"but are {listed(self._inputs)}"
            )
        first, second, *_ = shape_of(sized[0]) or ()
        self._batch, self._steps = (second, first) if bound.time_major else (first, second)
        if isinstance(self._batch, int) or isinstance(self._steps, int):
            raise ValueError(
                f"{listed(sized[:1])} has a fixed size; "
                "export the model with a dynamic batch and length"
            )

    def feed(self, kept: np.ndarray) -> Feed:
        """Random data at the kept steps [B,T], and zeros at the others."""
        random = np.random.default_rng(kept.shape)
        return {value.name or "": self._input(value, kept, random) for value in self._inputs}

    def unruly(self, batch: int, steps: int, seed: int) -> Feed:
        """A batch in which each input has its padding in other places."""
        random = np.random.default_rng(seed)
        feed = {}
        for value in self._inputs:
            share_kept = random.permutation(np.linspace(0, 1, batch))
            kept = random.random((batch, steps)) < share_kept[:, None]
            feed[value.name or ""] = self._input(value, kept, random)
        return feed

    def alone(self, feed: Feed, kept: np.ndarray, row: int) -> Feed:
        """The kept steps of one row, as a batch of their own."""
        single = {}
        for value in self._inputs:
            array = feed[value.name or ""]
            for axis, role in enumerate(self._roles(value)):
                if role == "B":
                    array = array.take([row], axis)
                elif role == "T":
                    array = array.compress(kept[row], axis)
            single[value.name or ""] = array
        return single

    def _roles(self, value: ir.Value) -> list[Dim]:
        """For each axis B, T, a fixed size, or None for another that varies."""
        by_position = ["T", "B"] if self.bound.time_major else ["B", "T"]
        shape = shape_of(value) or ()
        if len(shape) == 1 or (len(shape) == 2 and shape[1] == 1):
            by_position = ["B"]
        roles: list[Dim] = []
        for axis, dim in enumerate(shape):
            if isinstance(dim, int):
                roles.append(dim)
            elif dim is not None and dim in (self._batch, self._steps):
                roles.append("B" if dim == self._batch else "T")
            else:
                roles.append(by_position[axis] if axis < len(by_position) else None)
        return roles

    def _input(self, value: ir.Value, kept: np.ndarray, random: np.random.Generator) -> np.ndarray:
        assert value.dtype is not None
        dtype = value.dtype.numpy()
        name = (value.name or "").lower()
        batch, steps = kept.shape
        roles = self._roles(value)
        # Any other size changes with the batch too, or it would be taken for a constant.
        sizes: dict[Dim, int] = {"B": batch, "T": steps, None: 4 + batch // 4 * 2}
        shape = [role if isinstance(role, int) else sizes[role] for role in roles]
        marks_padding = self._marks_padding(value)
        padding = self._padding_id(value)

        if "B" in roles and "T" not in roles and (marks_padding or "len" in name):
            return kept.sum(1).reshape(shape).astype(dtype)
        if marks_padding or "mask" in name or value.dtype == ir.DataType.BOOL:
            array = np.ones(shape, dtype)
            padding = 0
        elif value.dtype.is_floating_point():
            array = random.standard_normal(shape).astype(dtype)
        elif value.dtype.is_integer():
            # Not 0 or 1 if there are others, since those often stand for padding.
            count = _id_count(value) or 2
            array = random.integers(2 if count > 3 else 0, count, shape).astype(dtype)
            if padding:
                array[array == padding] = padding - 1
        else:
            raise ValueError(f"no data can be made up for the input {listed([value])}")
        if "B" in roles and "T" in roles:
            np.moveaxis(array, [roles.index("B"), roles.index("T")], [0, 1])[~kept] = padding
        return array

    def _marks_padding(self, value: ir.Value) -> bool:
        """Whether it is the mask or the lengths, or is there only to compute them."""
        if value in self.bound.values:
            return True
        is_number = value.dtype is not None and value.dtype.is_floating_point()
        if is_number and len(shape_of(value) or ()) > 2:  # Features, perhaps padded with zeros.
            return False
        return not self._before_bound.isdisjoint(value.consumers()) and _id_count(value) is None

    def _padding_id(self, ids: ir.Value) -> int:
        """What the model compares them with to find its padding, if it does."""
        for node in ids.consumers():
            if node.op_type == "Equal" and node in self._before_bound:
                others = [ir.convenience.get_const_tensor(x) for x in node.inputs if x is not None]
                numbers = [tensor for tensor in others if tensor is not None and tensor.size == 1]
                if numbers:
                    return int(numbers[0].numpy().item())
        return 0


def _id_count(ids: ir.Value) -> int | None:
    """The rows of the smallest table that these look up."""
    counts = []
    waiting = [ids]
    while waiting:
        for node, index in waiting.pop().uses():
            table = None
            if node.op_type in _PASS_IDS_ON and index == 0:
                waiting.append(node.outputs[0])
            elif node.op_type == "Gather" and index == 1:
                table = node.inputs[0]
            elif node.op_type == "EmbedLayerNormalization" and index in _TABLE_OF_FUSED_IDS:
                table = node.inputs[_TABLE_OF_FUSED_IDS[index]]
            rows = None if table is None else (shape_of(table) or (None,))[0]
            if isinstance(rows, int):
                counts.append(rows)
    return min(counts, default=None)
