"""What `ortops.torch.export` refuses, since the file would be wrong."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
torchcrf = pytest.importorskip("torchcrf")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]


from ortops.torch import export  # noqa: E402
from tests.torch.taggers import (  # noqa: E402
    Tagger,
    batch,
    decoded,
)


class GathersInPython(Tagger):
    def forward(self, ids, mask, valid_ids):
        scores = self.embed(ids)
        gathered = torch.zeros_like(scores)
        for row in range(ids.shape[0]):
            kept = [step for step in range(ids.shape[1]) if valid_ids[row][step].item() == 1]
            gathered[row, : len(kept)] = scores[row, kept]
        return self.crf.decode(gathered, mask)


class TakesHoles(Tagger):
    def forward(self, ids, mask, valid_ids):
        return self.embed(ids)


def test_valid_ids_loop_is_named_and_a_mask_replaces_it():
    ids, mask = batch(6, 4)
    valid_ids = (ids % 3 > 0).long()
    with pytest.raises(
        ValueError, match=r"(?s)frozen.*valid_ids\[row\].*mask with holes.*mask='valid_ids'"
    ):
        export(GathersInPython(), (ids, mask, valid_ids))

    model = TakesHoles()
    exported = export(model, (ids, mask, valid_ids), mask="valid_ids")
    ids, _ = batch(17)
    valid_ids = (ids % 3 > 0).long()
    expected = model.crf.decode(model.embed(ids[valid_ids == 1])[None])
    assert decoded(exported, valid_ids, ids=ids, valid_ids=valid_ids) == expected


class LoopsOverRows(Tagger):
    def forward(self, ids, mask):
        return [
            self.crf.decode(self.embed(row[keep])[None])[0]
            for row, keep in zip(ids, mask, strict=True)
        ]


class DecodesSorted(Tagger):
    def forward(self, ids, mask):
        order = mask.sum(1).argsort(descending=True)
        tags = self.tags(ids[order], mask[order])
        return [tags[row] for row in order.argsort()]


class ScalesByAValue(Tagger):
    def emission(self, ids, mask):
        return self.embed(ids) + ids.float().numpy().mean() / 100


class ReturnsTags(Tagger):
    def forward(self, ids, mask):
        return self.embed(ids).argmax(-1)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (LoopsOverRows, "calls CRF.decode 3 times"),
        (DecodesSorted, "sorts the batch and decodes it in that order"),
        (ScalesByAValue, r"(?s)scores .* in the file.*frozen.*numpy\(\).mean"),
        (ReturnsTags, r"calls no decoder that is known, and returns no float \[B,T,5\]"),
    ],
)
def test_what_would_be_wrong_is_refused(kind, message):
    with pytest.raises(ValueError, match=message):
        export(kind(), batch(5))


def test_sample_that_does_not_fit():
    with pytest.raises(TypeError, match=r"sample does not fit Tagger\.forward: missing"):
        export(Tagger(), batch(5)[:1])
    with pytest.raises(TypeError, match="mask is a ndarray, which would be frozen"):
        export(Tagger(), (torch.ones(1, 2), np.ones((1, 2))))
