import itertools
import math

import numpy as np

from tests.support import Case, f32, i64

TOLERANCE = 1e-5
LOWEST = np.finfo(np.float32).min
NAMES = ("query", "key", "value", "offsets", "key_bias", "bias", "positions")


def random_inputs(lengths, heads=2, key_size=3, value_size=2, seed=0):
    """The required ones, by name."""
    rng = np.random.default_rng(seed)
    sizes = {"query": key_size, "key": key_size, "value": value_size}
    matrices = {
        name: rng.standard_normal((sum(lengths), heads * size), np.float32)
        for name, size in sizes.items()
    }
    return matrices | {"offsets": i64([0, *itertools.accumulate(lengths)])}


def in_order(inputs):
    return [inputs.get(name) for name in NAMES]


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def textbook(inputs, num_heads, scale=0.0):
    """One query of one head at a time, in double."""
    query, key, value, offsets, key_bias, bias, positions = in_order(inputs)
    query, key, value = (
        x.astype(float).reshape(len(x), num_heads, -1) for x in (query, key, value)
    )
    context = np.zeros(value.shape)
    for begin, end in itertools.pairwise(offsets):
        places = range(end - begin) if positions is None else positions[begin:end]
        for row, head in itertools.product(range(begin, end), range(num_heads)):
            scores = key[begin:end, head] @ query[row, head]
            scores *= scale or 1 / math.sqrt(query.shape[2])
            if bias is not None:
                scores += bias[head % len(bias), places[row - begin], places]
            if key_bias is not None:
                scores += key_bias[begin:end]
            odds = np.exp(scores)
            if odds.any():
                context[row, head] = odds @ value[begin:end, head] / odds.sum()
    return f32(context.reshape(len(value), -1))


def good(name, inputs, expected=None, **attributes):
    attributes = {"num_heads": 2} | attributes
    if expected is None:
        expected = textbook(inputs, **attributes)
    return Case(name, in_order(inputs), [f32(expected)], attributes, TOLERANCE)


def bad(name, changes, message, check=None, **attributes):
    return Case(
        name, in_order(BATCH | changes), message, {"num_heads": 2} | attributes, check=check
    )


def with_element(inputs, name, index, number):
    changed = inputs[name].copy()
    changed[index] = number
    return inputs | {name: changed}


BATCH = random_inputs([3, 0, 1, 2])
BIAS = normal(2, 4, 4)
POSITIONS = i64([3, 0, 0, 2, 1, 2])
CAUSAL = f32(np.where(np.tri(3), 0, -np.inf))[None]
# Every score is 0, so the biases alone decide.
FLAT = {
    "query": np.zeros((3, 1), "f"),
    "key": np.ones((3, 1), "f"),
    "value": f32([[1], [2], [6]]),
    "offsets": i64([0, 3]),
}
SLOPED = FLAT | {"query": f32([[1], [-2], [30]]), "key": f32([[1], [2], [3]])}
LONG = random_inputs([101, 17], key_size=5, value_size=17)
LATE_KEYS = f32(np.where(np.arange(118) < 99, -np.inf, 0))
MULTIPLE = "a positive multiple of num_heads"
BIAS_CHECK = "bias must have shape [H,P,P] or [1,P,P]"

