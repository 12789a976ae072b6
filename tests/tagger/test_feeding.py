"""The Tagger gives each input what the model expects."""

import pickle

import numpy as np
import pytest
import tokenizers

import ortops
from ortops import build
from tests.support import threads
from tests.tagger.toys import LABELS, capitals, table_of, tokenizer

AXES = ["B", "T"]
OUTSIDE, NAME = np.float32([[9, 0, 0], [0, 9, 0]])


def labels_of(g, logits, text, made=None, **options):
    options |= {"labels": LABELS, "mask": "first_pieces", "add_inputs": True}
    made = made or tokenizer("wordpiece")
    model = ortops.attach_crf(g.model(logits=logits), None, tokenizer=made, **options)
    return [word.label for word in ortops.Tagger(model, threads(1)).words([text])[0]]


def by_position(rows, name_at, blank=None, axes=AXES):
    """It says B-PER at one row of its table of positions."""
    table = np.tile(OUTSIDE, (rows, 1))
    table[name_at] = NAME
    if blank is not None:
        table[blank] = 0
    g = build.Graph()
    nothing = g.op("Gather", 0 * table_of("wordpiece"), g.input("input_ids", np.int64, AXES))
    return g, g.op("Add", nothing, g.op("Gather", table, g.input("position_ids", np.int64, axes)))


@pytest.mark.parametrize(("blank", "first"), [(None, 0), (0, 1), (1, 2)])
def test_positions_start_after_the_blank_row(blank, first):
    assert labels_of(*by_position(40, first + 2, blank), "a b c") == ["O", "B-PER", "O"]


def test_positions_that_all_rows_share():
    assert labels_of(*by_position(40, 2, axes=[1, "T"]), "a b c") == ["O", "B-PER", "O"]


def test_positions_that_the_table_leaves_in_doubt():
    with pytest.raises(ValueError, match="first_position="):
        labels_of(*by_position(34, 4), "a b c")
    assert labels_of(*by_position(34, 4), "a b c", first_position=2) == ["O", "B-PER", "O"]


def test_token_types_are_those_of_the_tokenizers_template():
    made = tokenizers.Tokenizer.from_str(tokenizer("wordpiece").to_str())
    template = {"single": "$A:1 </s>:2", "special_tokens": [("</s>", 3)]}
    made.post_processor = tokenizers.processors.TemplateProcessing(**template)
    g = build.Graph()
    nothing = g.op("Gather", 0 * table_of("wordpiece"), g.input("input_ids", np.int64, AXES))
    total = g.op("ReduceSum", g.input("token_type_ids", np.int64, AXES), [1])
    table = np.stack([NAME if count == 4 else OUTSIDE for count in range(9)])
    logits = g.op("Add", nothing, g.op("Gather", table, total))
    assert labels_of(g, logits, "a b", made) == ["B-PER", "B-PER"]


@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_mask_that_marks_the_padding(dtype):
    g = build.Graph()
    x = g.op("Gather", table_of("wordpiece"), g.input("input_ids", np.int64, AXES))
    mask = g.op("Unsqueeze", g.input("mask", dtype, AXES), [2])
    hidden = g.op("Where", mask, -1e9, x) if dtype is bool else g.op("Add", x, mask)
    # A mask of ones would make every word a name, or none.
    logits = g.op("Mul", hidden, g.op("Exp", g.op("Mul", g.op("Cast", mask, to=1), -99.0)))
    assert labels_of(g, logits, "a Bo b") == ["O", "B-PER", "O"]


def test_stored_placeholders_give_words_but_no_entities():
    model = ortops.infer_shapes(capitals())
    (entry,) = (each for each in model.metadata_props if each.key == "ortops.labels")
    entry.value = '["LABEL_0", "LABEL_1", "LABEL_2"]'
    tagger = ortops.Tagger(model, threads(1))
    assert [word.label for word in tagger.words(["a Bo"])[0]] == ["LABEL_0", "LABEL_1"]
    with pytest.raises(ValueError, match="placeholders"):
        tagger.tag(["a Bo"])

    for entry.value in ('["O", "B-', "{}", "[1, 2, 3]"):
        with pytest.raises(ValueError, match=r"ortops\.labels metadata is damaged"):
            ortops.Tagger(model)


def test_pickling_says_what_to_do_instead():
    with pytest.raises(TypeError, match="open one in each process"):
        pickle.dumps(ortops.Tagger(capitals(), threads(1)))
