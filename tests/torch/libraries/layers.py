"""A tagger around any library's layer, and the comparison with that layer's decoder."""

import importlib.util
from pathlib import Path

import pytest
import torch
from torch import nn

from ortops.torch import export
from tests.torch.libraries.support import run

LABELS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
TAGS = len(LABELS)


class Tagger(nn.Module):
    """`decode` takes the layer, the scores and the mask, and gives each row's tags."""

    def __init__(self, crf, decode):
        super().__init__()
        self.embedding = nn.Embedding(20, TAGS)
        self.crf = crf
        self._call = decode
        for weight in crf.parameters():  # Large enough to matter. Constraints stay.
            if weight.requires_grad:
                weight.data += torch.randn_like(weight)

    def forward(self, ids, mask):
        return self._call(self.crf, self.embedding(ids), mask)


class ScoresOnly(Tagger):
    def forward(self, ids, mask):
        return self.embedding(ids)


def batch(*lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)
    return torch.randint(20, mask.shape), mask


def assert_decodes_as(make_layer, decode, kind=Tagger):
    torch.manual_seed(0)
    tagger = kind(make_layer(), decode)
    model = export(tagger, batch(4, 2))
    for lengths in [(1,), (3, 17, 1, 9, 17)]:
        ids, mask = batch(*lengths)
        with torch.no_grad():
            expected = decode(tagger.crf, tagger.embedding(ids), mask)
        paths = run(model, {"ids": ids.numpy(), "mask": mask.numpy()})
        for path, own, length in zip(paths, expected, lengths, strict=True):
            assert path[:length].tolist() == list(own[:length])


def load_alone(name):
    """One module of an installed package, whose `__init__` would import a whole framework."""
    package, *parts = name.split(".")
    found = importlib.util.find_spec(package)
    if found is None:
        pytest.skip(f"needs {package}", allow_module_level=True)
    path = Path(found.origin).parent.joinpath(*parts).with_suffix(".py")
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
