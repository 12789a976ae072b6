"""Paddle's convolution, and the ops that go with it. nn.Conv1D saves as a conv2d of height 1."""

from __future__ import annotations

import numpy as np

from ortops.paddle._integers import known_integers
from ortops.paddle._step import Step
from ortops.paddle._translation import Attributes, translates
from ortops.paddle._variable import UnsupportedError, Variable

_AUTO_PADS = {"EXPLICIT": "NOTSET", "SAME": "SAME_UPPER", "VALID": "VALID"}
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
_CHANNELS_FIRST = ("NCHW", "AnyLayout")


@translates(
    "conv2d",
    "depthwise_conv2d",
    inputs="Input Filter",
    outputs="Output",
    padding_algorithm=_AUTO_PADS,
    data_format=[*_CHANNELS_FIRST, "NHWC"],
)
def _conv2d(step: Step) -> Variable:
    g = step.g
    algorithm = step.attribute("padding_algorithm", "EXPLICIT")
    pads = None
    if algorithm == "EXPLICIT":
        # One for each axis, or one for each side. ONNX has both starts, and then both ends.
        given = known_integers(step, "paddings")
        pads = given * 2 if len(given) == 2 else given[::2] + given[1::2]
        if min(pads, default=0) < 0:
            raise UnsupportedError(f"paddings={given}")
    has_channels_last = step.attribute("data_format", "NCHW") == "NHWC"
    x = step["Input"].value
    strides = _positive(step, "strides")
    gaps = np.subtract(strides, [size or 1 for size in step["Filter"].shape[2:]])
    if algorithm == "SAME" and gaps.max() > 1:  # ONNX Runtime would pad by less than 0.
        raise UnsupportedError(f"padding_algorithm='SAME' and strides={strides} beyond the kernel")
    result = g.op(
        "Conv",
        g.op("Transpose", x, perm=[0, 3, 1, 2]) if has_channels_last else x,
        step["Filter"].value,
        auto_pad=_AUTO_PADS[algorithm],
        pads=pads,
        strides=strides,
        # Paddle ignores them when it chooses the padding.
        dilations=None if algorithm == "SAME" else _positive(step, "dilations"),
        group=_positive(step, "groups")[0],
    )
    return Variable(g.op("Transpose", result, perm=[0, 2, 3, 1]) if has_channels_last else result)


def _positive(step: Step, attribute: str) -> list[int]:
    numbers = known_integers(step, attribute)
    if min(numbers, default=0) < 1:
        raise ValueError(f"{attribute} is {numbers}")
    return numbers


def _uses_the_batch(attributes: Attributes) -> bool:
    """Its own mean and variance, rather than those that are stored."""
    is_test = attributes.get("is_test") and not attributes.get("trainable_statistics")
    return not is_test and not attributes.get("use_global_stats")


@translates(
    "batch_norm",
    is_training=_uses_the_batch,
    inputs="X Scale Bias Mean Variance",
    outputs="Y MeanOut VarianceOut",
    data_layout=[*_CHANNELS_FIRST, "NHWC"],
)
def _batch_norm(step: Step) -> tuple[Variable, Variable, Variable]:
    g = step.g
    x = step["X"]
    factor = 1 / np.sqrt(
        step.weight("Variance").astype(np.float64) + step.attribute("epsilon", 1e-5)
    )
    if "Scale" in step:
        factor = factor * step.weight("Scale")
    shift = -step.weight("Mean") * factor
    if "Bias" in step:
        shift = shift + step.weight("Bias")
    axes_after_channels = 0 if step.attribute("data_layout", "NCHW") == "NHWC" else x.rank - 2

    def by_channel(array: np.ndarray) -> np.ndarray:
        return array.astype(x.dtype).reshape(-1, *[1] * axes_after_channels)

    result = g.op("Add", g.op("Mul", x.value, by_channel(factor)), by_channel(shift))
    return Variable(result, x.lod), step["Mean"], step["Variance"]


@translates("pad3d", inputs="X Paddings", mode=_PAD_MODES, data_format=["NCDHW", "NDHWC"])
def _pad3d(step: Step) -> Variable:
    x = step["X"]
    left, right, top, bottom, front, back = known_integers(step, "paddings", "Paddings")
    sides = [(front, back), (top, bottom), (left, right)]
    if step.attribute("data_format", "NCDHW") == "NCDHW":
        sides = [(0, 0), (0, 0), *sides]
    else:
        sides = [(0, 0), *sides, (0, 0)]
    filler = step.scalar("value", x.dtype, 0.0)
    mode = _PAD_MODES[step.attribute("mode", "constant")]
    return Variable(step.g.op("Pad", x.value, np.transpose(sides).ravel(), filler, mode=mode))
