import numpy as np

from tests.cases.int8._rows import SHAPES, TOLERANCE, as_floats, random_sums, spoilt, with_bad_sums
from tests.support import Case, f32, i64


def random_case(shape, begin, end):
    inputs = random_sums(np.random.default_rng(0), *shape)
    expected = f32(as_floats(**inputs)[..., begin:end])
    name = f"columns {begin} to {end} of {shape}"
    return Case(name, [*inputs.values(), i64([begin, end])], [expected], tolerance=TOLERANCE)


GOOD = random_case((3, 6), 1, 4)
CASES = [
    Case(
        "by hand",
        [np.int32([[10, 20]]), f32([[0.5, -1]]), f32([[2, 3], [4, 5], [6, 7]]), i64([0, 2])],
        [f32([[12, 32]])],
        tolerance=TOLERANCE,
    ),
    GOOD,
    random_case((5, 99), 33, 66),
    *(random_case(shape, 0, shape[-1]) for shape in SHAPES),
    *with_bad_sums(GOOD),
    *(
        spoilt(
            GOOD,
            f"span {begin} to {end}",
            f"span is [{begin},{end}], but must rise within 0 to 6",
            "span must rise within 0 to C",
            at=3,
            value=i64([begin, end]),
        )
        for begin, end in [(-1, 2), (2, 2), (0, 7)]
    ),
    spoilt(
        GOOD,
        "no end",
        "span has shape [1], but must be [2]",
        "span must have shape [2]",
        at=3,
        value=i64([1]),
    ),
]
