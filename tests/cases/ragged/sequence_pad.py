import numpy as np

from tests.support import ANY_TYPE, Case, f32, i64, sample

VALUES, OFFSETS, LENGTHS = f32([1, 2, 3]), i64([0, 2, 2, 3]), i64([2, 0, 1])
LIMIT = "but must be -1 or 0 to 16777216"

CASES = [
    Case("longest", [VALUES, OFFSETS], [f32([[1, 2], [0, 0], [3, 0]]), LENGTHS]),
    Case(
        "padded_length",
        [VALUES, OFFSETS, f32(9)],
        [f32([[1, 2, 9], [9, 9, 9], [3, 9, 9]]), LENGTHS],
        {"padded_length": 3},
    ),
    Case(
        "negative zero",
        [VALUES[:1], i64([0, 1]), f32(-0.0)],
        [f32([[1, -0.0]]), i64([1])],
        {"padded_length": 2},
    ),
    Case("empty batch", [np.zeros((0, 2), "f"), i64([0])], [np.zeros((0, 0, 2), "f"), i64([])]),
    Case(
        "empty batch with a length",
        [VALUES[:0], i64([0])],
        [np.zeros((0, 4), "f"), i64([])],
        {"padded_length": 4},
    ),
    Case(
        "all empty",
        [np.zeros((0, 2), "f"), i64([0, 0])],
        [np.zeros((1, 0, 2), "f"), i64([0])],
        {"padded_length": 0},
    ),
    Case(
        "only padding",
        [VALUES[:0], i64([0, 0]), f32(7)],
        [f32([[7, 7]]), i64([0])],
        {"padded_length": 2},
    ),
    Case("empty rows", [np.zeros((3, 0), "f"), OFFSETS], [np.zeros((3, 2, 0), "f"), LENGTHS]),
    Case(
        "too long",
        [VALUES, OFFSETS],
        "offsets give sequence 0 a length of 2, but padded_length is 1",
        {"padded_length": 1},
        check="no sequence may be longer than padded_length",
    ),
    Case(
        "negative padded_length",
        [VALUES, OFFSETS],
        f"padded_length is -2, {LIMIT}",
        {"padded_length": -2},
    ),
    Case(
        "huge padded_length",
        [VALUES, OFFSETS],
        f"padded_length is {2**62}, {LIMIT}",
        {"padded_length": 2**62},
    ),
    Case(
        "scalar values",
        [f32(1), OFFSETS],
        "values has shape [], but must have rank 1 or more",
        check="values must have rank 1 or more",
    ),
    Case(
        "vector pad_value",
        [VALUES, OFFSETS, VALUES],
        "pad_value has shape [3], but must have rank 0",
        check="pad_value must have rank 0",
    ),
    Case(
        "late offsets",
        [VALUES, i64([1, 3])],
        "offsets[0] is 1, but must be 0",
        check="offsets must start at 0 and end at N",
    ),
    Case(
        "falling offsets",
        [VALUES, i64([0, -1, 3])],
        "offsets[1] is -1, but must not fall below 0",
        check="offsets must not fall",
    ),
    Case(
        "long offsets",
        [VALUES, i64([0, 4])],
        "offsets[1] is 4, but values has 3 rows",
        check="offsets must start at 0 and end at N",
    ),
    Case(
        "no offsets",
        [VALUES, i64([])],
        "offsets has shape [0], but must hold at least the leading 0",
        check="offsets must hold at least the leading 0",
    ),
]
for dtype in ANY_TYPE:
    x = sample(dtype, 3, 3)
    for filler in (None, np.array(x[0, 0])):
        padding = np.full(3, 0 if filler is None else filler, dtype)
        expected = [np.array([x[:2], [x[2], padding]], dtype), i64([2, 1])]
        CASES.append(
            Case(
                dtype.name + " with pad_value" * (filler is not None),
                [x, i64([0, 2, 3]), filler],
                expected,
            )
        )
