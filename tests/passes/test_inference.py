import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from tests.processes import python
from tests.support import i64, make_model, our_node, value_info

F, I = np.float32, np.int64  # noqa: E741
TRANSITION = (F, [5, 3])
TOO_NEW = ortops.OPSET_VERSION + 1


def model_of(op, inputs, outputs=2, **attributes):
    """An input is (dtype, shape), an array for a constant, or None."""
    names = [f"in{index}" if x is not None else "" for index, x in enumerate(inputs)]
    given = dict(zip(names, inputs, strict=True))
    return make_model(
        [our_node(op, names, made := [f"out{index}" for index in range(outputs)], **attributes)],
        [value_info(name, *x) for name, x in given.items() if isinstance(x, tuple)],
        made,
        [
            onnx.numpy_helper.from_array(x, name)
            for name, x in given.items()
            if isinstance(x, np.ndarray)
        ],
    )


def shapes(model):
    def dims(tensor):
        named = [dim.dim_param or dim.dim_value for dim in tensor.shape.dim]
        return (
            [None if str(dim).startswith("unk") else dim for dim in named]
            if tensor.HasField("shape")
            else None
        )

    return [dims(value.type.tensor_type) for value in model.graph.output]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        ("CrfDecoding", [(F, ["B", "T", 3]), TRANSITION], {}, [["B", "T"], ["B"]]),
        (
            "CrfDecoding",
            [(F, None), TRANSITION, None, None, (bool, ["B", 7])],
            {},
            [["B", 7], ["B"]],
        ),
        ("CrfDecoding", [(F, None), TRANSITION], {}, [[None, None], [None]]),
        ("CrfDecoding", [(F, ["N", 3]), TRANSITION], {}, [["N", 1], [1]]),
        ("CrfDecoding", [(F, None), TRANSITION, None, i64([0, 2, 6])], {}, [[6, 1], [2]]),
        ("CrfMarginals", [(F, ["B", "T", None]), TRANSITION, (I, [4])], {}, [[4, "T", 3], [4]]),
        ("CrfNBest", [(F, ["N", 3]), TRANSITION, None, (I, [5])], {"n": 2}, [["N", 2], [4, 2]]),
        ("SequenceUnpad", [(F, ["B", "T", "D"]), i64([2, 3])], {}, [[5, "D"], [3]]),
        ("SequenceUnpad", [(F, ["B", "T"]), (I, ["B"])], {}, [[None, 1], [None]]),
        ("SequencePad", [(F, ["N", "D"]), (I, [4])], {"padded_length": 9}, [[3, 9, "D"], [3]]),
        (
            "SliceLodLevels",
            [(I, None), i64([0, 2, 7])],
            {"level_begin": 1, "level_end": 2},
            [[5], [2]],
        ),
        ("SliceLodElements", [(I, None), (I, [3]), i64(1), i64(4)], {"level": 1}, [[4], [2], [2]]),
        ("RemoveRowElements", [(F, [None, 4]), (I, ["R"])], {}, [["R", 3], ["R"]]),
        ("Squeeze", [(F, ["B", 1])], {}, [None]),
        ("Squeeze", [(F, ["B", "one", 1])], {"axis": [1]}, [["B", 1]]),
    ],
)
def test_inference(op, inputs, attributes, expected):
    model = model_of(op, inputs, len(expected), **attributes)
    before = model.SerializeToString()
    assert shapes(onnx.shape_inference.infer_shapes(model, strict_mode=True)) == expected
    assert shapes(ortops.infer_shapes(model)) == expected
    assert model.SerializeToString() == before
    ortops.check(model)


def test_default_of_an_input_is_no_constant():
    model = model_of("SequenceUnpad", [(F, [2, 4, 3]), i64([2, 3])])
    model.graph.input.append(value_info("in1", I, [2]))
    assert shapes(ortops.infer_shapes(model)) == [[None, 3], [3]]


def test_offsets_of_unknown_type_are_not_taken_as_absent():
    nodes = [
        helper.make_node("Mystery", [], ["o"], domain="other"),
        our_node("CrfDecoding", ["x", "w", "", "o"], ["p", "s"]),
    ]
    model = make_model(
        nodes,
        [value_info("x", F, ["N", 3]), value_info("w", *TRANSITION)],
        ["p", "s"],
        domains=["other"],
    )
    assert shapes(ortops.infer_shapes(model)) == [["N", 1], [None]]


def test_stock_checker_refuses_static_errors():
    model = ortops.infer_shapes(model_of("CrfDecoding", [(F, ["B", "T", 3]), TRANSITION]))
    onnx.checker.check_model(model, full_check=True)
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 3
    with pytest.raises(
        onnx.shape_inference.InferenceError,
        match=r"transition has shape \[3,3\], but must be \[5,3\]",
    ):
        onnx.checker.check_model(model, full_check=True)


def with_opset(model, version):
    model.opset_import[1].version = version
    return model


def with_output(model, *info):
    model.graph.output[0].CopyFrom(value_info("out0", *info))
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of("CrfDecode", [(F, None)]), "no op 'CrfDecode'; did you mean CrfDecoding"),
        (model_of("Squeeze", [(F, None)], 1, axes=[0]), "no attribute 'axes'; the op has axis"),
        (model_of("Squeeze", [(F, None)] * 2, 1), "2 inputs are given"),
        (model_of("Squeeze", [(F, None)], 2), "2 outputs are given"),
        (model_of("SequenceUnpad", [(F, None), (I, None)], 1), "output offsets is required"),
        (model_of("SequenceUnpad", [(F, None)]), "input lengths is required"),
        (
            model_of("SequenceUnpad", [(F, None), (np.int32, None)]),
            "lengths has type int32, but must have type int64",
        ),
        (
            model_of("CrfDecoding", [(F, None), (np.float64, None)]),
            "transition has type double, but must have type float",
        ),
        (
            model_of("CrfDecoding", [(F, None), TRANSITION], pad_value=0.5),
            "pad_value must be an integer",
        ),
        (with_opset(model_of("Squeeze", [(F, None)], 1), TOO_NEW), f"imports version {TOO_NEW}"),
        (
            with_output(model_of("Squeeze", [(F, [1, 3])], 1), F, [4]),
            r"y is declared as \[4\], but is \[3\]",
        ),
        (
            with_output(model_of("Squeeze", [(F, [1, 3])], 1), I, [3]),
            "y is declared as int64, but is float",
        ),
    ],
)
def test_check_names_the_node(model, message, backend):
    for action in (ortops.check, lambda model: ortops.session(model, backend=backend)):
        with pytest.raises(ValueError, match=f"node 'under_test': .*{message}"):
            action(model)


def test_check_covers_standard_nodes():
    model = make_model(
        [helper.make_node("Add", ["a", "b"], ["c"], "sum")],
        [value_info("a", F, [2]), value_info("b", F, [3])],
        ["c"],
    )
    with pytest.raises(ValueError, match=r"node name: sum.*Incompatible dimensions"):
        ortops.check(model)


def test_import_is_light_repeatable_and_leaves_onnx_whole():
    source = """
        import importlib, ortops
        importlib.reload(ortops)
        import onnx.reference
        print([name for name in ("torch", "onnxruntime_extensions") if name in sys.modules])
        print(onnx.defs.has("Squeeze", "ai.ortops"))
    """
    assert python(source, with_torch=True, fresh=True).split() == ["[]", "True"]
