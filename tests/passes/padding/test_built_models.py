"""`remove_padding` on small graphs that each show one thing."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import ortops
from ortops import build
from ortops._cli import main
from tests.passes.padding.checks import ODD, RIGHT, assert_same_results, ids_feed, op_counts

rng = np.random.default_rng(0)
WIDTH = 8
HEADS = 2
CONTRIB = {"domain": "com.microsoft", "num_heads": HEADS}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def weights(*shape):
    return rng.standard_normal(shape, np.float32) / 2


def spelt_out(g, x, mask, more=lambda g, scores, steps: scores):
    """BERT's attention, as it was exported to opset 11."""

    def heads(perm):
        projected = g.op("MatMul", x, weights(WIDTH, WIDTH))
        return g.op("Transpose", g.op("Reshape", projected, [0, 0, HEADS, -1]), perm=perm)

    scores = g.op("Div", g.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 2.0)
    scores = more(g, scores, g.op("Gather", g.op("Shape", x), 1))
    if mask is not None:
        flags = g.op("Cast", g.op("Unsqueeze", mask, [1, 2]), to=onnx.TensorProto.FLOAT)
        scores = g.op("Add", scores, g.op("Mul", g.op("Sub", 1.0, flags), -10000.0))
    context = g.op("MatMul", g.op("Softmax", scores, axis=-1), heads([0, 2, 1, 3]))
    return g.op("Reshape", g.op("Transpose", context, perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def distances(g, steps):
    at = g.op("Cast", g.op("Range", 0, steps, 1), to=onnx.TensorProto.FLOAT)
    return g.op("Abs", g.op("Sub", at, g.op("Unsqueeze", at, [1])))


def with_bias(g, x, mask):
    slopes = weights(HEADS, 1, 1)
    return spelt_out(
        g,
        x,
        mask,
        lambda g, scores, steps: g.op("Add", scores, g.op("Mul", distances(g, steps), slopes)),
    )


def as_int32(g, mask):
    return g.op("Cast", mask, to=onnx.TensorProto.INT32)


def fused(g, x, mask):
    return g.op(
        "Attention", x, weights(WIDTH, 3 * WIDTH), weights(3 * WIDTH), as_int32(g, mask), **CONTRIB
    )


def fused_by_length(g, x, mask):
    return fused(g, x, g.op("ReduceSum", mask, [1], keepdims=0))


def multi_head(g, x, mask):
    parts = g.op("Split", g.op("MatMul", x, weights(WIDTH, 3 * WIDTH)), axis=2, outputs=3)
    context = g.op("MultiHeadAttention", *parts, weights(3 * WIDTH), as_int32(g, mask), **CONTRIB)
    return g.op("SkipLayerNormalization", context, x, weights(WIDTH), domain="com.microsoft")


def first_step(g, hidden):
    return g.op("Gather", hidden, 0, axis=1)


def model(layer, head=lambda g, hidden: hidden, *, masked=True, batch="batch"):
    g = build.Graph()
    ids = g.input("input_ids", np.int64, [batch, "steps"])
    mask = g.input("attention_mask", np.int64, [batch, "steps"]) if masked else None
    out = head(g, layer(g, g.op("Gather", weights(40, WIDTH), ids), mask))
    out.dtype = out.dtype or ir.DataType.FLOAT
    return g.model(out=out)


@pytest.mark.parametrize("layer", [spelt_out, with_bias, fused, fused_by_length, multi_head])
@pytest.mark.parametrize("head", [lambda g, hidden: hidden, first_step], ids=["tokens", "first"])
def test_attention(layer, head):
    original = model(layer, head)
    before = original.SerializeToString()
    packed = ortops.remove_padding(original)
    assert original.SerializeToString() == before
    assert op_counts(packed)["MaskedAttention"] == 1
    # Adding -10000 rounds the scores of a row with no tokens to a thousandth.
    assert_same_results(original, packed, tolerance=5e-3 if head is first_step else 1e-4)
    assert_same_results(original, packed, [RIGHT, ODD[ODD.any(1)]])


def test_attention_of_opset_11():
    """There Softmax works on a flattened tensor, which onnx's converter spells out."""
    original = model(spelt_out)
    original.opset_import[0].version = 11
    for node in original.graph.node:
        if node.op_type == "Softmax":
            node.attribute[0].i = 3
        if node.op_type == "Unsqueeze":
            del node.input[1]
            node.attribute.append(onnx.helper.make_attribute("axes", [1, 2]))
    packed = ortops.remove_padding(original)
    assert op_counts(packed)["MaskedAttention"] == 1
    assert_same_results(original, packed)


def test_fused_embeddings_and_quantised_attention():
    g = build.Graph()
    names = ("input_ids", "token_type_ids", "attention_mask")
    ids, types, mask = (as_int32(g, g.input(name, np.int64, ["batch", "steps"])) for name in names)
    tables = [weights(rows, WIDTH) for rows in (40, 20, 2)]
    norm = [weights(WIDTH), weights(WIDTH)]
    x, lengths = g.op(
        "EmbedLayerNormalization",
        ids,
        types,
        *tables,
        *norm,
        mask,
        domain="com.microsoft",
        outputs=2,
    )
    scale, zero = np.float32(0.03), np.uint8(128)
    matrix = rng.integers(-60, 60, (WIDTH, 3 * WIDTH), np.int8)
    by_column = rng.uniform(0.004, 0.01, 3 * WIDTH).astype("f")
    inputs = [g.op("QuantizeLinear", x, scale, zero), matrix, weights(3 * WIDTH), scale, by_column]
    out = g.op("QAttention", *inputs, lengths, zero, **CONTRIB)
    out.dtype = ir.DataType.FLOAT
    original = g.model(out=out)
    packed = ortops.remove_padding(original)
    assert (op_counts(packed)["MaskedAttention"], op_counts(packed)["QAttention"]) == (1, 0)
    assert_same_results(original, packed, [RIGHT, ODD[ODD.any(1)]])


@pytest.mark.parametrize("shape", [(0, 4), (2, 0), (2, 3)])
def test_batch_with_no_tokens(shape, backend):
    session = ortops.session(ortops.remove_padding(model(spelt_out)), backend=backend)
    nothing = np.zeros(shape, np.int64)
    (out,) = session.run(None, {"input_ids": nothing, "attention_mask": nothing})
    assert (out.shape, out.any()) == ((*shape, WIDTH), False)


def test_attention_of_another_kind_stays_padded():
    def capped(g, x, mask):
        return spelt_out(g, x, mask, lambda g, scores, steps: g.op("Tanh", scores))

    original = model(capped, lambda g, hidden: g.op("MatMul", hidden, weights(WIDTH, 3)))
    packed = ortops.remove_padding(original)
    assert (op_counts(packed)["MaskedAttention"], op_counts(packed)["Softmax"]) == (0, 1)
    assert_same_results(original, packed)


def test_mask_that_also_hides_far_keys_is_kept():
    def windowed(g, x, mask):
        def hide(g, scores, steps):
            is_near = g.op("Less", distances(g, steps), 100.0)
            is_kept = g.op("Cast", g.op("Unsqueeze", mask, [1, 2]), to=onnx.TensorProto.BOOL)
            return g.op("Add", scores, g.op("Where", g.op("And", is_near, is_kept), 0.0, -1e9))

        return spelt_out(g, x, None, hide)

    original = model(windowed)
    packed = ortops.remove_padding(original)
    assert op_counts(packed)["MaskedAttention"] == 1
    assert_same_results(original, packed, [np.arange(700) < np.array([[700], [20]])])


def test_head_that_reads_the_padding_is_named():
    original = model(
        spelt_out, lambda g, hidden: g.op("ReduceMean", hidden, axes=[1], node_name="pool")
    )
    with pytest.raises(ValueError, match=r"ReduceMean \(node 'pool'\), since it reads every step"):
        ortops.remove_padding(original)


@pytest.mark.parametrize("pooling", ["maximum", "attention"])
def test_head_that_fills_the_padding_first(pooling):
    def pool(g, hidden):
        is_kept = g.op("Cast", g.op("Unsqueeze", "attention_mask", [2]), to=onnx.TensorProto.BOOL)
        hidden = g.op("MatMul", hidden, weights(WIDTH, WIDTH))
        filled = g.op("Where", is_kept, hidden, -1e9)
        if pooling == "maximum":
            return g.op("ReduceMax", filled, axes=[1], keepdims=0)
        weighted = g.op("Mul", g.op("Softmax", filled, axis=1), hidden)
        return g.op("ReduceSum", weighted, [1], keepdims=0)

    original = model(spelt_out, pool)
    packed = ortops.remove_padding(original)
    assert op_counts(packed)["MaskedAttention"] == 1
    assert_same_results(original, packed, [RIGHT, ODD[ODD.any(1)]])
    assert_same_results(original, packed, [ODD], tolerance=5e-3)


def test_mask_of_first_pieces_is_not_taken_for_padding():
    options = {"mask": "first_pieces", "add_inputs": True}
    tagger = ortops.attach_crf(model(spelt_out, masked=False), weights(10, WIDTH), **options)
    with pytest.raises(ValueError, match="may mark each word's first piece"):
        ortops.remove_padding(tagger)


@pytest.mark.parametrize("bound", ["mask", "lengths"])
def test_added_input_gives_each_row_alone(bound):
    original = model(spelt_out, masked=False)
    with pytest.raises(ValueError, match="no input that marks the padding"):
        ortops.remove_padding(original)
    packed = ortops.remove_padding(original, add_inputs=True, **{bound: "keep"})
    ids = ids_feed(original, RIGHT)["input_ids"]
    keep = RIGHT if bound == "mask" else RIGHT.sum(1)
    (out,) = ortops.session(packed).run(None, {"input_ids": ids, "keep": keep})
    (alone,) = ortops.session(original).run(None, {"input_ids": ids[:1, :4]})
    np.testing.assert_allclose(out[:1, :4], alone, atol=1e-5)


def test_time_major_lstm_with_its_states():
    g = build.Graph()
    x = g.input("x", np.float32, ["T", "B", 4])
    lengths = g.input("lengths", np.int32, ["B"])
    state = g.input("state", np.float32, [1, "B", 3])
    parameters = [weights(1, 12, 4), weights(1, 12, 3), weights(1, 24)]
    options = {"hidden_size": 3, "direction": "reverse", "clip": 2.0, "outputs": 3}
    y, hidden, cell = g.op("LSTM", x, *parameters, lengths, state, None, weights(1, 9), **options)
    original = g.model(y=y, hidden=hidden, cell=cell)
    packed = ortops.remove_padding(original)
    assert (op_counts(packed)["PackedLstm"], op_counts(packed)["LSTM"]) == (1, 0)
    feed = {"x": weights(6, 4, 4), "lengths": np.int32([2, 6, 0, 1]), "state": weights(1, 4, 3)}
    for got, expected in zip(
        *(ortops.session(m).run(None, feed) for m in (packed, original)), strict=True
    ):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (
            lambda: model(spelt_out, batch=1),
            {},
            "has a fixed size; export the model with a dynamic",
        ),
        (lambda: ortops.remove_padding(model(spelt_out)), {}, "padding removed already"),
        (lambda: model(spelt_out), {"mask": "m"}, "mask is 'm', but the model has no such tensor"),
        (lambda: model(spelt_out), {"mask": "a", "lengths": "b"}, "either the mask or the lengths"),
    ],
)
def test_refusals(make, options, message):
    with pytest.raises(ValueError, match=message):
        ortops.remove_padding(make(), **options)


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    original = model(spelt_out, first_step)
    onnx.save(original, "model.onnx")
    assert main("remove-padding model.onnx -o fast.onnx".split()) == 0
    printed = capsys.readouterr().out
    assert "packed: 3 matrix product, 1 attention\npadded again for: Gather" in printed
    assert "x on one thread, for 32 made-up sequences" in printed
    assert_same_results(original, onnx.load("fast.onnx"), [RIGHT])
