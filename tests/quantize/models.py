"""Small transformers in plain nodes, with their norms and activations spelt in several ways."""

import math

import numpy as np

from ortops import build

f32 = np.float32
WIDTH = 32
VOCABULARY = 200


def erf_gelu(g, x):
    curve = g.op("Add", g.op("Erf", g.op("Div", x, math.sqrt(2))), 1.0)
    return g.op("Mul", g.op("Mul", x, curve), 0.5)


def erf_gelu_reordered(g, x):
    curve = g.op("Add", 1.0, g.op("Erf", g.op("Mul", 0.70710678, x)))
    return g.op("Mul", curve, g.op("Mul", 0.5, x))


def tanh_gelu(g, x):
    inner = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3.0), 0.044715))
    curve = g.op("Add", g.op("Tanh", g.op("Mul", inner, 0.7978845608)), 1.0)
    return g.op("Mul", g.op("Mul", x, 0.5), curve)


def silu(g, x):
    return g.op("Mul", x, g.op("Sigmoid", x))


def quick_gelu(g, x):
    return g.op("Mul", g.op("Sigmoid", g.op("Mul", x, 1.702)), x)


def relu(g, x):
    return g.op("Relu", x)


def fused_gelu(g, x):
    return g.op("FastGelu", x, domain="com.microsoft")


def almost_gelu(g, x):
    return g.op("Mul", g.op("Mul", x, g.op("Add", g.op("Erf", x), 1.0)), 0.5)


class Transformer:
    """`gate` is None, "apart" for two matrices, or "second half" of one."""

    def __init__(self, activation=erf_gelu, norm="node", gate=None, *, pre_norm=False, layers=2):
        self.g = g = build.Graph()
        self.random = np.random.default_rng(0)
        self._activation = activation
        self._norm = norm
        self._gate = gate
        self.ids = g.input("input_ids", np.int64, ["batch", "steps"])
        mask = g.input("attention_mask", np.int64, ["batch", "steps"])
        self._hidden = g.op("Unsqueeze", g.op("Equal", mask, 0), [1])
        x = g.op("Gather", self.normal(VOCABULARY, WIDTH), self.ids)
        for block in [self.attention, self.mlp] * layers:
            if pre_norm:
                x = g.op("Add", x, block(self.normed(x)))
            else:
                x = self.normed(g.op("Add", block(x), x))
        self.states = x

    def model(self):
        return self.g.model(states=self.states)

    def normal(self, *shape):
        return self.random.standard_normal(shape, f32)

    def dense(self, x, rows=WIDTH, columns=WIDTH):
        product = self.g.op("MatMul", x, self.normal(rows, columns) / f32(rows**0.5))
        return self.g.op("Add", self.normal(columns) / 4, product)

    def attention(self, x):
        g = self.g
        query, key, value = (self.dense(x) for _ in range(3))
        scores = g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1]))
        scores = g.op("Where", self._hidden, f32(-1e30), g.op("Mul", scores, WIDTH**-0.5))
        return self.dense(g.op("MatMul", g.op("Softmax", scores, axis=-1), value))

    def mlp(self, x):
        g = self.g
        if self._gate == "second half":
            linear, gate = g.op("Split", self.dense(x, WIDTH, 4 * WIDTH), axis=-1, outputs=2)
        else:
            linear = self._gate and self.dense(x, WIDTH, 2 * WIDTH)
            gate = self.dense(x, WIDTH, 2 * WIDTH)
        inner = self._activation(g, gate)
        return self.dense(g.op("Mul", linear, inner) if linear else inner, 2 * WIDTH)

    def normed(self, x):
        g = self.g
        gain = 1 + self.normal(WIDTH) / 8
        shift = self.normal(WIDTH) / 8
        if self._norm == "node":
            return g.op("LayerNormalization", x, gain, shift, epsilon=0.1)
        if self._norm == "spelt out":
            x = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
        spread = g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Pow", x, 2.0), axes=[-1]), 0.1))
        if self._norm == "rms":
            return g.op("Mul", gain, g.op("Mul", x, g.op("Div", 1.0, spread)))
        return g.op("Add", g.op("Mul", g.op("Div", x, spread), gain), shift)


def feed(*lengths, seed=1):
    mask = np.arange(max(lengths, default=0)) < np.array(lengths, int)[:, None]
    ids = np.random.default_rng(seed).integers(0, VOCABULARY, mask.shape)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
