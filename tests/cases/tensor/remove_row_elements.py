import numpy as np

from tests.support import ANY_TYPE, Case, f32, i64, sample

MATRIX = f32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])

CASES = [
    Case(
        "first, last and middle",
        [MATRIX, i64([0, 2, 1])],
        [f32([[2, 3], [4, 5], [7, 9]]), f32([1, 6, 8])],
    ),
    Case("one column", [f32([[1], [2]]), i64([0, 0])], [np.zeros((2, 0), "f"), f32([1, 2])]),
    Case("no rows", [MATRIX[:0], i64([])], [np.zeros((0, 2), "f"), f32([])]),
    Case(
        "past the end",
        [MATRIX, i64([0, 3, 0])],
        "index[1] is 3, but input_mat has 3 columns",
        check="index must be from 0 to C-1",
    ),
    Case(
        "negative",
        [MATRIX, np.int32([0, 0, -1])],
        "index[2] is -1, but input_mat has 3 columns",
        check="index must be from 0 to C-1",
    ),
    Case(
        "wraps in 32 bits",
        [MATRIX, i64([2**32, 0, 0])],
        f"index[0] is {2**32}, but input_mat has 3 columns",
        check="index must be from 0 to C-1",
    ),
    Case(
        "too few",
        [MATRIX, i64([0])],
        "index has shape [1], but must be [3]",
        check="index must have shape [R]",
    ),
    Case(
        "no columns",
        [MATRIX[:0, :0], i64([])],
        "input_mat has shape [0,0], but must have at least one column",
        check="input_mat must have at least one column",
    ),
    Case(
        "vector",
        [MATRIX[0], i64([0])],
        "input_mat has shape [3], but must have rank 2",
        check="input_mat must have rank 2",
    ),
]
for dtype in ANY_TYPE:
    x = sample(dtype, 2, 3)
    for index in (np.int32([2, 0]), i64([2, 0])):
        CASES.append(
            Case(
                f"{dtype.name} {index.dtype}",
                [x, index],
                [np.stack([x[0, :2], x[1, 1:]]), x[[0, 1], index]],
            )
        )
