import json
import os

import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from ortops._cli import main
from ortops._ops import OPS
from tests.passes.encoders import (
    EXPECTED,
    FEED,
    IDS,
    LABELS,
    LENGTHS,
    MASK,
    MASKED,
    TABLE,
    TRANSITION,
    encoder,
)
from tests.support import assert_same, run, stock_session, value_info


def decoded(model, feed, backend="native"):
    ortops.check(model)
    return ortops.session(model, backend=backend).run(["path", "score"], feed)


@pytest.mark.parametrize("opset", [13, 14, 17, 18, 21])
def test_opsets(opset, backend):
    model = encoder(MASKED, ("token_type_ids", "i8", ["batch", "steps"]), opset=opset)
    before = model.SerializeToString()
    attached = ortops.attach_crf(model, TRANSITION)
    assert model.SerializeToString() == before
    assert [value.name for value in attached.graph.output] == ["logits", "path", "score"]
    assert attached.opset_import[0].version == opset
    assert_same(decoded(attached, FEED | {"token_type_ids": IDS}, backend), EXPECTED)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "f8"])
def test_mask_types(dtype):
    model = ortops.attach_crf(encoder(("mask", dtype, ["batch", "steps"])), TRANSITION.astype("d"))
    assert_same(decoded(model, {"input_ids": IDS, "mask": MASK.astype(dtype)}), EXPECTED)


def test_additive_mask_is_refused():
    model = ortops.attach_crf(encoder(("mask", "f", ["batch", "steps"])), TRANSITION)
    with pytest.raises(Exception, match="mask must be 1 to keep and 0 to drop"):
        decoded(model, {"input_ids": IDS, "mask": (MASK - np.float32(1)) * 1e4})


@pytest.mark.parametrize("shape", [["batch"], ["batch", 1]])
def test_lengths(shape):
    model = ortops.attach_crf(encoder(("seq_len", "i4", shape)), TRANSITION)
    assert_same(
        decoded(model, {"input_ids": IDS, "seq_len": LENGTHS.astype("i4").reshape(-1, *shape[1:])}),
        EXPECTED,
    )


@pytest.mark.parametrize(
    ("axes", "bound", "value", "options"),
    [
        ((None, None), ("mask", "?", [None, None]), MASK.T, {"time_major": True}),
        (("steps", "batch"), ("mask", "?", ["steps", "batch"]), MASK.T, {}),
        (("T", "B"), ("mask", "?", ["B", "T"]), MASK, {"time_major": True}),
        (("T", "B"), ("lengths", "i8", ["B"]), LENGTHS, {}),
    ],
)
def test_time_major(axes, bound, value, options):
    model = ortops.attach_crf(encoder(bound, axes=axes), TRANSITION, **options)
    assert_same(decoded(model, {"input_ids": IDS.T.copy(), bound[0]: value.copy()}), EXPECTED)


def test_float16_encoder_keeps_the_transition_in_float(backend):
    assert_same(
        decoded(ortops.attach_crf(encoder(MASKED, dtype="f2"), TRANSITION), FEED, backend), EXPECTED
    )


def test_quantised_encoders(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    onnx.save(encoder(MASKED), tmp_path / "float.onnx")
    quantization.quantize_dynamic(tmp_path / "float.onnx", tmp_path / "dynamic.onnx")
    logits, *outputs = ortops.session(ortops.attach_crf(tmp_path / "dynamic.onnx", TRANSITION)).run(
        None, FEED
    )
    assert not np.array_equal(logits, TABLE[IDS])
    assert_same(outputs, run("CrfDecoding", [logits, TRANSITION, LENGTHS]))

    model = encoder(MASKED)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0.25, "f"), "scale"))
    model.graph.node.append(helper.make_node("QuantizeLinear", ["logits", "scale"], ["bytes"]))
    model.graph.output[0].CopyFrom(value_info("bytes", "u1", ["batch", "steps", 3]))
    quantised, *outputs = ortops.session(ortops.attach_crf(model, TRANSITION)).run(None, FEED)
    assert_same(outputs, run("CrfDecoding", [quantised * np.float32(0.25), TRANSITION, LENGTHS]))


def test_name_clashes():
    model = encoder(MASKED, outputs=["path", "score"])
    del model.graph.output[0]
    with pytest.warns(
        UserWarning, match="already has 'score', so the new output is named 'crf_score'"
    ):
        attached = ortops.attach_crf(model, TRANSITION, emission="path")
    assert_same(
        ortops.session(attached).run(["path", "crf_score", "score"], FEED), [*EXPECTED, TABLE[IDS]]
    )
    assert_same(decoded(ortops.attach_crf(model, TRANSITION, keep_outputs=False), FEED), EXPECTED)


def test_renaming_a_weight_leaves_the_argument_alone():
    model = encoder(MASKED)
    model.graph.initializer[0].name = model.graph.node[0].input[0] = "score"
    before = model.SerializeToString()
    assert_same(decoded(ortops.attach_crf(model, TRANSITION), FEED), EXPECTED)
    assert model.SerializeToString() == before


