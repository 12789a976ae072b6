"""`ortops export` on tiny transformers with random weights, against the models themselves."""

import json
import runpy
import sys

import numpy as np
import pytest

import ortops
from ortops._cli import main
from tests.brute_force import marginals, ranked_paths
from tests.support import ROOT
from tests.tagger.toys import LABELS, tokenizer

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

TEXTS = ["Kofi Annan met Li", "a", "Bo of Rome"]
POSITIONS = 66


def saved(folder, family="bert", kind="wordpiece", labels=LABELS, change=lambda model: None):
    torch.manual_seed(1)
    specials = {"pad_token": "<pad>", "unk_token": "<unk>"}
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer(kind), **specials)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": POSITIONS}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(fast),
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.5,
        pad_token_id=0,
        id2label=dict(enumerate(labels)),
        **sizes,
    )
    model = transformers.AutoModelForTokenClassification.from_config(config).eval()
    with torch.no_grad():
        change(model)
    model.save_pretrained(folder)
    fast.save_pretrained(folder)
    return model


def own_scores(model, kind, text):
    """At each word's first piece."""
    encoding = tokenizer(kind).encode(text)
    first = [encoding.word_to_tokens(word)[0] for word in range(len(text.split()))]
    return model(torch.tensor([encoding.ids])).logits[0, first].detach().numpy()


def op_types(path):
    return {node.op_type for node in ortops.infer_shapes(path).graph.node}


@pytest.mark.parametrize(
    ("family", "kind", "limit"),
    [("bert", "wordpiece", 66), ("roberta", "bpe", 65), ("xlm-roberta", "unigram", 65)],
)
def test_tagger_gives_the_models_best_valid_tags(family, kind, limit, tmp_path):
    model = saved(tmp_path, family, kind)
    path = tmp_path / "ner.onnx"
    assert main(["export", str(tmp_path), "-o", str(path)]) == 0
    assert op_types(path) & {"PackedAttention", "Softmax"} == {"PackedAttention"}

    tagger = ortops.Tagger(path)
    transition = ortops.transitions.constrain(None, LABELS)
    for text, words in zip(TEXTS, tagger.words(TEXTS), strict=True):
        scores = own_scores(model, kind, text)
        _, best = ranked_paths(scores, transition)[0]
        assert [word.label for word in words] == [LABELS[tag] for tag in best]
        expected = marginals(scores, transition)[0][range(len(best)), best]
        np.testing.assert_allclose([word.confidence for word in words], expected, atol=1e-4)

    assert len(tagger.words(["a " * 500])[0]) == 500
    with pytest.raises(ValueError, match=f"takes at most {limit} pieces"):
        ortops.Tagger(path, window=limit + 1)


def test_int8_with_labels_of_no_scheme(tmp_path):
    labels = ["NOUN", "VERB", "X"]
    model = saved(tmp_path, labels=labels)
    with pytest.warns(UserWarning, match="follow no tagging scheme"):
        ortops.save(ortops.torch.export_pretrained(tmp_path, int8=True), tmp_path / "pos.onnx")
    assert {"PackedAttention", "MatMulInteger"} <= op_types(tmp_path / "pos.onnx")
    (words,) = ortops.Tagger(tmp_path / "pos.onnx").words(TEXTS[:1])
    expected = torch.tensor(own_scores(model, "wordpiece", TEXTS[0])).softmax(-1).max(-1).values
    np.testing.assert_allclose([word.confidence for word in words], expected, atol=0.15)


def test_model_that_never_says_b_is_iob1(tmp_path):
    saved(tmp_path, change=lambda model: model.classifier.bias[1].fill_(-50))
    with pytest.warns(UserWarning, match="decoded as IOB1"):
        exported = ortops.torch.export_pretrained(tmp_path)
    (words,) = ortops.Tagger(exported).words([" ".join(TEXTS)])
    assert {word.label for word in words} == {"O", "I-PER"}


def with_a_crf(folder):
    saved(folder, change=lambda model: model.add_module("crf", torch.nn.Linear(3, 3)))


def without_a_head(folder):
    saved(folder).bert.save_pretrained(folder)


def without_a_tokenizer(folder):
    saved(folder)
    for path in folder.glob("*token*"):
        path.unlink()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_a_crf, "would drop: crf.bias, crf.weight"),
        (without_a_head, "not a trained token classifier: it lacks classifier.bias"),
        (without_a_tokenizer, "has no tokenizer files"),
        (lambda folder: None, "there is no folder"),
    ],
)
def test_refusals(make, message, tmp_path, capfd):
    make(tmp_path / "model")
    assert main(["export", str(tmp_path / "model"), "-o", str(tmp_path / "ner.onnx")]) == 1
    assert message in capfd.readouterr().err
    assert not (tmp_path / "ner.onnx").exists()


def test_example_script(tmp_path, monkeypatch, capfd):
    saved(tmp_path)

    def ner(*flags):
        paths = ["--source", str(tmp_path), "--model", str(tmp_path / "ner.onnx")]
        monkeypatch.setattr(sys, "argv", ["ner.py", *TEXTS, *paths, *flags])
        runpy.run_path(str(ROOT / "models" / "ner.py"), run_name="__main__")
        return capfd.readouterr().out

    printed = [[each["text"] for each in json.loads(line)] for line in ner().splitlines()]
    found = ortops.Tagger(tmp_path / "ner.onnx").tag(TEXTS)
    assert any(found)
    assert printed == [[entity.text for entity in each] for each in found]
    assert ner("--count-invalid").endswith("from argmax, 0 from ortops\n")
