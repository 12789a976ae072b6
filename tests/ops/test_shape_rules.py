"""Shape inference against real outputs, on seeded random choices from the case tables."""

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ortops
from tests.cases import TABLES
from tests.support import one_node, threads


@pytest.mark.slow
@pytest.mark.parametrize("op", TABLES)
@given(st.data())
def test_inferred_shapes_agree_with_real_outputs(op, data):
    """Whatever part of the inputs' shapes is hidden, inference claims nothing false."""
    good = [case for case in TABLES[op] if case.is_good and "bfloat16" not in case.name]
    case = data.draw(st.sampled_from(good))

    def blurred(shape):
        dims = [data.draw(st.sampled_from([size, None, f"n{size}"])) for size in shape]
        return data.draw(st.sampled_from([dims, dims, None]))

    shapes = [x is not None and blurred(x.shape) for x in case.inputs]
    constants = [index for index in range(1, len(shapes)) if data.draw(st.booleans())]
    model, feed = one_node(op, case.inputs, case.attributes, shapes=shapes, constants=constants)
    model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for value, real in zip(
        model.graph.output, ortops.session(model, threads(1)).run(None, feed), strict=True
    ):
        tensor = value.type.tensor_type
        assert tensor.elem_type == onnx.helper.np_dtype_to_tensor_dtype(real.dtype)
        for dim, size in zip(tensor.shape.dim, real.shape, strict=tensor.HasField("shape")):
            assert (
                dim.dim_param.startswith("unk")
                or (dim.dim_param or f"n{dim.dim_value}") == f"n{size}"
            )
