"""int8 models against the float ones, on batches that the quantiser never saw."""

import collections
import functools

import numpy as np
import onnx
import pytest
import tokenizers

import ortops
from ortops import build
from ortops._cli import main
from ortops._passes.int8.rounding import Moments, round_matrix
from tests.quantize import models
from tests.quantize.models import WIDTH, Transformer, f32, feed
from tests.support import DATA, stock_session, threads

BATCH = feed(40, 7, 0, 23, 1)


def states(model, batch=BATCH, open_model=ortops.session):
    return open_model(model).run(None, batch)[0][batch["attention_mask"] == 1]


def assert_close(small, original, open_model=ortops.session):
    found = states(small, open_model=open_model)
    expected = states(original)
    assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)


def op_counts(model):
    return collections.Counter(node.op_type for node in model.graph.node)


@functools.cache
def pair():
    original = Transformer().model()
    return ortops.quantize(original), original


@pytest.mark.parametrize(
    ("activation", "norm", "gate", "pre_norm"),
    [
        (models.erf_gelu, "spelt out", None, False),
        (models.erf_gelu_reordered, "node", "second half", True),
        (models.tanh_gelu, "rms", "apart", True),
        (models.silu, "rms", "apart", False),
        (models.quick_gelu, "node", None, True),
        (models.relu, "node", None, False),
        (models.fused_gelu, "spelt out", "apart", True),
    ],
)
def test_one_op_lies_between_two_products(activation, norm, gate, pre_norm):
    original = Transformer(activation, norm, gate, pre_norm=pre_norm).model()
    small = ortops.quantize(original)
    counts = op_counts(small)
    assert (counts["MatMulInteger"], counts["MatMul"]) == (8, 0)
    assert (counts["ActivateRows"], counts["NormalizeRows"]) == (2, 3)
    assert_close(small, original)


def test_an_unknown_activation_stays_as_it_is():
    original = Transformer(models.almost_gelu).model()
    small = ortops.quantize(original)
    assert (op_counts(small)["ActivateRows"], op_counts(small)["Erf"]) == (0, 2)
    assert_close(small, original)


def test_values_inside_a_fused_step_can_be_outputs():
    built = Transformer()
    model = built.model()
    inner = [node.output[0] for node in model.graph.node if node.op_type in ("Add", "Erf")]
    original = built.g.model({f"inner{at}": name for at, name in enumerate(inner)})
    kept = BATCH["attention_mask"] == 1
    runs = (ortops.session(each).run(None, BATCH) for each in (ortops.quantize(original), original))
    for found, expected in zip(*runs, strict=True):
        assert np.linalg.norm((found - expected)[kept]) < 0.05 * np.linalg.norm(expected[kept])


def test_a_text_does_not_depend_on_its_batch_or_the_threads():
    small, _ = pair()
    batch = feed(*range(1, 90, 3))
    together = ortops.session(small, threads(3)).run(None, batch)[0]
    session = ortops.session(small, threads(1))
    for row, length in enumerate(batch["attention_mask"].sum(1)):
        (alone,) = session.run(None, {name: x[[row], :length] for name, x in batch.items()})
        np.testing.assert_array_equal(alone[0], together[row, :length])


def test_it_runs_everywhere(backend):
    small, original = pair()
    assert_close(small, original, functools.partial(ortops.session, backend=backend))
    assert ortops.session(small, backend=backend).run(None, feed())[0].size == 0


def test_its_fallback_needs_no_overloads():
    small, original = pair()
    everywhere = ortops.embed_fallback(small)
    assert not any(function.overload for function in everywhere.functions)
    assert_close(everywhere, original, stock_session)


