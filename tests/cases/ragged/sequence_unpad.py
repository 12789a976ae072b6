import numpy as np

from tests.support import ANY_TYPE, Case, f32, i64, recorded, sample

X = np.arange(20, dtype=np.float32).reshape(4, 5)

CASES = [
    Case(
        "rank 2 gains an axis",
        [X, i64([2, 0, 5, 1])],
        [f32([0, 1, 10, 11, 12, 13, 14, 15])[:, None], i64([0, 2, 2, 7, 8])],
    ),
    Case("all lengths 0", [X, i64([0] * 4)], [np.zeros((0, 1), "f"), i64([0] * 5)]),
    Case("empty batch", [np.zeros((0, 5, 3), "f"), i64([])], [np.zeros((0, 3), "f"), i64([0])]),
    Case(
        "no steps", [np.zeros((2, 0, 3), "f"), i64([0, 0])], [np.zeros((0, 3), "f"), i64([0, 0, 0])]
    ),
    Case(
        "empty rows",
        [np.zeros((2, 3, 2, 0), "f"), i64([3, 1])],
        [np.zeros((4, 2, 0), "f"), i64([0, 3, 4])],
    ),
    Case(
        "long length",
        [X, i64([1, 1, 1, 9])],
        "lengths[3] is 9, but x has 5 steps",
        check="lengths must be from 0 to T",
    ),
    Case(
        "one too long",
        [X, i64([6, 1, 1, 1])],
        "lengths[0] is 6, but x has 5 steps",
        check="lengths must be from 0 to T",
    ),
    Case(
        "negative length",
        [X, i64([1, -(2**63), 1, 1])],
        f"lengths[1] is {-(2**63)}, but must not be negative",
        check="lengths must be from 0 to T",
    ),
    Case(
        "too few lengths",
        [X, i64([1])],
        "lengths has shape [1], but must be [4]",
        check="lengths must have shape [B]",
    ),
    Case(
        "scalar lengths",
        [X[:1], i64(1)],
        "lengths has shape [], but must be [1]",
        check="lengths must have rank 1",
    ),
    Case(
        "rank 1",
        [X[0], i64([1] * 5)],
        "x has shape [5], but must have rank 2 or more",
        check="x must have rank 2 or more",
    ),
]
for dtype in ANY_TYPE:
    x = sample(dtype, 3, 2, 2, 3)
    CASES.append(
        Case(
            dtype.name,
            [x, i64([2, 1, 2])],
            [np.concatenate([x[0], x[1, :1], x[2]]), i64([0, 2, 3, 5])],
        )
    )
for name, c in recorded("sequence_unpad.npz").items():
    CASES.append(
        Case(f"paddle {name}", [c["x"], c["length"]], [c["out"], c["offsets"]], is_bulk=True)
    )
