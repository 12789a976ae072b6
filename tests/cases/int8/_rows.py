"""Inputs for the family, and the textbook's way through one row at a time."""

import math

import numpy as np

from tests.support import Case, f32

TOLERANCE = 1e-4
# Rows that fill no vector, whole ones and partial ones, alone and in groups, in several ranks.
SHAPES = [(1, 1), (3, 5), (7, 16), (5, 70), (2, 3, 64), (9,), (0, 4), (2, 0, 4)]
_CLEARANCE = 0.002  # Of a step, from a tie. No back end's rounding then picks another byte.


def random_sums(random, *shape):
    return {
        "sums": random.integers(-999, 1000, shape, np.int32),
        "ranges": f32(random.uniform([0.01, -1], [0.03, 0], (*shape[:-1], 2))),
        "columns": f32(random.uniform(-0.3, 0.3, (3, shape[-1]))),
    }


def random_pairs(random, width):
    """Factors and shifts."""
    return f32([random.uniform(0.5, 2, width), random.normal(size=width)])


def as_floats(sums, ranges, columns, **_):
    result = np.zeros(sums.shape)
    for *row, column in np.ndindex(sums.shape):
        step, lowest = ranges[tuple(row)].tolist()
        scale, total, bias = columns[:, column].tolist()
        result[(*row, column)] = int(sums[(*row, column)]) * step * scale + lowest * total + bias
    return result


def as_bytes(x, balance):
    """None if some element lies close to a tie."""
    levels = np.zeros(x.shape, np.uint8)
    ranges = np.zeros((*x.shape[:-1], 2), np.float32)
    for row in np.ndindex(x.shape[:-1]):
        values = (x[row] * balance[0].astype(float) + balance[1]).tolist()
        step = (max(values) - min(values)) / 255
        exact = [(value - min(values)) / (step or math.inf) for value in values]
        if any(abs(level % 1 - 0.5) < _CLEARANCE for level in exact):
            return None
        levels[row] = [round(level) for level in exact]
        ranges[row] = step, min(values)
    return [levels, ranges]


def clear_case(name, draw, **attributes):
    """draw(random) gives inputs by name, the rows to quantise, and any further outputs."""
    for seed in range(1000):
        inputs, x, *others = draw(np.random.default_rng(seed))
        if expected := as_bytes(x, inputs["balance"]):
            outputs = [*expected, *map(f32, others)]
            return Case(name, list(inputs.values()), outputs, attributes, TOLERANCE)
    raise AssertionError(f"no seed gives a case without a tie: {name}")


def spoilt(case, name, message, check=None, *, at=None, value=None, **attributes):
    inputs = [value if index == at else each for index, each in enumerate(case.inputs)]
    return Case(name, inputs, message, case.attributes | attributes, check=check)


def with_bad_sums(case):
    """Its sums are [3,C]."""
    sums, ranges, columns = case.inputs[:3]
    width = sums.shape[1]
    return [
        spoilt(
            case,
            "no columns",
            "sums has shape [3,0], but must have at least one column",
            "sums must have at least one column",
            at=0,
            value=sums[:, :0],
        ),
        spoilt(
            case,
            "one range for all rows",
            "ranges has shape [1,2], but must be [3,2]",
            "ranges must have shape [...,2]",
            at=1,
            value=ranges[:1],
        ),
        spoilt(
            case,
            "ranges of another rank",
            "ranges has shape [2], but must be [3,2]",
            "ranges must have shape [...,2]",
            at=1,
            value=ranges[0],
        ),
        spoilt(
            case,
            "no bias",
            f"columns has shape [2,{width}], but must be [3,{width}]",
            "columns must have shape [3,C]",
            at=2,
            value=columns[:2],
        ),
    ]


def with_bad_balance(case):
    balance = case.inputs[-1]
    return spoilt(
        case,
        "one balance for all channels",
        f"balance has shape [2,1], but must be [2,{balance.shape[1]}]",
        "balance must have shape [2,K]",
        at=len(case.inputs) - 1,
        value=balance[:, :1],
    )
