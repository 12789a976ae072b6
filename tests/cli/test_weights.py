"""`attach --transition` on the files that people have."""

import argparse

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy

import ortops
from ortops._cli import main

rng = np.random.default_rng(0)
# Small whole numbers, which every float type holds.
MOVES, START, END = (rng.integers(-9, 9, shape).astype("f") for shape in ((4, 4), 4, 4))
PACKED = np.vstack([START, END, MOVES])
BARE = np.vstack([0 * START, 0 * END, MOVES])
PYTORCH_CRF = {"transitions": MOVES, "start_transitions": START, "end_transitions": END}

ALLOWED = np.ones((6, 6), "f")
ALLOWED[4, 0] = ALLOWED[1, 5] = ALLOWED[2, 3] = 0  # From START, to END, and a move.
CONSTRAINED = PACKED.copy()
CONSTRAINED[0, 0] = CONSTRAINED[1, 1] = CONSTRAINED[4, 3] = -np.inf


def with_end_tags(start, stop):
    """A [from, to] matrix in which two tags are START and STOP, and its transition."""
    moves = MOVES.copy()
    moves[:, start] = moves[stop] = -10000
    packed = np.vstack([moves[start], moves[:, stop], moves])
    packed[:, [start, stop]] = -np.inf
    return moves, packed


LAST_TWO, LAST_TWO_PACKED = with_end_tags(2, 3)
FIRST_TWO, FIRST_TWO_PACKED = with_end_tags(1, 0)


@pytest.fixture
def attach(tmp_path, monkeypatch, capsys):
    """Returns the transition in the model and what was printed, or None and the error."""
    monkeypatch.chdir(tmp_path)
    g = ortops.build.Graph()
    ortops.save(g.model(logits=g.input("x", np.float32, ["B", "T", 4])), "encoder.onnx")
    (tmp_path / "labels.txt").write_text("<STOP>\n<START>\nO\nB-x")

    def run(file, flags=""):
        status = main(f"attach encoder.onnx -o out.onnx --transition {file} {flags}".split())
        printed, error = capsys.readouterr()
        if status:
            return None, error
        (weights,) = onnx.load("out.onnx").graph.initializer
        return onnx.numpy_helper.to_array(weights).tolist(), printed

    return run


def whole_model(layer, prefix="module.crf."):
    others = {"module.lstm.weight_ih_l0": MOVES, "module.transformer.transform.bias": START}
    return others | {prefix + name: np.ascontiguousarray(array) for name, array in layer.items()}


@pytest.mark.parametrize(
    ("layout", "layer", "flags", "expected"),
    [
        ("ortops", {"transition": PACKED}, "", PACKED),
        ("pytorch-crf", PYTORCH_CRF, "", PACKED),
        ("torchcrf", {"trans_matrix": MOVES, "start_trans": START, "end_trans": END}, "", PACKED),
        (
            "start-stop",
            {"transitions": MOVES, "start_transitions": START, "stop_transitions": END},
            "",
            PACKED,
        ),
        ("allennlp", PYTORCH_CRF | {"_constraint_mask": ALLOWED}, "", CONSTRAINED),
        ("allennlp", {"transitions": MOVES, "_constraint_mask": 1 + 0 * ALLOWED}, "", BARE),
        (
            "fastnlp",
            {
                "trans_m": MOVES,
                "start_scores": START,
                "end_scores": END,
                "_constrain": (ALLOWED - 1) * 10000,
            },
            "",
            np.where(np.isinf(CONSTRAINED), PACKED - 10000, PACKED),
        ),
        ("flair", {"transitions": FIRST_TWO.T}, "--layout flair", FIRST_TWO_PACKED),
        ("from-to-tags", {"transitions": FIRST_TWO}, "--layout from-to-tags", FIRST_TWO_PACKED),
        ("stanza", {"_transitions": MOVES}, "", BARE),
        ("tensorflow-addons", {"chain_kernel:0": MOVES}, "", BARE),
        ("from-to", {"transitions": MOVES}, "--layout from-to", BARE),
        (
            "paddle",
            {"transitions": MOVES},
            "--layout Paddle",
            np.vstack([MOVES[3], MOVES[2], MOVES]),
        ),
        ("flair", {"transitions": LAST_TWO.T}, "", LAST_TWO_PACKED),
        ("from-to-tags", {"transitions": LAST_TWO}, "", LAST_TWO_PACKED),
        ("flair", {"transitions": FIRST_TWO.T}, "--labels labels.txt", FIRST_TWO_PACKED),
    ],
)
def test_layouts(attach, layout, layer, flags, expected):
    np.savez("alone.npz", **layer)
    safetensors.numpy.save_file(whole_model(layer), "model.safetensors")
    for file in ("alone.npz", "model.safetensors", "."):
        transition, printed = attach(file, flags)
        assert transition == expected.tolist()
        assert f"in the {layout} layout" in printed


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_safetensors(attach, dtype):
    arrays = {name: array.astype(dtype) for name, array in whole_model(PYTORCH_CRF).items()}
    safetensors.numpy.save_file(arrays, "model.safetensors")
    assert attach("model.safetensors")[0] == PACKED.tolist()


