"""An unchanged SequenceTagger exports, and tags as its own predict does."""

import numpy as np
import pytest

pytest.importorskip("flair")

import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import OneHotEmbeddings
from flair.models import SequenceTagger
from flair.models.sequence_tagger_utils.viterbi import ViterbiDecoder

from ortops.torch import export, feed
from tests.torch.libraries.support import BATCHES, SAMPLE, labelled, run, run_snippet


def sentences(texts):
    return [Sentence(text, use_tokenizer=False) for text in texts]


def dictionary(items, add_unk=True):
    made = Dictionary(add_unk=add_unk)
    for item in items:
        made.add_item(item)
    return made


def make(kind=SequenceTagger, tags=None, **options):
    torch.manual_seed(0)
    embeddings = OneHotEmbeddings(dictionary(" ".join(SAMPLE).split()), embedding_length=6)
    if tags is None:
        tags = dictionary(["PER", "LOC"])
        tags.span_labels = True
    tagger = kind(embeddings, tags, "ner", hidden_size=5, **options)
    with torch.no_grad():  # So that the words matter as much as the transitions.
        for name, weight in tagger.named_parameters():
            if not name.startswith("crf"):
                weight.normal_()
    return tagger.eval()


def predicted(tagger, texts):
    batch = sentences(texts)
    tagger.predict(batch, force_token_predictions=True)
    return [[token.get_label("ner", "O").value for token in sentence] for sentence in batch]


def assert_tags_as_predict(model, tagger):
    for texts in BATCHES:
        assert labelled(model, feed(tagger, sentences(texts))) == predicted(tagger, texts)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_crf": False},
        {"use_rnn": False},
        {"use_crf": False, "use_rnn": False},
        {"rnn_type": "GRU", "rnn_layers": 2, "dropout": 0.3, "tag_format": "BIO"},
        {"bidirectional": False, "reproject_embeddings": False, "allow_unk_predictions": True},
    ],
    ids=str,
)
def test_tags_as_predict(options):
    tagger = make(**options)
    assert_tags_as_predict(export(tagger, sentences(SAMPLE)), tagger)


def test_start_and_stop_anywhere_among_token_labels():
    tagger = make(tags=dictionary(["<STOP>", "NOUN", "<START>", "VERB", "ADP"]))
    assert_tags_as_predict(export(tagger, sentences(SAMPLE)), tagger)


def test_weights_that_allow_start_and_stop():
    tagger = make()
    tagger.crf.transitions.data.normal_()
    assert_tags_as_predict(export(tagger, sentences(SAMPLE)), tagger)


@pytest.mark.parametrize("form", ["tuple", "feed", "one word"])
def test_forms_of_sample(form):
    tagger = make()
    samples = {
        "tuple": tagger._prepare_tensors(sentences(SAMPLE)),
        "feed": feed(tagger, sentences(["", *SAMPLE])),
        "one word": Sentence("Rome"),
    }
    assert_tags_as_predict(export(tagger, samples[form]), tagger)


def test_empty_sentences_and_padding():
    tagger = make()
    model = export(tagger, sentences(SAMPLE))
    texts = ["Ada met", "", "Bob lives in Rome"]
    inputs = feed(tagger, sentences(texts))
    wider = np.pad(inputs["sentence_tensor"], [(0, 0), (0, 2), (0, 0)])
    wider[np.arange(6) >= inputs["lengths"][:, None]] = np.nan
    assert labelled(model, inputs | {"sentence_tensor": wider}) == predicted(tagger, texts)
    assert labelled(model, feed(tagger, sentences([""]))) == [[]]


def test_options_and_the_model_afterwards():
    tagger = make().train()
    before = [set(vars(module)) for module in tagger.modules()]
    model = export(tagger, sentences(SAMPLE), marginals=True, spans=True, constrain=True, n_best=2)
    marginals = run(model, feed(tagger, sentences(SAMPLE[:1])), "marginals")
    np.testing.assert_allclose(marginals.sum(2), 1, atol=1e-5)
    assert not marginals[..., -2:].any()  # START and STOP.
    assert tagger.training
    assert tagger.rnn.training
    assert [set(vars(module)) for module in tagger.modules()] == before


def test_subclass_that_changes_the_encoder():
    class Squashed(SequenceTagger):
        def forward(self, sentence_tensor, lengths):
            return super().forward(sentence_tensor.tanh(), lengths)

    tagger = make(Squashed)
    assert_tags_as_predict(export(tagger, sentences(SAMPLE)), tagger)


class Sharpened(SequenceTagger):
    def forward(self, sentence_tensor, lengths):
        scores, *rest = super().forward(sentence_tensor, lengths)
        return 2 * scores, *rest


class Filtered(SequenceTagger):
    def predict(self, sentences, **options):
        return super().predict(sentences[:1], **options)


class Contrary(SequenceTagger):
    def _standard_inference(self, features, *rest):
        return super()._standard_inference(-features, *rest)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Sharpened, "Sharpened.forward does not return the result of its crf"),
        (Filtered, "Filtered replaces flair's predict"),
        (Contrary, "Contrary does not decode as"),
    ],
)
def test_subclass_that_changes_the_result_is_refused(kind, message):
    with pytest.raises(ValueError, match=message):
        export(make(kind, use_crf=kind is not Contrary), sentences(SAMPLE))


def test_other_decoder_is_refused():
    class Endless(ViterbiDecoder):
        def decode(self, features, *rest):
            scores, lengths, transitions = features
            return super().decode((scores, lengths, 0 * transitions), *rest)

    tagger = make()
    tagger.viterbi_decoder = Endless(tagger.label_dictionary)
    with pytest.raises(ValueError, match="Endless does not decode as"):
        export(tagger, sentences(SAMPLE))


def test_bad_samples():
    with pytest.raises(TypeError, match="list of flair's Sentence"):
        export(make(), SAMPLE[:2])
    with pytest.raises(ValueError, match="no token"):
        export(make(), [])
    with pytest.raises(TypeError, match="model is a Linear"):
        feed(torch.nn.Linear(1, 1), [])


def test_manual():
    tagger = make()
    names = run_snippet("flair", tagger=tagger)
    assert names["tags"] == predicted(tagger, ["Rome", "Bob met Ada in Oslo"])
