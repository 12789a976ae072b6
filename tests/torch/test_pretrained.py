"""`ortops export` on tiny transformers with random weights, against the models themselves."""

import json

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


def saved(
    folder, family="bert", kind="wordpiece", labels=LABELS, change=lambda model: None, **settings
):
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
        **sizes | settings,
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
    assert (
        main(["export", str(tmp_path), "-o", str(path), "--tokens", "first", "--scheme", "BIO"])
        == 0
    )
    assert "MaskedAttention" in op_types(path)

    tagger = ortops.Tagger(path)
    transition = ortops.transitions.constrain(None, LABELS)
    for text, words in zip(TEXTS, tagger.words(TEXTS), strict=True):
        scores = own_scores(model, kind, text)
        _, best = ranked_paths(scores, transition)[0]
        chances = torch.tensor(scores).softmax(-1).numpy()
        expected = marginals(scores, transition)[0][range(len(best)), best]
        for word, tag, confidence, own in zip(words, best, expected, chances, strict=True):
            is_restored = tag == 0 and own[0] < 0.5
            assert (word.label != "O") == (tag != 0 or is_restored)
            assert word.confidence == pytest.approx(
                1 - own[0] if is_restored else confidence, abs=1e-4
            )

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


def by_piece(folder, labels, table):
    """A BERT whose tag for a piece is that in `table`, or else O."""

    def change(model):
        for name, weight in model.named_parameters():
            if "LayerNorm.weight" not in name:
                weight.zero_()
        rows = model.bert.embeddings.word_embeddings.weight
        for piece, number in tokenizer("wordpiece").get_vocab().items():
            rows[number, labels.index(table(piece))] = 1
        model.classifier.weight[:, : len(labels)] = 3 * torch.eye(len(labels))

    saved(folder, labels=labels, change=change)


BIOES = ["O", "B-PER", "I-PER", "E-PER", "S-PER"]
ON_ALL = {"K": "B-PER", "##o": "I-PER", "##f": "I-PER", "##i": "E-PER"}
ON_FIRST = {"K": "S-PER", "##o": "I-PER", "##i": "B-PER"}


@pytest.mark.parametrize(("table", "tokens"), [(ON_ALL, "all"), (ON_FIRST, "first")])
def test_pieces_that_it_labels_are_found_from_a_sample(table, tokens, tmp_path, capsys):
    by_piece(tmp_path, BIOES, lambda piece: table.get(piece, "O"))
    sample, output = tmp_path / "sample.txt", tmp_path / "ner.onnx"
    sample.write_text("ask Kofi\r\n\r\nKofi met Kofi\r\n", encoding="utf-8-sig")
    assert main(["export", str(tmp_path), "-o", str(output), "--sample", str(sample)]) == 0
    printed = capsys.readouterr()
    assert f"scheme: BIOES\ntokens: {tokens}, by its tags\n" in printed.out
    assert "found: 3 entities in the sample\n" in printed.out
    assert "tracing it" in printed.err
    (words,) = ortops.Tagger(output).words(["ask Kofi"])
    assert [word.label for word in words] == ["O", "S-PER"]


def test_type_that_starts_with_i_need_not_take_the_word_before(tmp_path, caplog):
    labels = [*LABELS, "B-LOC", "I-LOC"]
    table = {"K": "B-PER", "R": "I-LOC"}
    by_piece(tmp_path, labels, lambda piece: table.get(piece, "O"))
    exported = ortops.torch.export_pretrained(tmp_path, sample=["K at R", "a R"], window=20)
    assert "scheme: BIO, but LOC may start with I" in caplog.text
    assert "window: 20 pieces\n" in caplog.text
    (found,) = ortops.Tagger(exported).tag(["K at R R R"])
    assert [each.text for each in found] == ["K", "R R R"]


def assert_same_scores(model, exported):
    for steps in (5, 37):
        ids = torch.randint(4, 40, (2, steps))
        kept = torch.arange(steps) < torch.tensor([[steps], [3]])
        feed = {"input_ids": ids, "attention_mask": kept.long(), "first_pieces": kept}
        (found,) = ortops.session(exported).run(["emission"], {x: feed[x].numpy() for x in feed})
        expected = model(input_ids=ids, attention_mask=kept.long()).logits.detach()
        np.testing.assert_allclose(found[kept], expected[kept], atol=1e-4)


def test_longformer_with_a_config_that_asks_for_tuples(tmp_path):
    model = saved(tmp_path, "longformer", attention_window=8)
    file = tmp_path / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"return_dict": False}))
    assert_same_scores(model, ortops.torch.export_pretrained(tmp_path))


@pytest.mark.parametrize("base_has_head", [False, True])
def test_lora_adapter(base_has_head, tmp_path):
    peft = pytest.importorskip("peft")
    base = saved(tmp_path / "base", labels=["O", "B-X"])
    if not base_has_head:
        base.bert.save_pretrained(tmp_path / "base")
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        str(tmp_path / "base"), num_labels=3, ignore_mismatched_sizes=True
    )
    config = peft.LoraConfig(task_type="TOKEN_CLS", r=2, init_lora_weights=False)
    model = peft.get_peft_model(model, config).eval()
    model.save_pretrained(tmp_path / "adapter")
    with pytest.raises(ValueError, match="are placeholders"):
        ortops.torch.export_pretrained(tmp_path / "adapter")
    assert_same_scores(model, ortops.torch.export_pretrained(tmp_path / "adapter", labels=LABELS))


def test_revision_reaches_the_hub(monkeypatch, tmp_path):
    saved(tmp_path)
    asked = []
    for kind in (transformers.AutoModelForTokenClassification, transformers.AutoTokenizer):

        def from_folder(source, revision, load=kind.from_pretrained, **options):
            asked.append(revision)
            return load(tmp_path, **options)

        monkeypatch.setattr(kind, "from_pretrained", from_folder)
    monkeypatch.setattr(transformers.utils, "find_adapter_config_file", lambda *_, **__: None)
    ortops.torch.export_pretrained("some/name", revision="v2")
    assert asked == ["v2", "v2"]
    with pytest.raises(ValueError, match="only a model on the hub has revisions"):
        ortops.torch.export_pretrained(tmp_path, revision="v2")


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
