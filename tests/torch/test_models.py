import numpy as np
import onnx
import onnxruntime
import pytest

import ortops
from ortops._cli import main
from tests.cases.crf._shared import EMISSION, HOLES, TRANSITION
from tests.processes import python
from tests.support import assert_same, stock_session

torch = pytest.importorskip("torch")
torchcrf = pytest.importorskip("torchcrf")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from ortops import torch as ops  # noqa: E402
from tests.torch.exporting import DYNAMIC, export  # noqa: E402

LABELS = ["O", "B-a", "I-a"]


class Pipeline(torch.nn.Module):
    """Functions that feed each other, with the types and scalars that they convert."""

    def __init__(self):
        super().__init__()
        self.transition = torch.nn.Parameter(torch.tensor(TRANSITION))

    def forward(self, x, lengths, mask, lod, splits):
        packed, offsets = ops.sequence_unpad(x, lengths)
        path, score = ops.crf_decode(packed * 2, self.transition, offsets=offsets)
        padded, _ = ops.sequence_pad(ops.squeeze(path, 1), offsets, pad_value=-1)
        masked, _ = ops.crf_decode(x, self.transition, mask=mask, pad_value=2)
        return (
            score,
            padded + 1,
            ops.sequence_pad(packed, offsets, padded_length=9)[0],
            ops.crf_decode(x, self.transition, label=masked)[0],
            *ops.crf_marginals(x, self.transition, lengths=lengths),
            *ops.crf_n_best(x, self.transition, 3, mask=mask),
            ops.tag_spans(masked, LABELS, mask=mask),
            *ops.remove_row_elements(packed, path[:, 0]),
            *ops.slice_lod_levels(lod, splits, 1, 2),
            *ops.slice_lod_elements(lod, splits, 0, x.shape[0], level=1),
        )


def pipeline_inputs(batch, steps):
    rng = np.random.default_rng(batch)
    lengths = rng.integers(1, steps + 1, batch)
    x, mask = rng.normal(size=(batch, steps, 3)).astype("f"), rng.integers(0, 2, (batch, steps))
    lod, splits = ortops.lod.from_lengths([[batch], lengths])
    return [torch.from_numpy(array) for array in (x, lengths.astype("i4"), mask, lod, splits)]


AXES = {"x": [0, 1], "lengths": [0], "mask": [0, 1], "lod": [0], "splits": []}
SHAPES = [dict.fromkeys(axes, DYNAMIC) for axes in AXES.values()]


def assert_runs_like(run, model):
    for batch, steps in ((3, 5), (1, 1), (6, 8)):
        inputs = pipeline_inputs(batch, steps)
        assert_same(
            [np.asarray(x) for x in run(*inputs)], [x.numpy() for x in model(*inputs)], 1e-6
        )


@pytest.mark.parametrize("exporter", ["dynamo", "legacy", "captured"])
def test_pipeline_exports(exporter, tmp_path):
    model = Pipeline().eval()
    path = export(model, pipeline_inputs(4, 6), tmp_path / "model.onnx", exporter, AXES)
    for session in (ortops.session(path), stock_session(ortops.embed_fallback(path))):
        assert_runs_like(
            lambda *x, s=session: s.run(None, dict(zip(AXES, map(np.asarray, x), strict=True))),
            model,
        )


def test_torch_export():
    model = Pipeline()
    assert_runs_like(
        torch.export.export(model, tuple(pipeline_inputs(4, 6)), dynamic_shapes=SHAPES).module(),
        model,
    )


def test_torch_compile():
    model = Pipeline()
    assert_runs_like(torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager"), model)
    decoder, x = ops.CrfDecoder(TRANSITION), torch.tensor(EMISSION)
    # Inductor would otherwise spend most of its time probing the compiler and precompiling headers.
    quick = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False, "compile_threads": 1}
    compiled = torch.compile(lambda x: decoder(x * 2)[0], fullgraph=True, options=quick)
    assert torch.equal(compiled(x), decoder(x * 2)[0])


def test_mixed_precision_and_views():
    x, transition = torch.tensor(EMISSION).bfloat16(), torch.tensor(TRANSITION)
    expected = ops.crf_decode(x.float(), transition, mask=torch.tensor(HOLES))
    actual = ops.crf_decode(
        x.transpose(0, 1).contiguous().transpose(0, 1), transition, mask=torch.tensor(HOLES).float()
    )
    assert all(map(torch.equal, actual, expected))
    with pytest.raises(ValueError, match=r"lengths has type torch\.float32"):
        ops.crf_decode(x, transition, lengths=torch.ones(3))


class Head(torch.nn.Module):
    """Calls decode in the ways that people do."""

    def __init__(self, batch_first, wrap=lambda tags: tags):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.crf, self.wrap = torch.nn.Linear(3, 5), torchcrf.CRF(5, batch_first), wrap

    def forward(self, x, mask=None):
        return self.wrap(self.crf.decode(self.linear(x), mask=mask))


def padded(paths, steps):
    return np.array([path + [0] * (steps - len(path)) for path in paths])


@pytest.mark.parametrize("exporter", ["dynamo", "legacy"])
@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("masked", [True, False])
def test_exportable(exporter, batch_first, masked, tmp_path):
    def inputs(batch, steps):
        x, lengths, *_ = pipeline_inputs(batch, steps)
        tensors = [x, (torch.arange(steps) < lengths[:, None]).byte()][: 1 + masked]
        return (
            tensors if batch_first else [tensor.transpose(0, 1).contiguous() for tensor in tensors]
        )

    model = Head(batch_first, (lambda tags: tags) if masked else torch.tensor).eval()
    axes = dict.fromkeys(["x", "mask"][: 1 + masked], (0, 1))
    with ops.exportable(model):
        session = ortops.session(
            export(model, inputs(4, 6), tmp_path / "model.onnx", exporter, axes)
        )
    for batch, steps in ((1, 1), (7, 3)):
        given = inputs(batch, steps)
        expected = padded(model(*given), steps) if masked else model(*given).numpy()
        assert_same(
            session.run(None, dict(zip(axes, map(np.asarray, given), strict=True))), [expected]
        )


