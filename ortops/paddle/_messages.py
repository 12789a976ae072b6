"""The fields of Paddle's protobuf messages that the converter reads. Protobuf skips the rest."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Field name to number and type. A star repeats. Text is read as bytes, since proto2 does not promise UTF-8.
_MESSAGES = {
    "Program": {"blocks": (1, "*Block")},
    "Block": {"vars": (3, "*Variable"), "ops": (4, "*Op")},
    "Variable": {"name": (1, "bytes"), "type": (2, "VariableType"), "persistable": (3, "bool")},
    "VariableType": {"kind": (1, "int32"), "dense": (3, "DenseTensor")},
    "DenseTensor": {"tensor": (1, "Tensor"), "lod_level": (2, "int32")},
    "Tensor": {"data_type": (1, "int32"), "dims": (2, "*int64")},
    "Op": {"inputs": (1, "*Slot"), "outputs": (2, "*Slot"), "type": (3, "bytes"), "attrs": (4, "*Attribute")},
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
        "l": (13, "int64"),
        "longs": (15, "*int64"),
        "float64": (19, "double"),
        "scalar": (20, "Scalar"),
    },
    "Scalar": {"type": (1, "int32"), "b": (2, "bool"), "i": (3, "int64"), "r": (4, "double")},
}

ATTRIBUTE_FIELDS = {0: "i", 1: "f", 2: "s", 3: "ints", 4: "floats", 6: "b", 9: "l", 11: "longs", 15: "float64"}
TENSOR_ATTRIBUTES, SCALAR_ATTRIBUTE = (13, 14), 16
SCALAR_FIELDS = {1: "b", 2: "i", 3: "r"}
DENSE_TENSOR = 7
MAX_RANK = 9  # Paddle's own limit.
DTYPES = {
    code: np.dtype(name)
    for code, name in {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 20: "u1", 21: "i1"}.items()
}


def _classes() -> dict[str, Any]:
    field_proto = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", package="paddle")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, spelt) in fields.items():
            label = field_proto.LABEL_REPEATED if spelt.startswith("*") else field_proto.LABEL_OPTIONAL
            field, kind = message.field.add(name=field_name, number=number, label=label), spelt.lstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = field_proto.TYPE_MESSAGE, f".paddle.{kind}"
            else:
                field.type = getattr(field_proto, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"paddle.{name}")) for name in _MESSAGES}


_CLASSES = _classes()
ProgramMessage, TensorMessage = _CLASSES["Program"], _CLASSES["Tensor"]
