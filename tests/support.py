"""Builds one-node models with plain onnx.helper, and runs them on each back end."""

import dataclasses
import functools
import json
import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator

import ortops

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
ANY_TYPE = [np.dtype(name) for name in "f4 f8 f2 ? i1 i2 i4 i8 u1 u2 u4 u8".split()] + [
    np.dtype(ml_dtypes.bfloat16)
]


@dataclasses.dataclass
class Case:
    """A row of an op's table."""

    name: str
    inputs: list  # None for one that is left out.
    expected: list | str  # The outputs, or the whole error message after the op's name.
    attributes: dict = dataclasses.field(default_factory=dict)
    tolerance: float = 0
    # Of a bad case: the portable body's check that stops it, after the op's name. None if the node
    # is refused before any body is written, even when no shape is known.
    check: str | None = None
    # One of many recorded alike. It runs on each back end, but not in every opset and setting.
    is_bulk: bool = False
    # The (output, axis) pairs whose sizes inference cannot give, even for constant inputs.
    unknown_sizes: tuple = ()

    @property
    def is_good(self):
        return not isinstance(self.expected, str)


def i64(values):
    return np.array(values, np.int64)


def f32(values):
    return np.array(values, np.float32)


def sample(dtype, *shape):
    """Values that use the type's whole width, so that any detour through another type shows."""
    rng = np.random.default_rng(0)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.random(shape) < 0.5 if dtype.kind == "b" else rng.normal(size=shape).astype(dtype)


def recorded(name):
    """The cases of an npz file, each a dict."""
    cases = {}
    with np.load(DATA / name) as arrays:
        for key, array in arrays.items():
            case, field = key.split("/", 1)
            cases.setdefault(case, {})[field] = array
    return cases


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def value_info(name, dtype, shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, outputs, initializers=(), opset=17, domains=(), version=1, **kwargs):
    outputs = [helper.make_empty_tensor_value_info(x) if isinstance(x, str) else x for x in outputs]
    versions = {"": opset, ortops.DOMAIN: version} | dict.fromkeys(domains, 1)
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, list(initializers))
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, **kwargs)


def our_node(op, inputs, outputs, name="under_test", **attributes):
    node = helper.make_node(op, inputs, outputs, name, domain=ortops.DOMAIN)
    for key, value in attributes.items():
        kind = onnx.AttributeProto.INTS if isinstance(value, list) else None
        node.attribute.append(helper.make_attribute(key, value, attr_type=kind))
    return node


def one_node(op, inputs, attributes=None, *, shapes=None, constants=(), opset=17):
    """The model and its feed. Without `shapes`, ranks are unknown and checks happen at run time."""
    names = [f"in{index}" if x is not None else "" for index, x in enumerate(inputs)]
    schema = onnx.defs.get_schema(op, domain=ortops.DOMAIN)
    outputs = [f"out{index}" for index in range(len(schema.outputs))]
    fed = [index for index, x in enumerate(inputs) if x is not None and index not in constants]
    model = make_model(
        [our_node(op, names, outputs, **(attributes or {}))],
        [value_info(names[index], inputs[index].dtype, shapes and shapes[index]) for index in fed],
        outputs,
        [
            onnx.numpy_helper.from_array(inputs[i], names[i])
            for i in constants
            if i < len(inputs) and inputs[i] is not None
        ],
        opset,
        version=schema.since_version,
    )
    return model, {names[index]: inputs[index] for index in fed}


def _through_float(model, feed):
    """ONNX Runtime's Python binding has no bfloat16 arrays, so cast at the edges of the graph."""
    graph, bfloat = model.graph, onnx.TensorProto.BFLOAT16
    for value in graph.input:
        if value.type.tensor_type.elem_type == bfloat:
            graph.node.insert(
                0, helper.make_node("Cast", [value.name + "f"], [value.name], to=bfloat)
            )
            feed[value.name + "f"] = feed.pop(value.name).astype(np.float32)
            value.name, value.type.tensor_type.elem_type = value.name + "f", onnx.TensorProto.FLOAT
    types = [value.type.tensor_type.elem_type for value in ortops.infer_shapes(model).graph.output]
    for value, dtype in zip(graph.output, types, strict=True):
        if dtype == bfloat:
            graph.node.append(
                helper.make_node(
                    "Cast", [value.name], [value.name + "f"], to=onnx.TensorProto.FLOAT
                )
            )
            value.name += "f"
    return [helper.tensor_dtype_to_np_dtype(dtype) for dtype in types]


def threads(count):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = count
    return options


def stock_session(model):
    return onnxruntime.InferenceSession(
        model.SerializeToString(), threads(1), ["CPUExecutionProvider"]
    )


@functools.lru_cache(maxsize=64)
def _shared_session(serialized, backend, _instruction_set):
    """Most cases of an op make the same model, and opening it costs far more than running it."""
    model = onnx.load_from_string(serialized)
    if backend == "fallback":
        return stock_session(ortops.embed_fallback(model))
    return ortops.session(model, threads(2 if backend == "native" else 1), backend=backend)


def run(op, inputs, attributes=None, backend="native", options=None, **kwargs):
    """Runs one node on a back end, or on "reference" or "fallback".

    The last is an embed_fallback model in a session without the library.
    """
    model, feed = one_node(op, inputs, attributes, **kwargs)
    if backend == "reference":
        return ReferenceEvaluator(model, new_ops=ortops.reference_ops()).run(None, feed)
    dtypes = _through_float(model, feed) if inputs[0].dtype == ml_dtypes.bfloat16 else None
    if options is None:
        session = _shared_session(model.SerializeToString(), backend, os.environ.get("ORTOPS_ISA"))
    else:
        session = ortops.session(model, options, backend=backend)
    outputs = session.run(None, feed)
    if dtypes is None:
        return outputs
    return [x.astype(dtype) for x, dtype in zip(outputs, dtypes, strict=True)]


def assert_same(actual, expected, tolerance=0):
    """Without a tolerance, bit for bit. None expects anything."""
    for got, wanted in zip(actual, expected, strict=True):
        if wanted is None:
            continue
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if tolerance:
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        elif got.tobytes() != wanted.tobytes():
            raise AssertionError(f"got\n{got}\nexpected\n{wanted}")


def assert_failed_check(message, op, check):
    """ONNX Runtime's error names the node, whose name may have gained a prefix or a number."""
    assert check is not None, f"the case names no portable check, but one failed: {message}"
    assert re.search(rf"Name:'[^']*{op}: {re.escape(check)}(_\d+)*'", message), message
