import numpy as np

from tests.support import ANY_TYPE, DATA, Case, json_lines, sample

X = sample(np.dtype("f"), 1, 2, 1)
OUT_OF_RANGE = "axis must be from -rank to rank-1"

CASES = [
    Case("no attribute", [X], [X.ravel()]),
    Case("one axis by two names", [X], [X[..., 0]], {"axis": [2, -1]}),
    Case(
        "axis of a scalar",
        [np.array(X[0, 0, 0])],
        "axis[0] is 0, but x has rank 0",
        {"axis": [0]},
        check=OUT_OF_RANGE,
    ),
    Case(
        "lowest axis",
        [X],
        f"axis[1] is {-(2**63)}, but x has rank 3",
        {"axis": [0, -(2**63)]},
        check=OUT_OF_RANGE,
    ),
    Case("axis that is no list", [X], "attribute axis must be a list of integers", {"axis": 0}),
    *(
        Case(dtype.name, [sample(dtype, 1, 3, 1)], [sample(dtype, 3, 1)], {"axis": [0]})
        for dtype in ANY_TYPE
    ),
]
for line, c in enumerate(json_lines(DATA / "squeeze.jsonl")):
    x = sample(np.dtype("f"), *c["shape"])
    if c["result"] is None:
        index, axis = next(
            (i, a) for i, a in enumerate(c["axis"]) if not -x.ndim <= a < x.ndim or x.shape[a] != 1
        )
        in_range = -x.ndim <= axis < x.ndim
        reason = (
            f"that dimension of x has size {x.shape[axis]}, not 1"
            if in_range
            else f"x has rank {x.ndim}"
        )
        expected = f"axis[{index}] is {axis}, but {reason}"
        all_in_range = all(-x.ndim <= a < x.ndim for a in c["axis"])
        check = "each axis must have size 1" if all_in_range else OUT_OF_RANGE
    else:
        expected = [x.reshape(c["result"])]
        check = None
    CASES.append(Case(f"mindspore {line}", [x], expected, {"axis": c["axis"]}, check=check))
