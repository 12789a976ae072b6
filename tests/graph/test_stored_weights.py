"""Weights that stay in their file."""

import gc
import os
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ortops
from ortops._graph.load import load
from ortops._graph.save import to_proto
from ortops._graph.stored import StoredTensor
from ortops._graph.walk import tensors_of
from ortops._runtime import hosting
from tests.graph.files import FEED, PATH, WEIGHT, ZERO, decoded, encoder, encoder_of, tagger
from tests.support import value_info


def product_with(maker, weights=()):
    return encoder_of([maker, helper.make_node("MatMul", ["x", "w"], ["logits"])], weights)


def in_constant():
    weight = numpy_helper.from_array(WEIGHT)
    return product_with(helper.make_node("Constant", [], ["w"], value=weight))


def as_float_data():
    weight = helper.make_tensor("floats", TensorProto.FLOAT, WEIGHT.shape, WEIGHT.ravel())
    return product_with(helper.make_node("Identity", ["floats"], ["w"]), [weight])


def in_branches():
    branch = helper.make_graph(
        [helper.make_node("Identity", ["inner"], ["chosen"])],
        "branch",
        [],
        [value_info("chosen", np.float32, WEIGHT.shape)],
        [numpy_helper.from_array(WEIGHT, "inner")],
    )
    choice = helper.make_node("If", ["yes"], ["w"], then_branch=branch, else_branch=branch)
    return product_with(choice, [numpy_helper.from_array(np.array(True), "yes")])


def in_function():
    model = product_with(helper.make_node("Weight", [], ["w"], domain="local"))
    body = in_constant().graph.node[:1]
    model.functions.append(
        helper.make_function("local", "Weight", [], ["w"], body, model.opset_import)
    )
    model.opset_import.add(domain="local", version=1)
    return model


def in_old_opset():
    return encoder(opset=11)


@pytest.fixture
def temporary_folder(monkeypatch, tmp_path):
    """Every model counts as large."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(hosting, "_FEW_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize(
    "make", [encoder, in_constant, as_float_data, in_branches, in_function, in_old_opset]
)
def test_weights_anywhere_stay_on_disk(make, temporary_folder):
    onnx.save(make(), "model.onnx")
    for model in ("model.onnx", Path("model.onnx").read_bytes()):
        weights = [tensor for tensor in tensors_of(load(model)) if tensor.size > 1]
        assert {type(tensor) for tensor in weights} == {StoredTensor}
        assert all((tensor.numpy() == WEIGHT).all() for tensor in weights)
        ortops.check(model)
    ortops.save(ortops.attach_crf("model.onnx", ZERO, mask=False), "model.onnx")
    ortops.save("model.onnx", "model.onnx")
    assert sorted(os.listdir()) == ["model.onnx", "temporary"]
    assert decoded("model.onnx", "portable") == PATH


@pytest.mark.parametrize("dtype", ["BOOL", "FLOAT16", "BFLOAT16", "INT4", "INT64", "STRING"])
def test_every_type_is_carried_over(dtype):
    numpy_type = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, dtype))
    array = np.arange(20001) % 7
    array = (array.astype(str) if dtype == "STRING" else array).astype(numpy_type)
    model = encoder()
    model.graph.initializer.append(numpy_helper.from_array(array, "other"))
    loaded = load(model.SerializeToString())
    assert to_proto(loaded).graph.initializer == model.graph.initializer
    if dtype != "STRING":
        assert (loaded.graph.initializers["other"].const_value.numpy() == array).all()


def test_truncated_file_is_named():
    data = tagger().SerializeToString()
    for size in range(0, len(data) - 40, 97):
        with pytest.raises(ValueError, match="not an ONNX model, or is truncated"):
            load(data[:size])


def test_file_that_changes_is_noticed():
    onnx.save(encoder(), "model.onnx")
    loaded = load("model.onnx")
    onnx.save(tagger(), "model.onnx")
    with pytest.raises(ValueError, match=r"model\.onnx changed while it was in use"):
        to_proto(loaded)


def test_session_outlives_its_file(backend, temporary_folder):
    onnx.save(tagger(), "model.onnx")
    session = ortops.session("model.onnx", backend=backend)
    Path("model.onnx").write_bytes(b"")
    assert session.run(["path"], FEED)[0].tolist() == PATH
    if backend != "native":
        session.set_providers(["CPUExecutionProvider"])
        assert session.run(["path"], FEED)[0].tolist() == PATH
    assert os.name == "nt" or not os.listdir(temporary_folder)
    del session
    gc.collect()
    assert not os.listdir(temporary_folder)


def test_session_without_a_temporary_folder(temporary_folder):
    temporary_folder.rmdir()
    assert decoded(tagger(), "portable") == PATH


def test_python_never_holds_the_weights():
    model = tagger()
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(2**23, np.float32), "large"))
    onnx.save(model, "model.onnx")
    tracemalloc.start()
    try:
        ortops.check("model.onnx")
        assert decoded("model.onnx") == decoded("model.onnx", "portable") == PATH
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < os.path.getsize("model.onnx") / 2
