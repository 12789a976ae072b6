"""Short functions of [B,T,4] tensors, which between them save the ops around a tagger."""

import numpy as np
import paddle
from paddle.nn import functional


def sizes(x):
    return paddle.shape(x)[0], paddle.shape(x)[1]


def compared(x, y):
    x, y = x.astype("int64"), y.astype("int64")
    return x == y, x != y, x < y, x <= y, x > y, x >= y, x == 0


def logical(x, y):
    x, y = x > 0, y > 0
    by_name = paddle.logical_and(x, y), paddle.logical_or(x, y), paddle.logical_xor(x, y)
    return *by_name, paddle.logical_not(x), x & y, x | y, x ^ y, ~x, x == y


def arithmetic(x, y):
    whole = (x * 9).astype("int64")
    divisor = paddle.full_like(whole, -4)
    floats = x + y, x - y, x * y, x / y, x % y, x.abs() ** y, x**3, -x, 1 - x, x / 3
    others = (
        paddle.maximum(x, y),
        paddle.minimum(x, y),
        paddle.add_n([x, y, x]),
        x.clone(),
        paddle.pow(x, 2),
    )
    return *floats, *others, whole // divisor, whole % divisor, whole * 2 - 1


def activations(x):
    names = """relu relu6 leaky_relu elu gelu silu swish hardswish sigmoid hardsigmoid tanh
        softsign softplus softmax""".split()
    wide = x * 4
    tuned = functional.gelu(wide, True), functional.leaky_relu(x, 0.3), functional.elu(x, 0.3)
    return (
        *[getattr(functional, name)(wide) for name in names],
        *tuned,
        functional.softplus(x, 2, 1),
    )


def mathematics(x):
    of_positive = [getattr(paddle, name)(x.exp()) for name in "log sqrt rsqrt".split()]
    return *of_positive, *[getattr(paddle, name)(x) for name in "abs square sin cos erf".split()]


def reductions(x):
    flags = x > 0
    each = [f(x, 1) for f in (paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod)]
    whole = x.sum(), x.mean([0, 2], keepdim=True), x.max(keepdim=True), x.sum(-1, "float64")
    counted = flags.sum(-1), flags.astype("int32").sum(1), flags.any(1), flags.all(-1, True)
    return *each, *whole, *counted, x.argmax(-1), x.argmax(), x.argmax(1, True, "int32")


def slices(x):
    _, steps = sizes(x)
    simple = x[:, 0], x[-1], x[:, -1], x[0, 1, 2], x[:, 1:-1, :2], x[:, None], x[:, 1:100]
    return *simple, x[:, : steps - 1], x[:, steps - 1], x[:, ::2], x[:, ::-1], x[..., 2:0:-1]


def reshaped(x, y):
    batch, steps = sizes(x)
    flat = x.flatten(), x.flatten(0, 1), x.flatten(1), x.reshape([0, 0, 2, -1])
    sized = x.reshape([batch * steps, 4]), x.reshape(paddle.shape(y)), x.transpose([2, 0, 1])
    return *flat, *sized, x.unsqueeze([1, 2]), x[..., :1].squeeze(-1), x.squeeze(2), x.flip([1])


def joined(x, y):
    parts = *paddle.split(x, 2, -1), *paddle.split(x, [1, -1], 1), *paddle.unbind(x, 2)
    return *parts, paddle.concat([x, y], 1), paddle.stack([x, y], -1), paddle.stack([x, y])


def repeated(x, y):
    batch, steps = sizes(x)
    one = x[:, :1]
    expanded = one.expand([batch, steps, 4]), one.expand([2, -1, 3, -1]), one.expand_as(y)
    return *expanded, x.tile([2]), x.tile([2, 1, steps, 1])