@pytest.mark.parametrize("rows", [1, 2, 7, 64, 401])
def test_no_sum_saturates_without_vnni(rows):
    """The first check is for any processor, and the second for this one and its runtime."""
    random = np.random.default_rng(rows)
    matrix = f32(np.hstack([random.normal(size=(rows, 40)), np.ones((rows, 1)) * [1, -1]]))
    integers = round_matrix(matrix, Moments(0, np.zeros(rows), np.zeros(rows))).integers
    for sign in (1, -1):
        one_sided = (sign * integers.astype(int)).clip(min=0)
        assert 255 * np.add.reduceat(one_sided, range(0, rows, 2)).max() < 2**15

    g = build.Graph()
    model = g.model(sums=g.op("MatMulInteger", g.input("x", np.uint8, ["N", rows]), integers))
    worst = np.uint8(255) * np.vstack([integers.T > 0, integers.T < 0])
    for x in (worst, worst[:1]):
        (sums,) = stock_session(model).run(None, {"x": x})
        np.testing.assert_array_equal(sums, x.astype(int) @ integers)


class WithOutlier(Transformer):
    """One channel of each MLP is scaled, and the next matrix undoes that."""

    factor = 1

    def mlp(self, x):
        sizes = np.ones(2 * WIDTH, f32)
        sizes[3] = self.factor
        inner = self.g.op("MatMul", x, self.normal(WIDTH, 2 * WIDTH) * sizes / 6)
        down = self.normal(2 * WIDTH, WIDTH) / sizes[:, None] / 6
        return self.g.op("MatMul", self.g.op("Relu", inner), down)


@pytest.mark.parametrize("factor", [1e-3, 1e4])
def test_an_outlier_channel_is_evened_out(factor, monkeypatch):
    monkeypatch.setattr(WithOutlier, "factor", factor)
    original = WithOutlier().model()
    small = ortops.quantize(original)
    assert op_counts(small)["MatMul"] == 0
    assert_close(small, original)


def with_cancelling_products(built, x):
    """Two large products whose difference is small. No rounding of either survives that."""
    g = built.g
    matrix = 20 * built.normal(WIDTH, WIDTH)
    nearly = matrix + built.normal(WIDTH, WIDTH) / 6
    return g.op("Sub", g.op("MatMul", x, matrix), g.op("MatMul", x, nearly))


def test_a_harmful_product_stays_float(caplog):
    built = Transformer()
    built.states = with_cancelling_products(built, built.states)
    original = built.model()
    small = ortops.quantize(original)
    assert (op_counts(small)["MatMulInteger"], op_counts(small)["MatMul"]) == (8, 2)
    assert "left in float, for accuracy" in caplog.text
    assert_close(small, original)


def test_a_poor_result_is_refused():
    built = Transformer(layers=0)
    built.states = with_cancelling_products(built, with_cancelling_products(built, built.states))
    with pytest.raises(ValueError, match=r"int8 does not keep this model's results.*agreement is"):
        ortops.quantize(built.model())


def test_shared_weights_are_stored_once():
    g = build.Graph()
    x = g.input("x", f32, ["batch", WIDTH])
    matrix = g.constant(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)).astype(f32) / 6)
    for _ in range(3):
        x = g.op("Tanh", g.op("Gemm", x, g.op("Identity", matrix), np.ones(WIDTH, f32), transB=1))
    original = g.model(y=x)
    sample = {"x": np.random.default_rng(1).normal(size=(50, WIDTH)).astype(f32)}
    small = ortops.quantize(original, samples=[sample])
    matrices = [x.data_type for x in small.graph.initializer if x.dims == [WIDTH, WIDTH]]
    assert matrices == [onnx.TensorProto.INT8]
    found, expected = (ortops.session(each).run(None, sample)[0] for each in (small, original))
    np.testing.assert_allclose(found, expected, atol=0.06)


def test_padding_may_be_removed_before_or_after():
    small, original = pair()
    before = ortops.quantize(ortops.remove_padding(original))
    np.testing.assert_array_equal(states(before), states(small))
    np.testing.assert_array_equal(states(ortops.remove_padding(small)), states(small))


