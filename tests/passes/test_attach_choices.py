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
        "axes: batch first, [B,T,K], as in the inputs",
        "steps: by 'attention_mask': mask",
    ]
    onnx.save(encoder(axes=("p", "q")), "in.onnx")
    assert main(command) == 0
    printed, warned = capsys.readouterr()
    assert "batch first, [B,T,K], as is usual" in printed
    assert "padding will be decoded" in warned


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


@pytest.mark.filterwarnings("error")
def test_added_mask_reaches_backward_layers_and_must_end_its_rows():
    model = ortops.attach_crf(recurrent("GRU"), TRANSITION, mask="keep", add_inputs=True)
    session = ortops.session(model)
    x = rng.standard_normal((1, 5, 4), np.float32)
    keep = np.array([[True, True, False, False, False]])
    (padded,) = session.run(["score"], {"x": x, "keep": keep})
    assert_same([padded], session.run(["score"], {"x": x[:, :2], "keep": keep[:, :2]}), 1e-5)
    with pytest.raises(Exception, match="its padding must be all at the end"):
        session.run(None, {"x": x, "keep": ~keep})


def convolved(g, x):
    by_channel = g.op("Transpose", x, perm=[1, 2, 0])
    mixed = g.op("Conv", by_channel, np.ones((4, 4, 3), "f"), pads=[1, 1])
    return g.op("Transpose", mixed, perm=[2, 0, 1])


def turned_round(g, x):
    return g.op("Slice", x, [-1], [-(2**62)], [0], [-1])


@pytest.mark.parametrize(("before", "named"), [(convolved, "Conv"), (turned_round, "Slice")])
@pytest.mark.parametrize("option", ["mask", "lengths"])
def test_added_input_that_cannot_keep_padding_out_is_refused(before, named, option):
    with pytest.raises(ValueError, match=f"cannot reach {named}.*remove_padding"):
        ortops.attach_crf(recurrent("LSTM", before), TRANSITION, add_inputs=True, **{option: "n"})


def test_encoder_that_ignores_its_own_mask_is_named():
    g = build.Graph(recurrent("LSTM"))
    g.input("mask", bool, ["batch", "steps"])
    with pytest.warns(UserWarning, match="encoder itself reads the padding.*layer0.*layer1"):
        ortops.attach_crf(g.model(), TRANSITION)
