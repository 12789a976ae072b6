"""How an op is declared."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np
import onnx_ir as ir

from ortops._graph.shapes import Shape, type_name
from ortops._graph.walk import blaming
from ortops._ops.attribute import Attribute, AttributeValue
from ortops._ops.operand import Operand

DOMAIN = "ai.ortops"
# Numbers the fallback bodies of an op. ONNX lets any node have attributes that start with "__".
VARIANT = "__variant"

INT64 = ir.DataType.INT64
BOOL = ir.DataType.BOOL
ANY_TYPE = (
    *(ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16, ir.DataType.BFLOAT16, BOOL),
    *(ir.DataType.INT8, ir.DataType.INT16, ir.DataType.INT32, INT64),
    *(ir.DataType.UINT8, ir.DataType.UINT16, ir.DataType.UINT32, ir.DataType.UINT64),
)
SCORE = "S"  # The type variable of scores: double if T is double, else float.

Item = TypeVar("Item")


def score_type(dtype: ir.DataType) -> ir.DataType:
    return dtype if dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT


@dataclasses.dataclass(frozen=True)
class Port:
    name: str
    type: ir.DataType | str  # A string is a type variable. The data's is "T".
    doc: str
    optional: bool = False
    is_weight: bool = False  # It has no batch or length axis, and is usually a constant.
    # For such a weight: raises ValueError for values that would fail every run.
    check: Callable[[str, np.ndarray], None] | None = None

    def type_under(self, bound: Mapping[str, ir.DataType]) -> ir.DataType | None:
        return bound.get(self.type) if isinstance(self.type, str) else self.type


LENGTHS = Port(
    "lengths", INT64, "[B]. The steps of each padded sequence, each from 0 to T.", optional=True
)
OFFSETS = Port(
    "offsets",
    INT64,
    "[B+1]. Where each packed sequence starts: from 0, never falling, to N.",
    optional=True,
)
MASK = Port(
    "mask", BOOL, "[B,T]. The steps to keep. It may have holes or leading padding.", optional=True
)
BOUNDS = (LENGTHS, OFFSETS, MASK)


@dataclasses.dataclass(frozen=True)
class Bounds(Generic[Item]):
    """The three ways to say which steps count, as operands, arrays or values.

    At most one is given.
    """

    lengths: Item | None = None
    offsets: Item | None = None
    mask: Item | None = None

    @property
    def given(self) -> list[Item]:
        return [bound for bound in (self.lengths, self.offsets, self.mask) if bound is not None]

    @property
    def are_for_padding(self) -> bool:
        return self.lengths is not None or self.mask is not None


@dataclasses.dataclass(frozen=True)
class Op:
    """Its functions take the inputs in order, None for those left out, and attributes by name.

    The three inputs of `BOUNDS` come as one `Bounds`.
    """

    name: str
    since_version: int  # Of the domain. An op never changes; a new meaning is a new op.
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

    def all_inputs(self, given: Sequence[Item | None]) -> list[Item | None]:
        """With None for those left off the end."""
        if len(given) > len(self.inputs):
            raise ValueError(
                f"{self.name}: {len(given)} inputs are given, but the op has {len(self.inputs)}"
            )
        return [*given, *[None] * (len(self.inputs) - len(given))]

    def arguments(self, given: Sequence[object]) -> list[object]:
        """The inputs, as the op's functions take them."""
        inputs = self.all_inputs(given)
        if LENGTHS in self.inputs:
            first = self.inputs.index(LENGTHS)
            bounds = slice(first, first + len(BOUNDS))
            inputs[bounds] = [Bounds(*inputs[bounds])]
        return inputs

    def all_attributes(self, given: Mapping[str, object]) -> dict[str, AttributeValue]:
        """Checked, and with the defaults filled in."""
        names = [attribute.name for attribute in self.attributes]
        with blaming(self.name):
            if unknown := given.keys() - {*names, VARIANT}:
                raise ValueError(
                    f"there is no attribute {min(unknown)!r}; "
                    f"the op has {', '.join(names) or 'none'}"
                )
            return {each.name: each.read(given.get(each.name)) for each in self.attributes}

    def ir_attributes(self, given: Mapping[str, object]) -> dict[str, ir.Attr]:
        """All of them, as a node holds them."""
        values = self.all_attributes(given)
        return {
            each.name: ir.Attr(each.name, each.type, values[each.name])
            for each in self.attributes
            if values[each.name] != ()  # It means the same as none, and older runtimes refuse it.
        }

    def operands(
        self, inputs: Sequence[Item | None], convert: Callable[[str, Item], Operand]
    ) -> list[Operand | None]:
        pairs = zip(self.inputs, self.all_inputs(inputs), strict=True)
        return [None if item is None else convert(port.name, item) for port, item in pairs]

    def bind_types(self, dtypes: Sequence[ir.DataType | None]) -> dict[str, ir.DataType]:
        """The type variables' values, as far as the inputs' types give them."""
        bound: dict[str, ir.DataType] = {}
        for port, dtype in zip(self.inputs, dtypes, strict=False):
            if dtype is None:
                continue
            fixed = port.type_under(bound)
            allowed = self.types[str(port.type)] if fixed is None else [fixed]
            if dtype not in allowed:
                expected = " or ".join(map(type_name, allowed))
                raise ValueError(
                    f"{port.name} has type {type_name(dtype)}, but must have type {expected}"
                )
            if isinstance(port.type, str):
                bound[port.type] = dtype
        if "T" in bound:
            bound[SCORE] = score_type(bound["T"])
        return bound

    def infer(
        self, operands: Sequence[Operand | None], attributes: Mapping[str, object]
    ) -> list[Operand]:
        """The outputs' types and shapes."""
        attributes = self.all_attributes(attributes)
        operands = self.all_inputs(operands)
        with blaming(self.name):
            for port, operand in zip(self.inputs, operands, strict=True):
                if operand is None and not port.optional:
                    raise ValueError(f"input {port.name} is required")
            bound = self.bind_types([operand.dtype if operand else None for operand in operands])
            shapes = self.shape_rule(*self.arguments(operands), **attributes)
        pairs = zip(self.outputs, shapes, strict=True)
        return [Operand(port.name, port.type_under(bound), shape) for port, shape in pairs]

    def evaluate(
        self, inputs: Sequence[np.ndarray | None], attributes: Mapping[str, object]
    ) -> list[np.ndarray]:
        """The reference, with all its checks."""
        outputs = self.infer(self.operands(inputs, Operand.of_array), attributes)
        with blaming(self.name), np.errstate(all="ignore"):
            arrays = self.reference(*self.arguments(inputs), **self.all_attributes(attributes))
            pairs = zip(arrays, outputs, strict=True)
            return [np.array(array, (output.dtype or INT64).numpy()) for array, output in pairs]
