"""Ops whose meaning depends on the release that saved them, or differs from ONNX's."""

import numpy as np
import pytest

import ortops
import ortops.paddle
from ortops.paddle._messages import ATTRIBUTE_FIELDS, DENSE_TENSOR, DTYPES, ProgramMessage
from ortops.paddle._program import Operation
from ortops.paddle._uses import Use, uses
from tests.support import assert_same, i64

V1_8, V2_0, V2_6, UNKNOWN = 1008005, 2000000, 2006002, 0
f32, f64, i32, inf = np.float32, np.float64, np.int32, np.inf
FIELDS = {int: "i", float: "f", str: "s", bool: "b", list: "ints"}
OUTPUTS = {"conv2d": "Output", "sequence_mask": "Y"}


def convert(folder, release, *ops, has_lod=False):
    """Each op is its type and its arguments, and takes the result of the one before by "last".

    Returns a function that runs the model. Arrays are fed, and have a dynamic first axis.
    """
    program = ProgramMessage()
    program.version.number = release
    block = program.blocks.add()
    feed = {}

    def add(kind, inputs, outputs, attributes):
        op = block.ops.add(type=kind.encode())
        for slots, given in ((op.inputs, inputs), (op.outputs, outputs)):
            for slot, name in given.items():
                slots.add(parameter=slot.encode(), arguments=[name.encode()])
        for name, value in attributes.items():
            field = FIELDS[type(value)]
            number = next(key for key, each in ATTRIBUTE_FIELDS.items() if each == field)
            stored = value.encode() if field == "s" else value
            op.attrs.add(name=name.encode(), type=number, **{field: stored})

    def fed(array):
        name = f"x{len(feed)}"
        declared = block.vars.add(name=name.encode()).type
        declared.kind = DENSE_TENSOR
        declared.dense.lod_level = int(has_lod)
        declared.dense.tensor.data_type = next(key for key in DTYPES if DTYPES[key] == array.dtype)
        declared.dense.tensor.dims[:] = [-1, *array.shape[1:]]
        add("feed", {}, {"Out": name}, {"col": len(feed)})
        feed[name] = array
        return name

    for at, (kind, arguments) in enumerate(ops):
        inputs = {
            slot: f"y{at - 1}" if isinstance(value, str) else fed(value)
            for slot, value in arguments.items()
            if slot[0].isupper()
        }
        attributes = {name: value for name, value in arguments.items() if name not in inputs}
        add(kind, inputs, {OUTPUTS.get(kind, "Out"): f"y{at}"}, attributes)
    add("fetch", {"X": f"y{len(ops) - 1}"}, {}, {})
    (folder / "__model__").write_bytes(program.SerializeToString())
    session = ortops.session(ortops.paddle.convert(folder))
    return lambda **more: session.run(None, feed | more)


def op(kind, **arguments):
    return kind, arguments


def conv(**attributes):
    image = np.arange(10, dtype=f32).reshape(1, 1, 1, 10)
    usual = {"strides": [1, 1], "dilations": [1, 1], "paddings": [0, 0], "groups": 1}
    return op("conv2d", Input=image, Filter=f32([[[[1, 10]]]]), **usual | attributes)


ROWS = f32([[1, 2, 3], [4, 5, 6]])
SIGNS = {"X": i64([-7, 7, -7, 2**60 + 1]), "Y": i64([2, -2, -2, 2])}
FLOORDIV = op("elementwise_floordiv", **SIGNS)
MOD = op("elementwise_mod", **SIGNS)
FLOAT_MOD = op("elementwise_mod", X=f32([-7, 3]), Y=f32([2, 1e9]))
LEAKY = op("leaky_relu", X=f32([-2, 2]), alpha=3.0)
EQUAL = op("equal", X=f32([inf, 0, 1]), Y=f32([inf, 1e-9, 2]))
COUNT = op("reduce_sum", X=i32([[1, 2], [3, 4]]), dim=[1])
INFINITE = op("fill_constant", shape=[1], dtype=5, str_value="-inf")
BACKWARD = op(
    "strided_slice", Input=ROWS, axes=[1], starts=[2], ends=[0], strides=[-2], infer_flags=[1]
)
RANGE = op("range", Start=f32([0]), End=f32([0.3]), Step=f32([0.1]))
LOG = op("log", X="last")

# Each result is from the release named.
RESULTS = [
    (V1_8, [FLOORDIV], i64([-3, -3, 3, 2**59])),
    (V2_6, [FLOORDIV], i64([-4, -4, 3, 2**59])),
    (V1_8, [MOD], i64([-1, 1, -1, 1])),
    (V2_6, [MOD], i64([1, -1, -1, 1])),
    (V1_8, [FLOAT_MOD], f32([1, 3])),
    (V2_6, [FLOAT_MOD], f32([1, 3])),
    (V1_8, [LEAKY], f32([-2, 6])),
    (V2_6, [LEAKY], f32([-6, 2])),
    (V1_8, [EQUAL], np.array([False, True, False])),
    (V2_6, [EQUAL], np.array([True, True, False])),
    (V1_8, [COUNT], i32([3, 7])),
    (V2_6, [COUNT], i64([3, 7])),
    (V1_8, [op("flip", X=ROWS, dims=[0])], ROWS[::-1]),
    (V2_6, [op("flip", X=ROWS, axis=[1, -1])], ROWS[:, ::-1]),
    (V1_8, [op("linspace", Start=f64([1]), Stop=f64([2]), Num=i32([3]))], f64([1, 1.5, 2])),
    (V1_8, [RANGE], f32([0, 0.1, 0.2])),
    (V1_8, [op("sequence_mask", X=f32([1.5]), maxlen=3, out_dtype=3)], i64([[1, 1, 0]])),
    (V1_8, [conv(padding_algorithm="SAME", strides=[1, 3])], f32([[[[10, 43, 76, 9]]]])),
    (V1_8, [op("softmax", X=f32([[-300, 5]])), LOG], f32([[-64, 0]])),
    (V1_8, [op("sigmoid", X=f32([-50, -12])), LOG], f32([-50, -12])),
    (V1_8, [op("softplus", X=f32([-50, 0])), LOG], f32([-inf, -0.366513])),
    (
        V2_6,
        [op("softmax", X=f32([[-300, 5]])), op("matmul", X="last", Y=f32([[1], [0]])), LOG],
        f32([[-64]]),
    ),
]


