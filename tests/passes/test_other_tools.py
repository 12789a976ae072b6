"""What other people's tools make of a BiLSTM-CRF. docs/optimising.md does the same for a BERT."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ortops
from tests.cases import TABLES
from tests.support import ROOT, assert_same, i64, one_node, stock_session, value_info

pytestmark = pytest.mark.extras

LABELS = ["O", "B-PER", "I-PER"]
TRANSITION = np.random.default_rng(1).normal(size=(5, 3)).astype(np.float32)
FEED = {
    "input_ids": np.random.default_rng(2).integers(20, size=(3, 7)),
    "attention_mask": i64(np.arange(7) < [[7], [4], [1]]),
}
CRF_OPS = ["CrfDecoding", "CrfMarginals", "CrfNBest"]


def encoder():
    rng = np.random.default_rng(0)
    shapes = {"table": (20, 8), "w": (2, 16, 8), "r": (2, 16, 4), "projection": (8, 3)}
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    weights |= {"steps_axis": i64([1]), "joined": i64([0, 0, 8])}
    node = helper.make_node
    nodes = [
        node("ReduceSum", ["attention_mask", "steps_axis"], ["counts"], keepdims=0),
        node("Cast", ["counts"], ["lengths"], to=onnx.TensorProto.INT32),
        node("Gather", ["table", "input_ids"], ["embedded"]),
        node("Transpose", ["embedded"], ["x"], perm=[1, 0, 2]),
        node(
            "LSTM", ["x", "w", "r", "", "lengths"], ["y"], hidden_size=4, direction="bidirectional"
        ),
        node("Transpose", ["y"], ["batch_first"], perm=[2, 0, 1, 3]),
        node("Reshape", ["batch_first", "joined"], ["hidden"]),
        node("MatMul", ["hidden", "projection"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "bilstm",
        [value_info(name, np.int64, ["batch", "steps"]) for name in FEED],
        [value_info("logits", np.float32, ["batch", "steps", 3])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def tagger(source=None):
    options = {"constrain": True, "marginals": True, "spans": True, "n_best": 2}
    return ortops.attach_crf(source or encoder(), TRANSITION, labels=LABELS, **options)


def op_types(model):
    return {node.op_type for node in model.graph.node}


def assert_tags(model, tolerance):
    """Every output is the original's, on the fast path and by any fallback."""
    expected = ortops.session(tagger()).run(None, FEED)
    assert len(expected[-1]) > 0, "no spans to compare"
    assert op_types(model) >= {*CRF_OPS, "TagSpans"}
    sessions = [ortops.session(model), *([stock_session(model)] if model.functions else [])]
    for session in sessions:
        for got, wanted in zip(session.run(None, FEED), expected, strict=True):
            np.testing.assert_allclose(got, wanted, atol=tolerance)


@pytest.fixture(params=["plain", "fallback"])
def model(request):
    return tagger() if request.param == "plain" else ortops.embed_fallback(tagger())


@pytest.fixture
def float16():
    return pytest.importorskip("onnxruntime.transformers.float16")


@pytest.fixture
def slim():
    return pytest.importorskip("onnxslim").slim


@pytest.mark.parametrize("keep_io_types", [False, True])
def test_float16_of_the_encoder(float16, keep_io_types):
    half = float16.convert_float_to_float16(encoder(), keep_io_types=keep_io_types)
    assert_tags(tagger(half), 0.02)


@pytest.mark.parametrize("keep_io_types", [False, True])
def test_float16_with_our_ops_blocked(float16, model, keep_io_types):
    half = float16.convert_float_to_float16(
        model,
        keep_io_types=keep_io_types,
        op_block_list=[*float16.DEFAULT_OP_BLOCK_LIST, *CRF_OPS],
        force_fp16_initializers=True,
    )
    assert_tags(half, 0.02)
    assert any(np.isneginf(numpy_helper.to_array(x)).any() for x in half.graph.initializer)


@pytest.mark.parametrize("opens", [ortops.check, ortops.session])
def test_float16_of_our_ops_is_refused(float16, opens):
    with pytest.raises(ValueError, match=r"score is declared as float16.*op_block_list"):
        opens(float16.convert_float_to_float16(tagger()))
    with pytest.raises(ValueError, match=r"weight .* as float16.*force_fp16_initializers"):
        opens(float16.convert_float_to_float16(tagger(), op_block_list=CRF_OPS))


