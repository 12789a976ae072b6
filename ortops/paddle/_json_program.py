"""Reads the JSON programs of Paddle 3.

An op has its name under `#`, after the number of its dialect, its attributes under `A`, and its
inputs and outputs under `I` and `O`. A value has a number under `%` and a type under `TT`. The
types that `viterbi_decode` declares for its outputs are wrong.
"""

from __future__ import annotations

import itertools
import json
from typing import Any

import numpy as np

from ortops.paddle._json_ops import SPELLINGS, Spelling
from ortops.paddle._messages import DTYPES, UNSET
from ortops.paddle._program import (
    MOST_OPS,
    MOST_TENSORS,
    AttributeValue,
    Declaration,
    Operation,
    Program,
)

Json = Any

_RELEASE = (3, 0, 0)  # Or later. The file does not say.
_NEWEST_FORMAT = 4  # That of Paddle 3.3.
_ABSENT = 0  # The number of an optional input that is left out.
_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf"}
_TYPE_NUMBERS = {dtype.name: number for number, dtype in DTYPES.items()} | {
    "Undefined(ALL_DTYPE)": UNSET
}
_ELEMENT_TYPES = {
    "0.t_bool": "?",
    "0.t_i8": "i1",
    "0.t_ui8": "u1",
    "0.t_i16": "i2",
    "0.t_i32": "i4",
    "0.t_i64": "i8",
    "0.t_f16": "f2",
    "0.t_f32": "f4",
    "0.t_f64": "f8",
}
# What indexing, unpacking or converting raises when a field is missing or of another type.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def read_json(data: bytes) -> Program:
    """An error's text goes on from the file's name."""
    try:
        document = json.loads(data)
        version = int(document["base_code"]["version"])
        ops = list(document["program"]["regions"][0]["blocks"][0]["ops"])
    except _MALFORMED:
        raise ValueError("is not a Paddle program, or is truncated") from None
    if version > _NEWEST_FORMAT:
        raise ValueError(
            f"is in version {version} of Paddle's JSON format, but only those up to "
            f"{_NEWEST_FORMAT} are known; save the model with Paddle 3.3"
        )
    if len(ops) > MOST_OPS:
        raise ValueError(f"has {len(ops)} ops, but at most {MOST_OPS} are converted")

    reader = _JsonReader()
    for index, op in enumerate(ops):
        try:
            reader.read(op)
        except _MALFORMED as error:
            raise ValueError(f"is damaged: op {index} is malformed ({error!r:.200})") from None
    return Program(reader.variables, reader.operations, _RELEASE, reader.output_types)


