"""An unchanged NERTagger exports, and tags as its Trainer's predict does."""

import types

import numpy as np
import pytest

pytest.importorskip("stanza")

import torch
from stanza.models import ner_tagger
from stanza.models.common.char_model import CharacterLanguageModel
from stanza.models.common.doc import Document
from stanza.models.common.pretrain import PretrainedWordVocab
from stanza.models.common.vocab import CharVocab
from stanza.models.ner.data import DataLoader
from stanza.models.ner.model import NERTagger
from stanza.models.ner.trainer import Trainer, fix_singleton_tags

from ortops.torch import export, feed
from tests.torch.libraries.support import BATCHES, SAMPLE, labelled, run_snippet

pytestmark = pytest.mark.filterwarnings("ignore:after decoding, stanza rewrites")

TAGS = [
    ("O", "O"),
    ("B-PER", "B-X"),
    ("I-PER", "E-X"),
    ("E-PER", "O"),
    ("S-PER", "S-X"),
]
SMALL = {"word_emb_dim": 4, "char_emb_dim": 3, "char_hidden_dim": 4, "hidden_dim": 5}


def words(texts):
    return [text.split() for text in texts]


def make(tag_sets=1, pretrained=True, **options):
    torch.manual_seed(0)
    args = ner_tagger.parse_args(["--shorthand", "en_toy"]) | SMALL | options
    tokens = [
        [{"text": w, "multi_ner": tags[:tag_sets]} for w, tags in zip(row, TAGS, strict=False)]
        for row in words(SAMPLE)
    ]
    pretrain = None
    if pretrained:
        known = PretrainedWordVocab(["ada", "rome", "oslo", "and"])
        pretrain = types.SimpleNamespace(vocab=known, emb=torch.randn(len(known), 4))
    vocab = DataLoader(Document(tokens), 8, args, pretrain, preprocess_tags=False).vocab
    trainer = Trainer(args=args, vocab=vocab, pretrain=pretrain, device="cpu")
    with torch.no_grad():  # Many start as zeros, which would hide a fault.
        for weight in trainer.model.parameters():
            weight.normal_(std=0.7)
    return trainer


def batch(trainer, texts):
    document = Document([[{"text": word} for word in row] for row in words(texts)])
    options = {"vocab": trainer.vocab, "evaluation": True, "preprocess_tags": False}
    tokenizer = trainer.model.bert_tokenizer
    return DataLoader(document, 99, trainer.args, bert_tokenizer=tokenizer, **options)[0]


def tagged(model, inputs):
    return [fix_singleton_tags(row) for row in labelled(model, inputs)]


def assert_tags_as_predict(trainer, sample=None):
    model = export(trainer.model, sample or words(SAMPLE))
    for texts in BATCHES:
        expected = trainer.predict(batch(trainer, texts))
        assert tagged(model, feed(trainer.model, words(texts))) == expected
    return model


@pytest.fixture
def language_models(tmp_path):
    vocab = {"char": CharVocab([sorted(set(" ".join(SAMPLE) + "\n"))])}
    args = SMALL | {"char_num_layers": 1, "char_dropout": 0.1, "char_rec_dropout": 0}
    options = {"charlm": True}
    for direction in ("forward", "backward"):
        path = options[f"charlm_{direction}_file"] = str(tmp_path / f"{direction}.pt")
        CharacterLanguageModel(args, vocab, is_forward_lm=direction == "forward").save(path)
    return options


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ({}, "word_ids delta_ids char_ids"),
        ({"char": False, "lowercase": False, "input_transform": False}, "word_ids delta_ids"),
        ({"pretrained": False, "char_lowercase": True}, "delta_ids char_ids"),
        ({"word_emb_dim": 0, "pretrained": False, "char_num_layers": 2}, "char_ids"),
        ({"tag_sets": 2, "num_layers": 2, "char": False}, "word_ids delta_ids"),
        (
            {"tag_sets": 2, "predict_tagset": 1, "connect_output_layers": True},
            "word_ids delta_ids char_ids",
        ),
    ],
    ids=str,
)
def test_tags_as_predict(options, inputs):
    model = assert_tags_as_predict(make(**options))
    assert [each.name for each in model.graph.input] == [*inputs.split(), "lengths"]


def test_character_language_models(language_models):
    assert_tags_as_predict(make(**language_models))