def test_fusions_without_a_session(model):
    optimizer = pytest.importorskip("onnxruntime.transformers.optimizer")
    assert_tags(optimizer.optimize_model(model, opt_level=0).model, 1e-5)


def test_static_quantisation_keeps_the_fallback(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([FEED])

        def get_next(self):
            return next(self.feeds, None)

    source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    ortops.save(ortops.embed_fallback(tagger()), source)
    quantization.quantize_static(source, target, Samples(), op_types_to_quantize=["MatMul"])
    quantised = onnx.load(target)
    assert "QuantizeLinear" in op_types(quantised)
    assert quantised.functions
    assert_tags(quantised, 0.2)


def test_dynamic_quantisation(model, tmp_path, quantization):
    ortops.save(model, tmp_path / "float.onnx")
    # With all 8 bits, ONNX Runtime's sums overflow on processors without VNNI.
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", tmp_path / "int8.onnx", reduce_range=True
    )
    quantised = onnx.load(tmp_path / "int8.onnx")
    assert len(quantised.functions) == len(model.functions)
    assert_tags(quantised, 0.2)


@pytest.mark.parametrize("has_library", [False, True])
def test_saved_optimised_model(has_library, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    if has_library:
        options.register_custom_ops_library(ortops.get_library_path())
    source = ortops.embed_fallback(tagger()).SerializeToString()
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    saved = onnx.load(tmp_path / "saved.onnx")
    if has_library:
        assert_tags(saved, 1e-5)
    else:
        assert op_types(saved).isdisjoint(CRF_OPS)


def test_onnxslim(slim, model):
    count = len(model.functions)
    slimmed = slim(model)
    assert len(slimmed.functions) == count
    ortops.check(slimmed)
    assert_tags(slimmed, 1e-5)


@pytest.mark.parametrize("op", TABLES)
def test_onnxslim_keeps_each_body(slim, op):
    """On the case that leaves out the most inputs, which the body then has no use for."""
    cases = [case for case in TABLES[op] if case.is_good and case.inputs[-1] is not None]
    case = max(cases, key=lambda case: sum(x is None for x in case.inputs))
    model, feed = one_node(op, case.inputs, case.attributes)
    slimmed = slim(ortops.embed_fallback(model))
    assert_same(stock_session(slimmed).run(None, feed), case.expected, case.tolerance)


def test_overloads_that_onnxslim_drops_are_named_and_repaired(slim):
    g = ortops.build.Graph(tagger())
    twice = g.model(other=ortops.build.crf_decoding(g, "logits", TRANSITION, pad_value=-1)[0])
    embedded = ortops.embed_fallback(twice)
    ortops.check(embedded)
    slimmed = slim(embedded)
    with pytest.raises(ValueError, match=r"lost the overload.*embed_fallback on it again"):
        ortops.check(slimmed)
    repaired = ortops.embed_fallback(slimmed)
    ortops.check(repaired)
    expected = ortops.session(twice).run(None, FEED)
    assert_same(stock_session(repaired).run(None, FEED), expected, 1e-5)


def test_a_body_with_too_few_parameters_is_named():
    damaged = ortops.embed_fallback(tagger())
    (function,) = (function for function in damaged.functions if function.name == "CrfDecoding")
    del function.input[2:4]
    with pytest.raises(ValueError, match="it has 5 inputs, but its fallback body 3"):
        ortops.check(damaged)


def test_the_manuals_triton_configuration():
    page = (ROOT / "docs" / "serving.md").read_text(encoding="utf-8")
    (config,) = re.findall(r"^```protobuf\n(.*?)^```", page, re.S | re.M)
    assert "max_batch_size: 0\n" in config
    assert "_batching" not in config

    # With inputs and outputs both listed, Triton does not choose a batch size of its own.
    ports = re.findall(r'name: "(\w+)", data_type: (\w+), dims: (\[.*?\])', config)
    assert {name for name, _, _ in ports} >= {*FEED, "spans"}
    session = ortops.session(tagger())
    actual = {value.name: value for value in (*session.get_inputs(), *session.get_outputs())}
    types = {"tensor(int64)": "TYPE_INT64", "tensor(float)": "TYPE_FP32"}
    for name, data_type, dims in ports:
        assert data_type == types[actual[name].type]
        assert dims == str([size if isinstance(size, int) else -1 for size in actual[name].shape])
