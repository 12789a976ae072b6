"""Records tests/data/paddle_ops.npz: small programs, as paddlepaddle 2.6.2 saves and runs them.

Run it with a Python that has Paddle: python tests/record_paddle.py
"""

import json
from pathlib import Path

import numpy as np
import paddle
from paddle import base

paddle.enable_static()
rng = np.random.default_rng(0)
OFFSETS = [0, 3, 4, 9]
SIDE_OUTPUTS = {
    "gru": "Hidden BatchGate BatchResetHiddenPrev BatchHidden",
    "lstm": "Hidden Cell BatchGate BatchCellPreAct",
    "dropout": "Out Mask",
    "crf_decoding": "ViterbiPath",
    "viterbi_decode": "Path Scores",
    "sequence_pad": "Out Length",
    **dict.fromkeys(["squeeze2", "unsqueeze2", "reshape2", "transpose2"], "Out XShape"),
}


def as_array(data):
    """A tuple is the shape of random floats."""
    if isinstance(data, tuple):
        return rng.normal(size=data).astype(np.float32)
    return data


class Recording:
    """One program being written, with the arrays that go into it."""

    def __init__(self):
        self.program = base.Program()
        self.block = self.program.global_block()
        self.scope = base.core.Scope()
        self.arrays = {}
        self.fed = {}

    def feed(self, data, lod=None, fixed=False):
        """Unless it is `fixed`, the first axis is declared as dynamic."""
        array = as_array(data)
        name = f"x{len(self.fed)}"
        tensor = base.core.LoDTensor()
        tensor.set(array, base.CPUPlace())
        self.fed[name] = tensor
        self.arrays[f"in/{name}"] = array
        if lod:
            tensor.set_lod([lod])
            self.arrays[f"in/{name}.offsets"] = np.array(lod)
        shape = array.shape if fixed else [-1, *array.shape[1:]]
        return self.block.create_var(
            name=name, shape=shape, dtype=array.dtype, lod_level=1 if lod else 0
        )

    def rows(self, *width):
        return self.feed((OFFSETS[-1], *width), OFFSETS)

    def weight(self, *shape):
        array = as_array(shape) / 2
        name = f"w{len(self.arrays)}"
        self.scope.var(name).get_tensor().set(array, base.CPUPlace())
        self.arrays[f"weight/{name}"] = array
        return self.block.create_var(name=name, shape=shape, dtype=array.dtype, persistable=True)

    def op(self, kind, *, every_output=False, **arguments):
        """Inputs start with a capital, and attributes do not."""
        outputs = {slot: self.block.create_var() for slot in SIDE_OUTPUTS.get(kind, "Out").split()}
        inputs = {key: value for key, value in arguments.items() if key[0].isupper()}
        attributes = {key: value for key, value in arguments.items() if key not in inputs}
        self.block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
        variables = list(outputs.values())
        return variables if every_output else variables[0]

    def fc(self, x, size):
        product = self.op("mul", X=x, Y=self.weight(x.shape[1], size))
        return self.op("elementwise_add", X=product, Y=self.weight(size), axis=1)

    def gru(self, x=None, **more):
        more = {"Bias": self.weight(1, 12), **more}
        more = {key: value for key, value in more.items() if value is not None}
        if x is None:
            x = self.fc(self.rows(3), 12)
        return self.op("gru", Input=x, Weight=self.weight(4, 12), **more)

    def lstm(self, x=None, use_peepholes=True, **more):
        if x is None:
            x = self.fc(self.rows(3), 16)
        bias = self.weight(1, 28 if use_peepholes else 16)
        return self.op(
            "lstm",
            Input=x,
            Weight=self.weight(4, 16),
            Bias=bias,
            use_peepholes=use_peepholes,
            **more,
        )

    def fill(self, *values):
        return [
            self.op("fill_constant", shape=[1], dtype=2, value=float(value)) for value in values
        ]

    def finish(self, fetched):
        """Runs the program, and returns it with its inputs, weights and outputs."""
        if not isinstance(fetched, list):
            fetched = [fetched]
        executor = base.Executor(base.CPUPlace())
        results = executor.run(
            self.program.clone(), self.fed, fetched, scope=self.scope, return_numpy=False
        )
        for index, result in enumerate(results):
            self.arrays[f"out/{index}"] = np.array(result)
            if result.lod():
                self.arrays[f"out/{index}.offsets"] = np.array(result.lod()[0])
        paddle.static.io.prepend_feed_ops(self.program, list(self.fed))
        paddle.static.io.append_fetch_ops(self.program, [variable.name for variable in fetched])
        for op in self.block.ops:
            op._remove_attr("op_callstack")  # It holds local paths.
        serialised = self.program.desc.serialize_to_string()
        return self.arrays | {"program": np.frombuffer(serialised, np.uint8)}


