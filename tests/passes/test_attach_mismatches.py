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
    with pytest.raises(ValueError, match="--invert-mask"):
        ortops.attach_crf(model, TRANSITION, mask="padding_mask")
    with pytest.raises(ValueError, match="invert_mask needs a mask"):
        ortops.attach_crf(encoder(), TRANSITION, invert_mask=True)


@pytest.mark.parametrize("labels", [LABELS, ["<s>", "</s>", *LABELS]])
@pytest.mark.parametrize("emission", [None, "logits"])
def test_end_tags_that_the_emission_lacks(labels, emission, caplog):
    moves = np.full((5, 5), -10000, "f")
    moves[0, 2:] = TRANSITION[0]
    moves[2:, 1] = TRANSITION[1]
    moves[2:, 2:] = TRANSITION[2:]
    transition = ortops.transitions.from_flair(moves.T, 0, 1)
    model = ortops.attach_crf(encoder(MASKED), transition, labels=labels, emission=emission)
    assert "0 and 1 of the transition, START and STOP, are left out" in caplog.text
    assert_same(ortops.session(model).run(["path", "score"], FEED), EXPECTED)
    stored = {each.key: each.value for each in model.metadata_props}
    assert json.loads(stored["ortops.labels"]) == LABELS


@pytest.mark.parametrize("emission", [None, "logits"])
def test_label_count(emission):
    with pytest.raises(ValueError, match="2 labels, but the emission has 3 tags"):
        ortops.attach_crf(encoder(MASKED), None, labels=LABELS[:2], emission=emission)


def test_real_tags_are_not_taken_for_start_and_stop():
    moves = np.zeros((3, 3), "f")
    with pytest.raises(ValueError, match="no path through 'B-人' and 'I-人'"):
        ortops.attach_crf(encoder(MASKED), ortops.transitions.from_flair(moves), labels=LABELS)
    moves[0, :] = moves[:, 1] = -10000
    with pytest.raises(ValueError, match="no move leads to tag 0, and none leaves tag 1"):
        ortops.transitions.from_flair(moves)


@pytest.mark.parametrize("change", [ortops.infer_shapes, ortops.embed_fallback, ortops.lower])
def test_second_decoder_is_refused_or_replaces_the_first(change):
    first = change(ortops.attach_crf(encoder(MASKED), None, labels=LABELS, spans=True))
    with pytest.raises(ValueError, match=r"already has a decoder.*keep_outputs=False"):
        ortops.attach_crf(first, TRANSITION)
    second = ortops.attach_crf(first, TRANSITION, keep_outputs=False)
    assert_same(ortops.session(second).run(None, FEED), EXPECTED)
    assert {each.key for each in second.metadata_props} == {"ortops.signature"}
