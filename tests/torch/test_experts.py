"""Mixtures of experts, as tiny models with random weights, against the models themselves."""

import numpy as np
import pytest

import ortops
from ortops._runtime import sessions, trial
from tests.support import stock_session

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from tests.torch.test_pretrained import saved  # noqa: E402

EXPERTS = 6
SIZES = {
    "head_dim": 8,
    "num_key_value_heads": 1,
    "num_experts_per_tok": 2,
    "eos_token_id": 0,
    "max_position_embeddings": 9000,
}
FAMILIES = {
    "openai_privacy_filter": {"num_local_experts": EXPERTS, "sliding_window": 4},
    "gpt_oss": {"num_local_experts": EXPERTS},  # Its gate and its linear half are interleaved.
    "qwen3_moe": {"num_experts": EXPERTS, "moe_intermediate_size": 16},  # No biases; turned.
}


def with_biases(model):
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.normal_(std=0.5)


def model_in(folder, family="openai_privacy_filter"):
    return saved(folder, family, change=with_biases, **SIZES | FAMILIES[family])


def experts_products(model):
    nodes = [node for node in model.graph.node if node.op_type == "Gemm"]
    return [node.output[0] for node in nodes if ".experts." in node.input[1]]


def both_scores(model, session, *lengths):
    kept = np.arange(max(lengths)) < np.array(lengths)[:, None]
    ids = np.random.default_rng(0).integers(1, model.config.vocab_size, kept.shape)
    feed = {"input_ids": ids, "attention_mask": kept.astype(np.int64)}
    (found,) = session.run(["emission"], feed | {"first_pieces": kept})
    expected = model(**{name: torch.tensor(x) for name, x in feed.items()}).logits
    return found[kept], expected.detach().numpy()[kept]


@pytest.mark.parametrize("family", FAMILIES)
def test_float_and_int8(family, tmp_path):
    model = model_in(tmp_path, family)
    exported = ortops.torch.export_pretrained(tmp_path)
    ortops.check(exported)
    for session in (ortops.session(exported), stock_session(ortops.embed_fallback(exported))):
        for lengths in [(70, 3, 0, 21), (1,), (2, 0)]:
            np.testing.assert_allclose(*both_scores(model, session, *lengths), atol=2e-4)
    assert len(experts_products(exported)) == 2 * EXPERTS
    assert "MaskedAttention" in [node.op_type for node in exported.graph.node]
    assert ortops.Tagger(exported).tag(["", " "]) == [[], []]

    small = ortops.quantize(exported)
    assert sum(node.op_type == "ActivateRows" for node in small.graph.node) == EXPERTS
    found, expected = both_scores(model, ortops.session(small), 300)
    assert np.mean(found.argmax(1) == expected.argmax(1)) > 0.93


def test_each_token_meets_only_its_own_experts(tmp_path):
    model = model_in(tmp_path)
    g = ortops.build.Graph(ortops.torch.export_pretrained(tmp_path))
    products = experts_products(g.model())
    session = ortops.session(g.model({f"product{at}": name for at, name in enumerate(products)}))
    kept = np.arange(30) < np.array([[30], [7]])
    ids = np.arange(60).reshape(kept.shape) % model.config.vocab_size
    feed = {"input_ids": ids, "attention_mask": kept.astype(np.int64), "first_pieces": kept}
    results = session.run([f"product{at}" for at in range(len(products))], feed)
    assert sum(map(len, results)) == 2 * SIZES["num_experts_per_tok"] * kept.sum()


def test_a_long_text_agrees_with_one_window(tmp_path, caplog):
    model_in(tmp_path)
    exported = ortops.torch.export_pretrained(tmp_path)
    assert "window: 4096 pieces, since its attention is local" in caplog.text
    text = " ".join(np.random.default_rng(0).choice("Kofi Annan met Li of Rome a".split(), 400))
    found, expected = (ortops.Tagger(exported, window=x).words([text])[0] for x in (64, None))
    assert [word.label for word in found] == [word.label for word in expected]


def test_the_ways_of_a_huge_model(tmp_path, monkeypatch):
    """Its weights are fed while it is tried, and go through a data file when it is served."""
    monkeypatch.setattr(trial, "fits_one_file", lambda model: False)
    monkeypatch.setattr(trial, "_FED_BYTES", 512)
    monkeypatch.setattr(sessions, "_HELD_TWICE_BYTES", 0)
    model = model_in(tmp_path)
    ortops.save(ortops.torch.export_pretrained(tmp_path, int8=True), tmp_path / "small.onnx")
    found, expected = both_scores(model, ortops.session(tmp_path / "small.onnx"), 300)
    assert np.mean(found.argmax(1) == expected.argmax(1)) > 0.93