class _JsonReader:
    def __init__(self) -> None:
        self.variables: dict[str, Declaration] = {}
        self.output_types: dict[str, Declaration] = {}
        self.operations: list[Operation] = []
        # For each value's number, its variable, or those of a list of tensors.
        self._names: dict[int, list[str]] = {_ABSENT: []}

    def read(self, op: Json) -> None:
        match op["#"]:
            case "p":
                self._read_parameter(op)
            case "1.data":
                self._read_data(op)
            case "1.fetch":
                self._read_fetch(op)
            case "0.combine":
                self._names[op["O"][0]["%"]] = _few([name for (name,) in self._inputs(op)])
            case "0.split":
                (names,) = self._inputs(op)
                for output, name in zip(op["O"], names, strict=True):
                    self._names[output["%"]] = [name]
            case "0.slice":
                (names,) = self._inputs(op)
                self._names[op["O"][0]["%"]] = [names[op["A"][0]["AT"]["D"]]]
            case _:
                self._read_operation(op)

    def _inputs(self, op: Json) -> list[list[str]]:
        return _few([self._names[value["%"]] for value in op["I"]])

    def _declare(self, name: Json, value: Json, is_weight: bool) -> None:
        if not isinstance(name, str) or name.startswith("%"):
            raise ValueError(f"{name!r} is no name")
        name.encode()  # JSON can spell half a character.
        declaration = _declaration(value["TT"], is_weight)
        if self.variables.setdefault(name, declaration) != declaration:
            raise ValueError(f"{name!r} is declared twice")
        self._names[value["%"]] = [name]

    def _read_parameter(self, op: Json) -> None:
        name = op["A"][3]
        # A recurrent layer's dropout state is a parameter that is not saved.
        is_saved = op["OA"][0] if "OA" in op else not name.endswith("__non_persistable")
        self._declare(name, op["O"], bool(is_saved))

    def _read_data(self, op: Json) -> None:
        """An input, or a buffer that is saved with the weights."""
        name = _attributes(op["A"])["name"]
        is_saved = _attributes(op.get("OA", [])).get("persistable") == [True]
        self._declare(name, op["O"][0], is_saved)
        if not is_saved:
            column = len(self.operations)  # Only the columns' order counts.
            self.operations.append(Operation("feed", {}, {"Out": [str(name)]}, {"col": column}))

    def _read_fetch(self, op: Json) -> None:
        attributes = _attributes(op["A"])
        name = str(attributes["name"]).encode().decode()
        (source,) = self._inputs(op)
        if name in self.variables:  # An input that is returned as it is.
            name = f"{name}_{attributes['col']}"
        self.operations.append(Operation("assign", {"X": source}, {"Out": [name]}, {}))
        self.operations.append(Operation("fetch", {"X": [name]}, {}, attributes))

    def _read_operation(self, op: Json) -> None:
        dialect, name = op["#"].split(".", 1)
        spelling = SPELLINGS.get(name) if dialect == "1" else None
        if spelling is None:  # It is reported later, with all else that is unsupported.
            spelling = Spelling(f"{_DIALECTS.get(dialect, dialect)}.{name}")

        inputs = _by_name(spelling.inputs, self._inputs(op))
        inputs.pop("_", None)
        outputs = _by_name(spelling.outputs, _few([self._define(value) for value in op["O"]]))
        attributes = {
            spelling.renamed.get(key, key): value for key, value in _attributes(op["A"]).items()
        }
        self.operations.append(
            Operation(
                spelling.type,
                inputs={slot: names for slot, names in inputs.items() if not slot.islower()},
                outputs=outputs,
                attributes=attributes | dict(spelling.implied),
                tensor_attributes={key: names for key, names in inputs.items() if key.islower()},
            )
        )

    def _define(self, value: Json) -> list[str]:
        number = int(value["%"])
        declared = value.get("TT") or {}
        types = {f"%{number}": declared}
        if declared.get("#") == "0.t_vec":
            types = {f"%{number}.{index}": each for index, each in enumerate(_few(declared["D"]))}
        for name, each in types.items():
            if each.get("#") == "0.t_dtensor":
                self.output_types[name] = _declaration(each, is_weight=False)
        if number != _ABSENT:
            self._names[number] = list(types)
        return list(types)


def _declaration(tensor_type: Json, is_weight: bool) -> Declaration:
    element, shape, *_ = tensor_type["D"]
    spelt = _ELEMENT_TYPES.get(element["#"])
    dtype = None if spelt is None else np.dtype(spelt)
    return Declaration(dtype, tuple(np.array(shape, np.int64).tolist()), 0, is_weight)


def _few(items: list) -> list:
    if len(items) > MOST_TENSORS:
        raise ValueError(f"it has {len(items)} tensors, and the limit is {MOST_TENSORS}")
    return items


def _by_name(spelt: str, lists: list[list[str]]) -> dict[str, list[str]]:
    """One that Paddle 2 lacks is named by its position, so that it is refused if it is used."""
    known = spelt.split()
    slots = itertools.chain(known, map(str, itertools.count(len(known))))
    return {slot: names for slot, names in zip(slots, lists, strict=False) if names}


def _attributes(entries: Json) -> dict[str, AttributeValue | None]:
    return {str(entry["N"]): _value(entry["AT"]) for entry in entries}


def _value(attribute: Json) -> Any:
    """None for a kind that no translator reads."""
    match attribute["#"]:
        case "0.a_bool" | "0.a_i32" | "0.a_i64" | "0.a_index":
            return _number(attribute["D"])
        case "0.a_f32" | "0.a_f64":
            return float(attribute.get("D", attribute.get("VD")))  # VD spells INF or NaN.
        case "0.a_str":
            return str(attribute["D"])
        case "0.a_array":
            return [_value(element) for element in attribute["D"]]
        case "1.a_intarray":
            return [_number(element) for element in attribute["D"]]
        case "1.a_scalar":
            return _number(attribute["D"][1])  # After the name of its type.
        case "1.a_dtype":
            return _TYPE_NUMBERS.get(attribute["D"], str(attribute["D"]))
    return None


def _number(value: Json) -> int | float:
    if not isinstance(value, int | float) or (isinstance(value, int) and abs(value) > 2**63):
        raise ValueError(f"{value!r} is no number")
    return value
