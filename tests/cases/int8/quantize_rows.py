import numpy as np

from tests.cases.int8._rows import (
    SHAPES,
    TOLERANCE,
    clear_case,
    random_pairs,
    spoilt,
    with_bad_balance,
)
from tests.support import Case, f32

PLAIN = f32([[1, 1, 1], [0, 0, 0]])


def random_case(shape):
    def draw(random):
        x = f32(random.normal(size=shape))
        return {"x": x, "balance": random_pairs(random, shape[-1])}, x

    return clear_case(f"shape {shape}", draw)


GOOD = random_case((3, 5))
CASES = [
    Case(
        "by hand",
        [f32([[-1, 50, 9.2], [7, 7, 7]]), PLAIN],
        [np.uint8([[0, 255, 51], [0, 0, 0]]), f32([[0.2, -1], [0, 7]])],
        tolerance=TOLERANCE,
    ),
    Case(
        "no number stays in its row",
        [f32([[1, np.nan, 2], [0, 255, 3], [1, np.inf, 2], [-np.inf, 1, 2]]), PLAIN],
        [None, f32([[np.nan] * 2, [1, 0], [np.nan] * 2, [np.nan] * 2])],
        tolerance=TOLERANCE,
    ),
    *map(random_case, SHAPES),
    with_bad_balance(GOOD),
    spoilt(
        GOOD,
        "scalar",
        "x has shape [], but must have at least one column",
        "x must have rank 1 or more",
        at=0,
        value=f32(1),
    ),
]
