"""The C++ library: where it is, and how to run one of its kernels on NumPy arrays."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops.attribute import FLOAT, FLOATS, Attribute, AttributeValue
from ortops._ops.operand import Operand, element_type
from ortops._ops.spec import Op

_MESSAGE_BYTES = 1024
_WITHOUT_A_LIBRARY = (
    'The portable back end needs none: give backend="portable" to ortops.session or the Tagger, '
    "or --backend portable to `ortops tag`. "
    "For the library, install ortops from its source with pip and Clang or GCC"
)
_NO_KERNEL_TAKES_IT = -1  # As a type. 0 would say that the input is left out.

_Integers = ctypes.POINTER(ctypes.c_int64)
_Allocate = ctypes.CFUNCTYPE(
    None,
    ctypes.c_size_t,
    ctypes.c_int32,
    _Integers,
    ctypes.c_size_t,
    ctypes.POINTER(ctypes.c_void_p),
)


# These mirror csrc/adapters/c_api.h.
class _CInput(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", _Integers),
        ("data", ctypes.c_void_p),
    )


class _CAttribute(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int32),
        ("values", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
    )


def get_library_path() -> str:
    """The shared library, for `SessionOptions.register_custom_ops_library` or any other ONNX
    Runtime host.
    """
    if override := os.environ.get("ORTOPS_LIBRARY"):
        return override
    name = {"win32": "ortops.dll", "darwin": "libortops.dylib"}.get(sys.platform, "libortops.so")
    # An editable install, or a checkout that shadows an installed copy, has the library in another
    # folder.
    folders = [Path(__file__).parent.parent, *(Path(entry, "ortops") for entry in sys.path)]
    for folder in folders:
        if (folder / name).is_file():
            return str((folder / name).absolute())
    raise FileNotFoundError(
        f"this copy of ortops has no library ({name}) for {sysconfig.get_platform()}. "
        f"{_WITHOUT_A_LIBRARY}"
    )


def loadable_library_path() -> str:
    """The same, once the system has shown that it can load it."""
    path = get_library_path()
    try:
        ctypes.CDLL(path)
    except OSError as error:
        raise OSError(
            f"the ortops library {path} does not load on {sysconfig.get_platform()}: {error}. "
            f"{_WITHOUT_A_LIBRARY}"
        ) from None
    return path


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(loadable_library_path())
    library.OrtopsRun.argtypes = [
        ctypes.c_char_p,  # The op.
        ctypes.POINTER(_CInput),
        ctypes.c_size_t,
        ctypes.POINTER(_CAttribute),
        ctypes.c_size_t,
        _Allocate,
        ctypes.c_char_p,  # The message.
        ctypes.c_size_t,
    ]
    library.OrtopsInstructionSets.restype = ctypes.c_char_p
    library.OrtopsSignatures.restype = ctypes.c_char_p
    return library


def instruction_sets() -> list[str]:
    """Those that this processor runs, best first.

    The environment variable ORTOPS_ISA forces one.
    """
    return _library().OrtopsInstructionSets().decode().split(",")


def signatures() -> list[dict[str, Any]]:
    """What the library declares for each typed overload of each op."""
    return json.loads(_library().OrtopsSignatures())


def _input(array: np.ndarray | None) -> _CInput:
    """The array must outlive it."""
    if array is None:
        return _CInput()
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    return _CInput(element_type(array) or _NO_KERNEL_TAKES_IT, array.ndim, shape, array.ctypes.data)


def _attribute(declared: Attribute, value: AttributeValue) -> _CAttribute:
    values: ctypes.Array[Any]
    if isinstance(value, str):
        data = value.encode()
        values = ctypes.create_string_buffer(data, len(data))
    else:
        numbers = value if isinstance(value, tuple) else (value,)
        element: Any = ctypes.c_float if declared.type in (FLOAT, FLOATS) else ctypes.c_int64
        values = (element * len(numbers))(*numbers)
    return _CAttribute(
        declared.name.encode(), declared.type, ctypes.cast(values, ctypes.c_void_p), len(values)
    )


def run(
    op: Op, inputs: Sequence[np.ndarray | None], attributes: Mapping[str, object]
) -> list[np.ndarray]:
    """Raises ValueError for bad input."""
    arrays = [None if x is None else np.require(x, requirements=["C", "A"]) for x in inputs]
    values = op.all_attributes(attributes)
    c_inputs = (_CInput * len(arrays))(*map(_input, arrays))
    c_attributes = (_CAttribute * len(values))(
        *(_attribute(each, values[each.name]) for each in op.attributes)
    )
    outputs: dict[int, np.ndarray] = {}

    def allocate(index: int, dtype: int, shape: Any, rank: int, data: Any) -> None:
        with contextlib.suppress(MemoryError, ValueError):  # The kernel reports a null pointer.
            outputs[index] = np.empty(shape[:rank], ir.DataType(dtype).numpy())
            data[0] = outputs[index].ctypes.data

    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    has_failed = _library().OrtopsRun(
        op.name.encode(),
        c_inputs,
        len(c_inputs),
        c_attributes,
        len(c_attributes),
        _Allocate(allocate),
        message,
        len(message),
    )
    if has_failed:
        # If a type is wrong, the library does not say which, but inference does.
        op.infer(
            op.operands(arrays, lambda name, x: Operand(name, element_type(x), None)), attributes
        )
        raise ValueError(message.value.decode(errors="replace"))
    return [outputs[index] for index in range(len(op.outputs))]
