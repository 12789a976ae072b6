"""One decoder in many settings, with a good and a bad request that fit them all."""

import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from tests.cases.crf.decoding import LENGTHS, PATH, STEPS, STICKY
from tests.support import (
    i64,
    make_model,
    our_node,
    value_info,
)

INPUTS = [value_info("x", "f", ["B", "T", 2]), value_info("lengths", "i8", ["B"])]
WEIGHTS = [onnx.numpy_helper.from_array(STICKY, "w")]
GOOD, BAD = {"x": STEPS, "lengths": LENGTHS}, {"x": STEPS, "lengths": i64([3, 4])}
MESSAGE = r"CrfDecoding: lengths\[1\] is 4, but emission has 3 steps"


def decode(source="x", output="path", **attributes):
    return our_node("CrfDecoding", [source, "w", "lengths"], [output], output, **attributes)


def plain(opset=17):
    return make_model([decode()], INPUTS, ["path"], WEIGHTS, opset)


def in_branches():
    then, otherwise = (
        helper.make_graph([decode(output=x)], x, [], [value_info(x, "i8")]) for x in ("a", "b")
    )
    nodes = [
        helper.make_node("Size", ["x"], ["size"]),
        helper.make_node("Cast", ["size"], ["flag"], to=onnx.TensorProto.BOOL),
        helper.make_node("If", ["flag"], ["path"], then_branch=then, else_branch=otherwise),
    ]
    return make_model(nodes, INPUTS, ["path"], WEIGHTS)


def in_loop():
    inputs = [
        value_info("i", "i8", []),
        value_info("go", "?", []),
        value_info("before", "i8", [None, None]),
    ]
    outputs = [value_info("go_on", "?", []), value_info("after", "i8", [None, None])]
    body = helper.make_graph(
        [decode(output="after"), helper.make_node("Identity", ["go"], ["go_on"])],
        "body",
        inputs,
        outputs,
    )
    constants = [
        onnx.numpy_helper.from_array(x, name)
        for name, x in (("n", i64(2)), ("yes", np.array(True)), ("first", PATH))
    ]
    return make_model(
        [helper.make_node("Loop", ["n", "yes", "first"], ["path"], body=body)],
        INPUTS,
        ["path"],
        WEIGHTS + constants,
    )


def in_nested_functions():
    def passing(node, name, source):
        node.attribute.append(
            onnx.AttributeProto(name=name, ref_attr_name=source, type=onnx.AttributeProto.INT)
        )
        return node

    names, opsets = (
        ["x", "w", "lengths"],
        [helper.make_opsetid(*x) for x in (("", 17), (ortops.DOMAIN, 1), ("local", 1))],
    )
    inner = helper.make_function(
        "local", "Inner", names, ["path"], [passing(decode(), "pad_value", "pad")], opsets, ["pad"]
    )
    call = passing(helper.make_node("Inner", names, ["path"], domain="local"), "pad", "filler")
    outer = helper.make_function("local", "Outer", names, ["path"], [call], opsets, ["filler"])
    nodes = [
        helper.make_node("Outer", names, ["shifted"], domain="local", filler=-2),
        helper.make_node("Max", ["shifted", "zero"], ["path"]),
    ]
    weights = [*WEIGHTS, onnx.numpy_helper.from_array(i64(0), "zero")]
    return make_model(
        nodes, INPUTS, ["path", "shifted"], weights, domains=["local"], functions=[inner, outer]
    )


def after(op, domain, outputs, **attributes):
    """onnx cannot infer the type of what these give."""
    nodes = [helper.make_node(op, ["x"], outputs, domain=domain, **attributes), decode(outputs[-1])]
    return make_model(nodes, INPUTS, ["path"], WEIGHTS, domains=[domain])


def after_extensions_op():
    pytest.importorskip("onnxruntime_extensions")
    return after("NegPos", "ai.onnx.contrib", ["negative", "positive"])


def after_contrib_op():
    return after("QuickGelu", "com.microsoft", ["same"], alpha=1000.0)


def skipped_names():
    node = our_node("CrfDecoding", ["x", "w", "lengths", "", "", ""], ["path", ""])
    return make_model([node], INPUTS, ["path"], WEIGHTS)


def old_opset():
    return plain(11)