@pytest.mark.parametrize(("release", "ops", "expected"), RESULTS)
def test_result_is_that_of_the_release(release, ops, expected, tmp_path):
    assert_same(convert(tmp_path, release, *ops)(), [expected], 1e-5 * (expected.dtype.kind == "f"))


@pytest.mark.parametrize(
    ("release", "refused", "cause"),
    [
        *((UNKNOWN, each, "two ways") for each in (FLOORDIV, MOD, LEAKY, EQUAL, COUNT, INFINITE)),
        (V2_0, MOD, "two ways"),
        (2005002, FLOORDIV, "two ways"),
        (2003002, COUNT, "two ways"),
        (V1_8, INFINITE, "wrongly"),
        (V1_8, BACKWARD, "wrongly"),
        (V1_8, op("elu", X=ROWS, alpha=-1.0), "wrongly"),
        (V1_8, op("reduce_max", X=ROWS, dim=[0, 1]), "every axis listed"),
        (V1_8, op("elementwise_mod", X=ROWS[0], Y=ROWS), "lower rank"),
        (2003002, op("elementwise_pow", X=ROWS[0], Y=ROWS), "lower rank"),
        (2000002, op("less_than", X=ROWS[0], Y=ROWS), "lower rank"),
        (V1_8, op("elementwise_add", X=ROWS, Y=ROWS.T[:, :1], axis=1), "same rank"),
        (V1_8, op("fill_constant", shape=[1], dtype=3, str_value="1e3"), "str_value"),
        (V2_6, op("fill_constant", shape=[1], dtype=3, str_value=str(2**53 + 1)), "str_value"),
        (V2_6, op("slice", Input=ROWS, axes=[-1], starts=[0], ends=[1]), "negative axis"),
        (V2_6, op("slice", Input=ROWS, axes=[1, 1], starts=[0, 1], ends=[2, 2]), "twice"),
        (V2_6, op("split", X=ROWS, axis=-1, sections=[1, -1]), "negative axis"),
        (V2_6, op("split", X=ROWS, axis=1, sections=[1, 2], num=2), "both"),
        (V2_6, op("reduce_mean", X=ROWS, dim=[1], out_dtype=3), "out_dtype"),
        (V2_6, op("matmul", X=np.ones((2, 1, 2, 2), f32), Y=np.ones((2, 2, 2), f32)), "batch"),
        (V2_6, op("exp", X=i64([1])), "type int64"),
        (V1_8, op("matmul", X=ROWS, Y=ROWS.T, fused_reshape_Out=[4]), "fused_reshape_Out"),
        (V2_6, conv(paddings=[0, -1]), "paddings"),
        (V2_6, conv(padding_algorithm="SAME", strides=[1, 6]), "beyond the kernel"),
    ],
)
def test_refused(release, refused, cause, tmp_path):
    with pytest.raises(ValueError, match=f"not supported: {refused[0]} with .*{cause}"):
        convert(tmp_path, release, refused)


def test_squeeze_of_every_axis_fails_where_paddle_would_drop_the_batch(tmp_path):
    run = convert(tmp_path, V2_6, op("squeeze2", X=ROWS[:, None]))
    assert_same(run(), [ROWS])
    with pytest.raises(Exception, match="a dynamic size must not be 1"):
        run(x0=ROWS[:1, None])


@pytest.mark.parametrize("first", [op("abs", X=ROWS), op("tril_triu", X=ROWS, lower=True)])
def test_batch_is_not_counted_by_a_doubtful_lod(first, tmp_path):
    fill = op("fill_constant_batch_size_like", Input="last", shape=[-1, 1])
    with pytest.raises(ValueError, match="may or may not have kept its LoD"):
        convert(tmp_path, V2_6, first, op("tanh", X="last"), fill, has_lod=True)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("dropout matmul layer_norm log fetch", Use.WEIGHTS),
        ("matmul elementwise_div fetch", Use.WEIGHTS),
        ("dropout fetch", Use.PLAIN),
        ("matmul elementwise_add log fetch", Use.MAGNIFIED),
    ],
)
def test_use_of_a_tensor(after, expected):
    chain = [
        Operation(kind, {"X": [str(at)]}, {"Out": [str(at + 1)]}, {})
        for at, kind in enumerate(after.split())
    ]
    assert uses(chain).get("0", Use.WEIGHTS) == expected
