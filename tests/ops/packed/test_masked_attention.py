"""MaskedAttention against other people's attention, and the laws that its kernel keeps."""

import numpy as np
import pytest

import ortops
from ortops import build
from tests.cases.packed.attention import LOWEST, TOLERANCE, normal
from tests.cases.packed.masked_attention import (
    HEADS,
    band,
    flags,
    in_order,
    random_inputs,
    relative_terms,
    textbook,
)
from tests.support import assert_same, run, threads

OP = "MaskedAttention"
STEPS = 330
# Around the sizes of vectors, chunks, blocks of queries and keys, and tasks.
LENGTHS = [1, 7, 16, 0, 31, 32, 33, 65, 97, STEPS]
AT = np.arange(STEPS)
MASKS = {
    "window": band(STEPS, 20),
    "causal": np.tri(STEPS, dtype=bool)[None, None],
    "documents": (AT[:, None] // 70 == AT // 70)[None, None],
    "window and first key": band(STEPS, 3) | (AT == 0),
    "keys": np.tile(AT % 100 < 40, (len(LENGTHS), 1, 1, 1)),
    "random": flags(1, 4, STEPS, STEPS),
}


def places(with_holes):
    rng = np.random.default_rng(2)
    if with_holes:
        return [np.sort(rng.permutation(STEPS)[:length]) for length in LENGTHS]
    return [np.arange(STEPS - length, STEPS) for length in LENGTHS]


@pytest.mark.native
@pytest.mark.extras
@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("with_holes", [False, True])
def test_agrees_with_torch(kind, with_holes, instruction_set):
    torch = pytest.importorskip("torch")
    inputs = random_inputs(LENGTHS, 16, 19) | {"positions": np.concatenate(places(with_holes))}
    whole = np.broadcast_to(MASKS[kind], (len(LENGTHS), 4, STEPS, STEPS))
    contexts = []
    for sequence, at in enumerate(places(with_holes)):
        rows = slice(*inputs["offsets"][sequence : sequence + 2])
        matrices = [
            torch.tensor(inputs[name][rows]).unflatten(1, (heads, -1)).transpose(0, 1)
            for name, heads in {"query": 4, "key": 2, "value": 2}.items()
        ]
        mask = torch.tensor(whole[sequence][:, at[:, None], at])
        context = torch.nn.functional.scaled_dot_product_attention(*matrices, mask, enable_gqa=True)
        contexts.append(context.transpose(0, 1).flatten(1).numpy())
    additive = np.where(MASKS[kind], 0, -np.inf).astype(np.float32)
    for hiding in ({"mask": MASKS[kind]}, {"bias": additive}):
        assert_same(run(OP, in_order(inputs | hiding), HEADS), [np.vstack(contexts)], TOLERANCE)


def with_every_term(with_holes):
    return {
        **random_inputs(LENGTHS, 6, 5),
        **relative_terms(sum(LENGTHS), STEPS),
        "positions": np.concatenate(places(with_holes)),
        "mask": MASKS["window and first key"],
        "bias": normal(1, 4, STEPS, STEPS),
        "sink": normal(4),
    }


@pytest.mark.parametrize("with_holes", [False, True])
def test_back_ends_agree_across_blocks(with_holes, backend):
    inputs = with_every_term(with_holes)
    attributes = HEADS | {"fill": float(LOWEST)}
    expected = [textbook(inputs, **attributes)]
    assert_same(run(OP, in_order(inputs), attributes, backend), expected, TOLERANCE)


@pytest.mark.native
def test_threads_change_no_bit(instruction_set):
    inputs = in_order(with_every_term(with_holes=True))
    one, *others = (run(OP, inputs, HEADS, options=threads(count)) for count in (1, 2, 3))
    for other in others:
        assert_same(other, one)


@pytest.mark.parametrize("how", [pytest.param("native", marks=pytest.mark.native), "portable"])
def test_hidden_blocks_are_never_read(how):
    """Multiplying a value of NaN by a weight of 0 would show."""
    inputs = random_inputs([STEPS]) | {"mask": band(STEPS, 4)}
    expected = textbook(inputs, **HEADS)
    inputs["value"][200:] = np.nan
    (context,) = run(OP, in_order(inputs), HEADS, how)
    assert_same([context[:128]], [expected[:128]], TOLERANCE)


def test_builder_takes_an_integer_mask_and_infers_the_shape():
    inputs = random_inputs([2, 1])
    mask = band(2, 0)
    g = build.Graph()
    query, key, value = (
        g.input(name, np.float32, ["rows", inputs[name].shape[1]])
        for name in ("query", "key", "value")
    )
    offsets = g.input("offsets", np.int64, [None])
    context = build.masked_attention(g, query, key, value, offsets, mask=mask.astype(int), **HEADS)
    assert list(context.shape) == ["rows", 8]
    model = g.model(context=context)
    assert {entry.domain: entry.version for entry in model.opset_import}[ortops.DOMAIN] == 3
    expected = textbook(inputs | {"mask": mask}, **HEADS)
    assert_same(ortops.session(model).run(None, inputs), [expected], TOLERANCE)
