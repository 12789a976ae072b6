import numpy as np

from tests.cases.crf._shared import (
    BAD_EMISSION,
    BAD_TRANSITION,
    EMISSION,
    PACKED,
    TRANSITION,
    bad_cases,
    good_cases,
)
from tests.support import Case, f32, i64, recorded

# Tag 1 is the better one alone, but leaving it costs 5.
STICKY = f32([[0, 0], [0, 0], [0, 0], [-5, 0]])
STEPS = f32([[[0, 1], [3, 0], [0, 1]], [[0, 1], [9, 9], [9, 9]]])
PATH, SCORE, LENGTHS = i64([[0, 0, 1], [1, 0, 0]]), f32([4, 1]), i64([3, 1])
LABEL, MATCHES = i64([[0, 1, 1], [1, 0, 0]]), i64([[1, 0, 1], [1, 0, 0]])
BAD_LABEL = "label must be [B,T], [B,T,1], [N] or [N,1], like the path"

CASES = [
    Case("by hand", [STEPS, STICKY, LENGTHS], [PATH, SCORE]),
    Case("label", [STEPS, STICKY, LENGTHS, None, None, LABEL], [MATCHES, SCORE], {"pad_value": 7}),
    Case("label column", [STEPS, STICKY, LENGTHS, None, None, LABEL[..., None]], [MATCHES, SCORE]),
    Case(
        "label -1 in padding",
        [STEPS, STICKY, LENGTHS, None, None, 0 * LABEL - 1],
        [0 * LABEL, SCORE],
    ),
    Case(
        "packed label",
        [STEPS[0], STICKY, None, None, None, LABEL[0]],
        [MATCHES[0, :, None], SCORE[:1]],
    ),
    Case("no feasible path", [STEPS - np.inf, STICKY], [0 * PATH, SCORE - np.inf]),
    *good_cases("CrfDecoding", {"pad_value": -(2**40)}),
    *bad_cases({}),
    Case(
        "float pad_value",
        [EMISSION, TRANSITION],
        "attribute pad_value must be an integer",
        {"pad_value": 0.5},
    ),
    Case(
        "wrong label",
        [EMISSION, TRANSITION, None, None, None, np.zeros((4, 3), np.int64)],
        "label has shape [4,3], but must be [3,4] or [3,4,1]",
        check=BAD_LABEL,
    ),
    Case(
        "wrong packed label",
        [PACKED, TRANSITION, None, None, None, np.zeros((1, 12), np.int64)],
        "label has shape [1,12], but must be [12] or [12,1]",
        check=BAD_LABEL,
    ),
]

for name, c in recorded("crf_decoding.npz").items():
    inputs = [
        c["emission"],
        c["transition"],
        c.get("length"),
        c.get("offsets"),
        None,
        c.get("label"),
    ]
    expected = [c["path"], None]
    check = None
    if c["kind"] == "nan":
        culprit = "transition" if np.isnan(c["transition"]).any() else "emission"
        position = ",".join(map(str, np.argwhere(np.isnan(c[culprit]))[0]))
        expected = f"{culprit}[{position}] is NaN, but must be finite or -inf"
        check = BAD_TRANSITION if culprit == "transition" else BAD_EMISSION
    CASES.append(Case(f"paddle {name} {c['kind']}", inputs, expected, check=check, is_bulk=True))
