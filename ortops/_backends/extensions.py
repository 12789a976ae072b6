"""The ops as onnxruntime-extensions `@onnx_op` kernels, and the rewrite that points a model at them.

`@onnx_op` has no optional inputs, list attributes or 16-bit floats, and an exception in a kernel aborts the process.
So there is one kernel for each set of inputs that a node may have, attributes travel as JSON, 16-bit floats are cast,
and a kernel that fails returns a ticket which makes a standard Gather fail. The session redeems the ticket.
"""

from __future__ import annotations

import collections
import functools
import itertools
import json
import re
import threading
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import onnx_ir as ir

from ortops._backends import native
from ortops._emitter import OLDEST_OPSET, Names, replace_node
from ortops._ops import OPS
from ortops._ops.body import Body
from ortops._ops.sequence_unpad import as_rows
from ortops._ops.spec import INT64, Op, Port, node_attributes

# Python ops in ai.ortops itself would stop the native library from loading beside them.
PRIVATE_DOMAIN = "ai.ortops.python"
OWN_DOMAINS = ("ai.onnx.contrib", "com.microsoft.extensions")

_HALVES = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_STATUS = "ortops_status"
_TICKET = re.compile(rf"Gather node\. Name:'{_STATUS}.*?idx=(\d+)[^\n]*")
_UNREDEEMED = 4096  # Failures kept for runs that never come to ask, such as those of a plain InferenceSession.
_LARGE_BYTES = 2**26

_tickets = itertools.count(1)
_failures: collections.OrderedDict[int, tuple[str, str, BaseException]] = collections.OrderedDict()
_registration = threading.Lock()


class _Output:
    """onnxruntime-extensions reads an output as `x.flatten().tolist()`, then makes an array of that again.

    Handing back the array itself is hundreds of times faster, and keeps its type.
    """

    def __init__(self, array: np.ndarray) -> None:
        self.shape, self._array = array.shape, array

    def flatten(self) -> _Output:
        return self

    def tolist(self) -> np.ndarray:
        return self._array.reshape(-1)


def _kernel(op: Op, present: Sequence[bool], empty: Sequence[_Output], *arrays: np.ndarray, settings: str) -> tuple:
    node = ""
    try:
        node, attributes = json.loads(settings)
        given = iter(arrays)
        outputs = native.run(op, [next(given) if is_there else None for is_there in present], attributes)
        if (size := sum(output.nbytes for output in outputs)) > _LARGE_BYTES:
            np.empty(4 * size, np.uint8)  # Running out of memory is survivable here, but not in the copy to come.
        return (*map(_Output, outputs), _Output(np.zeros((), np.int64)))
    except BaseException as error:
        ticket = next(_tickets)
        _failures[ticket] = (op.name, node, error.with_traceback(None))
        if len(_failures) > _UNREDEEMED:
            _failures.popitem(last=False)
        return (*empty, _Output(np.array(ticket, np.int64)))


def redeem(message: str) -> str:
    """Turns the message of a run that a ticket stopped into the one that the native back end gives."""
    match = _TICKET.search(message)
    if not match or not (failure := _failures.pop(int(match[1]), None)):
        return message
    op, node, error = failure
    reason = str(error) if isinstance(error, ValueError) else f"{op}: {error!r}"
    if isinstance(error, MemoryError):
        reason = f"{op}: out of memory"
    return f"{message[: match.start()]}{op} node. Name:'{node}' Status Message: {reason}{message[match.end() :]}"


def _kernel_name(op: Op, present: Sequence[bool]) -> str:
    return op.name + "".join(f"_{port.name}" for port in itertools.compress(op.inputs, present) if port.optional)


def _overloads(op: Op) -> Iterator[dict[str, ir.DataType]]:
    variables = sorted({port.type for port in op.inputs if isinstance(port.type, str)})
    for dtypes in itertools.product(*([t for t in op.types[name] if t not in _HALVES] for name in variables)):
        chosen = dict(zip(variables, dtypes, strict=True))
        yield op.bind_types([_type(port, chosen) for port in op.inputs])


