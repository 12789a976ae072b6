"""`remove_padding` on what torch's exporters, ONNX Runtime's optimiser and its quantiser write."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ortops
from tests.passes.padding.checks import ODD, RIGHT, WIDE, assert_same_results, ids_feed, op_counts

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from torch import nn  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402

LABELS = ["O", "B-a", "I-a"]
WIDTH = 16


class Encoder(nn.Module):
    def __init__(self, family, head, attention):
        super().__init__()
        torch.manual_seed(0)
        sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
        sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 24
        config = transformers.AutoConfig.for_model(
            family, vocab_size=40, max_position_embeddings=66, initializer_range=0.4, **sizes
        )
        self.body = transformers.AutoModel.from_config(config, attn_implementation=attention)
        self.out = nn.Linear(WIDTH, 3)
        self.head = head

    def forward(self, input_ids, attention_mask):
        hidden = self.body(input_ids, attention_mask=attention_mask).last_hidden_state
        if self.head == "cls":
            return self.out(hidden[:, 0].tanh())
        if self.head == "mean":
            weights = attention_mask.unsqueeze(-1).expand(hidden.size()).float()
            return (hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
        return self.out(hidden)


def export(module, exporter, opset, second="attention_mask"):
    ids = torch.randint(3, 40, (3, 5))
    lengths = torch.tensor([5, 3, 2])
    sample = ids, lengths if second == "lengths" else (torch.arange(5) < lengths[:, None]).long()
    axes = {"input_ids": {0: "batch", 1: "steps"}}
    axes[second] = {0: "batch"} if second == "lengths" else axes["input_ids"]
    options = {"dynamic_shapes": list(axes.values()), "verbose": False}
    if exporter == "legacy":
        options = {"dynamo": False, "dynamic_axes": axes}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            module.eval(),
            sample,
            path,
            input_names=list(axes),
            output_names=["out"],
            opset_version=opset,
            **options,
        )
        return onnx.load(path)


@functools.cache
def transformer(family, head="tokens", exporter="legacy", opset=17, attention="eager"):
    return export(Encoder(family, head, attention), exporter, opset)


def assert_fully_packed(packed, op, count):
    counts = op_counts(packed)
    assert counts[op] == count
    assert not counts.keys() & {
        "Softmax",
        "Attention",
        "MultiHeadAttention",
        "QAttention",
        "LSTM",
        "GRU",
        "DynamicQuantizeLSTM",
    }
    rows = {
        value.name: value.type.tensor_type.shape.dim[0].dim_param
        for value in packed.graph.value_info
        if value.type.tensor_type.shape.dim
    }
    for node in packed.graph.node:
        if node.op_type in ("MatMul", "MatMulInteger"):
            assert rows[node.input[0]], node.name
            assert rows[node.input[0]] not in ("batch", "steps"), node.name


@pytest.mark.parametrize(
    "model",
    [
        ("bert", "tokens", "legacy", 14, "sdpa"),
        ("bert", "cls", "legacy", 17, "eager"),
        ("bert", "cls", "dynamo", 18, "sdpa"),
        ("bert", "tokens", "dynamo", 23, "sdpa"),
        ("distilbert", "cls", "legacy", 14, "sdpa"),
        ("roberta", "mean", "legacy", 20, "eager"),
        ("xlm-roberta", "tokens", "legacy", 17, "sdpa"),
        ("mpnet", "cls", "legacy", 14, "eager"),
    ],
    ids=lambda model: "-".join(map(str, model)),
)
def test_transformers(model):
    original = transformer(*model)
    packed = ortops.remove_padding(original)
    assert_fully_packed(packed, "MaskedAttention", 2)
    pad = int(model[0] in ("roberta", "xlm-roberta", "mpnet"))
    assert_same_results(original, packed, feed=functools.partial(ids_feed, pad=pad))


def test_with_our_decoder_and_on_every_back_end(backend):
    options = {"labels": LABELS, "marginals": True, "spans": True}
    tagger = ortops.attach_crf(transformer("bert"), None, **options)
    assert_same_results(tagger, ortops.remove_padding(tagger), backend=backend)


def test_fallback_file_stays_one():
    tagger = ortops.embed_fallback(ortops.attach_crf(transformer("bert"), None, labels=LABELS))
    packed = ortops.remove_padding(tagger)
    assert {function.name for function in packed.functions} == {"CrfDecoding", "MaskedAttention"}
    assert_same_results(tagger, packed)


def quantised(model, folder, **more):
    from onnxruntime.quantization import quantize_dynamic

    onnx.save(model, folder / "float.onnx")
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT, **more}
    quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", extra_options=options)
    return onnx.load(folder / "int8.onnx")


def assert_as_close_to_float(model, int8, packed):
    errors = np.zeros(2)
    for kept in (RIGHT, WIDE, np.repeat(RIGHT, 9, 0)):
        exact, *others = (
            ortops.session(each).run(None, ids_feed(model, kept))[0][kept]
            for each in (model, int8, packed)
        )
        errors += [np.square(other - exact).sum() for other in others]
    assert 0 < errors[1] < 1.5 * errors[0]


@pytest.mark.parametrize("only_weights", [True, False])
def test_quantised_transformer(only_weights, tmp_path):
    int8 = quantised(transformer("bert"), tmp_path, MatMulConstBOnly=only_weights)
    packed = ortops.remove_padding(int8)
    assert_fully_packed(packed, "MaskedAttention", 2)
    assert_as_close_to_float(transformer("bert"), int8, packed)


@pytest.mark.parametrize("int8", [False, True])
def test_fused_by_onnx_runtimes_optimiser(int8, tmp_path):
    original = fused_bert(tmp_path)
    if int8:
        original.opset_import.add(domain="com.microsoft", version=1)
        original = quantised(original, tmp_path)
    assert op_counts(original)["SkipLayerNormalization"]
    packed = ortops.remove_padding(original)
    assert_fully_packed(packed, "MaskedAttention", 2)
    if int8:
        assert_as_close_to_float(transformer("bert"), original, packed)
    else:
        assert_same_results(original, packed)


def test_statically_quantised(tmp_path):
    from onnxruntime.quantization import quantize_static

    class Calibration:
        def __init__(self):
            self.get_next = functools.partial(next, iter([ids_feed(original, RIGHT)]), None)

    original = transformer("bert")
    onnx.save(original, tmp_path / "float.onnx")
    options = {"op_types_to_quantize": ["MatMul"]}
    quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", Calibration(), **options)
    int8 = onnx.load(tmp_path / "int8.onnx")
    packed = ortops.remove_padding(int8)
    assert sum(node.name.endswith("MatMul/packed") for node in packed.graph.node) >= 13
    assert_as_close_to_float(original, int8, packed)


def test_saved_by_a_session(tmp_path):
    """It folds scales and transposes into attention's products."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    onnxruntime.InferenceSession(
        transformer("mpnet", "cls", "legacy", 14).SerializeToString(), options
    )
    original = onnx.load(tmp_path / "saved.onnx")
    assert op_counts(original)["FusedMatMul"]
    packed = ortops.remove_padding(original)
    assert op_counts(packed)["MaskedAttention"] == 2
    assert_same_results(original, packed, feed=functools.partial(ids_feed, pad=1))