def test_everything_at_once(backend):
    options = {"labels": LABELS, "marginals": True, "n_best": 2, "spans": True, "pad_value": -100}
    model = ortops.attach_crf(
        encoder(), None, mask="keep", allowed="allowed", add_inputs=True, **options
    )
    allowed = np.random.default_rng(1).random((4, 6, 3)) < 0.8
    allowed[..., 0] = True
    session = ortops.session(model, backend=backend)
    names = [value.name for value in session.get_outputs()]
    got = dict(
        zip(
            names,
            session.run(None, {"input_ids": IDS, "keep": MASK, "allowed": allowed}),
            strict=True,
        )
    )

    inputs = [
        np.where(allowed, TABLE[IDS], -np.inf),
        ortops.transitions.constrain(None, LABELS),
        LENGTHS,
    ]
    path, score = OPS["CrfDecoding"].evaluate(inputs, {"pad_value": -100})
    marginals, log_partition = OPS["CrfMarginals"].evaluate(inputs, {})
    expected = {
        "path": path,
        "score": score,
        "marginals": marginals,
        "log_partition": log_partition,
    }
    expected["confidence"] = np.take_along_axis(marginals, path.clip(0)[..., None], 2)[..., 0]
    expected["n_best_paths"], expected["n_best_scores"] = OPS["CrfNBest"].evaluate(
        inputs, {"n": 2, "pad_value": -100}
    )
    (expected["spans"],) = OPS["TagSpans"].evaluate(
        [path, LENGTHS], {"roles": [0, 1, 2], "types": [0, 0, 0]}
    )
    assert_same([got[name] for name in expected], expected.values(), 1e-5)
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["ortops.labels"]), json.loads(metadata["ortops.entity_types"])) == (
        LABELS,
        ["人"],
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (encoder(outputs="ab"), {}, r"several outputs.*'a' \(float\[batch,steps,3\]\), 'b'"),
        (encoder(), {"transition": np.zeros((6, 4))}, r"no output is a float \[B,T,4\].*'logits'"),
        (encoder(), {"emission": "logit"}, "no such tensor. Outputs: 'logits'"),
        (encoder(), {"emission": "input_ids"}, r"must be \[B,T,3\]"),
        (encoder(MASKED), {"mask": "mask"}, "no such tensor.* Inputs: .*'attention_mask'"),
        (
            encoder(MASKED, ("lengths", "i8", ["batch"])),
            {},
            "Candidates: 'attention_mask' .*, 'lengths'",
        ),
        (encoder(("input.2", "i8", ["batch", "steps"])), {}, r"Candidates: 'input\.2'"),
        (
            encoder(("key_padding_mask", "?", ["batch", "steps"])),
            {},
            "which steps the mask 'key_padding_mask' keeps",
        ),
        (encoder(), {"transition": None}, "give a transition, or labels"),
        (encoder(), {"spans": True}, "spans need labels"),
        (encoder(), {"labels": ["O"]}, "1 labels, but transition has 3 tags"),
        (encoder(), {"n_best": 0}, "n is 0"),
    ],
)
def test_errors_list_the_candidates(model, options, message):
    with pytest.raises(ValueError, match=message):
        ortops.attach_crf(model, **{"transition": TRANSITION} | options)


def test_external_data_moves_with_the_model(tmp_path, backend):
    source, folder = tmp_path / "encoder.onnx", tmp_path / "elsewhere"
    folder.mkdir()
    onnx.save(
        encoder(MASKED),
        source,
        save_as_external_data=True,
        location="weights.bin",
        size_threshold=0,
    )
    np.save(tmp_path / "w.npy", TRANSITION)
    assert_same(decoded(ortops.attach_crf(source, TRANSITION), FEED, backend), EXPECTED)
    assert (
        main(
            [
                "attach",
                str(source),
                "--transition",
                str(tmp_path / "w.npy"),
                "-o",
                str(folder / "m.onnx"),
            ]
        )
        == 0
    )
    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match=r"weights\.bin is truncated"):
        ortops.check(source)
    assert sorted(os.listdir(folder)) == ["m.onnx", "m.onnx.data"]
    assert_same(decoded(folder / "m.onnx", FEED, backend), EXPECTED)
    assert main(["lower", str(folder / "m.onnx"), "-o", str(folder / "m.onnx")]) == 0
    assert_same(stock_session(onnx.load(folder / "m.onnx")).run(["path", "score"], FEED), EXPECTED)


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("ORTOPS_LARGE"), reason="needs 12 GB of memory; set ORTOPS_LARGE=1"
)
def test_model_over_two_gigabytes(tmp_path):
    model, rows = encoder(MASKED), 2**31 // 12 + 1000
    table = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(table, "weights.bin", 0, rows * 12)
    table.ClearField("raw_data")
    table.dims[0] = rows
    onnx.save(model, tmp_path / "encoder.onnx")
    with open(tmp_path / "weights.bin", "wb") as file:
        file.seek((rows - len(TABLE)) * 12)
        file.write(TABLE.tobytes())
    feed = FEED | {"input_ids": IDS + rows - len(TABLE)}
    np.save(tmp_path / "w.npy", TRANSITION)
    arguments = [
        "attach",
        tmp_path / "encoder.onnx",
        "--transition",
        tmp_path / "w.npy",
        "-o",
        tmp_path / "out.onnx",
    ]
    assert main([*map(str, arguments), "--fallback"]) == 0
    for backend in ("native", "portable"):
        assert_same(decoded(tmp_path / "out.onnx", feed, backend), EXPECTED)
    assert_same(decoded(ortops.attach_crf(tmp_path / "encoder.onnx", TRANSITION), feed), EXPECTED)
    for path in tmp_path.iterdir():
        path.unlink()