CASES = [
    good("by hand", FLAT | {"key_bias": f32(np.log([1, 2, 1]))}, [[2.75]] * 3, num_heads=1),
    good("plain", BATCH),
    good("scale", BATCH, scale=1.5),
    good("negative scale", BATCH, scale=-0.5),
    good("key_bias", BATCH | {"key_bias": normal(6)}),
    good("bias", BATCH | {"bias": BIAS}),
    good("causal bias for all heads", BATCH | {"bias": CAUSAL}),
    good("every input", BATCH | {"key_bias": normal(6), "bias": BIAS, "positions": POSITIONS}),
    good(
        "fewer positions than rows", BATCH | {"bias": normal(2, 2, 2), "positions": POSITIONS % 2}
    ),
    good("several blocks", LONG),
    good("a block of dropped keys", LONG | {"key_bias": LATE_KEYS}),
    good("huge scores", SLOPED, [[6], [1], [6]], num_heads=1, scale=1e20),
    good(
        "the lowest float masks",
        FLAT | {"key_bias": f32([0, 0, LOWEST])},
        [[1.5]] * 3,
        num_heads=1,
    ),
    good(
        "the lowest float absorbs scores and bias",
        SLOPED | {"key_bias": f32([LOWEST] * 3), "bias": normal(1, 3, 3)},
        [[3]] * 3,
        num_heads=1,
    ),
    good(
        "the lowest float beats -inf",
        SLOPED | {"key_bias": f32([LOWEST, -np.inf, LOWEST])},
        [[3.5]] * 3,
        num_heads=1,
    ),
    good(
        "key_bias is added last",
        SLOPED | {"bias": np.full((1, 3, 3), 1e30, "f"), "key_bias": f32([-1e30] * 3)},
        [[3]] * 3,
        num_heads=1,
    ),
    good(
        "a dropped key weighs exactly 0",
        with_element(FLAT, "value", 2, 3e38) | {"key_bias": f32([0, 0, -np.inf])},
        [[1.5]] * 3,
        num_heads=1,
    ),
    good("every key dropped", BATCH | {"key_bias": f32([-np.inf] * 4 + [0, 0])}),
    good("a query with no keys", with_element(BATCH | {"bias": BIAS}, "bias", (0, 1), -np.inf)),
    *(
        good(f"NaN in {name}", with_element(BATCH | {"key_bias": normal(6)}, name, index, np.nan))
        for name, index in {"query": (1, 0), "key": (1, 0), "value": (4, 3), "key_bias": 0}.items()
    ),
    good("NaN in an early block", with_element(LONG, "key", (2, 0), np.nan)),
    good("a score of +inf", FLAT | {"key_bias": f32([0, np.inf, 0])}, [[np.nan]] * 3, num_heads=1),
    good("empty batch", random_inputs([]), np.zeros((0, 4))),
    good("all empty", random_inputs([0, 0]), np.zeros((0, 4))),
    good(
        "empty with every input",
        random_inputs([0]) | {"key_bias": f32([]), "bias": normal(2, 0, 0), "positions": i64([])},
        np.zeros((0, 4)),
    ),
    bad("no heads", {}, "num_heads is 0, but must be 1 or more", num_heads=0),
    bad("infinite scale", {}, "scale must be finite", scale=math.inf),
    bad(
        "padded query",
        {"query": normal(1, 6, 6)},
        "query has shape [1,6,6], but must have rank 2",
        "query must have rank 2",
    ),
    bad(
        "uneven query",
        {},
        f"query has shape [6,6], but must have {MULTIPLE} (4) columns",
        f"query must have {MULTIPLE} columns",
        num_heads=4,
    ),
    bad(
        "uneven value",
        {},
        f"value has shape [6,4], but must have {MULTIPLE} (3) columns",
        f"value must have {MULTIPLE} columns",
        num_heads=3,
    ),
    bad(
        "heads of no size",
        {"query": normal(6, 0), "key": normal(6, 0)},
        f"query has shape [6,0], but must have {MULTIPLE} (2) columns",
        f"query must have {MULTIPLE} columns",
    ),
    bad(
        "narrow key",
        {"key": normal(6, 4)},
        "key has shape [6,4], but must be [6,6]",
        "key must have shape [N,H*d]",
    ),
    bad(
        "short value",
        {"value": normal(5, 4)},
        "value has shape [5,4], but must be [6,4]",
        "value must have shape [N,H*dv]",
    ),
    bad(
        "falling offsets",
        {"offsets": i64([0, 4, 3, 6])},
        "offsets[2] is 3, but must not fall below 4",
        "offsets must not fall",
    ),
    bad(
        "long offsets",
        {"offsets": i64([0, 7])},
        "offsets[1] is 7, but query has 6 rows",
        "offsets must start at 0 and end at N",
    ),
    bad(
        "one key_bias",
        {"key_bias": normal(1)},
        "key_bias has shape [1], but must be [6]",
        "key_bias must have shape [N]",
    ),
    bad(
        "bias without heads",
        {"bias": BIAS[0]},
        "bias has shape [4,4], but must have rank 3",
        "bias must have rank 3",
    ),
    bad(
        "bias for other heads",
        {"bias": normal(3, 4, 4)},
        "bias has shape [3,4,4], but must be [2,P,P] or [1,P,P]",
        BIAS_CHECK,
    ),
    bad(
        "oblong bias",
        {"bias": normal(2, 4, 3)},
        "bias has shape [2,4,3], but must be [2,P,P] or [1,P,P]",
        BIAS_CHECK,
    ),
    bad(
        "small bias",
        {"bias": normal(2, 2, 2)},
        "offsets give sequence 0 a length of 3, but bias has 2 positions",
        "no sequence may be longer than P",
    ),
    bad("positions alone", {"positions": POSITIONS}, "positions is given, but bias is not"),
    bad(
        "few positions",
        {"bias": BIAS, "positions": POSITIONS[:5]},
        "positions has shape [5], but must be [6]",
        "positions must have shape [N]",
    ),
    *(
        bad(
            f"position {position}",
            {"bias": BIAS, "positions": i64([0, 1, position, 0, 0, 1])},
            f"positions[2] is {position}, but bias has 4 positions",
            "positions must be from 0 to P-1",
        )
        for position in (-1, 4)
    ),
]
