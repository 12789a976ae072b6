"""TorchCRF, which is not pytorch-crf."""

import pytest

pytest.importorskip("TorchCRF")

import torch
from TorchCRF import CRF

from tests.torch.libraries.layers import TAGS, ScoresOnly, Tagger, assert_decodes_as


@pytest.mark.parametrize("kind", [Tagger, ScoresOnly])
@pytest.mark.parametrize("pad_idx", [None, 0])
def test_decodes_as_the_layer(pad_idx, kind):
    @torch.no_grad()  # With pad_idx, it writes to its parameters.
    def make():
        return CRF(TAGS, pad_idx, use_gpu=False)

    assert_decodes_as(make, lambda crf, scores, mask: crf.viterbi_decode(scores, mask), kind)
