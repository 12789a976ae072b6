import numpy as np

from tests.cases.int8._rows import (
    SHAPES,
    as_floats,
    clear_case,
    random_pairs,
    random_sums,
    spoilt,
    with_bad_balance,
    with_bad_sums,
)
from tests.support import f32


def random_case(shape, rms=0, keep_sum=0, epsilon=0.25, mean=0):
    def draw(random):
        inputs = random_sums(random, *shape)
        inputs["residual"] = f32(random.normal(mean, size=shape))
        inputs["affine"] = gain, shift = random_pairs(random, shape[-1])
        inputs["balance"] = random_pairs(random, shape[-1])
        total = as_floats(**inputs) + inputs["residual"]
        normed = np.zeros(shape)
        for row in np.ndindex(shape[:-1]):
            centre = 0 if rms else total[row].mean()
            square = np.mean((total[row] - centre) ** 2)
            normed[row] = (total[row] - centre) * (square + epsilon) ** -0.5 * gain + shift
        return inputs, normed, total if keep_sum else normed

    name = f"{shape} about {mean}{' rms' * rms}{' keeping the sum' * keep_sum}"
    return clear_case(name, draw, epsilon=epsilon, rms=rms, keep_sum=keep_sum)


GOOD = random_case((3, 5))
CASES = [
    *map(random_case, SHAPES),
    *(random_case((5, 37), rms, keep_sum) for rms in (0, 1) for keep_sum in (0, 1)),
    random_case((2, 37), mean=100),
    *with_bad_sums(GOOD),
    with_bad_balance(GOOD),
    spoilt(
        GOOD,
        "one residual for all rows",
        "residual has shape [1,5], but must be [3,5]",
        "residual must have shape [...,C]",
        at=3,
        value=GOOD.inputs[3][:1],
    ),
    spoilt(
        GOOD,
        "no shift",
        "affine has shape [1,5], but must be [2,5]",
        "affine must have shape [2,C]",
        at=4,
        value=GOOD.inputs[4][:1],
    ),
    spoilt(GOOD, "no flag", "keep_sum is -1, but must be 0 or 1", keep_sum=-1),
    spoilt(GOOD, "negative epsilon", "epsilon must be 0 or more", epsilon=-1.0),
]
