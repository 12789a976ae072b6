"""The constraints that each tagging scheme puts on a transition."""

import itertools
import re

import numpy as np
import pytest

from ortops import transitions
from ortops._labels.constraints import impossible_lengths
from ortops._labels.schemes import parse_labels
from tests.support import assert_same

# Each scheme as a regular expression over "letter type " words.
GRAMMARS = {
    "BIO": ("BI", r"(O |B(.) (I\2 )*)*"),
    "IOB1": ("BI", r"(O |I(.) ([IB]\2 )*)*"),
    "BIOES": ("BIES", r"(O |S. |B(.) (I\2 )*E\2 )*"),
    "BILOU": ("BILU", r"(O |U. |B(.) (I\2 )*L\2 )*"),
    "BMES": ("BMES", r"(O |S. |B(.) (M\2 )*E\2 )*"),
}
TYPES = {"x": "WORK-OF-ART", "y": "B"}


@pytest.mark.parametrize("scheme", GRAMMARS)
@pytest.mark.parametrize("spelling", ["{letter}-{type}", "{type}-{letter}", "{letter}_{type}"])
def test_constraints_allow_exactly_the_valid_sequences(scheme, spelling):
    letters, grammar = GRAMMARS[scheme]
    words = ["O", *(letter + kind for kind in TYPES for letter in letters)]
    labels = ["O", *(spelling.format(letter=word[0], type=TYPES[word[1]]) for word in words[1:])]
    transition = transitions.constrain(
        None, labels, scheme=scheme.lower() if scheme == "IOB1" else None
    )
    assert transitions.entity_types(labels) == list(TYPES.values())
    for length in (1, 2, 3):
        for path in itertools.product(range(len(words)), repeat=length):
            total = (
                transition[0, path[0]]
                + transition[1, path[-1]]
                + transition[2:][path[:-1], path[1:]].sum()
            )
            assert (total == 0) == bool(
                re.fullmatch(grammar, "".join(words[tag] + " " for tag in path))
            ), path


def test_constrain_keeps_the_allowed_weights_and_its_argument():
    given = np.arange(15.0).reshape(5, 3)
    expected = given.copy()
    expected[[0, 2], 2] = -np.inf
    assert_same([transitions.constrain(given, ["O", "B", "I"])], [expected])
    assert np.isfinite(given).all()


def allowed(labels, length, **options):
    """The sentences of that length that the constraints leave."""
    transition = transitions.constrain(None, labels, **options)
    for path in itertools.product(range(len(labels)), repeat=length):
        moves = transition[2:][path[:-1], path[1:]].sum()
        if transition[0, path[0]] + transition[1, path[-1]] + moves == 0:
            yield [labels[tag] for tag in path]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("letters", "entity"),
    [
        ("BIS", "S|BI*"),
        ("BIE", "B|BI*E"),
        ("IE", "I*E"),
        ("I", "I"),
        ("B", "B"),
        ("bmes", "s|bm*e"),
    ],
)
def test_scheme_follows_the_letters_that_are_there(letters, entity):
    for length in (1, 2, 3, 4):
        sentences = map("".join, itertools.product(f"O{letters}", repeat=length))
        expected = [words for words in sentences if re.fullmatch(f"(O|{entity})*", words)]
        assert list(map("".join, allowed(["O", *letters], length))) == expected


def test_each_type_has_its_own_scheme():
    pairs = list(allowed(["O", "B-a", "I-a", "B-b", "I-b", "E-b", "S-b"], 2))
    assert ["B-a", "O"] in pairs
    assert ["B-b", "O"] not in pairs


@pytest.mark.parametrize(
    ("labels", "scheme", "message"),
    [
        ("O I-PER B-LOC I-LOC", None, "'PER' start with I.*'LOC' do too, pass scheme='IOB1'"),
        ("O B-a I-a S-a", "BIOES", "no path can reach B-a, I-a"),
    ],
)
def test_no_label_is_made_impossible(labels, scheme, message):
    with pytest.raises(ValueError, match=message):
        transitions.constrain(None, labels.split(), scheme=scheme)


def test_type_with_no_b_starts_with_i_in_bio_too():
    starts = [label for (label,) in allowed("O I-PER B-LOC I-LOC".split(), 1, scheme="BIO")]
    assert starts == ["O", "I-PER", "B-LOC"]


@pytest.mark.parametrize(
    ("labels", "scheme", "length"),
    [("O B-a E-a S-a", None, "three tokens or more"), ("O B-a I-a E-a", "BIOES", "one token")],
)
def test_lengths_that_the_letters_cannot_spell(labels, scheme, length):
    found = impossible_lengths(parse_labels(labels.split(), scheme))
    assert list(found) == [f"no entity of type 'a' can have {length}"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "types"),
    [
        (["[PAD]", "O", "B-PER", "I-PER", "X", "[CLS]", "[SEP]"], ["PER"]),
        (["<unk>", "O", "S-LOC", "B-LOC", "E-LOC", "I-LOC", "<START>", "<STOP>"], ["LOC"]),
        (["-B", "-I", "-E", "-S"], [""]),
        (["s-B", "s-I", "m-B", "m-I", "b-B", "b-I", "O"], ["s", "m", "b"]),
        (["o", "b-per", "i-per", "o"], ["per"]),
        (["O", "B-Type 1", "I-Type 1", "B-a-2", "I-a-2"], ["Type 1", "a-2"]),
    ],
)
def test_real_label_sets(labels, types):
    assert transitions.entity_types(labels) == types
    assert {label for sentence in allowed(labels, 3) for label in sentence} == set(labels)


def test_user_says_what_is_outside():
    labels = ["PAD", "NONE", "B-x", "I-x", "S", "X"]
    with pytest.raises(ValueError, match=r"'PAD', 'NONE'\. .* outside="):
        transitions.entity_types(labels)
    assert transitions.entity_types(labels, outside=["PAD", "NONE", "S"]) == ["x"]
    assert ["X", "I-x"] not in list(allowed(labels, 2, outside=["PAD", "NONE", "X"]))
    with pytest.raises(ValueError, match="outside names 'pad', which is not one of the labels"):
        transitions.entity_types(labels, outside="pad")


@pytest.mark.parametrize(
    ("labels", "scheme", "remedy"),
    [
        ("LABEL_0 LABEL_1", None, "without real labels"),
        ("O PER LOC", None, "No label has a scheme's letter"),
        ("O B.PER I.PER", None, "with a hyphen"),
        ("O B-P M-P E-P W-P", None, "Rename them"),
        ("O B-P I-P E-P", "BIO", "leave it out"),
    ],
)
def test_outside_is_not_the_remedy_for_everything(labels, scheme, remedy):
    with pytest.raises(ValueError, match=remedy) as caught:
        transitions.constrain(None, labels.split(), scheme=scheme)
    assert "--outside" not in str(caught.value)
