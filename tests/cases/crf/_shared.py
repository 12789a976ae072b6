"""The cases that the three CRF ops share."""

import numpy as np

from tests import brute_force
from tests.support import Case, f32, i64

rng = np.random.default_rng(1)
EMISSION = rng.normal(size=(3, 4, 3)).astype(np.float32)
TRANSITION = rng.normal(size=(5, 3)).astype(np.float32)
PACKED = EMISSION.reshape(12, 3)
HOLES = np.array([[0, 1, 0, 1], [0, 0, 0, 0], [0, 1, 1, 1]], bool)
BAD_EMISSION = "emission must be finite or -inf, and must not add up to +inf"
BAD_TRANSITION = "transition must be finite or -inf"
BAD_TOTAL = "scores must not add up to +inf"


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def good_cases(op, attributes, tolerance=0):
    def case(name, emission, transition, lengths=None, mask=None, packed=False, bounded=True):
        steps = emission.shape[1]
        keep = (
            mask
            if mask is not None
            else np.arange(steps) < i64(lengths or [steps] * len(emission))[:, None]
        )
        first, second = brute_force.padded(op, emission, transition, keep, **attributes)
        if not packed:
            inputs = [emission, transition, None if lengths is None else i64(lengths), None, mask]
            return Case(name, inputs, [first, second], attributes, tolerance)
        offsets = np.cumsum([0, *keep.sum(1)], dtype=np.int64) if bounded else None
        first = first[keep][:, None] if op == "CrfDecoding" else first[keep]
        return Case(
            name,
            [emission[keep], transition, None, offsets],
            [first, second],
            attributes,
            tolerance,
        )

    yield case("all steps", EMISSION, TRANSITION)
    yield case("one packed sequence", EMISSION[:1], TRANSITION, packed=True, bounded=False)
    yield case(
        "one empty packed sequence", EMISSION[:1, :0], TRANSITION, packed=True, bounded=False
    )
    for dtype in (np.float32, np.float64, np.float16):
        emission, transition = EMISSION.astype(dtype), TRANSITION.astype(dtype)
        yield case(f"lengths {dtype.__name__}", emission, transition, [4, 0, 2])
        yield case(f"offsets {dtype.__name__}", emission, transition, [0, 4, 1], packed=True)
        yield case(f"mask with holes {dtype.__name__}", emission, transition, mask=HOLES)
    yield case("NaN under the mask", changed(EMISSION, ~HOLES, np.nan), TRANSITION, mask=HOLES)
    yield case(
        "+inf in padding", changed(EMISSION, (2, slice(2, 4)), np.inf), TRANSITION, [4, 1, 2]
    )
    yield case("all ties", 0 * EMISSION, 0 * TRANSITION, [4, 3, 1])
    yield case("negative zeros", -np.zeros_like(EMISSION), -np.zeros_like(TRANSITION), [4, 3, 1])
    yield case("some ties", EMISSION.round(), TRANSITION.round())
    yield case("one tag", EMISSION[..., :1], TRANSITION[:3, :1], [4, 0, 1])
    yield case("one step", EMISSION[:, :1], TRANSITION)
    yield case(
        "forbidden moves", EMISSION, changed(TRANSITION, ([0, 1, 2, 4], [1, 0, 2, 2]), -np.inf)
    )
    yield case("forbidden tags", changed(EMISSION, (slice(None), 1, [0, 2]), -np.inf), TRANSITION)
    yield case(
        "lowest float as a mask", changed(EMISSION, (0, 1, 0), np.finfo("f").min), TRANSITION
    )
    yield case("no feasible start", EMISSION, changed(TRANSITION, 0, -np.inf), [1, 0, 1])
    yield case("scores in the hundreds", 300 * EMISSION, 300 * TRANSITION)
    yield case("half subnormals", (1e-6 * EMISSION).astype("f2"), (1e-6 * TRANSITION).astype("f2"))
    yield case("all lengths 0", EMISSION, TRANSITION, [0, 0, 0])
    yield case("all packed sequences empty", EMISSION, TRANSITION, [0, 0, 0], packed=True)
    for name, emission in (("no steps", EMISSION[:, :0]), ("empty batch", EMISSION[:0])):
        yield case(name, emission, TRANSITION)
        yield case(f"{name}, lengths", emission, TRANSITION, [0] * len(emission))
        yield case(f"{name}, mask", emission, TRANSITION, mask=np.ones(emission.shape[:2], bool))
        yield case(f"{name}, offsets", emission, TRANSITION, packed=True)


