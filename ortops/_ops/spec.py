"""How an op is declared."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops.operand import Operand, Shape

DOMAIN = "ai.ortops"
OPSET_VERSION = 1
# Numbers the fallback bodies of an op. ONNX lets any node have attributes that start with two underscores.
VARIANT = "__variant"

_T = ir.DataType
INT64, BOOL = _T.INT64, _T.BOOL
ANY_TYPE = (
    *(_T.FLOAT, _T.DOUBLE, _T.FLOAT16, _T.BFLOAT16, _T.BOOL),
    *(_T.INT8, _T.INT16, _T.INT32, _T.INT64, _T.UINT8, _T.UINT16, _T.UINT32, _T.UINT64),
)
SCORE = "S"  # The type variable of scores: double if T is double, else float.


def score_type(dtype: ir.DataType) -> ir.DataType:
    return _T.DOUBLE if dtype == _T.DOUBLE else _T.FLOAT


def type_name(dtype: ir.DataType) -> str:
    return dtype.name.lower()


@dataclasses.dataclass(frozen=True)
class Port:
    name: str
    type: ir.DataType | str  # A string is a type variable.
    doc: str
    optional: bool = False


@dataclasses.dataclass(frozen=True)
class Attribute:
    name: str
    doc: str
    default: int | tuple[int, ...] | None = None  # None: required.
    is_list: bool = False


@dataclasses.dataclass(frozen=True)
class Op:
    """The three functions take the inputs in order, with None for those left out, and the attributes by name."""

    name: str
    doc: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # Operands to shapes. Raises ValueError for whatever it can rule out.
    shape_rule: Callable[..., Sequence[Shape | None]]
    # Arrays that passed the shape rule, to arrays.
    reference: Callable[..., Sequence[np.ndarray]]
    # A Body and values, to values.
    portable: Callable[..., Sequence[ir.Value]]
    attributes: tuple[Attribute, ...] = ()
    types: Mapping[str, Sequence[ir.DataType]] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def all_inputs(self, given: Sequence[Any]) -> list[Any]:
        return [*given, *[None] * (len(self.inputs) - len(given))]

    def all_attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        with self._blamed():
            names = [attribute.name for attribute in self.attributes]
            for name in given.keys() - {*names, VARIANT}:
                raise ValueError(f"there is no attribute {name!r}; the op has {', '.join(names) or 'none'}")
            return {attribute.name: _read(attribute, given.get(attribute.name)) for attribute in self.attributes}

    def bind_types(self, dtypes: Sequence[ir.DataType | None]) -> dict[str, ir.DataType]:
        """The type variables' values, as far as the inputs' types give them."""
        bound: dict[str, ir.DataType] = {}
        for port, dtype in zip(self.inputs, dtypes, strict=False):
            if dtype is None:
                continue
            allowed: Sequence[ir.DataType]
            if isinstance(port.type, str):
                allowed = [bound[port.type]] if port.type in bound else self.types[port.type]
                bound[port.type] = dtype
            else:
                allowed = [port.type]
            if dtype not in allowed:
                expected = " or ".join(map(type_name, allowed))
                raise ValueError(f"{port.name} has type {type_name(dtype)}, but must have type {expected}")
        if "T" in bound:
            bound[SCORE] = score_type(bound["T"])
        return bound

    def infer(self, operands: Sequence[Operand | None], attributes: Mapping[str, Any]) -> list[Operand]:
        attributes = self.all_attributes(attributes)
        with self._blamed():
            operands = self.all_inputs(operands)
            for port, operand in zip(self.inputs, operands, strict=True):
                if operand is None and not port.optional:
                    raise ValueError(f"input {port.name} is required")
            bound = self.bind_types([operand and operand.dtype for operand in operands])
            shapes = self.shape_rule(*operands, **attributes)
        return [
            Operand(port.name, bound.get(port.type) if isinstance(port.type, str) else port.type, shape)
            for port, shape in zip(self.outputs, shapes, strict=True)
        ]

    def operands(self, inputs: Sequence[Any], convert: Callable[[str, Any], Operand]) -> list[Operand | None]:
        if len(inputs) > len(self.inputs):
            raise ValueError(f"{self.name}: {len(inputs)} inputs are given, but the op has {len(self.inputs)}")
        return [None if x is None else convert(port.name, x) for port, x in zip(self.inputs, inputs, strict=False)]

    def evaluate(self, inputs: Sequence[np.ndarray | None], attributes: Mapping[str, Any]) -> list[np.ndarray]:
        """The reference, with all its checks."""
        outputs = self.infer(self.operands(inputs, Operand.of_array), attributes)
        with self._blamed(), np.errstate(all="ignore"):
            arrays = self.reference(*self.all_inputs(inputs), **self.all_attributes(attributes))
            return [np.array(x, (out.dtype or INT64).numpy()) for x, out in zip(arrays, outputs, strict=True)]


def _read(attribute: Attribute, value: Any) -> int | tuple[int, ...]:
    if value is None:
        if attribute.default is None:
            raise ValueError(f"attribute {attribute.name} is required")
        return attribute.default
    is_list = isinstance(value, list | tuple | np.ndarray)
    items = value if is_list else [value]
    if is_list != attribute.is_list or not all(
        isinstance(x, int | np.integer) and -(2**63) <= x < 2**63 for x in items
    ):
        kind = "a list of integers" if attribute.is_list else "an integer"
        raise ValueError(f"attribute {attribute.name} must be {kind}")
    return tuple(map(int, items)) if is_list else int(value)


def to_ir_attributes(attributes: Mapping[str, Any]) -> dict[str, ir.Attr]:
    """Leaves out empty lists, which mean the same as no attribute and which older runtimes refuse."""
    return {
        name: ir.AttrInt64s(name, value) if isinstance(value, tuple) else ir.AttrInt64(name, value)
        for name, value in attributes.items()
        if value != ()
    }


def node_attributes(node: ir.Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}
