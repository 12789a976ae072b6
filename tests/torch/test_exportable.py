"""`exportable` and `CrfDecoder` replace only what they can match."""

import pytest

import ortops

torch = pytest.importorskip("torch")
pytest.importorskip("torchcrf")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from ortops.torch import CrfDecoder, crf_n_best, exportable  # noqa: E402
from tests.torch.exporting import export  # noqa: E402
from tests.torch.taggers import BansOneMove, RankedCrf, Tagger, batch, decoded  # noqa: E402

AXES = {"ids": [0, 1], "mask": [0, 1]}


def test_a_subclass_that_decodes_otherwise_is_refused():
    model = Tagger(BansOneMove)
    for action in (lambda: CrfDecoder(model.crf), lambda: exportable(model).__enter__()):
        with pytest.raises(ValueError, match="BansOneMove does not decode as its weights say"):
            action()


def test_fork_keeps_its_interface():
    model = Tagger(RankedCrf)
    ids, mask = batch(7, 2, 4)
    emission = model.embed(ids)
    expected = model.crf.decode(emission, mask, nbest=1, pad_tag=-1)
    transition = ortops.transitions.from_pytorch_crf(**model.crf.state_dict())
    ranked, _ = crf_n_best(emission, transition, 3, mask=mask, pad_value=9)
    with exportable(model):
        assert torch.equal(model.crf.decode(emission, mask, nbest=1, pad_tag=-1), expected)
        assert torch.equal(model.crf.decode(emission, mask, 3, 9), ranked.permute(2, 0, 1))


def test_decode_that_is_never_called():
    model = Tagger()
    with pytest.raises(ValueError, match="decode was never called"), exportable(model):
        model.emission(*batch(3))


@pytest.mark.parametrize("exporter", ["dynamo", "legacy"])
@pytest.mark.parametrize(
    "use",
    [
        lambda tags: torch.stack([torch.tensor(row) for row in tags]),
        lambda tags: torch.tensor(tags.detach().cpu().numpy()),
        lambda tags: torch.tensor(tags.squeeze(0).tolist()),
    ],
    ids=["loop", "numpy", "lists"],
)
def test_reading_the_tags_in_python_is_an_error(use, exporter, tmp_path):
    class Reads(Tagger):
        def forward(self, ids, mask):
            return use(self.tags(ids, mask))

    model = Reads()
    with (
        pytest.raises(ValueError, match=r"result of decode.*ortops\.torch\.export"),
        exportable(model),
    ):
        export(model, batch(5, 3), tmp_path / "model.onnx", exporter, AXES)


def test_module_that_was_traced_first(tmp_path):
    model = Tagger()
    with exportable(model):
        traced = torch.jit.trace(model, batch(5, 3))
    axes = {name: {0: "batch", 1: "steps"} for name in AXES}
    names = {"input_names": list(AXES), "output_names": ["path"]}
    torch.onnx.export(
        traced, batch(5, 3), tmp_path / "m.onnx", dynamo=False, dynamic_axes=axes, **names
    )
    ids, mask = batch(2, 9, 4)
    assert decoded(ortops.infer_shapes(tmp_path / "m.onnx"), mask, ids=ids) == model(ids, mask)
