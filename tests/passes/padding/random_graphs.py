"""Composes encoders at random: from layers that the pass has rules for, and some that it has not.

Each layer takes and gives [B,T,WIDTH].
"""

import numpy as np
import onnx

from ortops import build

WIDTH = 8
FLOAT = onnx.TensorProto.FLOAT
LOWEST = np.finfo(np.float32).min


class RandomEncoder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        g = self.g = build.Graph()
        self.op = g.op
        self.ids = g.input("input_ids", np.int64, ["batch", "steps"])
        self.mask = g.input("attention_mask", np.int64, ["batch", "steps"])
        self.flags = g.op("Cast", self.mask, to=onnx.TensorProto.BOOL)
        self.ones = g.op("Cast", self.mask, to=FLOAT)
        self.lengths = g.op("ReduceSum", self.mask, [1], keepdims=0)
        self.steps = g.op("Gather", g.op("Shape", self.ids), 1)
        self.at = g.op("Range", 0, self.steps, 1)
        self.story = []

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def weight(self, *shape):
        return self.random.standard_normal(shape, np.float32) / 2

    def apply(self, kinds, x):
        name = self.choose(*kinds)
        self.story.append(name)
        return getattr(self, name)(x)

    def model(self):
        x = self.dense(self.op("Gather", self.weight(40, WIDTH), self.ids))
        for _ in range(self.random.integers(1, 6)):
            kinds = self.choose(TOKENWISE, TOKENWISE, MIXING, MIXING, MIXING, UNRULY)
            x = self.op("Tanh", self.op("Add", x, self.apply(kinds, x)))
        heads = {f"out{at}": self.apply(HEADS, self.dense(x)) for at in range(self.choose(1, 1, 2))}
        self.is_by_token = [name in BY_TOKEN for name in self.story[-len(heads) :]]
        return self.g.model(heads)

    def split(self, x, heads):
        """[B,H,T,d], with a shape that is computed in one of the exporters' ways."""
        computed = self.op("Concat", self.op("Shape", x, end=2), [heads, -1], axis=0)
        by_head = self.op("Reshape", x, self.choose([0, 0, heads, -1], computed))
        return self.op("Transpose", by_head, perm=[0, 2, 1, 3])

    def joined(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def column(self, x):
        return self.op("Unsqueeze", x, [2])

    # Each token alone

    def dense(self, x, width=WIDTH):
        return self.op("MatMul", x, self.weight(WIDTH, width))

    def flattened(self, x):
        order = self.choose([0, 1, 2], [1, 0, 2])
        turned = self.op("Transpose", x, perm=order)
        rows = self.op("Reshape", turned, [-1, WIDTH])
        y = self.op("Gemm", rows, self.weight(WIDTH, WIDTH), self.weight(WIDTH), transB=1)
        return self.op("Transpose", self.op("Reshape", y, self.op("Shape", turned)), perm=order)

    def normed(self, x):
        scale = self.weight(*self.choose([WIDTH], [1, 1, WIDTH]))
        return self.op("LayerNormalization", x, scale, epsilon=0.1)

    def by_head(self, x):
        y = self.split(x, 2)
        axis = self.choose(1, 3, -1)
        y = self.choose(
            lambda: self.op("Softmax", y, axis=axis),
            lambda: self.op("Sub", y, self.op("ReduceMean", y, axes=[axis])),
            lambda: self.op("CumSum", y, axis),
            lambda: self.op("Concat", *self.op("Split", y, axis=axis, outputs=2)[::-1], axis=axis),
            lambda: self.op("Slice", y, [-1], [-99], [axis], [-1]),
            lambda: self.op("Expand", self.op("Gather", y, [1], axis=1), [1, 2, 1, 1]),
            lambda: self.op("MatMul", y, self.weight(2, 4, 4)),
            lambda: self.op("Mul", y, self.weight(2, 1, 1)),
            lambda: self.op("Transpose", y, perm=[0, 3, 2, 1]),
        )()
        return self.joined(y)

    def positioned(self, x):
        own = self.op("CumSum", self.mask, 1)
        table = self.weight(200, WIDTH)
        cut = self.op("Slice", table, [0], self.op("Unsqueeze", self.steps, [0]))
        looked_up = self.op("Gather", table, self.choose(self.at, own))
        return self.op("Mul", x, self.choose(looked_up, cut))

    def gated(self, x):
        flags = self.column(self.choose(self.flags, self.op("Greater", self.ids, 20)))
        return self.choose(
            self.op("Where", flags, x, 0.5),
            self.op("Where", flags, -1.0, x),
            self.op("Mul", x, self.op("Cast", flags, to=FLOAT)),
        )

    def scaled_by_length(self, x):
        return self.op("Mul", x, self.op("Log", self.op("Cast", self.steps, to=FLOAT)))

    # Across steps, by rules

    def visible(self):
        op = self.op
        keys = op("Unsqueeze", self.flags, [1, 2])
        ahead = op("Sub", self.at, op("Unsqueeze", self.at, [1]))
        odd = op("Mod", self.ids, 2)
        return self.choose(
            keys,
            keys,
            op("And", keys, op("Unsqueeze", self.flags, [1, 3])),
            op("And", keys, op("LessOrEqual", ahead, 0)),
            op("And", keys, op("Less", op("Abs", ahead), self.choose(2, 40))),
            op(
                "And", keys, op("Equal", op("Unsqueeze", odd, [1, 2]), op("Unsqueeze", odd, [1, 3]))
            ),
            op("Or", keys, op("Equal", self.at, 0)),
            op("LessOrEqual", ahead, 0),
            op("Unsqueeze", op("Greater", self.ids, 9), [1, 2]),
        )

    def attention(self, x):
        op = self.op
        groups = self.choose(1, 2, 4)
        query = self.split(self.dense(x), 4)
        key, value = (self.split(self.dense(x, 2 * groups), groups) for _ in "kv")
        if groups == 2:
            twice = [op("Expand", op("Unsqueeze", y, [2]), [2, 1, 1]) for y in (key, value)]
            key, value = (op("Reshape", y, [0, 4, -1, 2]) for y in twice)
        scores = op("Div", op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2])), 1.5)
        distance = op("Cast", op("Sub", self.at, op("Unsqueeze", self.at, [1])), to=FLOAT)
        scores = self.choose(
            scores,
            op("Add", scores, op("Mul", distance, self.weight(4, 1, 1) / 8)),
            op("Tanh", scores),
        )
        shows = self.visible()
        scores = self.choose(
            op("Where", shows, scores, self.choose(LOWEST, np.float32(-1e4), np.float32(-3))),
            op("Where", op("Not", shows), LOWEST, scores),
            op("Add", scores, op("Where", shows, 0.0, LOWEST)),
            op("Add", scores, op("Where", shows, 0.0, -np.inf)),
            op("Mul", op("Sub", scores, op("Where", shows, 0.0, 1e30)), 0.5),
        )
        weights = op("Softmax", scores, axis=-1)
        weights = op("Where", op("IsNaN", weights), 0.0, weights)
        return self.joined(op("MatMul", weights, value))

    def recurrent(self, x):
        lengths = self.op("Cast", self.lengths, to=onnx.TensorProto.INT32)
        kind, gates = self.choose(("LSTM", 4), ("GRU", 3), ("RNN", 1))
        y = self.op(
            kind,
            self.op("Transpose", x, perm=[1, 0, 2]),
            *(self.weight(1, gates * WIDTH, WIDTH) / 2 for _ in "wr"),
            self.weight(1, 2 * gates * WIDTH),
            self.choose(lengths, lengths, None),
            hidden_size=WIDTH,
            direction=self.choose("forward", "reverse"),
        )
        return self.op("Transpose", self.op("Squeeze", y, [1]), perm=[1, 0, 2])

    def convolved(self, x):
        options = self.choose(
            {"pads": [1, 1]},
            {"pads": [2, 0]},
            {"pads": [1, 3], "dilations": [2]},
            {"auto_pad": "SAME_UPPER"},
        )
        by_channel = self.op("Transpose", x, perm=[0, 2, 1])
        y = self.op("Conv", by_channel, self.weight(WIDTH, WIDTH, 3) / 2, **options)
        return self.op("Transpose", y, perm=[0, 2, 1])

    def with_summary(self, x):
        return self.op("Unsqueeze", self.apply(POOLING, x), [1])

    # With no rule

    def turned_round(self, x):
        return self.op("Slice", x, [-1], [-(2**62)], [1], [-1])

    def shifted(self, x):
        return self.op("Slice", self.op("Pad", x, [0, 0, 0, 0, 1, 0]), [1], [2**62], [1])

    def summed_so_far(self, x):
        return self.op("CumSum", x, self.choose(0, 1), reverse=self.choose(0, 1))

    def scrambled(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[1, 0, 2]), self.op("Shape", x))

    def instance_normed(self, x):
        by_channel = self.op("Transpose", x, perm=[0, 2, 1])
        y = self.op("InstanceNormalization", by_channel, *self.weight(2, WIDTH), epsilon=0.1)
        return self.op("Transpose", y, perm=[0, 2, 1])

    # Heads

    def tokens(self, x):
        return x

    def filled(self, x):
        return self.op("Where", self.column(self.flags), x, -1e9)

    def decoded(self, x):
        bound = self.choose({"mask": self.flags}, {"lengths": self.lengths})
        return build.crf_decoding(self.g, x, self.weight(WIDTH + 2, WIDTH), **bound)[1]

    def one_step(self, x):
        last = self.op("Unsqueeze", self.op("Sub", self.lengths, 1), [1])
        each_last = self.op("Expand", self.column(last), [1, 1, WIDTH])
        return self.choose(
            self.op("Gather", x, self.choose(0, -1), axis=1),
            self.op("Squeeze", self.op("Slice", x, [0], [1], [1]), [1]),
            self.op("GatherND", x, last, batch_dims=1),
            self.op("Squeeze", self.op("GatherElements", x, each_last, axis=1), [1]),
        )

    def mean(self, x):
        weights = self.choose(
            self.ones, self.op("Cast", self.op("Greater", self.ids, 30), to=FLOAT)
        )
        cut = [self.op("Slice", y, [1], [2**62], [1]) for y in (x, weights)]
        cut[1] = self.column(cut[1])
        return self.choose(
            self.op("ReduceMean", self.op("Mul", x, self.column(weights)), axes=[1], keepdims=0),
            self.op("Squeeze", self.op("MatMul", self.op("Unsqueeze", weights, [1]), x), [1]),
            self.op("ReduceMean", x, axes=[1], keepdims=0),
            self.op("Div", self.op("Einsum", x, weights, equation="btf,bt->bf"), 9.0),
            self.op("Div", self.op("ReduceSum", self.op("Mul", *cut), [1], keepdims=0), 9.0),
        )

    def maximum(self, x):
        return self.op("Tanh", self.op("ReduceMax", self.hidden(x), axes=[1], keepdims=0))

    def hidden(self, x):
        flags = self.column(self.flags)
        low = self.choose(LOWEST, np.float32(-2))
        return self.choose(
            self.op("Where", flags, x, low), self.op("Add", x, self.op("Where", flags, 0.0, low))
        )

    def weighted(self, x):
        weights = self.op("Softmax", self.hidden(self.dense(x, 1)), axis=1)
        as_row = self.op("Transpose", weights, perm=[0, 2, 1])
        return self.choose(
            self.op("ReduceSum", self.op("Mul", weights, x), [1], keepdims=0),
            self.op("Squeeze", self.op("MatMul", as_row, x), [1]),
        )


TOKENWISE = "dense flattened normed by_head by_head positioned gated scaled_by_length".split()
MIXING = "attention attention attention recurrent convolved with_summary".split()
UNRULY = "turned_round shifted summed_so_far scrambled instance_normed".split()
POOLING = "one_step mean maximum weighted".split()
BY_TOKEN = ["tokens", "filled"]
HEADS = [*BY_TOKEN, "tokens", "decoded", *POOLING]