def integers(*shape, low=0, high=5, dtype="i8"):
    return rng.integers(low, high, shape).astype(dtype)


def stacked(r):
    x = r.rows(3)
    both = r.op("concat", X=[r.gru(r.fc(x, 12)), r.gru(r.fc(x, 12), is_reverse=True), x], axis=1)
    between = r.op("dropout", X=r.op("tanh", X=both), is_test=True)
    summed = r.op("sum", X=[r.fc(between, 16), r.fc(x, 16)])
    return r.op("softmax", X=r.op("elementwise_mul", X=r.lstm(summed), Y=r.weight(4)))


def crf(r, emission, **more):
    return r.op("crf_decoding", Emission=emission, Transition=r.weight(5, 3), **more)


def like_batch(r, x):
    return r.op(
        "fill_constant_batch_size_like", Input=x, shape=[2, -1, 4], output_dim_idx=1, value=1.5
    )


def one_op(kind, *shapes, **attributes):
    """X and Y of the given shapes."""

    def write(r):
        inputs = {
            slot: r.feed(shape, fixed=slot == "Y")
            for slot, shape in zip("XY", shapes, strict=False)
        }
        return r.op(kind, **inputs, **attributes)

    return f"{kind} {list(shapes)} {json.dumps(attributes)}", write


def on_rows(kind, *width, **attributes):
    """X has a LoD, and rows of the given shape."""

    def write(r):
        return r.op(kind, X=r.rows(*width), **attributes)

    return f"{kind} with a LoD {json.dumps(attributes)}", write


