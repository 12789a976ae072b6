"""Compares a model with and without its work on padding, on batches of the tests' own making."""

import collections

import numpy as np

import ortops
from ortops._passes.padding import blocks
from tests.support import threads

AT = np.arange(10)
RIGHT = AT < np.array([[4], [10], [1], [7]])  # noqa: SIM300
ODD = np.array([AT >= 6, AT % 4 != 0, AT < 0, AT >= 0, AT == 5, AT < 3])
WIDE = np.array([AT < 2, AT < 5])  # No row fills the batch.


def op_counts(model):
    return collections.Counter(node.op_type for node in model.graph.node)


def use_small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "NARROWEST", 1)
    monkeypatch.setattr(blocks, "ROWS_IN_A_BLOCK", 5)


def signature(model):
    values = (*model.graph.input, *model.graph.output)
    return [(value.name, value.type.tensor_type.elem_type) for value in values]


def ids_feed(model, kept, pad=0):
    ids = np.where(kept, np.random.default_rng(kept.shape).integers(3, 40, kept.shape), pad)
    arrays = {"input_ids": ids, "attention_mask": kept.astype(np.int64), "token_type_ids": ids % 2}
    arrays["lengths"] = kept.sum(1)
    return {value.name: arrays[value.name] for value in model.graph.input}


def assert_same_results(
    original, packed, masks=(RIGHT, ODD, WIDE), tolerance=1e-4, feed=ids_feed, backend="native"
):
    assert signature(packed) == signature(original)
    ortops.check(packed)
    before = ortops.session(original, threads(1))
    after = ortops.session(packed, threads(1), backend=backend)
    for kept in masks:
        inputs = feed(original, kept)
        for expected, got in zip(before.run(None, inputs), after.run(None, inputs), strict=True):
            assert got.shape == expected.shape
            if got.shape[:2] == kept.shape:
                assert not got[~kept].any()
                expected, got = expected[kept], got[kept]
            is_number = np.isfinite(expected)
            np.testing.assert_allclose(got[is_number], expected[is_number], atol=tolerance, rtol=0)
