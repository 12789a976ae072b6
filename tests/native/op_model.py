"""Checks domain versions, attributes and long lists of inputs in a plain ONNX Runtime session.

Usage: op_model.py LIBRARY, built with ORTOPS_TESTS so that it has the op in echo_op.cc.
"""

import ctypes
import json
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, helper

DOMAIN = "ai.ortops"
LIBRARY = sys.argv[1]

# A value of each type that an attribute can have.
VALUES = {
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 1.5,
    AttributeProto.STRING: "one",
    AttributeProto.INTS: [1],
    AttributeProto.FLOATS: [1.5],
    AttributeProto.STRINGS: ["one"],
    AttributeProto.TENSOR: onnx.numpy_helper.from_array(np.array([1])),
    AttributeProto.TENSORS: [onnx.numpy_helper.from_array(np.array([1]))],
}
# API 17 shows these as it shows an empty list of numbers.
LIKE_EMPTY_LISTS = {AttributeProto.STRINGS, AttributeProto.TENSORS}

# Echo's attributes: their types, and how a message names those.
SINGLE_ATTRIBUTES = {
    "count": (AttributeProto.INT, "an integer"),
    "scale": (AttributeProto.FLOAT, "a float"),
    "mode": (AttributeProto.STRING, "a string"),
}
LIST_ATTRIBUTES = {
    "sizes": (AttributeProto.INTS, "a list of integers"),
    "weights": (AttributeProto.FLOATS, "a list of floats"),
}


def run(nodes, feed, version):
    """The outputs of the last node."""
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None) for name in feed]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    graph = helper.make_graph(nodes, "test", inputs, outputs)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(DOMAIN, version)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(LIBRARY)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {name: np.array(value, np.int64) for name, value in feed.items()})


def squeeze():
    return helper.make_node("Squeeze", ["x"], ["a"], domain=DOMAIN)


def echo(inputs=("a",), **attributes):
    return helper.make_node("Echo", inputs, ["numbers", "letters"], domain=DOMAIN, **attributes)


def assert_refused(message, node, version=2):
    try:
        run([node], {"a": 0}, version)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        reason = str(error)
    else:
        reason = "nothing was raised"
    assert message in reason, f"expected {message!r} for {node}, but got: {reason}"


def check_versions():
    for version in (1, 2):
        (squeezed,) = run([squeeze()], {"x": [[7]]}, version)
        assert squeezed.tolist() == 7
    numbers, _ = run([squeeze(), echo(count=0)], {"x": [[7]]}, version=2)
    assert numbers[0] == 7
    assert_refused("Echo(-1) is not a registered", echo(count=0), version=1)


def check_many_inputs():
    names = ["a", "b", "c", "", "e", "f", "g", "h", "", "j"]
    feed = {name: index for index, name in enumerate(names) if name}
    numbers, _ = run([echo(names, count=0)], feed, version=2)
    assert numbers[:10].tolist() == [0, 1, 2, -1, 4, 5, 6, 7, -1, 9]


def echoed_attributes(node):
    numbers, letters = run([node], {"a": 0}, version=2)
    return numbers[10:].tolist(), letters.tobytes().decode()


def check_attribute_values():
    given = echo(count=4, scale=0.25, mode="名前", sizes=[5], weights=[1.5, -2.0])
    assert echoed_attributes(given) == ([4, 0.25, 5, 1.5, -2], "名前")

    default_scale = float(np.float32(1e-5))
    assert echoed_attributes(echo(count=4)) == ([4, default_scale, 2, 3, 0.5], '"plain"')

    empty = echo(count=4, mode="")
    empty.attribute.add(name="sizes", type=AttributeProto.INTS)
    empty.attribute.add(name="weights", type=AttributeProto.FLOATS)
    assert echoed_attributes(empty) == ([4, default_scale], "")

    assert_refused("Echo: attribute count is required", echo())


def check_attribute_types():
    for name, (declared, words) in {**SINGLE_ATTRIBUTES, **LIST_ATTRIBUTES}.items():
        wrong_types = VALUES.keys() - {declared}
        if name in LIST_ATTRIBUTES:
            wrong_types -= LIKE_EMPTY_LISTS
        for wrong in wrong_types:
            attributes = {"count": 0, name: VALUES[wrong]}
            assert_refused(f"Echo: attribute {name} must be {words}", echo(**attributes))


def check_signature():
    library = ctypes.CDLL(LIBRARY)
    library.OrtopsSignatures.restype = ctypes.c_char_p
    (signature,) = [op for op in json.loads(library.OrtopsSignatures()) if op["name"] == "Echo"]
    assert signature["since_version"] == 2
    last_input = signature["inputs"][-1]
    assert last_input == {"name": "j", "type": onnx.TensorProto.INT64, "optional": True}
    assert signature["attributes"] == [
        {"name": "count", "type": AttributeProto.INT, "default": None},
        {"name": "scale", "type": AttributeProto.FLOAT, "default": 1e-5},
        {"name": "mode", "type": AttributeProto.STRING, "default": '"plain"'},
        {"name": "sizes", "type": AttributeProto.INTS, "default": [2, 3]},
        {"name": "weights", "type": AttributeProto.FLOATS, "default": [0.5]},
    ]


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)  # Expected failures would flood the log.
    check_versions()
    check_many_inputs()
    check_attribute_values()
    check_attribute_types()
    check_signature()
    print(f"versions, inputs and attributes hold in ONNX Runtime {onnxruntime.__version__}")
