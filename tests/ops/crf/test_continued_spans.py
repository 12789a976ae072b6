"""Spans where a label is X, which is part of whatever precedes it."""

import numpy as np
import pytest

import ortops
from ortops import build

LABELS = ["O", "B-a", "I-a", "E-a", "S-a", "B-b", "I-b", "X", "[CLS]"]
rng = np.random.default_rng(0)
PATH = rng.choice(9, (60, 7), p=np.array([2, 2, 2, 1, 1, 1, 1, 5, 1]) / 16)
MASK = rng.random(PATH.shape) < 0.8
LENGTHS = rng.integers(0, 8, 60)
PREFIXES = np.arange(7) < LENGTHS[:, None]
OFFSETS = np.cumsum([0, *LENGTHS])
LAYOUTS = {
    "all steps": (PATH, {}, np.ones_like(MASK)),
    "mask": (PATH, {"mask": MASK}, MASK),
    "lengths": (PATH, {"lengths": LENGTHS}, PREFIXES),
    "offsets": (PATH[PREFIXES][:, None], {"offsets": OFFSETS}, PREFIXES),
    "nothing kept": (PATH, {"lengths": 0 * LENGTHS}, np.zeros_like(MASK)),
}


def spans_by_hand(kept):
    spans = []
    for row, tags in enumerate(PATH):
        last = "O"
        for at in np.flatnonzero(kept[row]):
            label = LABELS[tags[at]].replace("[CLS]", "O")
            if label == "X":
                extends = last != "O"
            else:
                extends = label[0] in "IE" and last[0] in "BI" and label[1:] == last[1:]
                last = label
            if extends:
                spans[-1][2] = at + 1
            elif last != "O":
                spans.append([row, at, at + 1, "ab".index(label[2])])
    return spans


@pytest.mark.parametrize("layout", LAYOUTS)
def test_builder(layout, backend):
    path, bounds, kept = LAYOUTS[layout]
    g = build.Graph()
    spans = build.tag_spans(g, g.input("path", np.int64, ["rows", "columns"]), LABELS, **bounds)
    (found,) = ortops.session(g.model(spans=spans), backend=backend).run(None, {"path": path})
    assert found.tolist() == spans_by_hand(kept)


@pytest.mark.extras
@pytest.mark.parametrize("layout", LAYOUTS)
def test_torch(layout):
    torch = pytest.importorskip("torch")
    path, bounds, kept = LAYOUTS[layout]
    tensors = {name: torch.tensor(bound) for name, bound in bounds.items()}
    found = ortops.torch.tag_spans(torch.tensor(path), LABELS, **tensors)
    assert found.tolist() == spans_by_hand(kept)


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore")
def test_torch_export(tmp_path):
    torch = pytest.importorskip("torch")

    class Spans(torch.nn.Module):
        def forward(self, path):
            return ortops.torch.tag_spans(path, LABELS)

    axes = {0: "batch", 1: "steps"}
    sample = (torch.tensor(PATH[:2, :3]),)
    for options in ({"dynamic_shapes": [axes]}, {"dynamo": False, "dynamic_axes": {"path": axes}}):
        torch.onnx.export(
            Spans().eval(), sample, tmp_path / "m.onnx", input_names=["path"], **options
        )
        (found,) = ortops.session(tmp_path / "m.onnx").run(None, {"path": PATH})
        assert found.tolist() == spans_by_hand(np.ones_like(MASK))
