"""Masks of the other polarity, and tag counts that differ from the emission's."""

import json

import numpy as np
import pytest

import ortops
from tests.passes.encoders import EXPECTED, FEED, IDS, LABELS, MASK, MASKED, TRANSITION, encoder
from tests.support import assert_same


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("mask", "invert"),
    [(~MASK, True), (np.where(MASK, 0, -np.inf).astype("f"), True), (MASK, False)],
)
def test_padding_mask(mask, invert):
    model = encoder(("padding_mask", mask.dtype, ["batch", "steps"]))
    model = ortops.attach_crf(model, TRANSITION, invert_mask=invert)
    feed = {"input_ids": IDS, "padding_mask": mask}
    assert_same(ortops.session(model).run(["path", "score"], feed), EXPECTED)


def test_polarity_is_not_assumed_in_silence():
    model = encoder(("padding_mask", "?", ["batch", "steps"]))
    with pytest.raises(ValueError, match="--invert-mask"):
        ortops.attach_crf(model, TRANSITION)
    with pytest.warns(UserWarning, match="assumed to be true at the steps to keep"):
        ortops.attach_crf(model, TRANSITION, mask="padding_mask")
    with pytest.raises(ValueError, match="invert_mask needs a mask"):
        ortops.attach_crf(encoder(), TRANSITION, invert_mask=True)


@pytest.mark.parametrize("labels", [LABELS, ["<s>", "</s>", *LABELS]])
@pytest.mark.parametrize("emission", [None, "logits"])
def test_end_tags_that_the_emission_lacks(labels, emission):
    moves = np.full((5, 5), -10000, "f")
    moves[0, 2:] = TRANSITION[0]
    moves[2:, 1] = TRANSITION[1]
    moves[2:, 2:] = TRANSITION[2:]
    transition = ortops.transitions.from_flair(moves.T, 0, 1)
    with pytest.warns(UserWarning, match="tags 0 and 1, START and STOP, are left out"):
        model = ortops.attach_crf(encoder(MASKED), transition, labels=labels, emission=emission)
    assert_same(ortops.session(model).run(["path", "score"], FEED), EXPECTED)
    stored = {each.key: each.value for each in model.metadata_props}
    assert json.loads(stored["ortops.labels"]) == LABELS


@pytest.mark.parametrize("emission", [None, "logits"])
def test_label_count(emission):
    with pytest.raises(ValueError, match="2 labels, but the emission has 3 tags"):
        ortops.attach_crf(encoder(MASKED), None, labels=LABELS[:2], emission=emission)
