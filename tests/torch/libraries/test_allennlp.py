"""AllenNLP's ConditionalRandomField, as allennlp-light has it."""

import pytest

pytest.importorskip("allennlp_light")

from allennlp_light.modules.conditional_random_field.conditional_random_field import (
    ConditionalRandomField,
    allowed_transitions,
)

from tests.torch.libraries.layers import LABELS, TAGS, ScoresOnly, Tagger, assert_decodes_as

BIO = allowed_transitions("BIO", dict(enumerate(LABELS)))


def best(crf, scores, mask):
    return [tags for tags, _ in crf.viterbi_tags(scores, mask)]


@pytest.mark.parametrize("kind", [Tagger, ScoresOnly])
@pytest.mark.parametrize("has_ends", [True, False])
@pytest.mark.parametrize("constraints", [None, BIO], ids=["free", "BIO"])
def test_decodes_as_the_layer(constraints, has_ends, kind):
    assert_decodes_as(lambda: ConditionalRandomField(TAGS, constraints, has_ends), best, kind)


def test_top_k():
    def first(crf, scores, mask):
        return [ranked[0][0] for ranked in crf.viterbi_tags(scores, mask, top_k=2)]

    assert_decodes_as(lambda: ConditionalRandomField(TAGS, BIO), first)
