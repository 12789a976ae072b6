"""The n-best fork of pytorch-crf, as AdaSeq has it."""

import sys
from unittest import mock

import pytest

pytest.importorskip("torch")

import torch

from ortops.torch import export
from tests.torch.libraries import layers


@pytest.fixture(scope="module")
def fork():
    """The layers are real. Their base class and registry, which need ModelScope, are not."""
    base = mock.Mock(Decoder=torch.nn.Module)
    base.DECODERS.register_module.return_value = lambda layer: layer
    stand_ins = {"adaseq.metainfo": mock.Mock(), "adaseq.modules.decoders.base": base}
    with pytest.MonkeyPatch.context() as patch:
        for name, module in stand_ins.items():
            patch.setitem(sys.modules, name, module)
        return layers.load_alone("adaseq.modules.decoders.crf")


def best(crf, scores, mask):
    return crf.decode(scores, mask)[0].tolist()


@pytest.mark.parametrize("kind", [layers.Tagger, layers.ScoresOnly])
def test_decodes_as_the_layer(fork, kind):
    layers.assert_decodes_as(lambda: fork.CRF(layers.TAGS, batch_first=True), best, kind)


def test_time_major_with_a_pad_tag(fork):
    def decode(crf, scores, mask):
        return crf.decode(scores.transpose(0, 1), mask.T, pad_tag=-1)[0].tolist()

    layers.assert_decodes_as(lambda: fork.CRF(layers.TAGS), decode)


def test_constraints(fork):
    layers.assert_decodes_as(lambda: fork.CRFwithConstraints(layers.LABELS, batch_first=True), best)


def test_decoder_that_fails_by_itself_is_refused(fork):
    """With this torch, AdaSeq's decode raises for any nbest above 1."""
    crf = fork.CRF(layers.TAGS, batch_first=True)
    tagger = layers.Tagger(crf, lambda crf, scores, mask: crf.decode(scores, mask, nbest=3))
    with pytest.raises(RuntimeError, match="view size"):
        tagger(*layers.batch(4, 2))
    with pytest.raises(ValueError, match="decoder of CRF could not be probed"):
        export(tagger, layers.batch(4, 2))
