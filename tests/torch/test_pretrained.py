"""`ortops export` on tiny transformers with random weights, against the models themselves."""

import numpy as np
import pytest

import ortops
from ortops._cli import main
from tests.brute_force import marginals, ranked_paths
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
    assert op_types(path) & {"MaskedAttention", "Softmax"} == {"MaskedAttention"}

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
    ortops.save(ortops.torch.export_pretrained(tmp_path, int8=True), tmp_path / "pos.onnx")
    assert {"MaskedAttention", "MatMulInteger"} <= op_types(tmp_path / "pos.onnx")
    (words,) = ortops.Tagger(tmp_path / "pos.onnx").words(TEXTS[:1])
    expected = torch.tensor(own_scores(model, "wordpiece", TEXTS[0])).softmax(-1).max(-1).values
    np.testing.assert_allclose([word.confidence for word in words], expected, atol=0.15)


def test_model_that_never_says_b_is_iob1(tmp_path, caplog):
    saved(tmp_path, change=lambda model: model.classifier.bias[1].fill_(-50))
    exported = ortops.torch.export_pretrained(tmp_path)
    assert "scheme: IOB1" in caplog.text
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
        (lambda folder: saved(folder, labels=["LABEL_0", "LABEL_1"]), "are placeholders"),
        (lambda folder: saved(folder, labels=["NONE", "PER"]), "name it in outside="),
        (lambda folder: saved(folder, "layoutlm"), "reads bbox beside the text"),
        (lambda folder: saved(folder, "markuplm"), "reads xpath_tags_seq beside the text"),
        (lambda folder: None, "there is no folder"),
    ],
)
def test_refusals(make, message, tmp_path, capfd):
    make(tmp_path / "model")
    assert main(["export", str(tmp_path / "model"), "-o", str(tmp_path / "ner.onnx")]) == 1
    assert message in capfd.readouterr().err
    assert not (tmp_path / "ner.onnx").exists()
