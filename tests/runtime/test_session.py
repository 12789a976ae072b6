"""The back ends in whole models: subgraphs, functions, other domains, options, interrupts."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import ortops
from ortops import build
from ortops._runtime.extensions.kernels import load_package
from tests.cases.crf.decoding import LENGTHS, PATH, SCORE, STEPS, STICKY
from tests.processes import python
from tests.runtime.decoders import (
    BAD,
    GOOD,
    INPUTS,
    MESSAGE,
    WEIGHTS,
    after_contrib_op,
    after_extensions_op,
    decode,
    in_branches,
    in_loop,
    in_nested_functions,
    old_opset,
    plain,
    skipped_names,
)
from tests.support import (
    assert_same,
    i64,
    make_model,
    one_node,
    stock_session,
    value_info,
)

MODELS = [
    plain,
    in_branches,
    in_loop,
    in_nested_functions,
    after_extensions_op,
    after_contrib_op,
    skipped_names,
    old_opset,
]


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("fallback", [False, True])
def test_good_and_bad_requests(make, fallback, backend):
    session = ortops.session(ortops.embed_fallback(make()) if fallback else make(), backend=backend)
    for _ in range(2):
        path, *shifted = session.run(None, GOOD)
        assert_same([path], [PATH])
        assert all(x[1, 2] == -2 for x in shifted)
        with pytest.raises(
            Exception, match="CrfDecoding: lengths must" if backend == "portable" else MESSAGE
        ):
            session.run(None, BAD)


@pytest.mark.parametrize(
    "make", [plain, in_branches, in_loop, in_nested_functions, skipped_names, old_opset]
)
@pytest.mark.parametrize("rewrite", [ortops.lower, ortops.embed_fallback])
def test_stock_runtime_runs_the_rewritten_model(make, rewrite):
    model = make()
    before = model.SerializeToString()
    rewritten = rewrite(model)
    assert model.SerializeToString() == before
    ortops.check(rewritten)
    assert_same(stock_session(rewritten).run(["path"], GOOD), [PATH])
    assert (ortops.DOMAIN.encode() in rewritten.SerializeToString()) == (
        rewrite is ortops.embed_fallback
    )


def test_whole_error_is_the_same_on_both_back_ends():
    pytest.importorskip("onnxruntime_extensions")
    errors = []
    for backend in ("native", "extensions"):
        with pytest.raises(Exception, match=MESSAGE) as caught:
            ortops.session(plain(), backend=backend).run(None, BAD)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def several_layouts():
    g = build.Graph()
    x, lengths = g.input("x", np.float32, ["B", "T", 2]), g.input("lengths", np.int64, ["B"])
    wide = g.op("Cast", x, to=onnx.TensorProto.DOUBLE)
    return g.model(
        padded=build.crf_decoding(g, x, STICKY, lengths=lengths, pad_value=5)[0],
        packed=build.unpad_and_decode(g, x, STICKY, lengths)[0],
        masked=build.crf_decoding(g, wide, STICKY, mask=[[1, 1, 1], [1, 0, 0]])[1],
    )


KNOWS_OVERLOADS = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 27)


def test_two_bodies_of_one_op_are_never_mixed_up():
    model = make_model(
        [decode(output=f"pad{n}", pad_value=n) for n in (5, 7)], INPUTS, ["pad5", "pad7"], WEIGHTS
    )
    model = ortops.embed_fallback(model)
    if KNOWS_OVERLOADS:
        assert [path[1, 2] for path in stock_session(model).run(None, GOOD)] == [5, 7]
    else:
        with pytest.raises(Exception, match="ignores function overloads"):
            stock_session(model).run(None, GOOD)


@pytest.mark.parametrize("library", [True, False])
def test_one_file_uses_the_kernel_where_it_is_loaded(library, tmp_path):
    if not (library or KNOWS_OVERLOADS):
        pytest.skip("this ONNX Runtime ignores function overloads")
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    if library:
        options.register_custom_ops_library(ortops.get_library_path())
    model = ortops.embed_fallback(ortops.embed_fallback(several_layouts()))
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert_same(
        session.run(None, GOOD), [i64([[0, 0, 1], [1, 5, 5]]), i64([0, 0, 1, 1]), SCORE.astype("d")]
    )
    with open(session.end_profiling()) as profile:
        ran = [
            event["args"]["op_name"]
            for event in json.load(profile)
            if event["name"].endswith("kernel_time")
        ]
    assert (ran.count("CrfDecoding"), ran.count("Scan")) == ((3, 0) if library else (0, 6))


def test_model_may_be_a_path_or_bytes_and_options_may_be_shared(backend, tmp_path):
    path, options = tmp_path / "模型 1.onnx", onnxruntime.SessionOptions()
    options.register_custom_ops_library(ortops.get_library_path())
    ortops.save(plain(), path)
    for model in (path, str(path), path.read_bytes()):
        for kind in (backend, "native"):
            session = ortops.session(model, options, ["CPUExecutionProvider"], backend=kind)
            assert isinstance(session, onnxruntime.InferenceSession)
            assert_same(session.run(None, GOOD), [PATH])


def test_names_stay_text(backend):
    model = plain()
    model.graph.node[0].name, model.graph.node[0].output[0] = 'it\'s "标签" %s idx=7', "输出/0:0"
    model.graph.output[0].name = "输出/0:0"
    session = ortops.session(model, backend=backend)
    assert_same(session.run(["输出/0:0"], GOOD), [PATH])
    with pytest.raises(Exception, match="CrfDecoding: lengths"):
        session.run(None, BAD)


def test_fed_transition_may_change(backend):
    model, feed = one_node("CrfDecoding", [STEPS, STICKY, LENGTHS], constants=[1])
    model.graph.input.append(value_info("in1", "f", [4, 2]))
    session = ortops.session(model, backend=backend)
    assert_same(session.run(None, feed), [PATH, SCORE])
    assert session.run(None, feed | {"in1": 0 * STICKY})[0][0].tolist() == [1, 0, 1]


def test_wrong_arguments():
    with pytest.raises(
        ValueError, match="backend is 'fast', but must be one of native, extensions, portable"
    ):
        ortops.session(plain(), backend="fast")
    with pytest.raises(TypeError, match="model is a GraphProto"):
        ortops.session(plain().graph)
    with pytest.raises(ValueError, match="not an ONNX model"):
        ortops.session(b"")


PRELUDE = """
import numpy as np, onnxruntime, ortops
from tests.cases.crf.decoding import PATH, STEPS
from tests.runtime.decoders import GOOD, after_extensions_op, plain
"""


@pytest.mark.parametrize("order", [["native", "extensions"], ["extensions", "native"]])
def test_both_back_ends_in_either_order(order):
    pytest.importorskip("onnxruntime_extensions")
    source = "sessions = [ortops.session(plain(), backend=name) for name in sys.argv[1:] * 2]\n"
    assert (
        python(
            PRELUDE
            + source
            + "print([(s.run(None, GOOD)[0] == PATH).all() for s in sessions].count(True))",
            *order,
        )
        == "4\n"
    )


@pytest.mark.parametrize("early", [True, False])
def test_options_that_already_have_the_extensions_library(early):
    pytest.importorskip("onnxruntime_extensions")
    source = """
