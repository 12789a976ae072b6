import numpy as np

from tests.support import Case, i64

LABELS = ["O", "B-a", "I-a", "E-a", "S-a", "B-b", "I-b"]
TAGS = {"roles": [0, 1, 2, 3, 4, 1, 2], "types": [-1, 0, 0, 0, 0, 1, 1]}
NONE = [np.zeros((0, 4), np.int64)]


def tags(*sentences):
    return i64([[LABELS.index(label) for label in sentence.split()] for sentence in sentences])


def one(name, sentence, *spans):
    return Case(name, [tags(sentence)], [i64([[0, *span] for span in spans])], TAGS)


TWO = tags("O B-a I-a", "I-a I-a B-b")
CASES = [
    one("well formed", "B-a I-a E-a O S-a B-b I-b", (0, 3, 0), (4, 5, 0), (5, 7, 1)),
    one("begin after begin", "B-a B-a", (0, 1, 0), (1, 2, 0)),
    one("inside with no begin", "O I-a I-a", (1, 3, 0)),
    one("type changes", "B-a I-b", (0, 1, 0), (1, 2, 1)),
    one(
        "nothing extends an end", "B-a E-a I-a S-a E-a", (0, 2, 0), (2, 3, 0), (3, 4, 0), (4, 5, 0)
    ),
    Case(
        "no span crosses sequences", [TWO], [i64([[0, 1, 3, 0], [1, 0, 2, 0], [1, 2, 3, 1]])], TAGS
    ),
    Case("lengths", [TWO, i64([2, 0])], [i64([[0, 1, 2, 0]])], TAGS),
    Case(
        "offsets",
        [TWO.reshape(6, 1), None, i64([0, 2, 2, 6])],
        [i64([[0, 1, 2, 0], [2, 0, 3, 0], [2, 3, 4, 1]])],
        TAGS,
    ),
    Case("flat", [TWO.ravel()], [i64([[0, 1, 5, 0], [0, 5, 6, 1]])], TAGS),
    Case("one step each", [tags("B-a", "I-a")], [i64([[0, 0, 1, 0], [1, 0, 1, 0]])], TAGS),
    Case(
        "holes",
        [i64([[-5, 1, 99, 2, 0]]), None, None, np.array([[0, 1, 0, 1, 0]], bool)],
        [i64([[0, 1, 4, 0]])],
        TAGS,
    ),
    Case("no entities", [0 * TWO], NONE, TAGS),
    Case("empty batch", [TWO[:0]], NONE, TAGS),
    Case("no steps", [TWO[:, :0], i64([0, 0])], NONE, TAGS),
    Case("no rows", [np.zeros((0, 1), np.int64), None, i64([0])], NONE, TAGS),
    Case(
        "unknown tag",
        [i64([[0, 0], [0, 7]])],
        "path[1,1] is 7, but there are 7 tags",
        TAGS,
        check="path must hold tags from 0 to K-1",
    ),
    Case(
        "negative tag",
        [i64([0, -1]), None, i64([0, 1, 2])],
        "path[1] is -1, but there are 7 tags",
        TAGS,
        check="path must hold tags from 0 to K-1",
    ),
    Case(
        "rank 3",
        [TWO[None]],
        "path has shape [1,2,3], but must be [B,T], [N,1] or [N]",
        TAGS,
        check="path must have rank 1 or 2",
    ),
    Case(
        "padded offsets",
        [TWO, None, i64([0, 2])],
        "path has shape [2,3], but must be packed to go with offsets",
        TAGS,
        check="path must be packed to go with offsets",
    ),
    Case(
        "flat lengths",
        [TWO[0], i64([3])],
        "path has shape [3], but must be padded to go with lengths",
        TAGS,
        check="path must have rank 2",
    ),
    Case(
        "long length",
        [TWO, i64([3, 4])],
        "lengths[1] is 4, but path has 3 steps",
        TAGS,
        check="lengths must be from 0 to T",
    ),
    Case(
        "unknown role",
        [TWO],
        "roles[1] is 5, but must be 0 to 4",
        {"roles": [0, 5], "types": [0, 0]},
    ),
    Case(
        "too few types",
        [TWO],
        "types has 1 entries, but roles has 2",
        {"roles": [0, 1], "types": [0]},
    ),
]
for case in CASES:
    case.unknown_sizes = ((0, 0),)  # The number of spans.
