"""Models that ONNX Runtime saved."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ortops
from tests.graph.files import FEED, PATH, WEIGHT, ZERO, decoded, encoder_of, tagger

LEVELS = onnxruntime.GraphOptimizationLevel.__members__


def optimize(model, path, level="ORT_ENABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(ortops.get_library_path())
    options.graph_optimization_level = LEVELS[level]
    options.optimized_model_filepath = path
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return path


def with_layer_norm(opset):
    """It is fused to an op that these opsets lack, and leaves each step's best tag as it is."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"]),
        helper.make_node("ReduceMean", ["h"], ["mean"], axes=[-1]),
        helper.make_node("Sub", ["h", "mean"], ["centred"]),
        helper.make_node("Pow", ["centred", "two"], ["squares"]),
        helper.make_node("ReduceMean", ["squares"], ["variance"], axes=[-1]),
        helper.make_node("Add", ["variance", "tiny"], ["positive"]),
        helper.make_node("Sqrt", ["positive"], ["deviation"]),
        helper.make_node("Div", ["centred", "deviation"], ["normal"]),
        helper.make_node("Mul", ["normal", "ones"], ["scaled"]),
        helper.make_node("Add", ["scaled", "ones"], ["logits"]),
    ]
    arrays = {"w": WEIGHT, "two": 2, "tiny": 1e-5, "ones": [1, 1, 1]}
    weights = [numpy_helper.from_array(np.float32(data), name) for name, data in arrays.items()]
    return encoder_of(nodes, weights, opset)


def imports(model):
    return {entry.domain: entry.version for entry in model.opset_import}


@pytest.mark.parametrize("opset", [12, 14])
@pytest.mark.parametrize("level", LEVELS)
def test_optimized_encoder(level, opset):
    path = optimize(with_layer_norm(opset), "encoder.onnx", level)
    ortops.check(path)
    model = ortops.attach_crf(path, ZERO, mask=False)
    assert imports(model) == {"": max(opset, 13), ortops.DOMAIN: 1}
    ortops.check(model)
    assert decoded(model) == decoded(ortops.lower(model)) == PATH


def test_our_nodes_at_version_1000(backend):
    model = tagger()
    next(entry for entry in model.opset_import if entry.domain == ortops.DOMAIN).version = 1000
    ortops.check(model)
    assert decoded(model, backend) == PATH
    ortops.save(model, "model.onnx")
    written = [
        onnx.load("model.onnx"),
        ortops.infer_shapes(model),
        ortops.embed_fallback(model),
        ortops.build.Graph(model).model(),
    ]
    assert [imports(each)[ortops.DOMAIN] for each in written] == [1] * 4


def test_ort_format_is_opened_or_named():
    path = optimize(tagger(), "tagger.ort")
    shutil.copy(path, "renamed.onnx")
    for model in (path, "renamed.onnx", Path(path).read_bytes()):
        assert ortops.session(model).run(["path"], FEED)[0].tolist() == PATH
        for use in (ortops.check, ortops.lower, lambda model: decoded(model, "portable")):
            with pytest.raises(ValueError, match=r"ONNX Runtime's \.ort format"):
                use(model)
