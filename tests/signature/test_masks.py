"""A mask is decoded the way the encoder itself reads it, whatever its name."""

import json

import numpy as np
import onnx
import pytest

import ortops
from ortops import build
from ortops._graph.load import load
from ortops._signature.reading import signature_of
from tests.passes.encoders import EXPECTED, IDS, MASK, TABLE, TRANSITION
from tests.support import assert_same, threads

pytestmark = pytest.mark.filterwarnings("error")

AXES = ["batch", "steps"]
FLOAT = onnx.TensorProto.FLOAT
WORDS = np.where(MASK, IDS.clip(min=8), 0)


def as_float(g, flags):
    return g.op("Cast", g.op("Unsqueeze", flags, [2]), to=FLOAT)


# Each changes the scores in the padding only.
def adds_its_complement(g, x, mask):
    return g.op("Add", x, g.op("Mul", g.op("Sub", 1.0, as_float(g, mask)), -1e4))


def adds_it_scaled(g, x, mask):
    return g.op("Add", x, g.op("Mul", as_float(g, mask), -1e9))


def subtracts_it_scaled(g, x, mask):
    return g.op("Sub", x, g.op("Mul", as_float(g, mask), 1e4))


def adds_it(g, x, mask):
    return g.op("Add", x, as_float(g, mask))


def fills_where_set(g, x, mask):
    return g.op("Where", g.op("Unsqueeze", mask, [2]), -1e9, x)


def multiplies(g, x, mask):
    return g.op("Mul", x, as_float(g, mask))


def counts_the_other_steps(g, x, mask):
    width = g.op("Gather", g.op("Shape", mask), 1)
    lengths = g.op("Sub", width, g.op("ReduceSum", mask, [1], keepdims=0))
    return build.sequence_pad(g, *build.sequence_unpad(g, x, lengths))[0]


def reads_it_oddly(g, x, mask):
    return g.op("Add", x, g.op("Sin", as_float(g, mask)))


def encoder(use, name, dtype, shape=AXES):
    g = build.Graph()
    x = g.op("Gather", TABLE, g.input("input_ids", np.int64, AXES))
    mask = g.input(name, dtype, shape)
    if len(shape) == 4:
        mask = g.op("Squeeze", mask, [1, 2])
    return g.model(logits=use(g, x, mask))


def decoded(model, feed):
    return ortops.session(model, threads(1)).run(["path", "score"], feed)


ADDITIVE = np.where(MASK, 0, -1e4).astype("f")
READINGS = [
    (adds_its_complement, "padding_mask", MASK.astype("i8")),
    (adds_its_complement, "input.2", MASK.astype("i4")),
    (adds_its_complement, "attention_mask.1", MASK.astype("f")),
    (adds_it_scaled, "mask", (~MASK).astype("f")),
    (subtracts_it_scaled, "attention_mask", (~MASK).astype("i8")),
    (adds_it, "attention_mask", ADDITIVE),
    (adds_it, "attention_mask", ADDITIVE[:, None, None]),
    (fills_where_set, "mask", ~MASK),
    (fills_where_set, "src_key_padding_mask", ~MASK),
    (multiplies, "pad_mask", MASK.astype("f")),
    (counts_the_other_steps, "mask", (~MASK).astype("i8")),
]


@pytest.mark.parametrize(("use", "name", "mask"), READINGS)
def test_polarity_follows_the_graph(use, name, mask):
    shape = AXES if mask.ndim == 2 else ["batch", 1, 1, "steps"]
    model = ortops.attach_crf(encoder(use, name, mask.dtype, shape), TRANSITION)
    assert_same(decoded(model, {"input_ids": IDS, name: mask}), EXPECTED)
    full = {"input_ids": IDS[:1], name: mask[:1]}
    assert_same(decoded(model, full), [each[:1] for each in EXPECTED])

    stored = signature_of(load(model))
    del model.metadata_props[:]
    assert signature_of(load(model)).get(name).role == stored.get(name).role


def test_mask_of_ones_fails_where_the_model_adds_it():
    model = ortops.attach_crf(encoder(adds_it, "mask", "f"), TRANSITION)
    with pytest.raises(Exception, match="must be 0 or negative"):
        decoded(model, {"input_ids": IDS, "mask": MASK.astype("f")})


