"""What tracing makes of Python loops and lists."""

import numpy as np
import pytest

from ortops._cli import main
from ortops._runtime import sessions

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]


class Tagger(torch.nn.Module):
    def __init__(self, head):
        super().__init__()
        torch.manual_seed(0)
        self.head = head
        self.words = torch.nn.Embedding(50, 4)
        self.positions = torch.nn.Embedding(6, 4)
        self.lstm = torch.nn.LSTM(4, 2, batch_first=True, bidirectional=True)
        self.moves = torch.nn.Parameter(torch.randn(4, 4))

    def forward(self, ids, mask):
        return self.head(self, self.words(ids) * mask[..., None], mask)


def valid_ids_loop(model, x, mask):
    kept = torch.zeros_like(x)
    for row in range(x.shape[0]):
        count = 0
        for step in range(x.shape[1]):
            if mask[row, step].item() == 1:
                kept[row, count] = x[row, step]
                count += 1
    return kept


def viterbi(model, x, mask):
    score = x[:, 0]
    history = []
    for step in range(1, x.shape[1]):
        score, best = (score[:, :, None] + model.moves).max(1)
        score = score + x[:, step]
        history.append(best)
    tags = [score.argmax(1, keepdim=True)]
    for best in reversed(history):
        tags.insert(0, best.gather(1, tags[0]))
    return torch.cat(tags, 1)


def row_loop(model, x, mask):
    return torch.stack([x[row].argmax(-1) for row in range(len(x))])


def cut(model, x, mask):
    return x[:, : int(mask.sum(1).max())]


def through_lstm(model, x, lengths):
    rnn = torch.nn.utils.rnn
    packed = rnn.pack_padded_sequence(x, lengths, batch_first=True)
    return rnn.pad_packed_sequence(model.lstm(packed)[0], batch_first=True)[0]


def lengths_in_a_list(model, x, mask):
    return through_lstm(model, x, mask.sum(1).tolist())


def lstm_over_rows(model, x, mask):
    return model.lstm(x.transpose(0, 1))[0].transpose(0, 1)


def lengths_in_a_tensor(model, x, mask):
    return through_lstm(model, x, mask.sum(1))


def all_positions(model, x, mask):
    return x + model.positions(torch.arange(x.shape[1]))


@pytest.mark.parametrize("lengths", [[6, 4], [6]], ids=str)
@pytest.mark.parametrize(
    ("head", "message"),
    [
        (valid_ids_loop, "is frozen inside the graph"),
        (viterbi, "axis 1 of input 'ids' is frozen inside the graph"),
        (row_loop, "does not follow axis 0"),
        (cut, "does not follow axis 1"),
        (lengths_in_a_list, "lengths frozen as constants"),
        (lstm_over_rows, "row or neighbours"),
        (lengths_in_a_tensor, ": ok"),
        (all_positions, ": ok"),
    ],
)
def test_legacy_export(head, message, lengths, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sessions, "BACKENDS", ["native"])  # The others only add time.
    ids = torch.arange(6 * len(lengths)).reshape(-1, 6)
    mask = (torch.arange(6) < torch.tensor(lengths)[:, None]).long()
    axes = {name: {0: "batch", 1: "steps"} for name in ("ids", "mask")}
    model = Tagger(head).eval()
    torch.onnx.export(
        model, (ids, mask), "a.onnx", dynamo=False, input_names=list(axes), dynamic_axes=axes
    )
    np.savez("in.npz", ids=ids, mask=mask)
    status = main(["verify", "a.onnx", "--inputs", "in.npz"])
    assert message in capsys.readouterr().out
    assert status == (message != ": ok")
