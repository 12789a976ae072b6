"""The C++ library: where it is, and how to run one of its kernels on NumPy arrays."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._ops.operand import Operand
from ortops._ops.spec import Op

_Integers = ctypes.POINTER(ctypes.c_int64)
_Allocate = ctypes.CFUNCTYPE(
    None, ctypes.c_size_t, ctypes.c_int32, _Integers, ctypes.c_size_t, ctypes.POINTER(ctypes.c_void_p)
)


# These mirror csrc/adapters/c_api.h.
class _Input(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int32), ("rank", ctypes.c_int32), ("shape", _Integers), ("data", ctypes.c_void_p))


class _Attribute(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("values", _Integers), ("count", ctypes.c_size_t))


def get_library_path() -> str:
    """The shared library, for `SessionOptions.register_custom_ops_library` or any other ONNX Runtime host."""
    if override := os.environ.get("ORTOPS_LIBRARY"):
        return override
    # An editable install, or a checkout that shadows an installed copy, has the library in another folder.
    folders = [Path(__file__).parent.parent, *(Path(entry, "ortops") for entry in sys.path)]
    for folder in folders:
        for name in ("libortops.so", "libortops.dylib"):
            if (folder / name).is_file():
                return str((folder / name).absolute())
    raise FileNotFoundError("the ortops library has not been built; install the package with pip")


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(get_library_path())
    text, size = ctypes.c_char_p, ctypes.c_size_t
    library.OrtopsRun.argtypes = [
        text,
        ctypes.POINTER(_Input),
        size,
        ctypes.POINTER(_Attribute),
        size,
        _Allocate,
        text,
        size,
    ]
    library.OrtopsInstructionSets.restype = text
    return library


def instruction_sets() -> list[str]:
    """Those that this processor runs, best first. The environment variable ORTOPS_ISA forces one."""
    return _library().OrtopsInstructionSets().decode().split(",")


def _integers(values: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(values))(*values)


def run(op: Op, inputs: Sequence[np.ndarray | None], attributes: Mapping[str, Any]) -> list[np.ndarray]:
    """Raises ValueError for bad input."""
    arrays = [None if x is None else np.require(x, requirements=["C", "A"]) for x in inputs]
    given = (_Input * len(arrays))()
    for slot, array in zip(given, arrays, strict=True):
        if array is not None:
            slot.type = Operand.of_array("", array).dtype or -1
            slot.rank, slot.shape, slot.data = array.ndim, _integers(array.shape), array.ctypes.data
    lists = {name: x if isinstance(x, tuple) else (x,) for name, x in op.all_attributes(attributes).items()}
    written = (_Attribute * len(lists))(*(_Attribute(name.encode(), _integers(x), len(x)) for name, x in lists.items()))
    outputs: dict[int, np.ndarray] = {}

    def allocate(index: int, dtype: int, shape: Any, rank: int, data: Any) -> None:
        with contextlib.suppress(MemoryError, ValueError):
            outputs[index] = np.empty(shape[:rank], ir.DataType(dtype).numpy())
            data[0] = outputs[index].ctypes.data

    message = ctypes.create_string_buffer(1024)
    if _library().OrtopsRun(
        op.name.encode(), given, len(given), written, len(written), _Allocate(allocate), message, len(message)
    ):
        # The library does not say which type is wrong.
        op.infer(op.operands(arrays, lambda name, x: Operand(name, Operand.of_array(name, x).dtype, None)), attributes)
        raise ValueError(message.value.decode(errors="replace"))
    return [outputs[index] for index in range(len(op.outputs))]
