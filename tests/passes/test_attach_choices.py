"""What attach assumes about an encoder, and how it says so."""

import numpy as np
import onnx
import pytest

import ortops
from ortops import build
from ortops._cli import main
from tests.passes.encoders import EXPECTED, IDS, MASK, MASKED, TRANSITION, encoder
from tests.support import assert_same

rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("axes", "mask_axes", "time_major"),
    [
        (("T", "B"), None, True),
        (("seq_len", "bs"), None, True),
        (("maxSeqLength", "N"), None, True),
        (("sequence_length", "unk__3"), None, True),
        (("B", "T"), None, False),
        (("B", "N"), None, False),
        (("num_sequences", "s77"), None, False),
        (("s0", "s1"), None, False),
        ((None, None), ("T", "B"), True),
    ],
)
def test_axes_are_told_by_name(axes, mask_axes, time_major):
    model = ortops.attach_crf(encoder(("mask", "?", mask_axes or axes), axes=axes), TRANSITION)
    feed = {"input_ids": IDS, "mask": MASK}
    if time_major:
        feed = {name: array.T.copy() for name, array in feed.items()}
    assert_same(ortops.session(model).run(["path", "score"], feed), EXPECTED)


def test_command_prints_its_choices(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("NONE\nB-x\nI-x")
    command = "attach in.onnx --labels labels.txt --outside NONE -o out.onnx".split()
    onnx.save(encoder(MASKED), "in.onnx")
    assert main(command) == 0
    assert capsys.readouterr().out.splitlines()[:4] == [
        "scheme: BIO",
        "emission: 'logits' (float[batch,steps,3])",
        "axes: batch first, [B,T,K], by their names",
        "steps: by the mask 'attention_mask' (int64[batch,steps])",
    ]
    onnx.save(encoder(axes=("p", "q")), "in.onnx")
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "batch first, [B,T,K], assumed" in printed
    assert "padding will be decoded" in printed


def test_no_mask_is_a_warning_unless_it_is_asked_for(recwarn):
    ortops.attach_crf(encoder(), TRANSITION, mask=False)
    assert not recwarn
    with pytest.warns(UserWarning, match="padding will be decoded"):
        ortops.attach_crf(encoder(), TRANSITION)


def recurrent(kind, before=lambda g, x: x, lengths=lambda g, x: None):
    """Two bidirectional layers, as torch exports them."""
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    g = build.Graph()
    x = g.op("Transpose", g.input("x", np.float32, ["batch", "steps", 4]), perm=[1, 0, 2])
    x = before(g, x)
    for layer in range(2):
        shapes = [(2, 2 * gates, 4), (2, 2 * gates, 2), (2, 4 * gates)]
        weights = [rng.standard_normal(shape, np.float32) for shape in shapes]
        options = {"hidden_size": 2, "direction": "bidirectional", "node_name": f"layer{layer}"}
        both = g.op(kind, x, *weights, lengths(g, x), **options)
        x = g.op("Reshape", g.op("Transpose", both, perm=[0, 2, 1, 3]), [0, 0, 4])
    logits = g.op("MatMul", x, rng.standard_normal((4, 3), np.float32))
    return g.model(logits=g.op("Transpose", logits, perm=[1, 0, 2]))


def padded_length(g, x):
    shape = g.op("Shape", x)
    full = g.op("Expand", g.op("Gather", shape, 0), g.op("Gather", shape, [1]))
    return g.op("Cast", full, to=onnx.TensorProto.INT32)


def assert_padding_has_no_effect(encoder_model, tolerance):
    model = ortops.attach_crf(encoder_model, TRANSITION, lengths="lengths", add_inputs=True)
    session = ortops.session(model)
    x = rng.uniform(-1, 1, (3, 9, 4)).astype("f")
    x[0, 0, :2] = -1, 1  # So that a quantiser finds one range with or without the padding.
    in_batch = session.run(["logits"], {"x": x, "lengths": [2, 0, 9]})[0]
    alone = session.run(["logits"], {"x": x[:1, :2], "lengths": [2]})[0]
    assert_same([in_batch[:1, :2]], [alone], tolerance)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_added_lengths_reach_backward_layers(kind):
    assert_padding_has_no_effect(recurrent(kind), 1e-5)
    assert_padding_has_no_effect(recurrent(kind, lengths=padded_length), 1e-5)


def test_added_lengths_reach_quantised_layers(tmp_path, recwarn, quantization):
    onnx.save(recurrent("LSTM"), tmp_path / "float.onnx")
    quantization.quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx")
    model = onnx.load(tmp_path / "int8.onnx")
    assert [node.op_type for node in model.graph.node].count("DynamicQuantizeLSTM") == 2
    assert_padding_has_no_effect(model, 0.03)
    assert not [each for each in recwarn if "does not reach" in str(each.message)]


@pytest.mark.parametrize(
    ("before", "options", "named"),
    [
        (lambda g, x: x, {"mask": "keep"}, "'keep' does not reach .*layer0.*layer1"),
        (lambda g, x: g.op("Concat", x, x, axis=1), {"lengths": "n"}, r"LSTM \(node 'layer0'\)"),
        (lambda g, x: g.op("Slice", x, [-1], [-(2**62)], [0], [-1]), {"lengths": "n"}, "Slice"),
    ],
)
def test_nodes_that_see_padding_are_named(before, options, named):
    model = recurrent("LSTM", before)
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    with pytest.warns(UserWarning, match=named):
        ortops.attach_crf(model, TRANSITION, add_inputs=True, **options)
