"""HanLP's copy of pytorch-crf."""

import pytest

pytest.importorskip("torch")

from tests.torch.libraries.layers import TAGS, ScoresOnly, Tagger, assert_decodes_as, load_alone

CRF = load_alone("hanlp.layers.crf.crf").CRF


@pytest.mark.parametrize("kind", [Tagger, ScoresOnly])
def test_decodes_as_the_layer(kind):
    assert_decodes_as(lambda: CRF(TAGS), lambda crf, scores, mask: crf.decode(scores, mask), kind)
