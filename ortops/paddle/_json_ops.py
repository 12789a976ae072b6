"""What Paddle 3's ops were called in Paddle 2, whose names the translators use."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from ortops.paddle._messages import INT32, INT64
from ortops.paddle._program import AttributeValue


@dataclasses.dataclass(frozen=True)
class Spelling:
    """Paddle 3 gives inputs and outputs by position, so these name them in order.

    An input in lower case was an attribute. One named `_` has no effect on inference.
    """

    type: str
    inputs: str = "X"
    outputs: str = "Out"
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Of the attributes.
    implied: Mapping[str, AttributeValue] = dataclasses.field(default_factory=dict)


_UNARY = """
    abs assign bitwise_not cos elu erf exp flip gelu log log_softmax logical_not logsumexp p_norm
    relu relu6 rsqrt sigmoid silu sin softmax softplus softsign sqrt square swish tanh unbind
""".split()
_BINARY = """
    bitwise_and bitwise_or bitwise_xor bmm elementwise_pow equal greater_equal greater_than
    less_equal less_than logical_and logical_or logical_xor not_equal
""".split()
_ARITHMETIC = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "maximum": "max",
    "minimum": "min",
    "remainder": "mod",
    "floor_divide": "floordiv",
}
_OF_REDUCTIONS = {"axis": "dim", "keepdim": "keep_dim", "dtype": "out_dtype"}
_BATCH_NORM = Spelling(
    "batch_norm",
    "X Mean Variance Scale Bias",
    "Y MeanOut VarianceOut",
    {"data_format": "data_layout"},
)

SPELLINGS: dict[str, Spelling] = {
    **{name: Spelling(name) for name in _UNARY},
    **{name: Spelling(name, "X Y") for name in _BINARY},
    **{name: Spelling(f"elementwise_{old}", "X Y") for name, old in _ARITHMETIC.items()},
    **{
        name: Spelling(f"reduce_{name}", "X dim", renamed=_OF_REDUCTIONS)
        for name in "sum mean max min prod any all".split()
    },
    "add_n": Spelling("sum"),
    "arange": Spelling("range", "Start End Step"),
    "argmax": Spelling("arg_max", "X axis"),
    "assign_value": Spelling("assign_value", ""),
    "assign_value_": Spelling("assign_value", "_"),
    **dict.fromkeys(("batch_norm", "batch_norm_"), _BATCH_NORM),
    "cast": Spelling("cast", renamed={"dtype": "out_dtype"}),
    "clip": Spelling("clip", "X min max"),
    "concat": Spelling("concat", "X axis"),
    "conv2d": Spelling("conv2d", "Input Filter", "Output"),
    "cumsum": Spelling("cumsum", "X axis"),
    "depthwise_conv2d": Spelling("depthwise_conv2d", "Input Filter", "Output"),
    "dropout": Spelling(
        "dropout",
        "X Seed dropout_prob",
        "Out Mask",
        {"mode": "dropout_implementation", "p": "dropout_prob"},
    ),
    "einsum": Spelling("einsum", "Operands"),
    "embedding": Spelling("lookup_table_v2", "Ids W"),
    "expand": Spelling("expand_v2", "X shape"),
    "expand_as": Spelling("expand_as_v2", "X Y"),
    "flatten": Spelling("flatten_contiguous_range"),
    "full": Spelling("fill_constant", ""),
    "full_int_array": Spelling(
        "assign_value", "", renamed={"value": "values"}, implied={"shape": [-1]}
    ),
    "full_like": Spelling("fill_any_like", "X value"),
    "full_with_tensor": Spelling("fill_constant", "ValueTensor shape"),
    "gather": Spelling("gather", "X Index axis"),
    "gather_nd": Spelling("gather_nd", "X Index"),
    "hardsigmoid": Spelling("hard_sigmoid"),
    "hardswish": Spelling("hard_swish"),
    "index_select": Spelling("index_select", "X Index", renamed={"axis": "dim"}),
    "layer_norm": Spelling("layer_norm", "X Scale Bias", "Y Mean Variance"),
    "leaky_relu": Spelling("leaky_relu", renamed={"negative_slope": "alpha"}),
    "linspace": Spelling("linspace", "Start Stop Num"),
    "masked_fill": Spelling("masked_fill", "X Mask Value"),
    "matmul": Spelling(
        "matmul_v2", "X Y", renamed={"transpose_x": "trans_x", "transpose_y": "trans_y"}
    ),
    "one_hot": Spelling("one_hot_v2", "X depth"),
    "pad3d": Spelling("pad3d", "X paddings", renamed={"pad_value": "value"}),
    "pow": Spelling("pow", renamed={"y": "factor"}),
    "reshape": Spelling("reshape2", "X shape"),
    "rnn": Spelling(
        "rnn", "Input PreState WeightList SequenceLength _", "Out DropoutState State Reserve"
    ),
    "scale": Spelling("scale", "X scale"),
    "sequence_mask": Spelling("sequence_mask", "X maxlen", "Y"),
    "shape": Spelling("shape", "Input", implied={"dtype": INT32}),
    "shape64": Spelling("shape", "Input", implied={"dtype": INT64}),
    "slice": Spelling("slice", "Input starts ends"),
    "split": Spelling("split", "X sections axis"),
    "split_with_num": Spelling("split", "X axis"),
    "squeeze": Spelling("squeeze2", "X axes"),
    "stack": Spelling("stack", outputs="Y"),
    "strided_slice": Spelling("strided_slice", "Input starts ends strides"),
    "take_along_axis": Spelling("take_along_axis", "Input Index", "Result", {"axis": "Axis"}),
    "tile": Spelling("tile", "X repeat_times"),
    "topk": Spelling("top_k_v2", "X k", "Out Indices"),
    "transpose": Spelling("transpose2", renamed={"perm": "axis"}),
    "tril": Spelling("tril_triu", implied={"lower": True}),
    "triu": Spelling("tril_triu", implied={"lower": False}),
    "unsqueeze": Spelling("unsqueeze2", "X axes"),
    "viterbi_decode": Spelling("viterbi_decode", "Input Transition Length", "Scores Path"),
    "where": Spelling("where", "Condition X Y"),
}
