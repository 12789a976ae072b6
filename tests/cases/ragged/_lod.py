"""The cases that the two LoD ops share."""

import numpy as np

from tests.support import i64


def flat(levels):
    return [
        i64([offset for level in levels for offset in level]),
        np.cumsum([0, *map(len, levels)], dtype=np.int64),
    ]


LOD = flat([[0, 5, 9], [0, 2, 5, 9]])

# Each with its error, and the portable check that stops it.
BAD_LODS = {
    "nested lod": (
        [LOD[0][None], LOD[1]],
        "lod has shape [1,7], but must have rank 1",
        "lod must have rank 1",
    ),
    "scalar splits": (
        [LOD[0], i64(0)],
        "splits has shape [], but must have rank 1",
        "splits must have rank 1",
    ),
    "no levels": (
        flat([]),
        "splits has shape [1], but must describe 1 to 64 levels",
        "splits must describe 1 to 64 levels",
    ),
    "too deep": (
        flat([[0]] * 65),
        "splits has shape [66], but must describe 1 to 64 levels",
        "splits must describe 1 to 64 levels",
    ),
    "late splits": (
        [LOD[0], i64([1, 3, 7])],
        "splits[0] is 1, but must be 0",
        "splits must run from 0 to the size of lod",
    ),
    "empty level": (
        [LOD[0], i64([0, 0, 7])],
        "splits[1] is 0, but must exceed 0",
        "splits must rise",
    ),
    "falling splits": (
        [LOD[0], i64([0, 99, 7])],
        "splits[2] is 7, but must exceed 99",
        "splits must rise",
    ),
    "long splits": (
        [LOD[0], i64([0, 3, 8])],
        "splits[2] is 8, but lod has 7 entries",
        "splits must run from 0 to the size of lod",
    ),
    "negative offset": (
        flat([[-1, 3]]),
        "lod[0] is -1, but must not be negative",
        "offsets in lod must not be negative or fall",
    ),
    "falling offsets": (
        flat([[0, 9], [0, 5, 2, 9]]),
        "lod[4] is 2, but must not fall below 5",
        "offsets in lod must not be negative or fall",
    ),
    "not nested": (
        flat([[0, 4, 9], [0, 2, 5, 9]]),
        "lod[1] is 4, but must also occur in level 1",
        "every offset in lod must also occur in the next level",
    ),
    "finer starts early": (
        flat([[2, 9], [0, 2, 9]]),
        "lod[2] is 0, but must be 2, where the level above starts",
        "all levels of lod must start and end at the same rows",
    ),
    "finer ends late": (
        flat([[0, 5], [0, 5, 9]]),
        "lod[4] is 9, but must be 5, where the level above ends",
        "all levels of lod must start and end at the same rows",
    ),
}
