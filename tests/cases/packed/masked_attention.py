import itertools
import math

import numpy as np

from tests.cases.packed.attention import LOWEST, TOLERANCE, normal, with_element
from tests.cases.packed.attention import random_inputs as with_own_heads
from tests.support import Case, f32, i64

NAMES = (
    *("query", "key", "value", "offsets", "positions", "mask", "bias", "sink"),
    *("relative_index", "query_table", "key_table"),
)
HEADS = {"num_heads": 4, "kv_num_heads": 2}


def random_inputs(lengths, key_size=3, value_size=2):
    """Four heads in two groups."""
    query = with_own_heads(lengths, 4, key_size, seed=1)["query"]
    return with_own_heads(lengths, 2, key_size, value_size) | {"query": query}


def in_order(inputs):
    return [inputs.get(name) for name in NAMES]


def flags(*shape):
    return np.random.default_rng(3).random(shape) < 0.7


def band(steps, reach):
    return (abs(np.arange(steps) - np.arange(steps)[:, None]) <= reach)[None, None]


def relative_terms(rows, steps, columns=5):
    index = np.random.default_rng(4).integers(0, columns, (2, steps, steps))
    tables = normal(2, rows, 4, columns)
    return {"relative_index": index, "query_table": tables[0], "key_table": tables[1]}


def textbook(inputs, num_heads, kv_num_heads, scale=0.0, fill=-math.inf):
    """One query of one head at a time, in double, and with no key left out."""
    query, key, value, offsets, positions, mask, bias, sink, index, *tables = in_order(inputs)
    query = query.astype(float).reshape(len(query), num_heads, -1)
    key, value = (x.astype(float).reshape(len(x), kv_num_heads, -1) for x in (key, value))
    context = np.zeros((len(query), num_heads, value.shape[2]))
    for sequence, (begin, end) in enumerate(itertools.pairwise(offsets)):
        places = np.arange(end - begin) if positions is None else positions[begin:end]
        for row, head in itertools.product(range(begin, end), range(num_heads)):
            group = head * kv_num_heads // num_heads
            place = places[row - begin]
            scores = key[begin:end, group] @ query[row, head]
            scores *= scale or 1 / math.sqrt(query.shape[2])
            if tables[0] is not None:
                scores += tables[0][row, head, index[0, place, places]]
            if tables[1] is not None:
                scores += tables[1][range(begin, end), head, index[1, place, places]]
            at = np.array([sequence, head, place])
            if mask is not None:
                scores[~mask[tuple(at % mask.shape[:3])][places]] = fill
            if bias is not None:
                scores += bias[tuple(at % bias.shape[:3])][places]
            odds = np.exp(scores)
            if total := odds.sum() + (0 if sink is None else np.exp(sink[head])):
                context[row, head] = odds @ value[begin:end, group] / total
    return f32(context.reshape(len(query), -1))


def good(name, inputs, expected=None, **attributes):
    attributes = HEADS | attributes
    if expected is None:
        expected = textbook(inputs, **attributes)
    return Case(name, in_order(inputs), [f32(expected)], attributes, TOLERANCE)


def by_hand(name, changes, expected, **attributes):
    one_head = {"num_heads": 1, "kv_num_heads": 1}
    return good(name, SLOPED | changes, [[each] for each in expected], **one_head | attributes)


def bad(name, changes, message, check=None, **attributes):
    return Case(name, in_order(BATCH | changes), message, HEADS | attributes, check=check)


BATCH = random_inputs([3, 0, 1, 2])
POSITIONS = {"positions": i64([3, 0, 0, 2, 1, 2])}
RELATIVE = relative_terms(6, 4)
GRIDS = {"mask": flags(4, 1, 4, 4), "bias": normal(1, 4, 4, 4)}
EVERYTHING = BATCH | POSITIONS | RELATIVE | GRIDS | {"sink": normal(4)}
LONG = random_inputs([150, 17], key_size=5, value_size=17)
# The first query's products are 1, 2 and 3, the second's -2 times those, and the third's 30 times.
SLOPED = {
    "query": f32([[1], [-2], [30]]),
    "key": f32([[1], [2], [3]]),
    "value": f32([[1], [2], [6]]),
    "offsets": i64([0, 3]),
}
NO_KEY = np.zeros((1, 1, 1, 3), bool)
GRID_SHAPE = "[B,H,T,T], with 1 allowed for any but the last"

