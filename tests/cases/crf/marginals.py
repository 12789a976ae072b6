import numpy as np

from tests.cases.crf._shared import BAD_TOTAL, bad_cases, good_cases
from tests.support import Case, f32

# Two tags that never mix. The second is hopeless at both ends, yet wins by its gains in between.
APART = f32([[0, 0], [0, 0], [0, -np.inf], [-np.inf, 0]])


def comeback(loss):
    return f32([[0, -loss], *[[0, loss / 32]] * 80, [0, -loss]])


CASES = [
    Case(
        "by hand",
        [np.log(f32([[1, 3]])), np.zeros((4, 2), "f")],
        [f32([[0.25, 0.75]]), np.log(f32([4]))],
        {},
        1e-6,
    ),
    *(
        Case(
            f"comeback from {loss}",
            [comeback(loss), APART],
            [f32([[0, 1]] * 82), f32([loss / 2])],
            {},
            1e-6,
        )
        for loss in (128, 1024)
    ),
    *good_cases("CrfMarginals", {}, tolerance=1e-5),
    # The portable body adds in double, so only the total overflows.
    *bad_cases({}, overflow_check=BAD_TOTAL),
]
