"""Every op as a torch op, from its declaration and its case table alone."""

import collections

import numpy as np
import onnx
import pytest

import ortops
from ortops._ops import OPS
from tests.cases import TABLES
from tests.support import assert_same, stock_session, threads

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from ortops.torch._derived import function_name  # noqa: E402
from ortops.torch._library import from_numpy, to_numpy, torch_op  # noqa: E402
from tests.torch.exporting import export  # noqa: E402

# Those that torch, the exporters and ONNX Runtime's binding all take.
COMMON_TYPES = [np.dtype(name) for name in ("float32", "int32", "int64", "bool")]


def tensors(op, case):
    return [None if x is None else from_numpy(x.copy()) for x in OPS[op].all_inputs(case.inputs)]


def attributes(op, case):
    values = OPS[op].all_attributes(case.attributes).values()
    return [list(value) if isinstance(value, tuple) else value for value in values]


def call(op, inputs, attribute_values):
    outputs = torch_op(op)(*inputs, *attribute_values)
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def given(case):
    return [x for x in case.inputs if x is not None]


def fits(op, case, sample):
    """Whether a model traced on the sample takes the case. torch freezes sizes of 0 and 1."""

    def form(each):
        inputs = OPS[op].all_inputs(each.inputs)
        return [x is not None and (x.dtype, x.ndim) for x in inputs], attributes(op, each)

    return form(case) == form(sample) and all(
        size == traced or traced > 1
        for x, y in zip(given(case), given(sample), strict=True)
        for size, traced in zip(x.shape, y.shape, strict=True)
    )


def cases_of_one_model(op):
    """A sample, and then cases of other shapes that fit it: as many as the table allows."""
    usable = [
        case
        for case in TABLES[op]
        if case.is_good and all(x.dtype in COMMON_TYPES for x in given(case))
    ]

    def served_by(sample):
        by_shapes = {}
        for case in [sample, *usable]:
            if fits(op, case, sample):
                by_shapes.setdefault(tuple(x.shape for x in given(case)), case)
        return list(by_shapes.values())

    samples = [case for case in usable if not case.is_bulk and all(x.size for x in given(case))]
    return max(map(served_by, samples), key=len)


@pytest.fixture(scope="module")
def chosen():
    return {op: cases_of_one_model(op) for op in OPS}


@pytest.mark.parametrize("op", OPS)
def test_op_has_a_public_function(op):
    name = "crf_decode" if op == "CrfDecoding" else function_name(OPS[op])
    assert name in ortops.torch.__all__
    assert callable(getattr(ortops.torch, name))


@pytest.mark.parametrize("op", OPS)
def test_eager_passes_the_table(op):
    for case in TABLES[op]:
        if case.is_good:
            outputs = call(op, tensors(op, case), attributes(op, case))
            assert_same(map(to_numpy, outputs), case.expected, case.tolerance)
        elif not case.expected.startswith("attribute"):  # torch checks a call's arguments itself.
            with pytest.raises(ValueError, match=op) as caught:
                call(op, tensors(op, case), attributes(op, case))
            assert str(caught.value) == f"{op}: {case.expected}"


@pytest.mark.parametrize("op", OPS)
def test_opcheck(op, chosen):
    sample = chosen[op][0]
    torch.library.opcheck(torch_op(op), (*tensors(op, sample), *attributes(op, sample)))


@pytest.mark.parametrize("op", OPS)
def test_fake_outputs_match_in_every_good_case(op):
    for case in TABLES[op]:
        if case.is_good and not case.is_bulk:
            arguments = (*tensors(op, case), *attributes(op, case))
            torch.library.opcheck(torch_op(op), arguments, test_utils="test_faketensor")


class SideBySide(torch.nn.Module):
    """Calls each op as its sample does, on the next few of the inputs."""

    def __init__(self, samples):
        super().__init__()
        self.calls = [
            (op, [x is not None for x in OPS[op].all_inputs(case.inputs)], attributes(op, case))
            for op, case in samples.items()
        ]

    def forward(self, *inputs):
        remaining = collections.deque(inputs)
        outputs = []
        for op, present, attribute_values in self.calls:
            own = [remaining.popleft() if is_there else None for is_there in present]
            outputs += call(op, own, attribute_values)
        return tuple(outputs)


@pytest.mark.parametrize("exporter", ["dynamo", "legacy", "captured"])
def test_every_op_exports_with_dynamic_sizes(exporter, chosen, tmp_path):
    assert [op for op, cases in chosen.items() if len(cases) < 2] == [], "these need more shapes"
    samples = {op: cases[0] for op, cases in chosen.items()}
    arrays = [x for case in samples.values() for x in given(case)]
    axes = {
        f"in{index}_": np.flatnonzero(np.greater(x.shape, 1)).tolist()
        for index, x in enumerate(arrays)
    }
    inputs = [from_numpy(x.copy()) for x in arrays]
    path = export(SideBySide(samples).eval(), inputs, tmp_path / "model.onnx", exporter, axes)
    nodes = onnx.load(path).graph.node
    assert {node.op_type for node in nodes if node.domain == ortops.DOMAIN} == set(OPS)

    for session in (ortops.session(path, threads(1)), stock_session(ortops.embed_fallback(path))):
        for turn in range(max(map(len, chosen.values()))):
            cases = [own[turn % len(own)] for own in chosen.values()]
            feed = dict(zip(axes, [x for case in cases for x in given(case)], strict=True))
            outputs = iter(session.run(None, feed))
            for case in cases:
                assert_same([next(outputs) for _ in case.expected], case.expected, case.tolerance)