def _type(port: Port, bound: dict[str, ir.DataType]) -> ir.DataType:
    return bound[port.type] if isinstance(port.type, str) else port.type


@functools.cache
def _register(package: ModuleType) -> None:
    for op in OPS.values():
        choices = [(False, True) if port.optional else (True,) for port in op.inputs]
        for present, bound in itertools.product(itertools.product(*choices), _overloads(op)):
            outputs = [_type(port, bound) for port in op.outputs]
            empty = [_Output(np.empty(0, dtype.numpy())) for dtype in outputs]
            package.onnx_op(
                op_type=f"{PRIVATE_DOMAIN}::{_kernel_name(op, present)}",
                inputs=[int(_type(port, bound)) for port in itertools.compress(op.inputs, present)],
                outputs=[*map(int, outputs), int(INT64)],
                attrs=["settings"],
            )(functools.partial(_kernel, op, present, empty))


def load_package() -> Any:
    """Imports onnxruntime-extensions and registers every kernel at once: adding one later breaks open sessions."""
    try:
        import onnxruntime_extensions  # Slow: it imports torch if that is there.
    except ImportError as error:
        raise ImportError(
            "the extensions back end, and ops in ai.onnx.contrib, need the package onnxruntime-extensions: "
            "pip install 'onnxruntime-extensions>=0.15.2,<0.16'"
        ) from error
    with _registration:
        _register(onnxruntime_extensions)
    return onnxruntime_extensions


def _call(g: Body, node: ir.Node, inputs: Sequence[ir.Value | None]) -> tuple[list[ir.Value], ir.Value]:
    """Returns the kernel's outputs, and a 0 that exists only if it succeeded."""
    op = OPS[node.op_type]
    *outputs, ticket = g.node(
        _kernel_name(op, [x is not None for x in inputs]),
        [x for x in inputs if x is not None],
        {"settings": json.dumps([node.name or "", op.all_attributes(node_attributes(node))])},
        outputs=len(op.outputs) + 1,
        domain=PRIVATE_DOMAIN,
    )
    # Nothing may see the empty outputs of a failed kernel: they could abort a later op, or miss a bound buffer.
    zero = g.assert_zero(ticket, _STATUS)
    return [g.after(zero, output) for output in outputs], zero


def _call_on_data(g: Body, node: ir.Node) -> Sequence[ir.Value]:
    op = OPS[node.op_type]
    half = next((x.dtype for x in node.inputs if x is not None and x.dtype in _HALVES), None)

    def cast(ports: Sequence[Port], values: Sequence[Any], dtype: ir.DataType) -> list[Any]:
        pairs = zip(ports, values, strict=True)
        return [g.cast(x, dtype) if half and x is not None and port.type == "T" else x for port, x in pairs]

    outputs, _ = _call(g, node, cast(op.inputs, op.all_inputs(node.inputs), ir.DataType.FLOAT))
    return cast(op.outputs, outputs, half or ir.DataType.FLOAT)


def _unpad_row_numbers(g: Body, node: ir.Node) -> Sequence[ir.Value]:
    """A kernel's inputs and outputs are copied three times over, so it unpads row numbers and Gather moves the rows."""
    x, lengths = node.inputs
    assert x is not None
    shape = g.Shape(x)
    leading = g.part(shape, 0, 2)
    count = g.Mul(*(g.Gather(g.join(leading, 1, 1), axis) for axis in (0, 1)))
    (rows, offsets), zero = _call(g, node, [g.reshape(g.arange(count), leading), lengths])
    return g.Gather(as_rows(g, x, shape, g.Add(count, zero)), g.flat(rows)), offsets


def rewrite(model: ir.Model, nodes: Sequence[ir.Node]) -> None:
    names = Names(model)
    model.opset_imports[PRIVATE_DOMAIN] = 1
    opset = model.opset_imports.setdefault("", 17)
    for node in nodes:
        g = Body(names, opset, node.op_type)
        write = _unpad_row_numbers if node.op_type == "SequenceUnpad" and opset >= OLDEST_OPSET else _call_on_data
        replace_node(node, g.nodes, write(g, node))
