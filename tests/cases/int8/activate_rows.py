import math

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

FUNCTIONS = {
    "gelu": lambda x, slope: x * math.erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x, slope: x / (1 + math.exp(-1.5957691216 * (x + 0.044715 * x**3))),
    "relu": lambda x, slope: max(x, 0.0),
    "silu": lambda x, slope: x / (1 + math.exp(-slope * x)),
}


def random_case(shape, activation, gated, **settings):
    *rows, width = shape
    function = np.vectorize(FUNCTIONS[activation], [float])
    slope = settings.get("slope", 1)
    limit = settings.get("limit", math.inf)

    def draw(random):
        inputs = random_sums(random, *rows, width * (1 + gated))
        x = as_floats(**inputs)
        y = function(np.minimum(x[..., :width], limit), slope)
        if gated:
            y *= x[..., width:].clip(-limit, limit) + settings.get("offset", 0)
        return inputs | {"balance": random_pairs(random, width)}, y

    name = f"{activation} {shape}{' gated' * gated} {settings or ''}"
    return clear_case(name, draw, activation=activation, gated=gated, **settings)


GOOD = random_case((3, 5), "gelu", 0)
CASES = [
    *(random_case(shape, "gelu", gated) for gated in (0, 1) for shape in SHAPES),
    *(random_case((5, 37), name, gated) for name in FUNCTIONS for gated in (0, 1)),
    random_case((5, 37), "silu", 0, slope=1.702),
    random_case((5, 37), "silu", 1, slope=1.702, limit=2.0, offset=1.0),
    *with_bad_sums(GOOD),
    with_bad_balance(GOOD),
    spoilt(
        GOOD,
        "no halves",
        "sums has shape [3,5], but must have an even number of columns",
        "sums must have an even number of columns",
        gated=1,
    ),
    spoilt(
        GOOD,
        "another function",
        "activation is 'mish', but must be gelu, gelu_tanh, relu or silu",
        activation="mish",
    ),
    spoilt(GOOD, "gated twice", "gated is 2, but must be 0 or 1", gated=2),
    spoilt(GOOD, "infinite slope", "slope and offset must be finite", slope=math.inf),
    spoilt(GOOD, "negative limit", "limit must be 0 or more", limit=-1.0),
]
