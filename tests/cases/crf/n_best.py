import numpy as np

from tests.cases.crf._shared import EMISSION, TRANSITION, bad_cases, good_cases
from tests.support import Case, f32, i64

FREE = np.zeros((4, 2), "f")

CASES = [
    Case(
        "ties go by the last step that differs",
        [np.zeros((2, 2), "f"), FREE],
        [i64([[0, 1, 0, 1, 9], [0, 0, 1, 1, 9]]), f32([[0, 0, 0, 0, -np.inf]])],
        {"n": 5, "pad_value": 9},
    ),
    Case("n of 1", [f32([[1, 2]]), FREE], [i64([[1]]), f32([[2]])], {"n": 1}),
    Case(
        "largest n",
        [f32([[1, 2]]), FREE],
        [i64([[1] + [0] * 1023]), f32([[2, 1] + [-np.inf] * 1022])],
        {"n": 1024},
    ),
    *good_cases("CrfNBest", {"n": 11, "pad_value": -1}),
    *bad_cases({"n": 2}),
    Case("no n", [EMISSION, TRANSITION], "attribute n is required"),
    *(
        Case(f"n of {n}", [EMISSION, TRANSITION], f"n is {n}, but must be 1 to 1024", {"n": n})
        for n in (0, -1, 1025)
    ),
]
