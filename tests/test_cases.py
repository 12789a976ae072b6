"""Every op's table on every back end."""

import onnx
import onnxruntime
import pytest
from cases import TABLES
from support import assert_same, one_node, run

import ortops
from ortops._backends import native
from ortops._ops import OPS
from ortops._schemas import _HIDES_UNTYPED_INPUTS


def cases(keep=lambda op, case: True):
    rows = [(op, case) for op, table in TABLES.items() for case in table if keep(op, case)]
    return pytest.mark.parametrize(("op", "case"), rows, ids=[f"{op}: {case.name}" for op, case in rows])


def is_good(op, case):
    return not isinstance(case.expected, str)


def check(op, case, outputs, exact_message=True):
    if is_good(op, case):
        assert_same(outputs(), case.expected, case.tolerance)
        return
    # A portable check's message is the name of a node, and starts with the op's too.
    with pytest.raises(Exception, match=f"{op}: ") as caught:
        outputs()
    assert not exact_message or str(caught.value).rstrip().endswith(f"{op}: {case.expected}")


@cases()
def test_reference(op, case):
    check(op, case, lambda: run(op, case.inputs, case.attributes, "reference"))


@cases()
def test_backend(op, case, backend):
    check(op, case, lambda: run(op, case.inputs, case.attributes, backend), backend != "portable")


@cases(lambda op, case: not case.name.startswith("paddle"))
@pytest.mark.parametrize(("how", "opset"), [("portable", 13), ("fallback", 13), ("fallback", 21)])
def test_standard_ops_in_other_opsets(op, case, how, opset):
    check(op, case, lambda: run(op, case.inputs, case.attributes, how, opset=opset), exact_message=False)


@cases(lambda op, case: not case.name.startswith("paddle"))
def test_static_shapes(op, case, backend):
    shapes = [x is not None and x.shape for x in case.inputs]
    check(op, case, lambda: run(op, case.inputs, case.attributes, backend, shapes=shapes), backend != "portable")


@cases(lambda op, case: is_good(op, case) and not case.name.startswith("paddle"))
def test_fallback_with_known_ranks(op, case):
    shapes = [x is not None and [None] * x.ndim for x in case.inputs]
    check(op, case, lambda: run(op, case.inputs, case.attributes, "fallback", shapes=shapes))


@cases(lambda op, case: op.startswith("Crf"))
def test_instruction_set_with_constant_transition(op, case, instruction_set):
    check(op, case, lambda: native.run(OPS[op], case.inputs, case.attributes))
    if is_good(op, case):
        check(op, case, lambda: run(op, case.inputs, case.attributes, constants=[1]))


@cases(lambda op, case: not is_good(op, case))
def test_library_alone_refuses(op, case):
    """Without Python, nothing checks a model before the kernels do."""

    def outputs():
        model, feed = one_node(op, case.inputs, case.attributes)
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library(ortops.get_library_path())
        return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)

    check(op, case, outputs)


@cases(is_good)
def test_stock_onnx_infers_the_outputs(op, case):
    model, _ = one_node(op, case.inputs, case.attributes, constants=range(len(case.inputs)))
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    onnx.checker.check_model(inferred, full_check=True)
    for value, real in zip(inferred.graph.output, OPS[op].evaluate(case.inputs, case.attributes), strict=True):
        tensor = value.type.tensor_type
        assert tensor.elem_type == onnx.helper.np_dtype_to_tensor_dtype(real.dtype)
        dims = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]
        if _HIDES_UNTYPED_INPUTS and "packed" in case.name and dims[0] is None:
            dims[0] = 1  # There, offsets that are left out look like offsets of unknown type.
        assert dims == ([None, 4] if op == "TagSpans" else list(real.shape))
