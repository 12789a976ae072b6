"""An op's attributes: how they are declared, read and written."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

AttributeValue = int | float | str | tuple[int, ...] | tuple[float, ...]

INT = ir.AttributeType.INT
INTS = ir.AttributeType.INTS
FLOAT = ir.AttributeType.FLOAT
FLOATS = ir.AttributeType.FLOATS
STRING = ir.AttributeType.STRING

_IN_WORDS = {
    INT: "an integer",
    INTS: "a list of integers",
    FLOAT: "a float",
    FLOATS: "a list of floats",
    STRING: "a string",
}


def _is_int64(value: object) -> bool:
    return isinstance(value, int | np.integer) and -(2**63) <= int(value) < 2**63


def _is_float(value: object) -> bool:
    return isinstance(value, float | np.floating)


@dataclasses.dataclass(frozen=True)
class Attribute:
    name: str
    type: ir.AttributeType
    doc: str
    default: AttributeValue | None = None  # None: required.

    def read(self, given: object) -> AttributeValue:
        """The value as every back end sees it. None stands for an attribute that is left out."""
        if given is None:
            given = self.default
        if given is None:
            raise ValueError(f"attribute {self.name} is required")
        if isinstance(given, bytes):
            given = given.decode(errors="replace")

        if self.type == STRING and isinstance(given, str):
            return given
        is_list = isinstance(given, list | tuple | np.ndarray)
        items: list = list(given) if is_list else [given]  # type: ignore[call-overload]
        has_right_form = is_list == (self.type in (INTS, FLOATS))
        if has_right_form and self.type in (INT, INTS) and all(map(_is_int64, items)):
            numbers = [int(item) for item in items]
        elif has_right_form and self.type in (FLOAT, FLOATS) and all(map(_is_float, items)):
            numbers = np.array(items, np.float32).tolist()  # A model stores no more than this.
        else:
            raise ValueError(f"attribute {self.name} must be {_IN_WORDS[self.type]}")
        return tuple(numbers) if is_list else numbers[0]


def node_attributes(node: ir.Node) -> Mapping[str, object]:
    return {name: attribute.value for name, attribute in node.attributes.items()}