import onnxruntime_extensions
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
for backend in ("extensions", "native"):
    try:
        session = ortops.session(after_extensions_op(), options, backend=backend)
        print((session.run(None, GOOD)[0] == PATH).all())
    except ValueError as error:
        print(error)
"""
    extensions, native = python(
        "import onnxruntime_extensions\n" * early + PRELUDE + source
    ).splitlines()
    assert native == "True"
    assert (
        extensions == "True"
        if early
        else "import onnxruntime_extensions before ortops" in extensions
    )


def test_without_the_extensions_package():
    source = """
sessions = [ortops.session(plain(), backend=name) for name in ("native", "portable")]
print([(session.run(None, GOOD)[0] == PATH).all() for session in sessions].count(True))
try:
    ortops.session(plain(), backend="extensions")
except ImportError as error:
    print(error)
"""
    count, error = python(
        "sys.modules['onnxruntime_extensions'] = None\n" + PRELUDE + source
    ).splitlines()
    assert count == "2"
    assert "pip install 'onnxruntime-extensions" in error


def test_ctrl_c_leaves_the_session_usable(backend):
    source = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
session = ortops.session(plain(), backend=sys.argv[1])
long = {"x": np.tile(STEPS, (8, 300, 1)), "lengths": np.full(16, 900)}
interrupts = 0
for attempt in range(25):
    try:
        threading.Timer(0.002 + attempt / 7000, signal.raise_signal, [signal.SIGINT]).start()
        while True:
            session.run(None, long)
    except KeyboardInterrupt:
        interrupts += 1
    assert (session.run(None, GOOD)[0] == PATH).all()
print(interrupts, signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert python(PRELUDE + source, backend) == "25 True\n"


def test_extensions_outputs_are_not_copied_through_lists():
    """The back end relies on this method's result reaching C++ as it is, which is undocumented."""
    pytest.importorskip("onnxruntime_extensions")
    from onnxruntime_extensions import _ocos

    package = load_package()
    squeezes = [d for d in _ocos.Opdef._odlist.values() if d.op_type.endswith("::Squeeze")]
    kernel = next(
        d for d in squeezes if d._nativedef.input_types == [package.PyCustomOpDef.dt_uint64]
    )
    _, shape, values, *_ = _ocos._on_pyop_invocation(
        id(kernel), [np.uint64([[2**64 - 1, 1]])], {"settings": '["", {}]'}
    )
    assert (shape, values.dtype, values.tolist()) == ((2,), np.uint64, [2**64 - 1, 1])


def test_options_that_came_from_a_session():
    session = ortops.session(plain())
    for _ in range(2):
        options = session.get_session_options()
        for _ in range(2):
            session = ortops.session(plain(), options)
            assert session.run(None, GOOD)
