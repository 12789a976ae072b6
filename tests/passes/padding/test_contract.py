"""What `remove_padding` keeps, and what it says of the rest."""

import numpy as np
import onnx
import pytest
from onnx import helper

import ortops
from ortops import build
from ortops._cli import main
from tests.passes.padding.checks import ODD, RIGHT, assert_same_results, ids_feed, op_counts
from tests.passes.padding.test_built_models import WIDTH, model, spelt_out, weights
from tests.support import assert_same, stock_session

FLOAT = onnx.TensorProto.FLOAT


def both(original, feed, **options):
    packed = ortops.remove_padding(original, **options)
    return [ortops.session(each).run(None, feed) for each in (packed, original)]


def dense(g, x, width=WIDTH):
    return g.op("MatMul", x, weights(WIDTH, width))


def embedded(g, name, axes):
    return dense(g, g.op("Gather", weights(40, WIDTH), g.input(name, np.int64, axes)))


@pytest.mark.parametrize("how", ["Where", "Add"])
def test_fill_is_kept_and_zeros_are_named(how, caplog):
    g = build.Graph(model(spelt_out))
    flags = g.op("Cast", g.op("Unsqueeze", "attention_mask", [2]), to=onnx.TensorProto.BOOL)
    logits = dense(g, "out", 2)
    if how == "Where":
        filled = g.op("Where", flags, logits, -1e9)
    else:
        filled = g.op("Add", logits, g.op("Where", flags, 0.0, -1e9))
    original = g.model(start=g.op("Gather", filled, 0, axis=2))
    (out, start), (_, expected) = both(original, ids_feed(original, ODD))
    assert not out[~ODD].any()
    assert_same([start], [expected], 1e-4)
    assert "0 in the padding: 'out'\n" in caplog.text
    assert "keeps its fill: 'start'\n" in caplog.text


def test_node_with_no_rule_keeps_only_what_is_before_it_padded(caplog):
    def layers(g, x, mask):
        x = g.op("Trilu", dense(g, x), node_name="odd")
        return spelt_out(g, x, mask)

    original = model(layers)
    assert_same_results(original, ortops.remove_padding(original))
    assert "packed: 3 matrix product, 1 attention\n" in caplog.text
    reason = "since there is no rule for it, so it may read every step; before it, 1 matrix product"
    assert f"stays padded: Trilu (node 'odd'), {reason}" in caplog.text


def test_spans_and_a_second_text_need_no_sample():
    g = build.Graph(model(spelt_out))
    starts = g.input("starts", np.int64, ["batch", "spans", 1])
    labels = embedded(g, "labels", ["batch", "labels"])
    spans = g.op("GatherND", dense(g, "out"), starts, batch_dims=1)
    original = g.model(scores=g.op("MatMul", spans, g.op("Transpose", labels, perm=[0, 2, 1])))
    random = np.random.default_rng(0)
    feed = ids_feed(model(spelt_out), RIGHT) | {
        "starts": random.integers(-10, 10, (4, 3, 1)),  # Some are in the padding.
        "labels": random.integers(0, 40, (4, 13)),
    }
    found, expected = both(original, feed)
    assert_same(found[1:], expected[1:], 1e-4)


def test_lengths_belong_to_the_sequence_that_reads_them():
    g = build.Graph()
    title = embedded(g, "title", ["batch", "title_steps"])
    x = g.op("Transpose", embedded(g, "query", ["batch", "query_steps"]), perm=[1, 0, 2])
    lengths = g.input("lengths", np.int32, ["batch"])
    matrices = weights(1, 6, WIDTH), weights(1, 6, 2)
    _, last = g.op("GRU", x, *matrices, None, lengths, hidden_size=2, outputs=2)
    original = g.model(title_states=title, last=last)
    feed = {"title": np.full((1, 5), 3), "query": np.array([[4, 5, 0]]), "lengths": np.int32([2])}
    assert_same(*both(original, feed), 1e-5)
    assert op_counts(ortops.remove_padding(original))["PackedGru"] == 1