def made(x):
    batch, steps = sizes(x)
    filled = paddle.ones([batch, steps], "int64"), paddle.full([steps, 2], -np.inf)
    like = paddle.zeros_like(x, "int32"), paddle.full_like(x, 2.5), paddle.ones_like(x > 0)
    ranges = paddle.arange(steps), paddle.arange(1, steps, 2, "int32"), paddle.arange(0, 1, 0.3)
    stored = (
        paddle.to_tensor([[1.5, 2.0]]) + x[0, 0, 0],
        paddle.to_tensor([3, 2**40]) + filled[0][0, 0],
    )
    return *filled, *like, *ranges, *stored, paddle.full([2], x[0, 0, 0])


def spaced(x):
    _, steps = sizes(x)
    whole = paddle.linspace(1, steps, steps, "int64"), paddle.linspace(-7, 30, steps, "int32")
    return *whole, paddle.linspace(0, 1, steps), paddle.linspace(2, 5, 1)


def picked(x, y):
    order = x.argmax(-1, keepdim=True)
    rows = paddle.to_tensor([1, 0, 1])
    by_rows = paddle.gather(x, rows), paddle.gather(x, rows, 1), paddle.index_select(x, rows, 2)
    along = paddle.take_along_axis(x, order, 2), paddle.gather_nd(x, paddle.stack([rows, rows], 1))
    chosen = paddle.where(x > y, x, y), paddle.masked_fill(x, y > 0, -9.0)
    return *by_rows, *along, *chosen, functional.one_hot(order, 4)


def masks(x):
    lengths = (x[:, :, 0] > 0).astype("int64").sum(1)
    by_length = functional.sequence_mask(lengths), functional.sequence_mask(lengths, 9, "float32")
    running = x.cumsum(1), x.cumsum(), (x > 0).astype("int64").cumsum(-1)
    return *by_length, *running, x.tril(), x.triu(1), x.clip(-0.5, 0.2), x.clip(min=0)


def dropped(x):
    scaled = functional.dropout(x, 0.25, training=False, mode="downscale_in_infer")
    return scaled, functional.dropout(x, 0.25, training=False) + 1


def in_double(x):
    x = x.astype("float64") * 9
    names = "relu relu6 leaky_relu elu silu hardswish sigmoid hardsigmoid tanh softsign softplus"
    others = functional.gelu(x, True), functional.log_softmax(x)
    return *[getattr(functional, name)(x) for name in names.split()], *others


def products(x, y):
    return x.matmul(y, transpose_y=True), x.matmul(y, True), paddle.bmm(x, y.transpose([0, 2, 1]))


def heads(x, y):
    norms = paddle.norm(x, 2, -1), paddle.norm(x, 1, 1, True), paddle.logsumexp(x, -1)
    return *norms, *x.topk(2), *x.topk(1, 1, False), paddle.einsum("btd,bsd->bts", x, y)


def windows(x):
    kernel = paddle.to_tensor(np.arange(24, dtype="f").reshape(2, 4, 3) / 9)
    settings = {"padding": [2, 1]}, {"padding": "same", "stride": 2}, {"padding": "valid"}
    convolved = [functional.conv1d(x, kernel, data_format="NLC", **each) for each in settings]
    modes = ("constant", "reflect", "replicate")
    padded = [functional.pad(x, [1, 2], mode, 7.0, "NLC") for mode in modes]
    by_channel = functional.conv2d(
        x.transpose([0, 2, 1])[..., None], kernel[0, :, None, :, None], groups=4
    )
    return *convolved, by_channel, *padded, functional.pad(x, [2, 0], data_format="NCL")


def far_below(x):
    return functional.log_softmax(x * 90), functional.log_softmax(x * 90, 1)


def normalised(x, y):
    return (
        functional.layer_norm(x, 4, epsilon=1e-3),
        functional.layer_norm(x, 4, y[0, 0], y[0, 1]),
        functional.layer_norm(x.reshape([0, 0, 2, 2]), [2, 2], y[0, 0], y[0, 1]),
    )


OPS = [
    *(compared, logical, arithmetic, activations, mathematics, reductions, slices, reshaped),
    *(joined, repeated, made, spaced, picked, masks, dropped, in_double, products, far_below),
    *(normalised, heads, windows),
]
