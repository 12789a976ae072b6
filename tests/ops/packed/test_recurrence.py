"""PackedGru and PackedLstm against other people's layers, and the laws that their kernel keeps."""

import itertools

import numpy as np
import pytest

from tests.cases.packed._recurrence import GRU, LSTM, NAMES, TOLERANCE
from tests.support import assert_same, i64, run, threads

# More sequences than one sweep takes, and sizes around those of the vectors and the tiles.
LENGTHS = [*range(12), 40, *[3] * 28]
cells = pytest.mark.parametrize("cell", [GRU, LSTM], ids=lambda cell: cell.op)


def native(cell, arrays, thread_count=1, **attributes):
    return run(cell.op, list(arrays.values()), attributes, options=threads(thread_count))


@pytest.mark.native
@cells
@pytest.mark.parametrize("size", [1, 7, 16, 33, 128])
@pytest.mark.parametrize("variant", [0, 1])
def test_agrees_with_onnx_runtime(cell, size, variant, instruction_set):
    attributes = {"direction": "bidirectional", cell.variant: variant}
    arrays = cell.inputs(LENGTHS, size, "bidirectional", cell.optional)
    expected = cell.by_onnxruntime(arrays, attributes)
    assert_same(native(cell, arrays, **attributes), expected, TOLERANCE)


@cells
@pytest.mark.parametrize("name", NAMES.split(", "))
def test_each_activation(cell, name, backend):
    names = ["Sigmoid", name, "Tanh"][: cell.activations]
    attributes = {
        "activations": ",".join(names),
        "activation_alpha": (0.6,),
        "activation_beta": (0.3,),
    }
    arrays = cell.inputs([4, 2], 5)
    got = run(cell.op, list(arrays.values()), attributes, backend)
    assert_same(got, cell.by_onnxruntime(arrays, attributes), TOLERANCE)


@pytest.mark.extras
@cells
def test_torch_function_agrees_with_torchs_layer(cell):
    torch = pytest.importorskip("torch")
    import ortops.torch

    torch.manual_seed(0)
    layer = getattr(torch.nn, cell.onnx_op)(6, 19).requires_grad_(False)
    sequences = [torch.randn(length, 6) for length in (5, 1, 9)]
    order = [1, 0, 2] if cell is GRU else [0, 3, 1, 2]  # From torch's gates to ONNX's.
    w, r, w_bias, r_bias = (
        weight.unflatten(0, (cell.gates, -1))[order].flatten(0, 1) for weight in layer.parameters()
    )
    projected = torch.cat(sequences) @ w.T + w_bias
    offsets = torch.tensor([0, 5, 6, 15])
    if cell is GRU:
        hidden, _ = ortops.torch.packed_gru(
            projected, r[None], offsets, bias=r_bias[None], linear_before_reset=1
        )
    else:
        hidden, _, _ = ortops.torch.packed_lstm(projected + r_bias, r[None], offsets)
    expected = torch.cat([layer(sequence)[0] for sequence in sequences])
    np.testing.assert_allclose(hidden, expected, atol=TOLERANCE)


@pytest.mark.native
@cells
def test_threads_and_neighbours_change_no_bit(cell, instruction_set):
    arrays = cell.inputs([*LENGTHS, 90], 70)
    arrays["projected"][2] = np.nan  # It spoils its own sequence alone.
    alone = []
    for begin, end in itertools.pairwise(arrays["offsets"]):
        one = {"projected": arrays["projected"][begin:end], "offsets": i64([0, end - begin])}
        alone.append(native(cell, arrays | one)[0])
    assert sum(np.isnan(rows).any() for rows in alone) == 1
    for thread_count in (1, 2, 3):
        np.testing.assert_array_equal(native(cell, arrays, thread_count)[0], np.concatenate(alone))