def fused_bert(folder):
    from onnxruntime.transformers.optimizer import optimize_model

    onnx.save(transformer("bert"), folder / "plain.onnx")
    return optimize_model(str(folder / "plain.onnx"), "bert", 2, WIDTH, opt_level=0).model


class Recurrent(nn.Module):
    def __init__(self, kind, packs):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(40, 6)
        self.layers = kind(6, 5, 2, batch_first=True, bidirectional=True)
        self.out = nn.Linear(10, 3)
        self.packs = packs

    def forward(self, input_ids, bound):
        x = self.embed(input_ids)
        if not self.packs:
            return self.out(self.layers(x)[0]) * bound.unsqueeze(-1)
        lengths = bound if bound.dim() == 1 else bound.sum(1)
        x = rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        return self.out(rnn.pad_packed_sequence(self.layers(x)[0], True)[0])


@pytest.mark.parametrize(("kind", "op"), [(nn.LSTM, "PackedLstm"), (nn.GRU, "PackedGru")])
@pytest.mark.parametrize("bound", ["attention_mask", "lengths"])
def test_sorted_and_packed_recurrences(kind, op, bound):
    original = export(Recurrent(kind, packs=True), "legacy", 11, bound)
    packed = ortops.remove_padding(original)
    assert_fully_packed(packed, op, 2)
    assert "TopK" not in op_counts(packed)
    assert_same_results(original, packed, [RIGHT, WIDE] + [ODD] * (bound != "lengths"))


def test_quantised_lstm(tmp_path):
    model = export(Recurrent(nn.LSTM, packs=True), "legacy", 17, "lengths")
    int8 = quantised(model, tmp_path)
    assert op_counts(int8)["DynamicQuantizeLSTM"] == 2
    packed = ortops.remove_padding(int8)
    assert_fully_packed(packed, "PackedLstm", 2)
    assert_as_close_to_float(model, int8, packed)


def test_lstm_that_sees_padding_gives_each_row_alone_if_asked():
    module = Recurrent(nn.LSTM, packs=False)
    original = export(module, "legacy", 17)
    with pytest.raises(ValueError, match=r"lets padding into its results, at LSTM .*as_if_alone"):
        ortops.remove_padding(original)
    packed = ortops.remove_padding(original, as_if_alone=True)
    feed = ids_feed(original, ODD)
    (out,) = ortops.session(packed).run(None, feed)
    for row in np.flatnonzero(ODD.any(1)):
        ids = torch.tensor(feed["input_ids"][row, ODD[row]])[None]
        alone = module(ids, torch.ones_like(ids))[0].detach()
        np.testing.assert_allclose(out[row, ODD[row]], alone, atol=1e-5)


def test_torchs_own_encoder_layer():
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(40, 8)
            self.layer = nn.TransformerEncoderLayer(8, 2, 12)

        def forward(self, input_ids, attention_mask):
            x = self.embed(input_ids).transpose(0, 1)
            return self.layer(x, src_key_padding_mask=attention_mask == 0).transpose(0, 1)

    original = export(Layers(), "dynamo", 18)
    packed = ortops.remove_padding(original)
    assert_fully_packed(packed, "MaskedAttention", 1)
    assert_same_results(original, packed)
