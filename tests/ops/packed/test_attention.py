"""PackedAttention against other people's attention, and the laws that its kernel keeps."""

import itertools
import sys

import numpy as np
import pytest
from onnx import helper

import ortops
from ortops import build
from tests.cases.packed.attention import (
    LOWEST,
    TOLERANCE,
    in_order,
    normal,
    random_inputs,
    textbook,
)
from tests.processes import python
from tests.support import assert_same, i64, make_model, run, stock_session, threads, value_info

OP = "PackedAttention"
# Around the sizes of vectors, tiles, blocks of queries and keys, and tasks.
LENGTHS = [*range(10), 13, 15, 16, 17, 31, 32, 33, 48, 49, 63, 64, 65, 95, 96, 97, 129, 193, 260]
# Heads, d and dv.
SIZES = [(2, 32, 32), (2, 64, 64), (3, 1, 1), (2, 7, 19), (1, 26, 44), (1, 5, 100)]
sizes = pytest.mark.parametrize(("heads", "key_size", "value_size"), SIZES)


def native(inputs, heads, thread_count=1, **attributes):
    attributes["num_heads"] = heads
    return run(OP, in_order(inputs), attributes, options=threads(thread_count))


def with_biases(inputs, heads):
    """Positions rise with gaps, as those of a mask with holes do."""
    rng = np.random.default_rng(2)
    size = max(np.diff(inputs["offsets"])) + 20
    positions = [np.sort(rng.permutation(size)[:length]) for length in np.diff(inputs["offsets"])]
    return inputs | {
        "key_bias": normal(len(inputs["query"])),
        "bias": normal(heads, size, size),
        "positions": np.concatenate(positions, dtype=np.int64),
    }


def each_alone(inputs):
    """The inputs of each sequence that is not empty."""
    for begin, end in itertools.pairwise(inputs["offsets"]):
        if end > begin:
            rows = {name: x if name == "bias" else x[begin:end] for name, x in inputs.items()}
            yield rows | {"offsets": i64([0, end - begin])}


def additive_mask(sequence):
    """[H,T,T]"""
    positions = sequence["positions"]
    return sequence["bias"][:, positions[:, None], positions] + sequence["key_bias"]


def multi_head_attention(heads, names):
    inputs = [name if name in names else "" for name in ("query", "key", "value", "", "", "mask")]
    node = helper.make_node(
        "MultiHeadAttention", inputs, ["context"], domain="com.microsoft", num_heads=heads
    )
    declared = [value_info(name, "f", [None] * (4 if name == "mask" else 3)) for name in names]
    return stock_session(make_model([node], declared, ["context"], domains=["com.microsoft"]))


@pytest.mark.native
@sizes
@pytest.mark.parametrize("is_biased", [False, True])
def test_agrees_with_onnx_runtime(heads, key_size, value_size, is_biased, instruction_set):
    inputs = random_inputs(LENGTHS, heads, key_size, value_size)
    names = ["query", "key", "value"]
    if is_biased:
        inputs = with_biases(inputs, heads)
        names.append("mask")
    session = multi_head_attention(heads, names)
    contexts = []
    for sequence in each_alone(inputs):
        if is_biased:
            sequence["mask"] = additive_mask(sequence)
        (context,) = session.run(None, {name: sequence[name][None] for name in names})
        contexts.append(context[0])
    assert_same(native(inputs, heads), [np.concatenate(contexts)], TOLERANCE)


@pytest.mark.native
@pytest.mark.extras
@sizes
def test_agrees_with_torch(heads, key_size, value_size, instruction_set):
    torch = pytest.importorskip("torch")
    inputs = with_biases(random_inputs(LENGTHS, heads, key_size, value_size), heads)
    inputs["key_bias"][::3] = -np.inf  # The sequence of one row is left with no key.
    contexts = []
    for sequence in each_alone(inputs):
        matrices = [torch.tensor(sequence[name]) for name in ("query", "key", "value")]
        context = torch.nn.functional.scaled_dot_product_attention(
            *(x.unflatten(1, (heads, -1)).transpose(0, 1) for x in matrices),
            attn_mask=torch.tensor(additive_mask(sequence)),
            scale=0.3,
        )
        contexts.append(context.transpose(0, 1).flatten(1).numpy())
    assert_same(native(inputs, heads, scale=0.3), [np.concatenate(contexts)], TOLERANCE)


