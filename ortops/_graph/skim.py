"""Parses a model without its weights.

Protobuf can only parse a whole message into memory. So this walks the wire format down to the large
tensors, and swaps the data of each for a reference to where it lies. Protobuf parses the rest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

LARGE_BYTES = 8192  # More than any shape or list of axes.

_VARINT = 0
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.
_LONGEST_VARINT = 10

# For each message, the fields that lead to tensors.
_ROUTES: dict[type, dict[int, type]] = {
    onnx.ModelProto: {
        onnx.ModelProto.GRAPH_FIELD_NUMBER: onnx.GraphProto,
        onnx.ModelProto.FUNCTIONS_FIELD_NUMBER: onnx.FunctionProto,
    },
    onnx.FunctionProto: {onnx.FunctionProto.NODE_FIELD_NUMBER: onnx.NodeProto},
    onnx.GraphProto: {
        onnx.GraphProto.NODE_FIELD_NUMBER: onnx.NodeProto,
        onnx.GraphProto.INITIALIZER_FIELD_NUMBER: onnx.TensorProto,
    },
    onnx.NodeProto: {onnx.NodeProto.ATTRIBUTE_FIELD_NUMBER: onnx.AttributeProto},
    onnx.AttributeProto: {
        onnx.AttributeProto.T_FIELD_NUMBER: onnx.TensorProto,
        onnx.AttributeProto.G_FIELD_NUMBER: onnx.GraphProto,
    },
}
# Packed floats and doubles are laid out just as raw data is.
_RAW_FIELD = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_PACKED_TYPES = {
    onnx.TensorProto.FLOAT_DATA_FIELD_NUMBER: onnx.TensorProto.FLOAT,
    onnx.TensorProto.DOUBLE_DATA_FIELD_NUMBER: onnx.TensorProto.DOUBLE,
}


class _Field(NamedTuple):
    number: int
    start: int  # Of its key.
    payload: int  # Past its key and its length.
    end: int

    @property
    def size(self) -> int:
        return self.end - self.payload


def skim(file: BinaryIO, size: int, location: str) -> onnx.ModelProto:
    """Large tensors come out as external data at `location`, with their offsets in `file`."""
    try:
        return onnx.ModelProto.FromString(_message(file, onnx.ModelProto, 0, size, location))
    except RecursionError:
        raise DecodeError("graphs are nested too deeply") from None


def _message(file: BinaryIO, kind: type, start: int, end: int, location: str) -> bytes:
    if kind is onnx.TensorProto:
        return _tensor(file, start, end, location)
    parts = []
    copied = start
    for field in _large_fields(file, start, end):
        if inner := _ROUTES[kind].get(field.number):
            lean = _message(file, inner, field.payload, field.end, location)
            key = _encode_varint(field.number << 3 | _DELIMITED)
            parts += [_read(file, copied, field.start), key, _encode_varint(len(lean)), lean]
            copied = field.end
    return b"".join([*parts, _read(file, copied, end)])


def _tensor(file: BinaryIO, start: int, end: int, location: str) -> bytes:
    fields = list(_large_fields(file, start, end))
    if len(fields) != 1:
        return _read(file, start, end)
    data = fields[0]
    rest = _read(file, start, data.start) + _read(file, data.end, end)
    tensor = onnx.TensorProto.FromString(rest)
    if not _is_all_data(data, tensor):
        return _read(file, start, end)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    del tensor.external_data[:]
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="offset", value=str(data.payload))
    return tensor.SerializeToString()


def _is_all_data(field: _Field, rest: onnx.TensorProto) -> bool:
    """Whether the field holds the tensor's elements, end to end, and nothing else does."""
    if field.number != _RAW_FIELD and _PACKED_TYPES.get(field.number) != rest.data_type:
        return False
    if rest.data_location == onnx.TensorProto.EXTERNAL:
        return False
    if rest.HasField("raw_data") or rest.float_data or rest.double_data:
        return False
    try:
        bits = ir.DataType(rest.data_type).bitwidth
    except (TypeError, ValueError):  # Strings, and unknown types.
        return False
    return field.size == (math.prod(rest.dims) * bits + 7) // 8


def _large_fields(file: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        file.seek(start)
        number, wire_type = divmod(_read_varint(file), 8)
        if number == 0:
            raise DecodeError("a field has no number")
        size = _payload_size(file, wire_type)
        payload = file.tell()
        if payload + size > end:
            raise DecodeError("a field ends after its message")
        if size > LARGE_BYTES:
            yield _Field(number, start, payload, payload + size)
        start = payload + size


def _payload_size(file: BinaryIO, wire_type: int) -> int:
    """Of what remains of the field after this call."""
    if wire_type == _DELIMITED:
        return _read_varint(file)
    if wire_type == _VARINT:
        _read_varint(file)
        return 0
    if wire_type in _FIXED_SIZES:
        return _FIXED_SIZES[wire_type]
    raise DecodeError(f"ONNX has no field of wire type {wire_type}")


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _read_varint(file: BinaryIO) -> int:
    number = 0
    for index in range(_LONGEST_VARINT):
        byte = file.read(1)
        if not byte:
            break
        number |= (byte[0] & 0x7F) << 7 * index
        if byte[0] < 0x80:
            return number
    raise DecodeError("a number does not end")


def _encode_varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