def test_lengths_that_nothing_reads_must_not_be_of_either_sequence():
    g = build.Graph()
    outputs = {f"{x}_states": embedded(g, x, ["batch", f"{x}_steps"]) for x in ("title", "query")}
    g.input("lengths", np.int32, ["batch"])
    with pytest.raises(ValueError, match="cannot tell of whose steps 'lengths' speaks"):
        ortops.remove_padding(g.model(outputs))


def test_cache_of_earlier_steps_is_refused():
    g = build.Graph()
    x = embedded(g, "input_ids", ["batch", "steps"])
    g.input("attention_mask", np.int64, ["batch", "total_steps"])
    past = g.input("past", np.float32, ["batch", "past_steps", WIDTH])
    with pytest.raises(ValueError, match="without a cache of earlier steps"):
        ortops.remove_padding(g.model(present=g.op("Concat", past, x, axis=1)))


def test_inputs_of_different_sizes_are_an_error():
    session = ortops.session(ortops.remove_padding(model(spelt_out)))
    feed = {"input_ids": np.ones((2, 3), np.int64), "attention_mask": np.ones((3, 2), np.int64)}
    with pytest.raises(Exception, match="differ in their numbers of sequences or of steps"):
        session.run(None, feed)


def test_branches_are_followed_or_fed_whole():
    g = build.Graph(model(spelt_out))
    hidden = dense(g, "out")

    def branching(condition, name):
        def branch(op_type):
            node = helper.make_node(op_type, [hidden.name], [f"{name}_{op_type}"])
            result = helper.make_tensor_value_info(node.output[0], FLOAT, None)
            return helper.make_graph([node], f"{name}_{op_type}", [], [result])

        branches = {"then_branch": branch("Neg"), "else_branch": branch("Abs")}
        return helper.make_node("If", [condition], [name], **branches)

    is_wide = g.op("Equal", g.op("Shape", hidden, start=2), WIDTH)
    is_long = g.op("Greater", g.op("Shape", hidden, start=1, end=2), 5)
    base = g.model(wide=is_wide, long=is_long)
    for condition, attention_count in (("wide", 1), ("long", 0)):
        original = onnx.ModelProto.FromString(base.SerializeToString())
        original.graph.node.append(branching(condition, "y"))
        original.graph.node.append(
            helper.make_node("MatMul", ["y", hidden.producer().inputs[1].name], ["z"])
        )
        original.graph.value_info.append(
            helper.make_tensor_value_info("y", FLOAT, ["batch", "steps", WIDTH])
        )
        del original.graph.output[:]
        original.graph.output.append(helper.make_tensor_value_info("z", FLOAT, None))
        packed = ortops.remove_padding(original)
        assert op_counts(packed)["MaskedAttention"] == attention_count
        assert_same_results(original, packed)


@pytest.mark.parametrize("with_data_file", [False, True])
def test_command_keeps_maps_and_writes_for_a_stock_session(with_data_file, tmp_path, monkeypatch):
    def first_step(g, hidden):
        return g.op("Gather", dense(g, hidden, 2), 0, axis=1)

    original = model(spelt_out, first_step)
    zip_map = helper.make_node(
        "ZipMap", ["out"], ["table"], domain="ai.onnx.ml", classlabels_strings=["a", "b"]
    )
    original.graph.node.append(zip_map)
    original.opset_import.add(domain="ai.onnx.ml", version=1)
    score = helper.make_tensor_type_proto(FLOAT, [])
    rows = helper.make_sequence_type_proto(
        helper.make_map_type_proto(onnx.TensorProto.STRING, score)
    )
    original.graph.output[0].CopyFrom(helper.make_value_info("table", rows))
    feed = ids_feed(original, RIGHT)
    (expected,) = stock_session(original).run(None, feed)

    monkeypatch.chdir(tmp_path)
    onnx.save(original, "model.onnx", save_as_external_data=with_data_file)
    assert main("remove-padding model.onnx -o fast.onnx".split()) == 0
    packed = onnx.load("fast.onnx")
    assert packed.graph.output[0].type == rows
    for session in (stock_session(packed), ortops.session("fast.onnx")):
        assert session.run(None, feed)[0] == [pytest.approx(row, abs=1e-4) for row in expected]

    assert main("remove-padding model.onnx -o bare.onnx --no-fallback".split()) == 0
    assert not onnx.load("bare.onnx").functions


