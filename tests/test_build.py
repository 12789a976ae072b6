import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper

import ortops
from ortops import build, lod
from tests.cases.crf.decoding import LENGTHS, PATH, SCORE, STEPS, STICKY
from tests.support import assert_same, f32, i64, make_model, value_info


def outputs(g, values, feed=None, backend="native"):
    model = g.model({f"out{index}": value for index, value in enumerate(values)})
    onnx.checker.check_model(model, full_check=True)
    return ortops.session(model, backend=backend).run(None, feed or {})


def test_a_few_lines_give_a_complete_model(backend):
    g = build.Graph()
    x, lengths = (
        g.input("x", np.float32, ["batch", "steps", 2]),
        g.input("lengths", np.int32, ["batch"]),
    )
    results = outputs(
        g,
        build.unpad_and_decode(g, x, STICKY.tolist(), lengths),
        {"x": STEPS, "lengths": np.int32(LENGTHS)},
        backend,
    )
    assert_same(results, [i64([0, 0, 1, 1]), i64([0, 3, 4]), SCORE])
    model = g.model()
    assert (model.ir_version, {o.domain: o.version for o in model.opset_import}) == (
        8,
        {"": 17, "ai.ortops": 1},
    )
    inner = {name for node in model.graph.node for name in node.output} - {
        value.name for value in model.graph.output
    }
    assert inner <= {
        value.name for value in model.graph.value_info if value.type.tensor_type.HasField("shape")
    }


@pytest.mark.parametrize("as_ir", [False, True])
def test_composes_into_a_users_graph(as_ir):
    nodes = [
        helper.make_node("Relu", ["x"], ["path"]),
        helper.make_node("Identity", ["path"], ["CrfDecoding_out"]),
    ]
    model = make_model(nodes, [value_info("x", "f", ["B", "T", 2])], ["CrfDecoding_out"], opset=13)
    g = build.Graph(ir.from_proto(model) if as_ir else model)
    path, _ = build.crf_decoding(g, "path", STICKY, lengths=LENGTHS)
    session = ortops.session(g.model(path=path, same=path, plus_one=g.op("Add", path, 1), copy="x"))
    assert_same(session.run(None, {"x": STEPS}), [STEPS, PATH, PATH, PATH + 1, STEPS])
    assert len(model.graph.node) == 2


def test_every_builder(backend):
    g, levels = build.Graph(), lod.from_offsets([[0, 2, 3], [0, 1, 2, 3]])
    values = [
        build.sequence_pad(g, f32([1, 2, 3]), [0, 1, 3], pad_value=-1)[0],
        *build.slice_lod_levels(g, *levels, 0, 1),
        *build.slice_lod_elements(g, *levels, 1, 2, data=f32([[7], [8], [9]])),
        *build.remove_row_elements(g, [[1, 2], [3, 4]], np.uint8([1, 0])),
        build.squeeze(g, [[5]]),
        build.tag_spans(g, PATH, ["O", "B-x"], lengths=LENGTHS),
        build.crf_n_best(g, STEPS, STICKY, 1, lengths=LENGTHS)[1],
        build.crf_decoding(g, STEPS, STICKY, lengths=LENGTHS, label=np.int8(PATH))[0],
        build.crf_marginals(g, STEPS[:1, :1], STICKY, allowed=[1, 0])[0],
        build.crf_decoding(g, STEPS, STICKY, allowed=[[1, 1], [0, 1], [1, 0]])[0],
    ]
    expected = [
        *(
            [[1, -1], [2, 3]],
            [0, 2, 3],
            [0, 3],
            [0, 1, 0, 1],
            [0, 2, 4],
            [2, 3],
            [[9]],
            [[1], [4]],
            [2, 3],
            5,
        ),
        *(
            [[0, 2, 3, 0], [1, 0, 1, 0]],
            [[4], [1]],
            [[1, 1, 1], [1, 0, 0]],
            [[[1, 0]]],
            [[1, 1, 0], [1, 1, 0]],
        ),
    ]
    assert [x.tolist() for x in outputs(g, values, backend=backend)] == expected


def test_data_that_is_too_short_is_an_error():
    g = build.Graph()
    sliced = build.slice_lod_elements(
        g, *lod.from_offsets([[0, 5]]), 0, 1, data=g.input("x", "f", ["N"])
    )
    with pytest.raises(Exception, match="data must have the rows"):
        outputs(g, sliced, {"x": f32([1, 2])})


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda g: build.crf_decoding(g, "x", STICKY[2:]),
            r"transition has shape \[2,2\], but must be \[4,2\]",
        ),
        (
            lambda g: build.crf_decoding(g, "x", STICKY, lengths=[1.5]),
            "lengths has type float, but must hold integers",
        ),
        (lambda g: build.crf_decoding(g, "y", STICKY), "no tensor named 'y'"),
        (lambda g: build.unpad_and_decode(g, STEPS[0], STICKY, [1, 1, 1]), "emission has rank 2"),
        (lambda g: build.tag_spans(g, PATH[:, :1], ["O", "B"]), "may be packed or padded"),
        (lambda g: g.op("Relux", "x"), "Relux"),
        (lambda g: g.input("x", "f", []), "already has an input or output named 'x'"),
        (lambda g: g.model(), "no outputs"),
    ],
)
def test_mistakes_are_caught_while_building(action, message):
    g = build.Graph()
    g.input("x", onnx.TensorProto.FLOAT, ["B", "T", 2])
    with pytest.raises((ValueError, KeyError), match=message):
        action(g)


@pytest.mark.parametrize("pad_value", [np.nan, 0.5, 300])
def test_constant_that_its_type_cannot_hold(pad_value):
    with pytest.raises(ValueError, match="does not fit the type uint8"):
        build.sequence_pad(build.Graph(), np.zeros(2, np.uint8), [0, 2], pad_value=pad_value)
