"""A tiny encoder to attach a decoder to, a feed for it, and what decoding should give."""

import numpy as np
import onnx
from onnx import helper

from ortops._ops import OPS
from tests.support import make_model, value_info

rng = np.random.default_rng(0)
LABELS = ["O", "B-人", "I-人"]
TABLE = rng.normal(size=(400, 3)).astype(np.float16).astype(np.float32)
TRANSITION = rng.normal(size=(5, 3)).astype(np.float32)
IDS, LENGTHS = rng.integers(0, 400, (4, 6)), np.array([6, 0, 3, 1])
MASK = np.arange(6) < LENGTHS[:, None]
EXPECTED = OPS["CrfDecoding"].evaluate([TABLE[IDS], TRANSITION, LENGTHS], {})


def encoder(*inputs, axes=("batch", "steps"), dtype="f", outputs=("logits",), opset=17):
    """Looks each id up. `inputs` are (name, dtype, shape), and the encoder ignores them."""
    model = make_model(
        [helper.make_node("Gather", ["table", "input_ids"], [name]) for name in outputs],
        [value_info("input_ids", "i8", axes), *(value_info(*x) for x in inputs)],
        [value_info(name, dtype, [*axes, 3]) for name in outputs],
        [onnx.numpy_helper.from_array(TABLE.astype(dtype), "table")],
        opset,
    )
    del model.opset_import[1]
    return model


MASKED = ("attention_mask", "i8", ["batch", "steps"])
FEED = {"input_ids": IDS, "attention_mask": MASK.astype("i8")}