def without_products():
    g = build.Graph()
    return g.model(y=g.op("Relu", g.input("x", f32, ["batch", "steps", 4])))


@pytest.mark.parametrize(
    ("model", "samples", "message"),
    [
        (lambda: pair()[0], None, "quantised or in 16 bits already"),
        (without_products, None, "no MatMul or Gemm with a stored float32 matrix"),
        (lambda: pair()[1], [], "there are no samples"),
        (lambda: pair()[1], ["a text"], "holds no tokenizer"),
        (lambda: pair()[1], [BATCH, [1]], r"samples\[1\] has type list"),
        (lambda: pair()[1], [{"input_ids": [[1]]}], "lacks the input 'attention_mask'"),
        (lambda: pair()[1], [BATCH | {"input_ids": BATCH["input_ids"] + 999}], "fails on the"),
        (lambda: pair()[1], [feed(0, 0)], "gives no numbers"),
    ],
)
def test_refusals(model, samples, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ortops.quantize(model(), samples=samples)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    _, original = pair()
    ortops.save(original, "float.onnx")
    np.savez("sample.npz", **feed(30, 20, 9, seed=2))
    assert main(["quantize", "float.onnx", "-o", "small.onnx", "--inputs", "sample.npz"]) == 0
    printed = capsys.readouterr().out.partition("agreement with float: ")[2]
    assert float(printed.split()[0]) > 0.999
    assert_close(onnx.load("small.onnx"), original, stock_session)
    assert main(["verify", "small.onnx"]) == 0


def test_a_stored_tagger_is_tried_on_text(caplog):
    path = DATA / "ner_v2.onnx"
    small = ortops.quantize(path)
    assert "the same best tag at" in caplog.text
    assert "on built-in text" in caplog.text
    texts = ["Anna left Berlin for Paris, and met John there."] * 2
    found, expected = (ortops.Tagger(each).words(texts)[0] for each in (small, path))
    assert np.mean([a.label == b.label for a, b in zip(found, expected, strict=True)]) > 0.8


def test_a_shared_offset_hides_no_harm():
    built = Transformer()
    built.states = built.g.op("Add", with_cancelling_products(built, built.states), 500.0)
    assert op_counts(ortops.quantize(built.model()))["MatMul"] == 2


def test_fixed_sizes_take_text(caplog):
    model = onnx.load(DATA / "ner_v2.onnx")
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, (2, 20), strict=True):
            dim.dim_value = size
    ortops.quantize(model, samples=["Anna left Berlin for Paris. " * 9, "Bo", "John is here"] * 3)
    assert "on the samples" in caplog.text


def test_the_table_of_a_fused_embedding_is_rounded():
    built = Transformer(layers=0)
    g = built.g
    tables = [built.normal(models.VOCABULARY, WIDTH), built.normal(64, WIDTH), None]
    inputs = [
        g.op("Cast", built.ids, to=onnx.TensorProto.INT32),
        None,
        *tables,
        *built.normal(2, WIDTH),
    ]
    embedded, _ = g.op("EmbedLayerNormalization", *inputs, outputs=2, domain="com.microsoft")
    built.states = built.dense(embedded)
    original = built.model()
    small = ortops.quantize(original)
    tables = [x.data_type for x in small.graph.initializer if x.dims == [models.VOCABULARY, WIDTH]]
    assert tables == [onnx.TensorProto.INT8]
    assert_close(small, original)


@pytest.mark.parametrize(("words", "kind"), [(190, "built-in text"), (300, "made-up inputs")])
def test_a_tokenizer_beside_the_model_is_used_if_it_fits(words, kind, tmp_path, caplog):
    vocabulary = {word: at for at, word in enumerate(["?", "the", *map(str, range(words))])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "onnx").mkdir()
    ortops.save(pair()[1], tmp_path / "onnx" / "model.onnx")
    caplog.clear()
    ortops.quantize(tmp_path / "onnx" / "model.onnx")
    assert f"on {kind}" in caplog.text