LENGTHS = np.array([2, 4, 1])
WITH_DEFAULTS = "assign relu sigmoid softsign square silu swish hard_swish leaky_relu gelu".split()
# For each title, a function that writes the program in a Recording and returns what to fetch. They
# share one random generator, so a new one goes last, or the data of those after it changes.
PROGRAMS = {
    "stacked layers": stacked,
    "gru origin_mode": lambda r: r.gru(origin_mode=True, is_reverse=True),
    "gru H0": lambda r: r.gru(H0=r.feed((3, 4))),
    "gru reverse H0 without bias": lambda r: r.gru(H0=r.feed((3, 4)), Bias=None, is_reverse=True),
    "gru without fc": lambda r: r.gru(r.rows(12)),
    "gru after matmul": lambda r: r.gru(
        r.op("matmul", X=r.rows(3), Y=r.weight(12, 3), transpose_Y=True)
    ),
    **{f"gru {f}": lambda r, f=f: r.gru(activation=f) for f in ("relu", "sigmoid", "identity")},
    **{
        f"gru gate {f}": lambda r, f=f: r.gru(gate_activation=f, origin_mode=True)
        for f in ("relu", "tanh", "identity")
    },
    "lstm without peepholes": lambda r: r.lstm(use_peepholes=False, is_reverse=True),
    "lstm H0 C0": lambda r: r.lstm(H0=r.feed((3, 4)), C0=r.feed((3, 4))),
    "lstm reverse H0 C0": lambda r: r.lstm(H0=r.feed((3, 4)), C0=r.feed((3, 4)), is_reverse=True),
    **{
        f"lstm {part} {f}": lambda r, part=part, f=f: r.lstm(**{f"{part}_activation": f})
        for part in ("gate", "cell", "candidate")
        for f in ("relu", "sigmoid", "tanh", "identity")
    },
    "crf LoD label": lambda r: crf(r, r.rows(3), Label=r.feed(integers(9, 1, high=3), OFFSETS)),
    "crf length label": lambda r: crf(
        r, r.feed((3, 4, 3)), Length=r.feed(LENGTHS), Label=r.feed(integers(3, 4, high=3))
    ),
    "crf column of lengths": lambda r: crf(r, r.feed((3, 4, 3)), Length=r.feed(LENGTHS[:, None])),
    **{
        f"viterbi_decode {flag}": lambda r, flag=flag: r.op(
            "viterbi_decode",
            every_output=True,
            Input=r.feed((3, 6, 5)),
            Transition=r.weight(5, 5),
            Length=r.feed(LENGTHS),
            include_bos_eos_tag=flag,
        )
        for flag in (False, True)
    },
    "sequence_unpad rank 2": lambda r: r.op(
        "sequence_unpad", X=r.feed((3, 4)), Length=r.feed(LENGTHS)
    ),
    "sequence_pad length": lambda r: r.op(
        "sequence_pad", every_output=True, X=r.rows(2), PadValue=r.weight(1), padded_length=7
    ),
    "sequence_pad with a step": lambda r: r.op(
        "sequence_pad", every_output=True, X=r.rows(2, 3), PadValue=r.weight(2, 3)
    ),
    "lod_reset attribute": lambda r: r.op("lod_reset", X=r.rows(2), target_lod=[0, 4, 9]),
    "lod_reset LoD": lambda r: r.op("lod_reset", X=r.feed((9, 2)), Y=r.rows(1)),
    "lod_reset tensor": lambda r: r.op("lod_reset", X=r.rows(2), Y=r.feed(np.int32([0, 0, 9]))),
    "lookup_table rank 3": lambda r: r.op(
        "lookup_table", Ids=r.feed(integers(2, 4, 1)), W=r.weight(5, 3), padding_idx=2
    ),
    "lookup_table_v2 column": lambda r: r.op(
        "lookup_table_v2",
        Ids=r.feed(integers(9, 1, dtype="i4"), OFFSETS),
        W=r.weight(5, 3),
        padding_idx=4,
    ),
    "concat rows": lambda r: r.op("concat", X=[r.rows(2), r.feed((4, 2), [0, 1, 4])], axis=0),
    "concat axis tensor": lambda r: r.op("concat", X=[r.rows(2), r.rows(1)], AxisTensor=r.fill(-1)),
    "scale integers": lambda r: r.op("scale", X=r.feed(integers(4)), scale=2.5, bias=1.5),
    "scale tensor": lambda r: r.op("scale", X=r.rows(2), ScaleTensor=r.weight(1), bias=1.0),
    "fill large integer": lambda r: r.op(
        "fill_constant", shape=[2], dtype=3, value=0.0, str_value=str(2**53 - 1)
    ),
    "fill infinity": lambda r: r.op("fill_constant", shape=[40, 40], dtype=6, str_value="-inf"),
    "fill bool": lambda r: r.op("fill_constant", shape=[], dtype=0, value=1.0),
    "fill from tensors": lambda r: r.op(
        "fill_constant",
        ShapeTensor=r.feed(np.int32([2, 3]), fixed=True),
        ValueTensor=r.weight(1),
        dtype=5,
    ),
    "reshape tensors": lambda r: r.op(
        "reshape2",
        X=r.feed((2, 6)),
        ShapeTensor=[r.feed(np.int32([4]), fixed=True), *r.fill(-1)],
        shape=[-1, -1],
    ),
    "unsqueeze tensors": lambda r: r.op(
        "unsqueeze2", X=r.feed((2, 3)), AxesTensorList=r.fill(1, 0)
    ),
    "pow": lambda r: r.op("elementwise_pow", X=r.op("abs", X=r.rows(3)), Y=r.weight(3)),
    **{f: lambda r, f=f: r.op(f, X=r.op("exp", X=r.rows(3))) for f in ("log", "sqrt")},
    **{
        f"integer {f}": lambda r, f=f: r.op(
            f"elementwise_{f}",
            X=r.feed(integers(8, 2, low=-9, high=9)),
            Y=r.feed(np.array([3, -4])),
        )
        for f in ("div", "mod", "floordiv", "max")
    },
    **{
        f"{f} with a LoD": lambda r, f=f: r.op(f, X=r.rows(3), Y=r.weight(3, 2))
        for f in ("matmul", "matmul_v2")
    },
}
PROGRAMS.update(
    [
        one_op("mul", (2, 3, 4), (12, 5)),
        one_op("mul", (2, 3, 4), (2, 2, 5), x_num_col_dims=2, y_num_col_dims=2),
        one_op("matmul", (2, 4, 3), (2, 5, 4), transpose_X=True, transpose_Y=True, alpha=0.5),
        one_op("matmul", (2, 3, 4), (4,)),
        one_op("matmul_v2", (2, 1, 4, 3), (5, 4, 2), trans_x=True),
        one_op("matmul_v2", (4,), (3, 4), trans_x=True, trans_y=True),
        *(
            one_op(f"elementwise_{f}", (2, 3, 4), (3,), axis=1)
            for f in ("add", "sub", "mul", "div", "max", "min", "mod")
        ),
        one_op("elementwise_sub", (2,), (2, 3, 4), axis=0),
        one_op("elementwise_div", (2, 1, 4), (3, 1)),
        one_op("squeeze2", (2, 1, 3, 1), axes=[-1, 2]),
        one_op("squeeze2", (2, 1, 3, 1), axes=[]),
        one_op("squeeze2", (1, 3), axes=[0]),
        one_op("unsqueeze2", (2, 3), axes=[2, 0, -1, 1]),
        one_op("arg_max", (2, 3, 4), axis=1, keepdims=True, dtype=2),
        one_op("arg_max", (2, 3), axis=0, flatten=True),
        one_op("arg_max", (2, 3), axis=0, flatten=True, keepdims=True),
        on_rows("arg_max", 3, axis=-1),
        on_rows("squeeze2", 1, 3, axes=[1]),
        on_rows("unsqueeze2", 3, axes=[1]),
        on_rows("unsqueeze2", 3, axes=[0]),
        *(
            on_rows("reshape2", 2, 3, shape=shape)
            for shape in ([0, 6], [-1, 3, 2], [-1, 3], [0, 0, -1, 1])
        ),
        on_rows("transpose2", 2, 3, axis=[0, 2, 1]),
        *(on_rows(f, 2, 3, axis=axis) for f in ("softmax", "log_softmax") for axis in (0, 1, -1)),
        *(on_rows("cast", 3, in_dtype=5, out_dtype=dtype) for dtype in (0, 2, 3, 6)),
        *(
            on_rows("scale", 3, scale=2.0, bias=0.5, bias_after_scale=after)
            for after in (False, True)
        ),
        on_rows(
            "dropout", 3, is_test=True, dropout_prob=0.2, dropout_implementation="upscale_in_train"
        ),
        *(on_rows(f, 3) for f in WITH_DEFAULTS),
        on_rows("gelu", 3, approximate=True),
        on_rows("leaky_relu", 3, alpha=0.3),
        on_rows("elu", 3, alpha=0.3),
        on_rows("hard_sigmoid", 3, slope=0.7, offset=0.2),
        on_rows("softplus", 3, beta=2.0, threshold=1.0),
        ("relu6", lambda r: r.op("relu6", X=r.op("scale", X=r.rows(3), scale=9.0))),
        on_rows("swish", 3, beta=2.0),
        on_rows("hard_swish", 3, threshold=1.0, scale=2.0, offset=0.5),
        on_rows("relu6", 3, threshold=0.5),
        on_rows("dropout", 3, dropout_prob=0.0),
        ("fill like a batch", lambda r: like_batch(r, r.feed((3, 2)))),
        ("fill like a LoD", lambda r: like_batch(r, r.rows(2))),
    ]
)

if __name__ == "__main__":
    arrays = {}
    for title, write in PROGRAMS.items():
        recording = Recording()
        fetched = write(recording)
        for key, array in recording.finish(fetched).items():
            arrays[f"{title}/{key}"] = array
    np.savez_compressed(Path(__file__).parent / "data" / "paddle_ops.npz", **arrays)
