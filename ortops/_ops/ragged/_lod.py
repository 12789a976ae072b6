"""What the LoD ops share: the flat form of a LoD and its checks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import onnx_ir as ir

from ortops._graph.idioms import (
    arange,
    cast,
    column,
    differences,
    differs,
    flat,
    join,
    not_below,
    outside,
    part,
    reduce,
)
from ortops._graph.shapes import Dim, plus
from ortops._ops.body import Body
from ortops._ops.common.limits import MAX_LOD_LEVELS
from ortops._ops.operand import Operand, first_true
from ortops._ops.spec import INT64, Port

INPUTS = (
    Port("lod", INT64, "The levels of absolute row offsets, coarsest first, joined end to end."),
    Port("splits", INT64, "Where each level starts in `lod`, then the size of `lod`."),
)
OUTPUTS = (Port("sliced_lod", INT64, "As `lod`."), Port("sliced_splits", INT64, "As `splits`."))


def to_levels(lod: np.ndarray, splits: np.ndarray) -> list[np.ndarray]:
    return np.split(lod, splits[1:-1])


def from_levels(levels: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(levels), np.cumsum([0, *map(len, levels)], dtype=np.int64)


def check_lod(lod: Operand, splits: Operand) -> Dim:
    """Returns the number of levels."""
    (size,) = lod.require_rank(1)
    (split_count,) = splits.require_rank(1)
    depth = plus(split_count, -1)
    if isinstance(depth, int) and not 1 <= depth <= MAX_LOD_LEVELS:
        splits.fail_shape(f"describe 1 to {MAX_LOD_LEVELS} levels")
    starts = splits.value
    if starts is None:
        return depth
    if starts[0] != 0:
        splits.fail_at(0, "must be 0")
    if (index := first_true(starts[1:] <= starts[:-1])) is not None:
        splits.fail_at(index + 1, f"must exceed {starts[index]}")
    if isinstance(size, int) and starts[-1] != size:
        splits.fail_at(len(starts) - 1, f"lod has {size} entries")
    if lod.value is not None:
        _check_levels(lod, to_levels(lod.value, starts), starts)
    return depth


def _check_levels(lod: Operand, levels: Sequence[np.ndarray], starts: np.ndarray) -> None:
    def refuse(level: int, index: int, expected: str) -> NoReturn:
        lod.fail_at(starts[level] + index, f"must {expected}")

    for number, level in enumerate(levels):
        if level[0] < 0:
            refuse(number, 0, "not be negative")
        if (index := first_true(level[1:] < level[:-1])) is not None:
            refuse(number, index + 1, f"not fall below {level[index]}")
    for number, (coarse, fine) in enumerate(itertools.pairwise(levels), 1):
        if (index := first_true(~np.isin(coarse, fine))) is not None:
            refuse(number - 1, index, f"also occur in level {number}")
        if fine[0] != coarse[0]:
            refuse(number, 0, f"be {coarse[0]}, where the level above starts")
        if fine[-1] != coarse[-1]:
            refuse(number, len(fine) - 1, f"be {coarse[-1]}, where the level above ends")


class PortableLod:
    """A checked LoD in standard ONNX ops.

    `entry` numbers those of `lod`, and `level` has each one's.
    """

    def __init__(self, body: Body, lod: ir.Value, splits: ir.Value) -> None:
        g = body.g
        size = body.require_rank(lod, "lod", 1)
        split_count = g.op("Gather", body.require_rank(splits, "splits", 1), 0)
        self.depth = g.op("Sub", split_count, 1)
        body.refuse(
            outside(g, self.depth, 1, MAX_LOD_LEVELS),
            f"splits must describe 1 to {MAX_LOD_LEVELS} levels",
        )
        splits = flat(g, body.checked(splits))
        outermost = g.op("Gather", splits, [0, -1])
        body.refuse(
            differs(g, outermost, join(g, 0, size)), "splits must run from 0 to the size of lod"
        )
        body.refuse(not_below(g, part(g, splits, 0, -1), part(g, splits, 1)), "splits must rise")

        self.lod = flat(g, body.checked(lod))
        self.splits = flat(g, body.checked(splits))
        self.starts = part(g, self.splits, 0, -1)
        self._ends = part(g, self.splits, 1)
        self.entry = arange(g, g.op("Size", self.lod))
        is_past_level = not_below(g, column(g, self.entry), self._ends)
        self.level = reduce(g, "Sum", cast(g, is_past_level, INT64), 1)
        self._check_levels(body)

    def _check_levels(self, body: Body) -> None:
        g = body.g
        falls = g.op("Less", part(g, self.lod, 1), part(g, self.lod, 0, -1))
        within_level = g.op("Equal", differences(g, self.level), 0)
        bad = join(g, g.op("Less", self.lod, 0), g.op("And", falls, within_level))
        body.refuse(bad, "offsets in lod must not be negative or fall")

        for edge in (self.starts, g.op("Sub", self._ends, 1)):
            offsets = g.op("Gather", self.lod, edge)
            bad = differs(g, offsets, g.op("Gather", offsets, 0))
            body.refuse(bad, "all levels of lod must start and end at the same rows")

        # Number each (offset, level) pair. Moving every pair down a level must produce no new one.
        _, _, offset_number = g.op("Unique", self.lod, outputs=3)
        pair = g.op("Add", g.op("Mul", offset_number, self.depth), self.level)
        has_finer_level = g.op("Less", g.op("Add", self.level, 1), self.depth)
        moved = g.op("Add", pair, cast(g, has_finer_level, INT64))
        before = g.op("Size", g.op("Unique", pair))
        after = g.op("Size", g.op("Unique", join(g, pair, moved)))
        body.refuse(
            differs(g, before, after), "every offset in lod must also occur in the next level"
        )