def test_transformer(tmp_path):
    transformers = pytest.importorskip("transformers")
    pieces = "[PAD] [UNK] [CLS] [SEP] [MASK] ada bob met in ro ##me now".split()
    (tmp_path / "vocab.txt").write_text("\n".join(pieces))
    tokenizer = transformers.BertTokenizerFast(str(tmp_path / "vocab.txt"), model_max_length=64)
    tokenizer.save_pretrained(tmp_path)
    config = transformers.BertConfig(len(pieces), 8, 4, 2, 8)
    transformers.BertModel(config).save_pretrained(tmp_path)
    assert_tags_as_predict(make(bert_model=str(tmp_path), char=False))


def test_batch_of_the_data_loader():
    trainer = make()
    assert_tags_as_predict(trainer, batch(trainer, SAMPLE))
    by_batch = feed(trainer.model, batch(trainer, BATCHES[2]))
    np.testing.assert_equal(by_batch, feed(trainer.model, words(BATCHES[2])))


def test_sample_of_one_letter():
    assert_tags_as_predict(make(), [["a"]])


def test_special_ids_are_read_as_the_first_tag():
    trainer = make(char=False)
    trainer.model.tag_clfs[0].bias.data[1] = 100
    model = assert_tags_as_predict(trainer)
    assert labelled(model, feed(trainer.model, [["Ada"]])) == [["O"]]


@pytest.mark.parametrize("charlm", [False, True])
def test_empty_sentences_and_padding(charlm, language_models):
    trainer = make(**language_models if charlm else {})
    model = export(trainer.model, words(SAMPLE))
    inputs = feed(trainer.model, words(["Ada met", "", "Bob lives in Rome"]))
    for name in ("word_ids", "delta_ids", "char_ids"):
        inputs[name] = np.concatenate([inputs[name], inputs[name]], axis=1)
        inputs[name][0, 2:] = 10**6
    first, last = trainer.predict(batch(trainer, ["Ada met", "Bob lives in Rome"]))
    assert tagged(model, inputs) == [first, [], last]
    assert tagged(model, feed(trainer.model, [[]])) == [[]]


def test_warns_of_the_repair_unless_constrained(recwarn):
    tagger = make(char=False).model
    model = export(tagger, words(SAMPLE), constrain=True, spans=True, marginals=True)
    assert not [each for each in recwarn if "fix_singleton_tags" in str(each.message)]
    inputs = feed(tagger, words(BATCHES[2]))
    assert tagged(model, inputs) == labelled(model, inputs)
    with pytest.warns(UserWarning, match="fix_singleton_tags"):
        export(tagger, words(SAMPLE))


def test_subclass_that_changes_scores_and_transitions():
    class Reweighted(NERTagger):
        def forward(self, *arguments):
            loss, logits, transitions = super().forward(*arguments)
            return loss, [3 * logits[0]], [-transitions[0]]

    trainer = make(char=False)
    trainer.model.__class__ = Reweighted
    assert_tags_as_predict(trainer)


def test_subclass_that_reads_the_text_is_refused():
    class Gazetteer(NERTagger):
        def forward(self, sentences, *arguments):
            loss, logits, transitions = super().forward(sentences, *arguments)
            for row, sentence in enumerate(sentences):
                logits[0][row, :, -1] += "Paris" in sentence
            return loss, logits, transitions

    tagger = make().model
    tagger.__class__ = Gazetteer
    with pytest.raises(ValueError, match="Gazetteer does not compute its scores"):
        export(tagger, words(SAMPLE))


def test_other_character_model_is_refused():
    tagger = make().model
    tagger.charmodel.attn = True
    tagger.charmodel.char_attn = torch.nn.Linear(8, 1)
    with pytest.raises(ValueError, match="differ on the sample"):
        export(tagger, words(SAMPLE))


def test_recurrent_dropout_is_refused():
    with pytest.raises(ValueError, match="char_rec_dropout"):
        export(make(char_rec_dropout=0.1).model, words(SAMPLE))


def test_bad_samples():
    tagger = make().model
    with pytest.raises(TypeError, match="each a list of words"):
        export(tagger, SAMPLE)
    with pytest.raises(ValueError, match="no word"):
        export(tagger, [[]])


def test_manual():
    trainer = make()
    names = run_snippet("stanza", tagger=trainer.model)
    assert names["tags"] == trainer.predict(batch(trainer, ["Rome", "Bob met Ada in Oslo"]))