def test_as_if_alone_masks_a_mean_and_refuses_the_last_step():
    original = model(spelt_out, lambda g, x: g.op("ReduceMean", x, axes=[1], keepdims=0))
    feed = ids_feed(original, ODD)
    (together,) = ortops.session(ortops.remove_padding(original, as_if_alone=True)).run(None, feed)
    (alone,) = ortops.session(original).run(None, {name: x[:1, 6:] for name, x in feed.items()})
    assert_same([together[:1]], [alone], 1e-5)

    original = model(spelt_out, lambda g, x: g.op("Gather", x, -1, axis=1, node_name="last"))
    with pytest.raises(ValueError, match=r"as if alone: Gather \(node 'last'\) works across steps"):
        ortops.remove_padding(original, as_if_alone=True)


def test_as_if_alone_moves_inputs_with_unnamed_axes_too():
    g = build.Graph()
    ids, types, mask = (
        g.input(name, np.int64, [None, None])
        for name in ("input_ids", "token_type_ids", "attention_mask")
    )
    x = g.op(
        "Add", g.op("Gather", weights(40, WIDTH), ids), g.op("Gather", weights(2, WIDTH), types)
    )
    original = g.model(out=spelt_out(g, x, mask))
    feed = ids_feed(original, ODD)
    (together,) = ortops.session(ortops.remove_padding(original, as_if_alone=True)).run(None, feed)
    (alone,) = ortops.session(original).run(None, {name: x[:1, 6:] for name, x in feed.items()})
    assert_same([together[:1, 6:]], [alone], 1e-5)
    assert_same_results(original, ortops.remove_padding(original))


def test_mask_is_not_taken_for_lengths():
    with pytest.raises(ValueError, match="lengths must have one number for each sequence"):
        ortops.remove_padding(model(spelt_out), lengths="attention_mask")


def test_assignment_by_a_mask_is_a_fill():
    def maximum(g, hidden):
        is_padding = g.op("Equal", g.op("Unsqueeze", "attention_mask", [2]), 0)
        places = g.op("Transpose", g.op("NonZero", g.op("Expand", is_padding, [WIDTH])))
        filled = g.op(
            "ScatterND", hidden, places, g.op("Expand", -1e9, g.op("Shape", places, end=1))
        )
        return g.op("ReduceMax", filled, axes=[1], keepdims=0)

    original = model(spelt_out, maximum)
    assert_same_results(original, ortops.remove_padding(original))


@pytest.mark.extras
@pytest.mark.parametrize(
    "attributes",
    [{"is_causal": 1}, {"softcap": 2.0}, {"scale": 0.7, "left_window_size": 2}],
    ids=str,
)
def test_attention_of_onnx(attributes):
    empty = helper.make_graph([], "empty", [], [])
    opsets = [helper.make_opsetid("", 25)]
    g = build.Graph(helper.make_model(empty, opset_imports=opsets, ir_version=11))
    x = embedded(g, "input_ids", ["batch", "steps"])
    flags = g.op("Cast", g.input("attention_mask", np.int64, ["batch", "steps"]), to=9)
    pairs = g.op(
        "Expand",
        g.op("Unsqueeze", flags, [1, 2]),
        g.op("Shape", g.op("Unsqueeze", flags, [2]), start=1),
    )
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    out = g.op("Attention", x, dense(g, x, 4), dense(g, x, 4), pairs, **heads, **attributes)
    original = g.model(out=dense(g, out))
    packed = ortops.remove_padding(original)
    assert op_counts(packed)["MaskedAttention"] == ("softcap" not in attributes)
    assert_same_results(original, packed)
