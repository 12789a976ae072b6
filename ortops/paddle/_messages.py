"""The fields of Paddle's protobuf messages that the converter reads. Protobuf skips the rest."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

Message = Any  # Their classes are made at run time, so a type checker cannot see the fields.

# Field name to number and type. A star repeats. Text is read as bytes, since proto2 does not
# promise UTF-8.
_MESSAGES = {
    "Program": {"blocks": (1, "*Block"), "version": (4, "Version")},
    "Version": {"number": (1, "int64")},
    "Block": {"vars": (3, "*Variable"), "ops": (4, "*Op")},
    "Variable": {"name": (1, "bytes"), "type": (2, "VariableType"), "persistable": (3, "bool")},
    "VariableType": {"kind": (1, "int32"), "dense": (3, "DenseTensor")},
    "DenseTensor": {"tensor": (1, "Tensor"), "lod_level": (2, "int32")},
    "Tensor": {"data_type": (1, "int32"), "dims": (2, "*int64")},
    "Op": {
        "inputs": (1, "*Slot"),
        "outputs": (2, "*Slot"),
        "type": (3, "bytes"),
        "attrs": (4, "*Attribute"),
    },
    "Slot": {"parameter": (1, "bytes"), "arguments": (2, "*bytes")},
    "Attribute": {
        "name": (1, "bytes"),
        "type": (2, "int32"),
        "i": (3, "int32"),
        "f": (4, "float"),
        "s": (5, "bytes"),
        "ints": (6, "*int32"),
        "floats": (7, "*float"),
        "b": (10, "bool"),
        "bools": (11, "*bool"),
        "l": (13, "int64"),
        "longs": (15, "*int64"),
        "float64s": (16, "*double"),
        "var_name": (17, "bytes"),
        "var_names": (18, "*bytes"),
        "float64": (19, "double"),
        "scalar": (20, "Scalar"),
    },
    "Scalar": {"type": (1, "int32"), "b": (2, "bool"), "i": (3, "int64"), "r": (4, "double")},
}

# For each type of attribute, and of scalar, the field that holds its value.
ATTRIBUTE_FIELDS = {
    0: "i",
    1: "f",
    2: "s",
    3: "ints",
    4: "floats",
    6: "b",
    7: "bools",
    9: "l",
    11: "longs",
    12: "float64s",
    15: "float64",
}
SCALAR_FIELDS = {1: "b", 2: "i", 3: "r"}
# Types of attribute that have no field above.
TENSOR_ATTRIBUTES = (13, 14)
SCALAR_ATTRIBUTE = 16

DENSE_TENSOR = 7  # A kind of variable.
MAX_RANK = 9  # Paddle's own limit.

# Element types.
UNSET = -1  # In an attribute: the op chooses.
INT32 = 2
INT64 = 3
FLOAT32 = 5
DTYPES: dict[int, np.dtype] = {
    0: np.dtype("?"),
    1: np.dtype("<i2"),
    INT32: np.dtype("<i4"),
    INT64: np.dtype("<i8"),
    4: np.dtype("<f2"),
    FLOAT32: np.dtype("<f4"),
    6: np.dtype("<f8"),
    20: np.dtype("u1"),
    21: np.dtype("i1"),
}


def _field(name: str, number: int, spelt_type: str) -> descriptor_pb2.FieldDescriptorProto:
    field = descriptor_pb2.FieldDescriptorProto(name=name, number=number)
    field.label = field.LABEL_REPEATED if spelt_type.startswith("*") else field.LABEL_OPTIONAL
    kind = spelt_type.removeprefix("*")
    if kind in _MESSAGES:
        field.type = field.TYPE_MESSAGE
        field.type_name = f".paddle.{kind}"
    else:
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    return field


def _classes() -> dict[str, type[Message]]:
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", package="paddle")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, spelt_type) in fields.items():
            message.field.append(_field(field_name, number, spelt_type))
    return message_factory.GetMessages([file])


_CLASSES = _classes()
ProgramMessage = _CLASSES["paddle.Program"]
TensorMessage = _CLASSES["paddle.Tensor"]