@pytest.mark.native
@sizes
def test_threads_and_neighbours_change_no_bit(heads, key_size, value_size, instruction_set):
    inputs = with_biases(random_inputs([5, 330, 0, 17, 70, 1], heads, key_size, value_size), heads)
    attributes = {"num_heads": heads}
    alone = [run(OP, in_order(sequence), attributes)[0] for sequence in each_alone(inputs)]
    for thread_count in (1, 2, 3):
        assert_same(native(inputs, heads, thread_count), [np.concatenate(alone)])


@pytest.mark.parametrize("given", [["bias"], ["key_bias", "bias", "positions"]])
def test_back_ends_agree_across_blocks(given, backend):
    plain = random_inputs([130, 0, 64, 3, 65], key_size=6, value_size=5)
    biased = with_biases(plain, 2)
    inputs = plain | {name: biased[name] for name in given}
    expected = [textbook(inputs, 2)]
    for how in (backend, "reference"):
        assert_same(run(OP, in_order(inputs), {"num_heads": 2}, how), expected, TOLERANCE)


@pytest.mark.native
def test_masked_keys_count_only_where_there_are_no_others(instruction_set):
    inputs = random_inputs([200, 200])
    key_bias = np.full(400, LOWEST)
    key_bias[150] = 0
    values = inputs["value"]
    expected = np.repeat([values[150], values[200:].mean(axis=0)], 200, axis=0)
    assert_same(native(inputs | {"key_bias": key_bias}, 2), [expected], TOLERANCE)


@pytest.mark.native
def test_small_weights_keep_their_precision(instruction_set):
    """Each query's score for the second key is the query itself."""
    scores = np.linspace(-60, 0, 2000, dtype=np.float32)
    pairs = np.tile(np.float32([[0], [1]]), (len(scores), 1))
    inputs = {
        "query": scores.repeat(2)[:, None],
        "key": pairs,
        "value": pairs,
        "offsets": np.arange(0, len(pairs) + 1, 2),
    }
    (context,) = native(inputs, 1)
    expected = 1 / (1 + np.exp(-scores.astype(float)))
    np.testing.assert_allclose(context[::2, 0], expected, rtol=TOLERANCE)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory")
@pytest.mark.parametrize("how", [pytest.param("native", marks=pytest.mark.native), "portable"])
def test_memory_is_linear_in_the_length(how):
    """All the scores of this sequence would take 400 MB."""
    source = """
        import resource
        import numpy as np
        from tests.cases.packed.attention import in_order, random_inputs
        from tests.support import run

        def peak_after(length):
            inputs = random_inputs([length], heads=1, key_size=4, value_size=4)
            (context,) = run("PackedAttention", in_order(inputs), {"num_heads": 1}, sys.argv[1])
            odds = np.exp(inputs["key"].astype(float) @ inputs["query"][-1] / 2)
            np.testing.assert_allclose(context[-1], odds @ inputs["value"] / odds.sum(), atol=1e-5)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        before = peak_after(10)
        print(peak_after(10_000) - before)
    """
    kilobytes = int(python(source, how))
    assert kilobytes < 60_000


def test_builder_converts_its_inputs_and_infers_the_shape():
    inputs = random_inputs([2, 1])
    extras = {"key_bias": [0, -1, 2], "bias": np.eye(3)[None], "positions": np.int32([2, 0, 1])}
    g = build.Graph()
    query = g.input("query", np.float32, ["rows", 6])
    key = g.input("key", np.float32, [None, 6])
    value = g.input("value", np.float32, [None, 4])
    offsets = g.input("offsets", np.int32, [None])
    context = build.packed_attention(g, query, key, value, offsets, num_heads=2, scale=2, **extras)
    model = g.model(context=context)
    assert {entry.domain: entry.version for entry in model.opset_import}[ortops.DOMAIN] == 2

    feed = inputs | {"offsets": np.int32(inputs["offsets"])}
    expected = textbook(inputs | extras, num_heads=2, scale=2)
    assert_same(ortops.session(model).run(None, feed), [expected], TOLERANCE)

    g = build.Graph()
    rows = g.input("rows", np.float32, ["n", 6])
    offsets = g.input("offsets", np.int64, [None])
    assert list(build.packed_attention(g, rows, rows, rows, offsets, num_heads=3).shape) == ["n", 6]
