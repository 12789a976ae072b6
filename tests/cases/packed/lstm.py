from tests.cases.packed._recurrence import LSTM, TOLERANCE, shared_cases, zeros
from tests.support import Case, f32, i64

CASES = [
    # The candidate of 8 is clipped to 2. The cell state of 11 is not.
    Case(
        "clip spares the cell",
        [f32([[0, 0, 0, 8]]), zeros(1, 4, 1), i64([0, 1]), None, f32([[[20]]])],
        [f32([[5.5]]), f32([[[5.5]]]), f32([[[11]]])],
        {"activations": "Sigmoid,Relu,Relu", "clip": 2.0},
        TOLERANCE,
    ),
    LSTM.good(
        "parameters to spare",
        [3, 2],
        3,
        is_bulk=True,
        direction="bidirectional",
        activations="Softsign,Elu,Affine,Sigmoid,ThresholdedRelu,Softplus",
        activation_alpha=(0.7, 0.9, 0.25, 5.0),
        activation_beta=(-0.1, 5.0),
    ),
    *shared_cases(LSTM),
]