def test_one_of_several_layers(attach):
    np.savez("two.npz", **whole_model(PYTORCH_CRF, "ner."), **{"pos._transitions": MOVES})
    assert "several CRF layers; name one with --layer: 'ner', 'pos'" in attach("two.npz")[1]
    assert attach("two.npz", "--layer pos")[0] == BARE.tolist()
    assert "the CRF layers of two.npz are 'ner', 'pos'" in attach("two.npz", "--layer crf")[1]


@pytest.mark.parametrize(
    ("layer", "flags", "message"),
    [
        ({"transitions": MOVES}, "", "name it with --layout: from-to ([from, to]"),
        ({"transitions": FIRST_TWO.T}, "", "does not tell its layout"),
        (PYTORCH_CRF | {"penalty": MOVES}, "", "would leave penalty unused"),
        (PYTORCH_CRF, "--layout flair", "flair layout would leave end_transitions, start_tr"),
        ({"trans_matrix": MOVES, "start_trans": START}, "", "torchcrf layout needs end_trans"),
        ({"trans": MOVES}, "", "in a known layout, but has module.crf.trans"),
    ],
)
def test_nothing_is_guessed_or_dropped(attach, layer, flags, message):
    safetensors.numpy.save_file(whole_model(layer), "model.safetensors")
    transition, error = attach("model.safetensors", flags)
    assert transition is None
    assert message in error


@pytest.mark.parametrize(
    ("labels", "flags", "words"),
    [
        ("</s> <s> O B-x", "", "START is tag 1 and STOP is tag 0, by their labels"),
        ("[SEP] [CLS] O B-x", "--layout flair", "START is tag 1 and STOP is tag 0, since"),
        ("O B-x <s> </s>", "--layout flair", "but the labels have them at 2 and 3"),
        ("O B-x I-x [PAD]", "--layout flair", "but the label of tag 1 is 'B-x'"),
    ],
)
def test_end_tags_against_labels(attach, tmp_path, labels, flags, words):
    np.save("first.npy", FIRST_TWO.T)
    (tmp_path / "labels.txt").write_text(labels)
    assert words in attach("first.npy", f"--labels labels.txt {flags}")[1]


@pytest.mark.filterwarnings("default")
def test_end_tags_that_nothing_shows(attach):
    np.save("moves.npy", MOVES)
    transition, error = attach("moves.npy", "--layout flair")
    assert (transition, "--labels that name them <START> and <STOP>" in error) == (None, True)
    assert attach("moves.npy", "--layout to-from")[0] == ortops.transitions.pack(MOVES.T).tolist()


def test_lfs_pointer(attach, tmp_path):
    (tmp_path / "model.bin").write_text("version https://git-lfs.github.com/spec/v1\nsize 12\n")
    assert "is a Git LFS pointer" in attach("model.bin")[1]


def test_truncated_safetensors(attach, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(safetensors.numpy.save(PYTORCH_CRF)[:-9])
    assert (
        "cut.safetensors is not a safetensors file, or is truncated" in attach("cut.safetensors")[1]
    )


class Payload:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.extras
def test_pytorch_files(attach, tmp_path):
    torch = pytest.importorskip("torch")
    state = {name: torch.tensor(x).bfloat16() for name, x in whole_model(PYTORCH_CRF).items()}
    torch.save({"epoch": 3, "model": state, "optimizer": {"state": {0: torch.ones(2)}}}, "last.pt")
    torch.save(state, "pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert attach("last.pt")[0] == attach("pytorch_model.bin")[0] == PACKED.tolist()

    notes = {"f1": np.float64(0.9), "step": np.int32(3), "args": argparse.Namespace(rate=0.1)}
    torch.save({"model": state, **notes}, "best.pt")
    assert attach("best.pt")[0] == PACKED.tolist()

    torch.save({"model": state, "code": Payload()}, "code.pt")
    assert "pickled objects besides weights, which are never loaded" in attach("code.pt")[1]
    assert not (tmp_path / "ran").exists()
    (tmp_path / "cut.pt").write_bytes((tmp_path / "last.pt").read_bytes()[:300])
    assert "cut.pt is not a file of PyTorch weights, or is truncated" in attach("cut.pt")[1]
