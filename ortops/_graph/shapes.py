"""Types and shapes that are only partly known."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import onnx_ir as ir


@dataclasses.dataclass(frozen=True, eq=False)
class Traced:
    """A size that a framework is tracing, such as a `torch.SymInt`.

    It takes part in arithmetic. It is wrapped since comparing it would fix it to the sample's size.
    """

    size: Any


# A number, a name from the model, a traced size, or None if nothing is known.
Dim = int | str | Traced | None
Shape = tuple[Dim, ...]


def plus(dim: Dim, amount: int) -> Dim:
    if isinstance(dim, int):
        return dim + amount
    if isinstance(dim, Traced):
        return Traced(dim.size + amount)
    return None


def fits(shape: Shape | None, expected: Shape) -> bool:
    """False only where the two are known to differ."""
    if shape is None:
        return True
    if len(shape) != len(expected):
        return False
    pairs = zip(shape, expected, strict=True)
    return all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def shape_of(value: ir.Value) -> Shape | None:
    if value.shape is None:
        return None
    return tuple(_read_dim(dim) for dim in value.shape)


def _read_dim(dim: int | ir.SymbolicDim) -> Dim:
    if isinstance(dim, int):
        return dim if dim >= 0 else None  # Some exporters write -1 for a dynamic size.
    return dim.value or None


def declared_dims(shape: Shape) -> list[int | str | None]:
    """As a model can state them."""
    return [None if isinstance(dim, Traced) else dim for dim in shape]


def show(items: Iterable[object]) -> str:
    """A shape or a position, as in [3,?,5]."""
    words = ("?" if item is None or isinstance(item, Traced) else str(item) for item in items)
    return f"[{','.join(words)}]"


def type_name(dtype: ir.DataType) -> str:
    return dtype.name.lower()


def listed(values: Iterable[ir.Value]) -> str:
    """For a message that offers tensors to choose from."""
    return ", ".join(map(_with_type, values)) or "none"


def _with_type(value: ir.Value) -> str:
    words = type_name(value.dtype) if value.dtype else "?"
    if (shape := shape_of(value)) is not None:
        words += show(shape)
    return f"{value.name!r} ({words})"
