"""What declaring an op gives, shown on an op of a later domain version that exists only here."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import ortops
from ortops import build
from ortops._ops import OPS, newest_version, schemas
from ortops._ops.attribute import FLOAT, FLOATS, STRING, Attribute
from ortops._ops.building import apply
from ortops._ops.spec import Op, Port
from ortops._runtime import native
from tests.support import stock_session

VERSION = newest_version() + 1
TERMS = 8


def overloads(op):
    """The op's signatures as the library lists them."""
    variables = sorted({port.type for port in op.inputs if isinstance(port.type, str)})
    attributes = [
        (each.name, int(each.type), None if each.default is None else each.read(None))
        for each in op.attributes
    ]
    for dtypes in itertools.product(*(op.types[name] for name in variables)):
        chosen = dict(zip(variables, dtypes, strict=True))
        bound = op.bind_types([port.type_under(chosen) for port in op.inputs])
        inputs, outputs = (
            tuple((port.name, int(port.type_under(bound)), port.optional) for port in ports)
            for ports in (op.inputs, op.outputs)
        )
        yield op.name, op.since_version, inputs, outputs, frozenset(attributes)


def test_cpp_and_python_declare_the_same():
    def default(attribute):
        value = attribute["default"]
        if attribute["type"] in (FLOAT, FLOATS) and value is not None:
            value = np.float32(value).tolist()
        return tuple(value) if isinstance(value, list) else value

    def ports(listed):
        return tuple((port["name"], port["type"], port["optional"]) for port in listed)

    in_cpp = {
        (
            entry["name"],
            entry["since_version"],
            ports(entry["inputs"]),
            ports(entry["outputs"]),
            frozenset((each["name"], each["type"], default(each)) for each in entry["attributes"]),
        )
        for entry in native.signatures()
    }
    assert in_cpp == {signature for op in OPS.values() for signature in overloads(op)}


def blend_reference(*terms, scale, mode, shifts):
    combine = np.sum if mode == "sum" else np.max
    return [combine([x for x in terms if x is not None], axis=0) * scale + sum(shifts)]


def blend_portable(body, *terms, scale, mode, shifts):
    g = body.g
    combined = g.op(mode.title(), *(x for x in terms if x is not None))
    return [g.op("Add", g.op("Mul", combined, scale), float(sum(shifts)))]


BLEND = Op(
    name="WideBlend",
    since_version=VERSION,
    doc="Sums its inputs or takes their maximum, then scales and shifts.",
    inputs=tuple(Port(f"x{index}", "T", "", optional=index > 0) for index in range(TERMS)),
    outputs=(Port("y", "T", ""),),
    attributes=(
        Attribute("scale", FLOAT, ""),
        Attribute("mode", STRING, "", default="sum"),
        Attribute("shifts", FLOATS, "", default=()),
    ),
    types={
        "T": [onnx_type for onnx_type in OPS["Squeeze"].types["T"] if onnx_type.name == "FLOAT"]
    },
    shape_rule=lambda first, *others, **attributes: [first.shape],
    reference=blend_reference,
    portable=blend_portable,
)


@pytest.fixture
def later_release(monkeypatch):
    monkeypatch.setitem(OPS, BLEND.name, BLEND)
    schemas.register()
    yield
    onnx.defs.deregister_schema(BLEND.name, VERSION, ortops.DOMAIN)


def model(*, blends, **attributes):
    g = build.Graph()
    y = build.squeeze(g, g.input("x", np.float32, ["n", 1]), 1)
    if blends:
        (y,) = apply(g, BLEND, [y, None, *[y] * (TERMS - 2)], **attributes)
    return g.model(y=y)


def imported(proto):
    return next(entry for entry in proto.opset_import if entry.domain == ortops.DOMAIN)


FEED = {"x": np.float32([[1], [2]])}


def test_old_ops_alone_are_written_in_their_own_version(later_release):
    old = model(blends=False)
    assert imported(old).version == 1
    for version in (1, VERSION):
        imported(old).version = version
        ortops.check(old)
        assert ortops.session(old).run(None, FEED)[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [({"scale": 0.5}, [3.5, 7]), ({"scale": 2.0, "mode": "max", "shifts": [1.0, 0.5]}, [3.5, 5.5])],
)
def test_two_versions_in_one_model(later_release, attributes, expected):
    both = model(blends=True, **attributes)
    assert imported(both).version == VERSION
    onnx.checker.check_model(both, full_check=True)
    for session in (
        ReferenceEvaluator(both, new_ops=ortops.reference_ops()),
        ortops.session(both, backend="portable"),
        stock_session(ortops.embed_fallback(both)),
    ):
        assert session.run(None, FEED)[0].tolist() == expected


def test_new_op_is_refused_under_an_old_version(later_release):
    both = model(blends=True, scale=1.0)
    imported(both).version = 1
    with pytest.raises(ValueError, match=f"version 1 of .*WideBlend needs version {VERSION}"):
        ortops.check(both)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "scale is required"),
        ({"scale": 1}, "scale must be a float"),
        ({"scale": [1.0]}, "scale must be a float"),
        ({"scale": 1.0, "mode": 3}, "mode must be a string"),
        ({"scale": 1.0, "shifts": 1.0}, "shifts must be a list of floats"),
        ({"scale": 1.0, "shifts": "1"}, "shifts must be a list of floats"),
    ],
)
def test_attribute_of_the_wrong_type(later_release, attributes, message):
    with pytest.raises(ValueError, match=f"WideBlend: attribute {message}"):
        model(blends=True, **attributes)


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore")
def test_torch_function_follows_from_the_declaration(later_release, monkeypatch, tmp_path):
    torch = pytest.importorskip("torch")
    from ortops.torch import _derived, _library

    if not hasattr(torch.ops.ortops, BLEND.name):  # Unless that import has just registered it.
        _library.register(BLEND)
    monkeypatch.setattr(native, "run", lambda op, *arguments: op.evaluate(*arguments))
    wide_blend = _derived.derive(BLEND)

    class Both(torch.nn.Module):
        def forward(self, x):
            y = ortops.torch.squeeze(x, 1)
            return wide_blend(y, x7=2 * y, scale=0.5, mode="max", shifts=[1.0])

    sample = torch.ones(3, 1)
    assert Both()(sample).tolist() == [2, 2, 2]
    path = tmp_path / "both.onnx"
    for options in ({"dynamic_shapes": [{0: "n"}]}, {"dynamo": False, "dynamic_axes": {"x": [0]}}):
        torch.onnx.export(Both().eval(), (sample,), path, input_names=["x"], **options)
        assert ortops.session(path, backend="portable").run(None, FEED)[0].tolist() == [2, 3]
