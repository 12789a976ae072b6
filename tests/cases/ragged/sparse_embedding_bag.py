import numpy as np

from tests.support import Case, f32, i64

# The rows [1,0,2], [0,0,0] and [0,4,0].
TABLE = {
    "starts": i64([0, 2, 2]),
    "counts": i64([2, 0, 1]),
    "columns": i64([0, 2, 1]),
    "weights": f32([1, 2, 4]),
}
BAGS = {"ids": i64([0, 2, -1, 1, 0]), "scales": f32([1, 2, 9, 9, -3]), "offsets": i64([0, 3, 3, 5])}


def case(name, expected, check=None, width=3, **changes):
    inputs = list((BAGS | TABLE | changes).values())
    expected = expected if isinstance(expected, str) else [expected]
    return Case(name, inputs, expected, {"width": width}, check=check)


def against_a_dense_table(dtype):
    """In small whole numbers, so that the order of the sums does not show."""
    random = np.random.default_rng(0)
    dense = (random.integers(-9, 9, (30, 11)) * (random.random((30, 11)) < 0.3)).astype(dtype)
    rows, columns = np.nonzero(dense)
    counts = np.bincount(rows, minlength=len(dense)).astype(np.int64)
    ids = random.integers(-1, len(dense), 60)
    scales = random.integers(-3, 4, 60).astype(dtype)
    offsets = i64([0, 0, 1, 25, 25, 26, 60, 60])
    terms = np.vstack([dense, np.zeros_like(dense[0])])[ids] * scales[:, None]
    sums = np.array([0 + bag.sum(0) for bag in np.split(terms, offsets[1:-1])])
    inputs = [ids, scales, offsets, counts.cumsum() - counts, counts, i64(columns)]
    return Case(f"dense {dtype}", [*inputs, dense[rows, columns]], [sums], {"width": 11})


NO_IDS = {"ids": i64([]), "scales": f32([])}
NO_TABLE = {"starts": i64([]), "counts": i64([]), "columns": i64([]), "weights": f32([])}

CASES = [
    case("three bags", f32([[1, 8, 2], [0, 0, 0], [-3, 0, -6]])),
    against_a_dense_table("float32"),
    against_a_dense_table("float64"),
    case(
        "a column twice in a row", f32([[3, 8, 0], [0, 0, 0], [-9, 0, 0]]), columns=i64([0, 0, 1])
    ),
    case(
        "in order",
        f32([[0, 0, 0], [1, 0, 2]]),
        ids=i64([0] * 6),
        scales=f32([1e9, 1, -1e9, 1e9, -1e9, 1]),
        offsets=i64([0, 3, 6]),
    ),
    case(
        "infinity stays in its bag",
        f32([[1, np.inf, 2], [0, 0, 0], [-3, 0, -6]]),
        scales=f32([1, np.inf, np.nan, np.nan, -3]),
    ),
    case("no bags", np.zeros((0, 3), "f"), offsets=i64([0]), **NO_IDS),
    case("empty bags", np.zeros((2, 3), "f"), offsets=i64([0, 0, 0]), **NO_IDS),
    case("no table", np.zeros((3, 3), "f"), ids=i64([-1] * 5), **NO_TABLE),
    case(
        "a bad row that is not used",
        f32([[0, 4, 0]]),
        ids=i64([2]),
        scales=f32([1]),
        offsets=i64([0, 1]),
        starts=i64([-5, 9, 2]),
    ),
    *(
        case(
            f"id {bad}",
            f"ids[1] is {bad}, but the table has 3 rows",
            "ids must be from -1 to V-1",
            ids=i64([0, bad, 0, 0, 0]),
        )
        for bad in (3, -2)
    ),
    *(
        case(
            f"row from {start} with {count}",
            f"starts[2] is {start} and counts[2] is {count}, but columns has 3 entries",
            "starts and counts must lie within columns",
            starts=i64([0, 2, start]),
            counts=i64([2, 0, count]),
        )
        for start, count in ((2, 2), (-1, 1), (2, -1), (2**62, 2**62))
    ),
    *(
        case(
            f"column {bad}",
            f"columns[2] is {bad}, but width is 3",
            "columns must be from 0 to width-1",
            columns=i64([0, 2, bad]),
        )
        for bad in (3, -1)
    ),
    case(
        "offsets end early",
        "offsets[1] is 4, but ids has 5 rows",
        "offsets must start at 0 and end at N",
        offsets=i64([0, 4]),
    ),
    case(
        "too few scales",
        "scales has shape [1], but must be [5]",
        "scales must have shape [N]",
        scales=f32([1]),
    ),
    case(
        "too few counts",
        "counts has shape [1], but must be [3]",
        "counts must have shape [V]",
        counts=i64([1]),
    ),
    case(
        "too few weights",
        "weights has shape [1], but must be [3]",
        "weights must have shape [E]",
        weights=f32([1]),
    ),
    case(
        "a matrix of ids",
        "ids has shape [5,1], but must have rank 1",
        "ids must have rank 1",
        ids=BAGS["ids"][:, None],
    ),
    case("no width", "width is 0, but must be from 1 to 16384", width=0),
]
