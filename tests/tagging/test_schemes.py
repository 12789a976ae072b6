"""The constraints that each tagging scheme puts on a transition."""

import itertools
import re

import numpy as np
import pytest

from ortops import transitions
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


def test_unreachable_label_is_a_warning():
    with pytest.warns(
        UserWarning, match="no path can reach I-PER; if entities start with I, pass scheme='IOB1'"
    ):
        transitions.constrain(None, ["O", "I-PER", "B-LOC", "I-LOC"])