@pytest.mark.parametrize(
    ("use", "name", "dtype"),
    [
        (reads_it_oddly, "attention_mask", "f"),
        (reads_it_oddly, "key_padding_mask", "?"),
        (reads_it_oddly, "mask", "i8"),
        (lambda g, x, mask: multiplies(g, x, g.op("Not", mask)), "mask", "?"),
    ],
)
def test_polarity_that_nothing_tells_is_asked_for(use, name, dtype):
    model = encoder(use, name, dtype)
    with pytest.raises(ValueError, match=r"invert_mask=True.*invert_mask=False"):
        ortops.attach_crf(model, TRANSITION)
    with pytest.raises(ValueError, match="invert_mask=True"):
        ortops.remove_padding(model)
    model = ortops.attach_crf(model, TRANSITION, invert_mask=True)
    assert_same(decoded(model, {"input_ids": IDS, name: (~MASK).astype(dtype)}), EXPECTED)


def test_mask_for_pairs_of_steps_is_refused():
    model = encoder(lambda g, x, mask: x, "attention_mask", "i8", ["batch", "steps", "steps"])
    with pytest.raises(ValueError, match="not one flag for each step"):
        ortops.attach_crf(model, TRANSITION)


def with_own_mask(use, is_padding):
    g = build.Graph()
    ids = g.input("ids", np.int64, AXES)
    return g.model(logits=use(g, g.op("Gather", TABLE, ids), is_padding(g, ids)))


@pytest.mark.parametrize(
    ("use", "flags", "pad"),
    [
        (fills_where_set, lambda g, ids: g.op("Equal", ids, 7), 7),
        (adds_its_complement, lambda g, ids: g.op("Greater", ids, 0), 0),
        (multiplies, lambda g, ids: g.op("Cast", ids, to=onnx.TensorProto.BOOL), 0),
        (multiplies, lambda g, ids: g.op("Not", g.op("Equal", ids, 1)), 1),
    ],
)
def test_mask_that_the_graph_makes_from_its_ids(use, flags, pad):
    model = ortops.attach_crf(with_own_mask(use, flags), TRANSITION)
    g = build.Graph()
    plain = g.model(logits=g.op("Gather", TABLE, g.input("ids", np.int64, AXES)))
    plain = ortops.attach_crf(plain, TRANSITION, mask="mask", add_inputs=True)
    expected = decoded(plain, {"ids": WORDS, "mask": MASK})
    assert_same(decoded(model, {"ids": np.where(MASK, WORDS, pad)}), expected)


@pytest.mark.parametrize(
    ("use", "flags"),
    [
        (reads_it_oddly, lambda g, ids: g.op("Equal", ids, 0)),
        (multiplies, lambda g, ids: g.op("Not", g.op("Equal", ids, 103))),
    ],
)
def test_ids_that_may_be_padding_are_asked_about(use, flags):
    with pytest.raises(ValueError, match=r"looks for (0|103) in 'ids'.*mask=False"):
        ortops.attach_crf(with_own_mask(use, flags), TRANSITION)


@pytest.mark.parametrize(("use", "name", "mask"), [READINGS[5], READINGS[7]])
def test_padding_is_removed_under_any_polarity(use, name, mask):
    def projected(g, x, mask):
        return use(g, g.op("MatMul", x, np.eye(3, dtype="f")), mask)

    model = ortops.attach_crf(encoder(projected, name, mask.dtype), TRANSITION)
    assert_same(decoded(ortops.remove_padding(model), {"input_ids": IDS, name: mask}), EXPECTED)


def test_stored_format():
    model = ortops.attach_crf(encoder(adds_it, "attention_mask", "f"), TRANSITION)
    (entry,) = model.metadata_props
    assert entry.key == "ortops.signature"
    assert json.loads(entry.value) == {
        "inputs": {
            "input_ids": {"role": "ids", "axes": AXES},
            "attention_mask": {"role": "mask", "axes": AXES, "polarity": "negative at the padding"},
        },
        "order_assumed": False,
    }
    for damaged in ("[]", entry.value[:-9], entry.value.replace('"ids"', '"idea"')):
        entry.value = damaged
        with pytest.raises(ValueError, match=r"ortops\.signature metadata is damaged"):
            signature_of(load(model))
