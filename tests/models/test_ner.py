"""models/ner.py on a tiny BERT with random weights, so that nothing is downloaded."""

import importlib

import pytest

from tests.support import ROOT

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c", "##a", "##b", "##c", "."]
TEXTS = ["abc  cab b. a", "", "é ccc a b c ba ab", "b"]


@pytest.fixture(scope="module")
def recognizer(tmp_path_factory):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(3)
    sizes = {
        "vocab_size": len(PIECES),
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    labels = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))
    config = transformers.BertConfig(
        **sizes, intermediate_size=8, initializer_range=0.2, id2label=labels
    )
    transformers.BertForTokenClassification(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(PIECES))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "models")
        ner = importlib.import_module("ner")
    ner.export(folder / "ner.onnx", str(folder))
    return ner.Recognizer(folder / "ner.onnx")


def test_entities_are_whole_words_whatever_the_batch(recognizer):
    found = recognizer.entities(TEXTS)
    assert sum(map(len, found)) > 3
    for text, entities in zip(TEXTS, found, strict=True):
        alone = recognizer.entities([text])[0]
        assert [(e.begin, e.end, e.type) for e in entities] == [
            (e.begin, e.end, e.type) for e in alone
        ]
        for entity in entities:
            assert 0 < entity.confidence <= 1
            assert entity.text == text[entity.begin : entity.end]
            assert not f" {text}"[entity.begin : entity.begin + 2].isalpha()
            assert not f"{text} "[entity.end - 1 : entity.end + 1].isalpha()


def test_only_argmax_is_invalid(recognizer):
    argmax, ours = recognizer.count_invalid(TEXTS)
    assert argmax > 0 == ours


def test_long_text_is_refused(recognizer):
    with pytest.raises(ValueError, match="has 602 word pieces"):
        recognizer.entities(["a " * 600])
