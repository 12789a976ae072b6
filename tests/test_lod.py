"""The helpers that convert between the forms of a LoD."""

import pytest

from ortops import lod
from tests.support import assert_same, i64


@pytest.mark.parametrize(
    ("offsets", "lengths"),
    [
        ([[0, 5, 9], [0, 2, 5, 9]], [[2, 1], [2, 3, 4]]),
        ([[0, 3, 3], [0, 3, 3, 3]], [[1, 2], [3, 0, 0]]),
        ([[0, 0, 4], [0, 4]], [[0, 1], [4]]),
        ([[0], [0]], [[], []]),
    ],
)
def test_lod_forms(offsets, lengths):
    assert lod.to_lengths(*lod.from_offsets(offsets)) == lengths
    assert lod.to_offsets(*lod.from_lengths(lengths)) == offsets


def test_lod_flat_form_and_errors():
    assert_same(
        lod.from_offsets([[0, 5, 9], [0, 2, 5, 9]]), [i64([0, 5, 9, 0, 2, 5, 9]), i64([0, 3, 7])]
    )
    for convert, given, message in [
        (lod.from_offsets, [], "no levels"),
        (lod.from_offsets, [0, 5], r"offsets\[0\] must be a list of integers"),
        (lod.from_offsets, [[0, 4, 9], [0, 5, 9]], "must also occur in level 1"),
        (lod.from_lengths, [[2], [1]], "adds up to 2, but the next level has 1"),
        (lod.from_lengths, [[-1]], "must not be negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            convert(given)
