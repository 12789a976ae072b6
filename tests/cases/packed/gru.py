from tests.cases.packed._recurrence import GRU, TOLERANCE, shared_cases, zeros
from tests.support import Case, f32, i64

CASES = [
    # Both gates are a half, so each state is the mean of the last one and the candidate.
    Case(
        "running mean",
        [f32([[0, 0, 4], [0, 0, 8], [0, 0, 2]]), zeros(1, 3, 1), i64([0, 2, 3])],
        [f32([[2], [5], [1]]), f32([[[5], [1]]])],
        {"activations": "Sigmoid,Relu"},
        TOLERANCE,
    ),
    GRU.good(
        "parameters run out",
        [3, 2],
        3,
        is_bulk=True,
        direction="bidirectional",
        activations="hardsigmoid,SCALEDTANH,HardSigmoid,LeakyRelu",
        activation_alpha=(0.3, 0.9),
        activation_beta=(0.4, 0.8),
    ),
    *shared_cases(GRU),
]
