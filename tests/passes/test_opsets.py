"""A model of an old opset keeps its results, or is refused."""

import numpy as np
import onnx
import pytest

import ortops
from ortops._ops.schemas import IS_ONNX_BEFORE_1_24
from tests.support import assert_same, make_model, stock_session, value_info

X = np.random.default_rng(0).random((2, 7, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "opset", "scale", "attributes", "is_refused"),
    [
        ("Resize", 10, 0.6, {}, True),
        ("Resize", 10, 1.7, {}, IS_ONNX_BEFORE_1_24),
        ("Resize", 10, 2, {"mode": "linear"}, IS_ONNX_BEFORE_1_24),
        ("Upsample", 9, 3, {"mode": "linear"}, IS_ONNX_BEFORE_1_24),
        ("Hardmax", 11, None, {}, IS_ONNX_BEFORE_1_24),
        ("Softmax", 11, None, {}, False),
    ],
)
def test_conversion(op, opset, scale, attributes, is_refused):
    scales = [onnx.numpy_helper.from_array(np.float32([1, scale, 1]), "s")] if scale else []
    node = onnx.helper.make_node(op, ["x", *(each.name for each in scales)], ["y"], **attributes)
    model = make_model([node], [value_info("x", "f", ["B", "T", 3])], ["y"], scales, opset)
    del model.opset_import[1]
    if is_refused:
        with pytest.raises(ValueError, match=f"would change the results of {op}"):
            ortops.build.Graph(model)
    else:
        converted = ortops.build.Graph(model).model()
        assert_same(*(stock_session(each).run(None, {"x": X}) for each in (converted, model)), 1e-6)
