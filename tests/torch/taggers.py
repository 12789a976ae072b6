"""Taggers as people write them, and what their own decoders give."""

import numpy as np
import torch
import torchcrf
from torch import nn
from torch.nn.utils import rnn

import ortops

TAGS = 5
LABELS = ["O", "B-a", "I-a", "B-b", "I-b"]


class Tagger(nn.Module):
    def __init__(self, layer=torchcrf.CRF, batch_first=True, recurrence=nn.LSTM):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(50, TAGS)
        self.rnn = recurrence(TAGS, 3, 2, batch_first=batch_first, bidirectional=True, dropout=0.5)
        self.out = nn.Linear(6, TAGS)
        self.crf = layer(TAGS, batch_first=batch_first)
        for weight in self.parameters():
            nn.init.normal_(weight)
        self.eval()

    def emission(self, ids, mask):
        return self.embed(ids)

    def packed(self, x, lengths, **options):
        batch_first = self.rnn.batch_first
        packed = rnn.pack_padded_sequence(x, lengths, batch_first, **options)
        return self.out(rnn.pad_packed_sequence(self.rnn(packed)[0], batch_first)[0])

    def tags(self, ids, mask):
        return self.crf.decode(self.emission(ids, mask), mask.bool())

    def forward(self, ids, mask):
        return self.tags(ids, mask)


class RankedCrf(torchcrf.CRF):
    """The interface of the n-best fork. The real one is among the libraries' tests."""

    def decode(self, emissions, mask=None, nbest=None, pad_tag=None):
        rows = [torch.tensor(row) for row in super().decode(emissions, mask)]
        return rnn.pad_sequence(rows, batch_first=True, padding_value=pad_tag or 0)[None]


class BansOneMove(torchcrf.CRF):
    def decode(self, emissions, mask=None):
        twin = torchcrf.CRF(TAGS, self.batch_first)
        twin.load_state_dict(self.state_dict())
        twin.transitions.data[0, 2] = -1e4
        return twin.decode(emissions, mask)


def batch(*lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    generator = torch.Generator().manual_seed(sum(lengths))
    return torch.randint(1, 50, mask.shape, generator=generator) * mask, mask


# A single step, longer than any sample, unsorted, and square.
OTHER_BATCHES = [batch(1), batch(2, 17, 4), batch(3, 1, 3)]


def decoded(model, mask, **feed):
    """The kept tags of each row."""
    arrays = {name: np.asarray(tensor) for name, tensor in feed.items()}
    if "mask" in [value.name for value in model.graph.input]:
        arrays.setdefault("mask", mask.numpy())
    (path,) = ortops.session(model).run(["path"], arrays)
    return [row[keep].tolist() for row, keep in zip(path, mask.bool().numpy(), strict=True)]
