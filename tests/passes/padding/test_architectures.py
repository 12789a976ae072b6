"""The manual's table of architectures, as tiny models with random weights."""

import re

import numpy as np
import pytest

import ortops
from tests.passes.padding.checks import (
    ODD,
    RIGHT,
    assert_same_results,
    ids_feed,
    op_counts,
    use_small_blocks,
)
from tests.support import ROOT

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from tests.passes.padding.test_exported_models import export  # noqa: E402

PAGE = (ROOT / "docs" / "padding.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\|.*\|(.*)\| (packed|padded) \|$", PAGE, re.M)
TABLE = {kind: how for kinds, how in ROWS for kind in re.findall(r"`(.*?)`", kinds)}
LEFT = np.arange(70) >= np.array([[0], [41], [69]])  # Longer than any window here.

SIZES = {
    "vocab_size": 40,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 24,
    "initializer_range": 0.2,
    "use_cache": False,
    **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
OWN_SIZES = {
    **dict.fromkeys(["llama", "qwen2", "qwen3", "gemma", "eurobert", "phi3"], GROUPED),
    **dict.fromkeys(["mistral", "gemma2", "gemma3_text"], GROUPED | {"sliding_window": 6}),
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "mobilebert": dict.fromkeys(["embedding_size", "intra_bottleneck_size"], 16),
    "modernbert": {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2},
    "deberta": RELATIVE | {"max_relative_positions": 128},
    "deberta-v2": RELATIVE | {"position_buckets": 8, "share_att_key": True},
    "t5": {"d_kv": 8, "d_ff": 24},
    "gpt_oss": GROUPED | {"sliding_window": 6, "num_local_experts": 2, "num_experts_per_tok": 1},
}


class WithoutExperts(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x), None


class Body(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **SIZES | OWN_SIZES.get(kind, {}))
        if kind == "t5":
            self.body = transformers.T5EncoderModel(config)
        else:
            eager = {"attn_implementation": "eager"} if kind in ("gemma2", "gpt_oss") else {}
            self.body = transformers.AutoModel.from_config(config, **eager)
        for layer in self.body.layers if kind == "gpt_oss" else ():
            layer.mlp = WithoutExperts(32, 32)

    def forward(self, input_ids, attention_mask):
        return self.body(input_ids=input_ids, attention_mask=attention_mask)[0]


def assert_packs(original, how):
    packed = ortops.remove_padding(original)
    counts = op_counts(packed)
    assert (counts["MaskedAttention"], counts["Softmax"]) == ((2, 0) if how == "packed" else (0, 2))
    for backend in ("native", "portable"):
        assert_same_results(original, packed, [RIGHT, ODD, LEFT], backend=backend)
    return [node for node in packed.graph.node if node.op_type == "MaskedAttention"]


def test_the_table_is_read():
    assert TABLE.keys() >= {"modernbert", "deberta-v2", "qwen3", "gemma2"}


@pytest.mark.parametrize(("kind", "how"), TABLE.items())
def test_table(kind, how):
    assert_packs(export(Body(kind), "legacy", 17), how)


@pytest.mark.parametrize("kind", ["modernbert", "deberta-v2", "qwen3"])
def test_other_exporter(kind):
    assert_packs(export(Body(kind), "dynamo", 18), "packed")


def test_sinks_and_grouped_heads_reach_the_kernel():
    for node in assert_packs(export(Body("gpt_oss"), "legacy", 17), "packed"):
        assert node.input[7]
        assert {each.name: each.i for each in node.attribute}["kv_num_heads"] == 2


@pytest.mark.parametrize(
    ("kind", "exporter", "opset"),
    [
        ("bert", "dynamo", 20),
        ("modernbert", "legacy", 14),
        ("qwen3", "dynamo", 20),
        ("gpt2", "legacy", 17),
    ],
)
def test_int8_in_blocks(kind, exporter, opset, monkeypatch):
    use_small_blocks(monkeypatch)
    original = export(Body(kind), exporter, opset)
    small = ortops.quantize(original)
    (loop,) = [node for node in small.graph.node if node.op_type == "Loop"]
    kinds = [node.op_type for node in loop.attribute[0].g.node]
    assert [kinds.count(x) for x in ("MatMulInteger", "ActivateRows", "NormalizeRows")] == [8, 2, 3]
    feed = ids_feed(original, LEFT)
    found, expected = (ortops.session(each).run(None, feed)[0][LEFT] for each in (small, original))
    assert np.linalg.norm(found - expected) < 0.06 * np.linalg.norm(expected)
