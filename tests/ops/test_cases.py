"""Every op's table on every back end."""

import onnx
import onnxruntime
import pytest

import ortops
from ortops._ops import OPS
from ortops._ops.schemas import IS_ONNX_BEFORE_1_24
from ortops._runtime import native
from tests.cases import TABLES
from tests.support import assert_failed_check, assert_same, one_node, run, threads

BACKENDS = [pytest.param("native", marks=pytest.mark.native), "extensions", "portable"]


def cases(keep=lambda op, case: True):
    rows = [(op, case) for op, table in TABLES.items() for case in table if keep(op, case)]
    ids = [f"{op}: {case.name}" for op, case in rows]
    return pytest.mark.parametrize(("op", "case"), rows, ids=ids)


def weights(op):
    return [index for index, port in enumerate(OPS[op].inputs) if port.is_weight]


def check(op, case, outputs):
    """`outputs()` gives the case's outputs, or raises its exact error."""
    if case.is_good:
        assert_same(outputs(), case.expected, case.tolerance)
        return
    with pytest.raises(Exception, match=f"{op}: ") as caught:
        outputs()
    assert str(caught.value).rstrip().endswith(f"{op}: {case.expected}")


def check_on(backend, op, case, shapes=None, **settings):
    def outputs():
        return run(op, case.inputs, case.attributes, backend, shapes=shapes, **settings)

    if case.check is None or backend not in ("portable", "fallback"):
        check(op, case, outputs)
        return
    with pytest.raises(Exception, match=f"{op}: ") as caught:
        outputs()
    message = str(caught.value)
    is_refused_by_the_shape_rule = shapes is not None and caught.type is ValueError
    if is_refused_by_the_shape_rule:
        assert message.endswith(f"{op}: {case.expected}")
    else:
        assert_failed_check(message, op, case.check)


@cases()
def test_reference(op, case):
    check_on("reference", op, case)


# Each back end takes all the cases in turn, so that they can share its sessions.
@cases()
@pytest.mark.parametrize("backend", BACKENDS, indirect=True)
def test_backend(op, case, backend):
    check_on(backend, op, case)


@pytest.mark.opsets
@cases(lambda op, case: not case.is_bulk)
@pytest.mark.parametrize(("how", "opset"), [("portable", 13), ("fallback", 13), ("fallback", 21)])
def test_standard_ops_in_other_opsets(op, case, how, opset):
    check_on(how, op, case, opset=opset)


@pytest.mark.opsets
@cases(lambda op, case: not case.is_bulk)
@pytest.mark.parametrize("backend", BACKENDS, indirect=True)
def test_static_shapes(op, case, backend):
    check_on(backend, op, case, shapes=[x is not None and x.shape for x in case.inputs])


@pytest.mark.opsets
@cases(lambda op, case: case.is_good and not case.is_bulk)
def test_fallback_with_known_ranks(op, case):
    check_on("fallback", op, case, shapes=[x is not None and [None] * x.ndim for x in case.inputs])


@pytest.mark.native
@cases()
def test_instruction_set(op, case, instruction_set):
    check(op, case, lambda: native.run(OPS[op], case.inputs, case.attributes))
    if case.is_good and weights(op):
        check_on("native", op, case, constants=weights(op))


@pytest.mark.native
@cases(lambda op, case: not case.is_good)
def test_library_alone_refuses(op, case):
    """Without Python, nothing checks a model before the kernels do."""

    def outputs():
        model, feed = one_node(op, case.inputs, case.attributes)
        options = threads(2)
        options.register_custom_ops_library(ortops.get_library_path())
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)

    check(op, case, outputs)


@cases(lambda op, case: case.is_good)
def test_stock_onnx_infers_the_outputs(op, case):
    model, _ = one_node(op, case.inputs, case.attributes, constants=range(len(case.inputs)))
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    onnx.checker.check_model(inferred, full_check=True)
    outputs = OPS[op].evaluate(case.inputs, case.attributes)
    for index, (value, real) in enumerate(zip(inferred.graph.output, outputs, strict=True)):
        tensor = value.type.tensor_type
        assert tensor.elem_type == onnx.helper.np_dtype_to_tensor_dtype(real.dtype)
        dims = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]
        expected = [
            None if (index, axis) in case.unknown_sizes else size
            for axis, size in enumerate(real.shape)
        ]
        if IS_ONNX_BEFORE_1_24 and "packed" in case.name and dims[0] is None:
            dims[0] = 1  # There, offsets that are left out look like offsets of unknown type.
        assert dims == expected