def test_exportable_restores_the_model():
    model, x = Head(True), torch.tensor(EMISSION)
    before, attributes = model(x), set(vars(model.crf))
    with pytest.raises(RuntimeError, match="stop"), ops.exportable(model), ops.exportable(model):  # noqa: PT012
        assert model(x).tolist() == before
        raise RuntimeError("stop")
    assert (model(x), set(vars(model.crf))) == (before, attributes)
    with (
        pytest.raises(ValueError, match="Linear has no pytorch-crf layer"),
        ops.exportable(model.linear),
    ):
        pass


@pytest.mark.parametrize("batch_first", [True, False])
def test_decoder_and_packed_weights_match_the_layer(batch_first):
    layer, x = Head(batch_first).crf, torch.randn(4, 4, 5)
    packed = ortops.transitions.from_pytorch_crf(**dict(layer.named_parameters()))
    for decoder in (ops.CrfDecoder(layer), ops.CrfDecoder(packed, batch_first=batch_first)):
        path, score = decoder(x)
        assert path.tolist() == layer.decode(x)
    _, log_partition = ops.crf_marginals(x if batch_first else x.transpose(0, 1), packed)
    log_likelihood = layer(x, path if batch_first else path.T, reduction="none")
    torch.testing.assert_close(score - log_partition, log_likelihood.detach())


def test_stock_export_freezes_the_tags_and_verify_says_so(tmp_path, capsys):
    model, path = Head(True, torch.tensor), tmp_path / "frozen.onnx"
    torch.onnx.export(model, (torch.tensor(EMISSION),), path, dynamo=False)
    assert main(["verify", str(path)]) == 1
    assert "does not depend on any input" in capsys.readouterr().out


# In a process of its own: torch fails a second dynamo export of an LSTM.
TRAIN = """
import numpy as np, torch, torchcrf, ortops.torch

class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(12, 16)
        self.lstm = torch.nn.LSTM(16, 16, batch_first=True, bidirectional=True)
        self.out = torch.nn.Linear(32, 4)
        self.crf = torchcrf.CRF(4, batch_first=True)

    def emissions(self, ids):
        return self.out(self.lstm(self.embed(ids))[0])

    def forward(self, ids, mask):
        return self.crf.decode(self.emissions(ids), mask)

def data(batch, steps):
    ids = torch.randint(12, (batch, steps))
    mask = torch.arange(steps) < torch.randint(1, steps + 1, (batch, 1))
    return ids, mask, torch.nn.functional.pad(ids, (1, 0))[:, :-1] % 2 * 2 + ids % 2

torch.manual_seed(0)
torch.set_num_threads(1)
model = Tagger()
optimizer = torch.optim.Adam(model.parameters(), 0.03)
for _ in range(80):
    ids, mask, tags = data(32, 8)
    optimizer.zero_grad()
    (-model.crf(model.emissions(ids), tags, mask)).backward()
    optimizer.step()
model.eval()

folder, sample = sys.argv[1], data(2, 5)[:2]
names = dict(input_names=["ids", "mask"], output_names=["path"])
axes = {0: "batch", 1: "steps"}
with ortops.torch.exportable(model):
    torch.onnx.export(model, sample, f"{folder}/dynamo.onnx", dynamic_shapes=[axes, axes], **names)
    named_axes = dict.fromkeys(["ids", "mask", "path"], axes)
    torch.onnx.export(
        model, sample, f"{folder}/legacy.onnx", dynamo=False, dynamic_axes=named_axes, **names
    )
arrays = {}
for n, (batch, steps) in enumerate([(1, 1), (1, 9), (5, 1), (40, 13)]):
    ids, mask, tags = data(batch, steps)
    path = [tags + [0] * (steps - len(tags)) for tags in model(ids, mask)]
    arrays |= {f"ids{n}": ids, f"mask{n}": mask, f"path{n}": path, f"truth{n}": tags * mask}
np.savez(f"{folder}/expected.npz", **arrays)
"""


def test_trained_bilstm_crf(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    python(TRAIN, tmp_path, with_torch=True)
    data = dict(np.load(tmp_path / "expected.npz"))
    assert (data["path3"] == data["truth3"]).mean() > 0.98

    def agreement(model, backend="native", options=None):
        session = ortops.session(model, options, backend=backend)
        paths = [
            session.run(None, {"ids": data[f"ids{n}"], "mask": data[f"mask{n}"]})[0]
            for n in range(4)
        ]
        assert [path.shape for path in paths] == [data[f"path{n}"].shape for n in range(4)]
        return np.concatenate(
            [(path == data[f"path{n}"]).ravel() for n, path in enumerate(paths)]
        ).mean()

    for exporter in ("dynamo", "legacy"):
        path, options = tmp_path / f"{exporter}.onnx", onnxruntime.SessionOptions()
        assert [agreement(path, backend) for backend in ortops._runtime.sessions.BACKENDS] == [
            1,
            1,
            1,
        ]
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        assert agreement(path, options=options) == agreement(tmp_path / "optimized.onnx") == 1
        quantize_dynamic(path, tmp_path / "quantized.onnx")
        assert "MatMulInteger" in {
            node.op_type for node in onnx.load(tmp_path / "quantized.onnx").graph.node
        }
        assert agreement(tmp_path / "quantized.onnx") > 0.98