CASES = [
    good("every input", EVERYTHING, fill=-1.5),
    good("grouped heads", BATCH),
    good("grouped heads of other sizes", random_inputs([2, 5], key_size=2, value_size=3)),
    good("one group", BATCH | {"key": normal(6, 3)}, kv_num_heads=1, scale=-0.5),
    good("no groups", BATCH | {"key": normal(6, 12)}, kv_num_heads=4),
    good("mask of keys", BATCH | {"mask": flags(4, 1, 1, 3)}),
    good("mask for each head", BATCH | POSITIONS | {"mask": flags(1, 4, 4, 4)}),
    good("bias of keys", BATCH | {"bias": normal(4, 4, 1, 3), "mask": band(5, 1)}),
    good("a fill of 0", BATCH | {"mask": flags(4, 1, 3, 3)}, fill=0.0),
    good("sink", BATCH | {"sink": f32([0, -np.inf, 3, -2])}),
    good("the queries' table alone", BATCH | RELATIVE | {"key_table": None}),
    good("the keys' table alone", BATCH | RELATIVE | {"query_table": None}),
    good("a window over several blocks", LONG | {"mask": band(150, 9)}),
    good("only the far keys", LONG | {"mask": ~band(150, 100), "sink": normal(4)}),
    good(
        "padding on the left",
        BATCH | RELATIVE | GRIDS | {"positions": i64([1, 2, 3, 3, 2, 3])},
    ),
    by_hand("no key", {"mask": NO_KEY}, [0, 0, 0]),
    by_hand("no key, with a finite fill", {"mask": NO_KEY}, [3, 3, 3], fill=-1e4),
    by_hand("no key but a sink", {"mask": NO_KEY, "sink": f32([0])}, [1.5] * 3, fill=-math.log(3)),
    by_hand("the lowest float absorbs", {"bias": f32([[[[LOWEST, -np.inf, LOWEST]]]])}, [3.5] * 3),
    by_hand("1000 below is kept", {"bias": f32([[[[0, 0, -1000]]]])}, [6, 1, 6], scale=1e4),
    by_hand("further below is dropped", {"bias": f32([[[[0, 0, -1001]]]])}, [2, 1, 2], scale=1e4),
    good("NaN in a key", with_element(BATCH, "key", (1, 0), np.nan)),
    good("empty batch", random_inputs([]) | {"mask": flags(0, 1, 2, 2)}, np.zeros((0, 8))),
    good(
        "all empty",
        random_inputs([0, 0]) | relative_terms(0, 0) | {"bias": normal(2, 1, 0, 0)},
        np.zeros((0, 8)),
    ),
    bad("uneven groups", {}, "kv_num_heads is 3, but must divide num_heads (4)", kv_num_heads=3),
    bad("no groups at all", {}, "kv_num_heads is 0, but must divide num_heads (4)", kv_num_heads=0),
    bad("infinite fill", {}, "fill must be finite or -inf", fill=math.inf),
    bad(
        "a key for each head",
        {"key": normal(6, 12)},
        "key has shape [6,12], but must be [6,6]",
        "key must have shape [N,G*d]",
    ),
    bad(
        "uneven value",
        {"value": normal(6, 3)},
        "value has shape [6,3], but must have a positive multiple of kv_num_heads (2) columns",
        "value must have a positive multiple of kv_num_heads columns",
    ),
    bad(
        "flat mask",
        {"mask": flags(4, 3)},
        "mask has shape [4,3], but must have rank 4",
        "mask must have rank 4",
    ),
    *(
        bad(
            f"bias of shape {shape}",
            {"bias": normal(*map(int, shape.split(",")))},
            f"bias has shape [{shape}], but must be {GRID_SHAPE}",
            f"bias must have shape {GRID_SHAPE}",
        )
        for shape in ("2,1,3,3", "4,2,3,3", "4,4,3,4")
    ),
    bad(
        "small mask",
        {"mask": flags(1, 1, 2, 2)},
        "offsets give sequence 0 a length of 3, but mask has 2 positions",
        "no sequence may be longer than T",
    ),
    bad(
        "position beyond the index",
        POSITIONS | relative_terms(6, 3),
        "positions[0] is 3, but relative_index has 3 positions",
        "positions must be from 0 to T-1",
    ),
    bad(
        "one sink",
        {"sink": normal(1)},
        "sink has shape [1], but must be [4]",
        "sink must have shape [H]",
    ),
    bad(
        "one plane",
        {"relative_index": RELATIVE["relative_index"][:1]},
        "relative_index has shape [1,4,4], but must be [2,T,T]",
        "relative_index must have shape [2,T,T]",
    ),
    bad(
        "table alone",
        {"key_table": RELATIVE["key_table"]},
        "key_table is given, but relative_index is not",
    ),
    bad(
        "table for each group",
        RELATIVE | {"query_table": normal(6, 2, 5)},
        "query_table has shape [6,2,5], but must be [6,4,5]",
        "query_table must have shape [N,H,R]",
    ),
    *(
        bad(
            f"index {column}",
            with_element(RELATIVE, "relative_index", (1, 2, 0), column),
            f"relative_index[1,2,0] is {column}, but key_table has 5 columns",
            "relative_index must be from 0 to R-1",
        )
        for column in (-1, 5)
    ),
]
