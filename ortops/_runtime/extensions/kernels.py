"""Registers the ops with onnxruntime-extensions, and keeps their errors until a session asks."""

from __future__ import annotations

import collections
import functools
import itertools
import json
import re
import threading
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortops._ops import OPS
from ortops._ops.spec import INT64, Op, Port
from ortops._runtime import native

# Python ops in ai.ortops itself would stop the native library from loading beside them.
PRIVATE_DOMAIN = "ai.ortops.python"
OWN_DOMAINS = ("ai.onnx.contrib", "com.microsoft.extensions")
HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
STATUS_NODE = "ortops_status"

_TICKET = re.compile(rf"Gather node\. Name:'{STATUS_NODE}.*?idx=(\d+)[^\n]*")
# Failures kept for runs that never come to ask, such as those of a plain InferenceSession.
_MOST_UNREDEEMED = 4096
_LARGE_BYTES = 2**26


class _Failure(NamedTuple):
    op: str
    node: str
    error: BaseException


_tickets = itertools.count(1)
_failures: collections.OrderedDict[int, _Failure] = collections.OrderedDict()
_registration = threading.Lock()


class _ArrayAsList:
    """The package reads an output as `x.flatten().tolist()`, then makes an array of that again.

    Handing back the array itself is hundreds of times faster, and keeps its type.
    """

    def __init__(self, array: np.ndarray) -> None:
        self.shape, self._array = array.shape, array

    def flatten(self) -> _ArrayAsList:
        return self

    def tolist(self) -> np.ndarray:
        return self._array.reshape(-1)


def _kernel(
    op: Op,
    present: Sequence[bool],
    empty: Sequence[_ArrayAsList],
    *arrays: np.ndarray,
    settings: str,
) -> tuple[_ArrayAsList, ...]:
    """Returns the op's outputs and 0, or empty outputs and a ticket."""
    node = ""
    try:
        node, attributes = json.loads(settings)
        given = iter(arrays)
        inputs = [next(given) if is_there else None for is_there in present]
        outputs = native.run(op, inputs, attributes)
        size = sum(output.nbytes for output in outputs)
        if size > _LARGE_BYTES:
            # Running out of memory is survivable here, but not in the copies to come.
            np.empty(4 * size, np.uint8)
        return (*map(_ArrayAsList, outputs), _ArrayAsList(np.zeros((), np.int64)))
    except BaseException as error:
        ticket = next(_tickets)
        _failures[ticket] = _Failure(op.name, node, error.with_traceback(None))
        if len(_failures) > _MOST_UNREDEEMED:
            _failures.popitem(last=False)
        return (*empty, _ArrayAsList(np.array(ticket, np.int64)))


def redeem(message: str) -> str:
    """Turns the message of a run that a ticket stopped into the native back end's."""
    match = _TICKET.search(message)
    if match is None:
        return message
    failure = _failures.pop(int(match[1]), None)
    if failure is None:
        return message
    if isinstance(failure.error, MemoryError):
        reason = f"{failure.op}: out of memory"
    elif isinstance(failure.error, ValueError):
        reason = str(failure.error)
    else:
        reason = f"{failure.op}: {failure.error!r}"
    native_words = f"{failure.op} node. Name:'{failure.node}' Status Message: {reason}"
    return message[: match.start()] + native_words + message[match.end() :]


def kernel_name(op: Op, present: Sequence[bool]) -> str:
    """As in CrfDecoding_mask_label."""
    given = itertools.compress(op.inputs, present)
    return "_".join([op.name, *(port.name for port in given if port.optional)])


def _overloads(op: Op) -> Iterator[dict[str, ir.DataType]]:
    """Each way to bind the op's type variables."""
    variables = sorted({port.type for port in op.inputs if isinstance(port.type, str)})
    choices = [[dtype for dtype in op.types[name] if dtype not in HALVES] for name in variables]
    for dtypes in itertools.product(*choices):
        chosen = dict(zip(variables, dtypes, strict=True))
        yield op.bind_types([port.type_under(chosen) for port in op.inputs])


def _register_overload(
    package: ModuleType, op: Op, present: Sequence[bool], bound: dict[str, ir.DataType]
) -> None:
    def type_of(port: Port) -> ir.DataType:
        return port.type_under(bound) or ir.DataType.UNDEFINED

    inputs = [type_of(port) for port in itertools.compress(op.inputs, present)]
    outputs = [type_of(port) for port in op.outputs]
    empty = [_ArrayAsList(np.empty(0, dtype.numpy())) for dtype in outputs]
    register = package.onnx_op(
        op_type=f"{PRIVATE_DOMAIN}::{kernel_name(op, present)}",
        inputs=list(map(int, inputs)),
        outputs=list(map(int, [*outputs, INT64])),
        attrs=["settings"],
    )
    register(functools.partial(_kernel, op, present, empty))


@functools.cache
def _register(package: ModuleType) -> None:
    for op in OPS.values():
        choices = [(False, True) if port.optional else (True,) for port in op.inputs]
        for present in itertools.product(*choices):
            for bound in _overloads(op):
                _register_overload(package, op, present, bound)


def load_package() -> ModuleType:
    """Imports onnxruntime-extensions and registers every kernel at once.

    Adding one later breaks open sessions.
    """
    try:
        import onnxruntime_extensions  # Slow: it imports torch if that is there.
    except ImportError as error:
        raise ImportError(
            "the extensions back end, and ops in ai.onnx.contrib, need the package "
            "onnxruntime-extensions: pip install 'onnxruntime-extensions>=0.15,<0.16'"
        ) from error
    with _registration:
        _register(onnxruntime_extensions)
    return onnxruntime_extensions
