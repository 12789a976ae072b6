"""What the two attention ops share: checks of their shapes, and the softmax of their references."""

from __future__ import annotations

import math

import numpy as np

from ortops._graph.shapes import Dim, Shape
from ortops._ops.common.bounds import check_bounds, check_longest
from ortops._ops.operand import Operand
from ortops._ops.packed._attention_body import LOWEST
from ortops._ops.spec import Bounds


def check_attributes(heads: int, scale: float) -> None:
    if heads < 1:
        raise ValueError(f"num_heads is {heads}, but must be 1 or more")
    if not math.isfinite(scale):
        raise ValueError("scale must be finite")


def check_rows(
    query: Operand, key: Operand, value: Operand, offsets: Operand, heads: int, key_heads: int
) -> tuple[Dim, Dim, Dim]:
    """Returns B, N and the columns of the context."""
    group = heads // key_heads
    of_keys = "num_heads" if group == 1 else "kv_num_heads"
    rows, query_columns = _check_heads(query, heads, "num_heads")
    _, value_columns = _check_heads(value, key_heads, of_keys)
    batch, steps = check_bounds(query, (rows,), Bounds(offsets=offsets))
    assert steps is not None
    key_columns = query_columns // group if isinstance(query_columns, int) else None
    rows, _ = key.require_shape((*steps, key_columns))
    _check_heads(key, key_heads, of_keys)
    rows, _ = value.require_shape((rows, value_columns))
    if isinstance(value_columns, int):
        return batch, rows, value_columns * group
    return batch, rows, value_columns if group == 1 else None


def _check_heads(matrix: Operand, heads: int, attribute: str) -> Shape:
    """Returns the shape."""
    rows, columns = matrix.require_rank(2)
    if isinstance(columns, int) and (columns == 0 or columns % heads):
        matrix.fail_shape(f"have a positive multiple of {attribute} ({heads}) columns")
    return rows, columns


def check_reach(grid: Operand, size: Dim, offsets: Operand, positions: Operand | None) -> None:
    """Every row has a place among the grid's `size` positions."""
    reason = f"{grid.name} has {size} positions"
    if positions:
        positions.require_indexes(size, reason)
    else:
        check_longest(offsets, size, reason)


def by_head(rows: np.ndarray, heads: int) -> np.ndarray:
    """[H, rows, size]"""
    return np.stack(np.split(rows.astype(np.float64), heads, axis=1))


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along the last axis. All 0 where every score is -inf."""
    top = scores.max(axis=-1, keepdims=True, initial=LOWEST)
    weights = np.exp(scores.astype(np.float64) - top)
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)