def bad_cases(attributes, overflow_check=BAD_EMISSION):
    def case(
        name,
        message,
        emission=EMISSION,
        transition=TRANSITION,
        lengths=None,
        offsets=None,
        mask=None,
        check=None,
    ):
        bounds = [None if x is None else i64(x) for x in (lengths, offsets)]
        return Case(name, [emission, transition, *bounds, mask], message, attributes, check=check)

    finite = "but must be finite or -inf"
    yield case(
        "rank 1",
        "emission has shape [3], but must be [B,T,K] or [N,K]",
        PACKED[0],
        check="emission must have rank 2 or 3",
    )
    yield case(
        "rank 4",
        "emission has shape [1,3,4,3], but must be [B,T,K] or [N,K]",
        EMISSION[None],
        check="emission must have rank 2 or 3",
    )
    yield case(
        "no tags",
        "emission has 0 tags, but must have 1 to 16384",
        EMISSION[..., :0],
        TRANSITION[:2, :0],
        check="emission must have 1 to 16384 tags",
    )
    yield case(
        "too many tags",
        "emission has 16385 tags, but must have 1 to 16384",
        np.zeros((0, 16385), "f"),
        check="emission must have 1 to 16384 tags",
    )
    yield case(
        "square transition",
        "transition has shape [3,3], but must be [5,3]",
        transition=TRANSITION[2:],
        check="transition must have shape [K+2,K]",
    )
    yield case(
        "flat transition",
        "transition has shape [15], but must be [5,3]",
        transition=TRANSITION.ravel(),
        check="transition must have rank 2",
    )
    yield case(
        "long length",
        "lengths[1] is 5, but emission has 4 steps",
        lengths=[4, 5, 1],
        check="lengths must be from 0 to T",
    )
    yield case(
        "huge length",
        f"lengths[0] is {2**32 + 1}, but emission has 4 steps",
        lengths=[2**32 + 1, 1, 1],
        check="lengths must be from 0 to T",
    )
    yield case(
        "negative length",
        "lengths[2] is -1, but must not be negative",
        lengths=[4, 1, -1],
        check="lengths must be from 0 to T",
    )
    yield case(
        "too few lengths",
        "lengths has shape [1], but must be [3]",
        lengths=[4],
        check="lengths must have shape [B]",
    )
    yield case(
        "column of lengths",
        "lengths has shape [3,1], but must be [3]",
        lengths=[[1], [1], [1]],
        check="lengths must have rank 1",
    )
    yield case(
        "late offsets",
        "offsets[0] is 1, but must be 0",
        PACKED,
        offsets=[1, 12],
        check="offsets must start at 0 and end at N",
    )
    yield case(
        "falling offsets",
        "offsets[2] is 3, but must not fall below 20",
        PACKED,
        offsets=[0, 20, 3, 12],
        check="offsets must not fall",
    )
    yield case(
        "short offsets",
        "offsets[1] is 11, but emission has 12 rows",
        PACKED,
        offsets=[0, 11],
        check="offsets must start at 0 and end at N",
    )
    yield case(
        "long offsets",
        "offsets[1] is 13, but emission has 12 rows",
        PACKED,
        offsets=[0, 13],
        check="offsets must start at 0 and end at N",
    )
    yield case(
        "no offsets",
        "offsets has shape [0], but must hold at least the leading 0",
        PACKED,
        offsets=[],
        check="offsets must hold at least the leading 0",
    )
    yield case(
        "nested offsets",
        "offsets has shape [1,2], but must have rank 1",
        PACKED,
        offsets=[[0, 12]],
        check="offsets must have rank 1",
    )
    yield case(
        "padded offsets",
        "emission has shape [3,4,3], but must be packed to go with offsets",
        offsets=[0, 3],
        check="emission must have rank 2",
    )
    yield case(
        "packed lengths",
        "emission has shape [12,3], but must be padded to go with lengths",
        PACKED,
        lengths=[12],
        check="emission must have rank 3",
    )
    yield case(
        "packed mask",
        "emission has shape [12,3], but must be padded to go with mask",
        PACKED,
        mask=HOLES,
        check="emission must have rank 3",
    )
    yield case(
        "wrong mask",
        "mask has shape [4,3], but must be [3,4]",
        mask=HOLES.T.copy(),
        check="mask must have shape [B,T]",
    )
    yield case(
        "two bounds",
        "at most one of lengths, offsets and mask may be given",
        lengths=[1, 1, 1],
        mask=HOLES,
    )
    many = np.zeros((2**24 + 1, 0, 3), "f")
    yield case(
        "too many sequences",
        f"emission has {2**24 + 1} sequences, but the limit is {2**24}",
        many,
        check=f"the limit is {2**24} sequences",
    )
    for dtype in (np.float32, np.float64, np.float16):
        emission, transition = EMISSION.astype(dtype), TRANSITION.astype(dtype)
        for value, shown in ((np.nan, "NaN"), (np.inf, "+inf")):
            name = f"{shown} {dtype.__name__}"
            bad = changed(emission, (2, 3, 1), value)
            yield case(
                f"emission {name}",
                f"emission[2,3,1] is {shown}, {finite}",
                bad,
                transition,
                mask=HOLES,
                check=BAD_EMISSION,
            )
            bad = changed(transition, (4, 2), value)
            yield case(
                f"transition {name}",
                f"transition[4,2] is {shown}, {finite}",
                emission,
                bad,
                check=BAD_TRANSITION,
            )
    yield case(
        "packed NaN",
        f"emission[5,0] is NaN, {finite}",
        changed(PACKED, (5, 0), np.nan),
        offsets=[0, 5, 12],
        check=BAD_EMISSION,
    )
    nowhere = changed(changed(EMISSION, (0, 0), -np.inf), (0, 2, 1), np.inf)
    yield case(
        "+inf that no path reaches",
        f"emission[0,2,1] is +inf, {finite}",
        nowhere,
        check=BAD_EMISSION,
    )
    yield case(
        "NaN with no sequences",
        f"transition[0,0] is NaN, {finite}",
        EMISSION[:0],
        TRANSITION * np.nan,
        check=BAD_TRANSITION,
    )
    overflow = "the scores of sequence {} add up to +inf, but must stay finite"
    yield case("overflow", overflow.format(1), changed(EMISSION, 1, 2e38), check=overflow_check)
    yield case(
        "overflow at the stop",
        overflow.format(0),
        f32([[3e38]]),
        f32([[0], [3e38], [0]]),
        check=BAD_TOTAL,
    )
