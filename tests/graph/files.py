"""A small model with a weight that is large enough to stay on disk, and ways to store it."""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ortops
from tests.support import value_info

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.standard_normal((1024, 3), np.float32)
FEED = {"x": RANDOM.standard_normal((2, 4, 1024), np.float32)}
PATH = (FEED["x"] @ WEIGHT).argmax(-1).tolist()
ZERO = np.zeros((5, 3), np.float32)


def encoder_of(nodes, weights, opset=17):
    x = value_info("x", np.float32, ["batch", "steps", 1024])
    logits = value_info("logits", np.float32, ["batch", "steps", 3])
    graph = helper.make_graph(nodes, "encoder", [x], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def encoder(opset=17):
    product = helper.make_node("MatMul", ["x", "w"], ["logits"])
    return encoder_of([product], [numpy_helper.from_array(WEIGHT, "w")], opset)


def tagger():
    return ortops.attach_crf(encoder(), ZERO, mask=False)


def decoded(model, backend="native"):
    return ortops.session(model, backend=backend).run(["path"], FEED)[0].tolist()


def save_external(model, path, location="weights", data=None):
    """`data` is where the weight really goes, if not beside the model."""
    weight = next(tensor for tensor in model.graph.initializer if tensor.name == "w")
    data = Path(data or Path(path).with_name(location))
    for folder in (data.parent, Path(path).parent):
        folder.mkdir(parents=True, exist_ok=True)
    data.write_bytes(weight.raw_data)
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    Path(path).write_bytes(model.SerializeToString())
    return path


def in_hub_cache(model):
    save_external(model, "blobs/0", data="blobs/1")
    os.makedirs("snapshots/main")
    os.symlink("../../blobs/0", "snapshots/main/model.onnx")
    os.symlink("../../blobs/1", "snapshots/main/weights")
    return "snapshots/main/model.onnx"
