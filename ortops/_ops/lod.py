"""What the LoD ops share: the flat form of a LoD and its checks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import onnx_ir as ir

from ortops._ops.body import Body
from ortops._ops.limits import MAX_LOD_LEVELS
from ortops._ops.operand import Dim, Operand, first_true, plus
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
    (size,), depth = lod.require_rank(1), plus(splits.require_rank(1)[0], -1)
    if isinstance(depth, int) and not 1 <= depth <= MAX_LOD_LEVELS:
        splits.fail_shape(f"describe 1 to {MAX_LOD_LEVELS} levels")
    if (starts := splits.value) is not None:
        if starts[0] != 0:
            raise ValueError(f"splits[0] is {starts[0]}, but must be 0")
        if (index := first_true(starts[1:] <= starts[:-1])) is not None:
            raise ValueError(f"splits[{index + 1}] is {starts[index + 1]}, but must exceed {starts[index]}")
        if isinstance(size, int) and starts[-1] != size:
            raise ValueError(f"splits[{depth}] is {starts[-1]}, but lod has {size} entries")
        if lod.value is not None:
            _check_levels(lod.value, starts)
    return depth


def _check_levels(lod: np.ndarray, splits: np.ndarray) -> None:
    def refuse(level: int, index: int, expected: str) -> NoReturn:
        raise ValueError(f"lod[{splits[level] + index}] is {lod[splits[level] + index]}, but must {expected}")

    levels = to_levels(lod, splits)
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
    """A checked LoD in standard ONNX ops. `level` holds the level of each entry of `lod`."""

    def __init__(self, g: Body, lod: ir.Value, splits: ir.Value) -> None:
        size = g.dims(lod, "lod", 1, 1)
        self.depth = g.Sub(g.Gather(g.dims(splits, "splits", 1, 1), 0), 1)
        g.refuse(g.outside(self.depth, 1, MAX_LOD_LEVELS), f"splits must describe 1 to {MAX_LOD_LEVELS} levels")
        splits = g.flat(g.checked(splits))
        g.refuse(g.differs(g.Gather(splits, [0, -1]), g.join(0, size)), "splits must run from 0 to the size of lod")
        g.refuse(g.Not(g.Less(g.part(splits, 0, -1), g.part(splits, 1))), "splits must rise")
        self.lod, self.splits = lod, splits = g.flat(g.checked(lod)), g.flat(g.checked(splits))
        self.starts, ends = g.part(splits, 0, -1), g.part(splits, 1)
        self.entry = g.arange(g.Size(lod))
        self.level = level = g.reduce("Sum", g.cast(g.Not(g.Less(g.column(self.entry), ends)), INT64), 1)

        falls = g.And(g.Less(g.part(lod, 1), g.part(lod, 0, -1)), g.Equal(g.differences(level), 0))
        g.refuse(g.join(g.Less(lod, 0), falls), "offsets in lod must not be negative or fall")
        for edge in (self.starts, g.Sub(ends, 1)):
            offsets = g.Gather(lod, edge)
            g.refuse(g.differs(offsets, g.Gather(offsets, 0)), "all levels of lod must start and end at the same rows")
        # Number each (offset, level) pair. Moving every pair down a level must produce no new one.
        pair = g.Add(g.Mul(g.node("Unique", [lod], outputs=3)[2], self.depth), level)
        moved = g.Add(pair, g.cast(g.Less(g.Add(level, 1), self.depth), INT64))
        counts = [g.Size(g.Unique(pairs)) for pairs in (pair, g.join(pair, moved))]
        g.refuse(g.differs(*counts), "every offset in lod must also occur in the next level")
