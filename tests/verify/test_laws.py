"""Right models raise no alarm, and wrong ones do, whatever the sample's sizes."""

import numpy as np
import pytest

import ortops
from ortops import build
from ortops._graph.load import load
from ortops._graph.save import to_proto
from ortops._signature.reading import signature_of
from ortops._verify.compare import showing_scores
from ortops._verify.laws import check_laws
from ortops._verify.traits import traits_of
from tests.support import threads

rng = np.random.default_rng(0)
LABELS = ["O", "B-X", "I-X"]
TABLE = 2 * rng.standard_normal((50, 3), np.float32)
TRANSITION = rng.standard_normal((5, 3), np.float32)
# Lengths and width. Some sizes equal each other, the number of tags, or the width of spans.
SAMPLES = [([6, 2, 4], 6), ([5], 5), ([3, 3, 3], 3), ([4, 1, 0, 2], 4), ([5, 3], 9)]


class Tagger:
    """The start of a model, and a sample for it."""

    def __init__(self, lengths, steps, axes=("batch", "steps")):
        self.g = build.Graph()
        self.rows = len(lengths)
        self.steps = steps
        ids = np.random.default_rng(steps).permutation(50)[: self.rows * steps]
        self.feed = {"ids": ids.reshape(-1, steps), "lengths": np.array(lengths)}
        self.ids = self.g.input("ids", np.int64, axes)
        self.lengths = self.g.input("lengths", np.int64, [axes[0]])
        self.x = self.g.op("Gather", TABLE, self.ids)

    def decode(self, x):
        path, score = build.crf_decoding(self.g, x, TRANSITION, lengths=self.lengths)
        return {"path": path, "score": score}

    def tags(self, x):
        return {"tags": self.g.op("ArgMax", x, axis=2, keepdims=0)}

    def report(self, outputs, **options):
        return report(self.g.model(**outputs), self.feed, **options)


def report(model, feed, **options):
    loaded = load(model)
    with showing_scores(loaded):
        session = ortops.session(to_proto(loaded), threads(1))
        traits = traits_of(loaded, 1e-4)
    found = check_laws(session, signature_of(loaded, feed), traits, feed, **options)
    return "\n".join(map(str, found))


def quantised(g, x):
    return g.op("DequantizeLinear", *g.op("DynamicQuantizeLinear", x, outputs=3))


def every_output(t):
    outputs = t.decode(t.x)
    paths, scores = build.crf_n_best(t.g, t.x, TRANSITION, t.steps, lengths=t.lengths)
    spans = build.tag_spans(t.g, outputs["path"], LABELS, lengths=t.lengths)
    return {**outputs, "paths": paths, "scores": scores, "spans": spans}


def packed(t):
    tags, offsets, score = build.unpad_and_decode(t.g, t.x, TRANSITION, t.lengths)
    return {"tags": tags, "offsets": offsets, "score": score}


def cut_to_the_longest(t):
    return t.decode(t.g.op("Slice", t.x, [0], t.g.op("ReduceMax", t.lengths), [1]))


def pooled(t):
    wide = t.g.op("MatMul", t.x, np.ones((3, t.steps), np.float32))
    return {"pooled": t.g.op("Gather", wide, 0, axis=1)}


def pooled_over_the_padding(t):
    return {"pooled": t.g.op("ReduceSum", t.x, [1], keepdims=0)}


def flattened(t):
    return {"logits": t.g.op("Reshape", t.x, [-1, 3])}


def no_longer_than_the_sample(t):
    table = TABLE[: t.steps]
    positions = t.g.op("Slice", table, [0], t.g.op("Shape", t.ids, start=1), [0])
    return t.decode(t.g.op("Add", t.x, positions))


def backward_lstm_through_padding(t):
    w, r = np.random.default_rng(1).standard_normal((2, 1, 12, 3), np.float32)
    x = t.g.op("Transpose", t.x, perm=[1, 0, 2])
    hidden = t.g.op("Squeeze", t.g.op("LSTM", x, w, r, hidden_size=3, direction="reverse"), [1])
    return t.decode(t.g.op("Transpose", hidden, perm=[1, 0, 2]))


def dynamically_quantised(t):
    return t.decode(quantised(t.g, t.x))


def near_ties(t):
    noise = t.g.op("Mul", t.g.op("Sin", t.g.op("ReduceSum", t.x, [0])), np.float32(1e-6))
    x = t.g.op("Add", t.g.op("Sign", t.x), noise)
    return {**t.tags(x), "logits": x}


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
@pytest.mark.parametrize(
    "make",
    [
        every_output,
        packed,
        cut_to_the_longest,
        pooled,
        flattened,
        no_longer_than_the_sample,
        dynamically_quantised,
        near_ties,
    ],
)
def test_right_model(make, sample):
    t = Tagger(*sample)
    found = t.report(make(t))
    assert "problem" not in found
    assert "in other rows" in found
    assert "cannot be told apart" not in found


def cut_steps(t):
    return t.tags(t.g.op("Slice", t.x, [0], [t.steps], [1]))


def cut_steps_of_a_longer_export(t):
    return t.tags(t.g.op("Slice", t.x, [0], [t.steps + 4], [1]))


def cut_steps_beside_whole_lengths(t):
    return t.decode(t.g.op("Slice", t.x, [0], [t.steps], [1]))


def cut_and_padded_again(t):
    head = t.g.op("Slice", t.x, [0], [t.steps], [1])
    tail = t.g.op("Mul", t.g.op("Slice", t.x, [t.steps], [10_000], [1]), np.float32(0))
    return {"logits": t.g.op("Concat", head, t.g.op("Abs", tail), axis=1)}


def cut_rows(t):
    return t.tags(t.g.op("Slice", t.x, [0], [t.rows], [0]))


def centred_over_rows(t):
    return t.decode(t.g.op("Sub", t.x, t.g.op("ReduceMean", t.x, axes=[0])))


def tags_of_summed_rows(t):
    return t.tags(t.g.op("CumSum", t.x, np.int64(0)))


def quantised_and_summed_over_rows(t):
    return t.decode(t.g.op("CumSum", quantised(t.g, t.x), np.int64(0)))


def first_rows_length_for_all(t):
    t.lengths = t.g.op("Expand", t.g.op("Gather", t.lengths, [0]), t.g.op("Shape", t.lengths))
    return t.decode(t.x)


def random(t):
    return t.decode(t.g.op("Add", t.x, t.g.op("RandomNormalLike", t.x)))


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (cut_steps, "'tags' does not follow axis 1"),
        (cut_steps_of_a_longer_export, "'tags' does not follow axis 1"),
        (cut_steps_beside_whole_lengths, "axis 1 of input 'ids' is frozen inside"),
        (cut_and_padded_again, "ignores the tokens after"),
        (cut_rows, "'tags' does not follow axis 0"),
        (centred_over_rows, "row or neighbours"),
        (tags_of_summed_rows, "row or neighbours"),
        (quantised_and_summed_over_rows, "row or neighbours"),
        (first_rows_length_for_all, "row or neighbours"),
        (random, "two runs"),
    ],
)
def test_wrong_model(make, message, sample):
    t = Tagger(*sample)
    assert message in t.report(make(t))


@pytest.mark.parametrize("sample", [SAMPLES[0], *SAMPLES[2:]], ids=str)
@pytest.mark.parametrize("make", [backward_lstm_through_padding, pooled_over_the_padding])
def test_rows_that_differ_from_themselves_alone(make, sample):
    t = Tagger(*sample)
    assert "depends on a sequence's padding" in t.report(make(t))


def test_tags_alone_do_not_pass_for_near_ties():
    t = Tagger([6, 5], 6)
    path = backward_lstm_through_padding(t)["path"]
    assert "depends on a sequence's padding" in t.report({"path": path})


def test_quantisation_whose_scale_a_neighbour_sets():
    t = Tagger([6, 2, 4], 6)
    is_huge = t.g.op("Equal", t.g.op("Unsqueeze", t.ids, [2]), int(t.feed["ids"][0, 3]))
    x = quantised(t.g, t.g.op("Where", is_huge, np.float32(500), t.x))
    assert "dynamic quantisation" in t.report({"logits": x})


def test_equal_rows_at_a_fixed_size():
    t = Tagger([6, 6], 6)
    t.feed["ids"][1] = t.feed["ids"][0]
    assert "row or neighbours" in t.report(centred_over_rows(t), allow_fixed_axes=True)


def test_tags_that_are_filled_in_only_up_to_the_samples_length():
    t = Tagger([16, 16], 16)
    assert "ignores the tokens after" in t.report(t.tags(cut_and_padded_again(t)["logits"]))


def test_says_that_no_larger_size_ran():
    t = Tagger([6, 2], 6)
    assert "not tested: more than 6 steps" in t.report(no_longer_than_the_sample(t))


@pytest.mark.parametrize("axes", [("T", "B"), ("seq_len", "n"), (None, None)])
@pytest.mark.parametrize("shape", [(5, 2), (4, 4), (5, 1)])
def test_time_major(axes, shape):
    g = build.Graph()
    x = g.op("CumSum", g.input("x", np.float32, [*axes, 3]), np.int64(0))
    path, score = build.crf_decoding(g, g.op("Transpose", x, perm=[1, 0, 2]), TRANSITION)
    feed = {"x": TABLE[: np.prod(shape)].reshape(*shape, 3)}
    assert "problem" not in report(g.model(logits=x, path=path, score=score), feed)


def test_lengths_in_a_column():
    g = build.Graph()
    x = g.input("x", np.float32, ["a", "b", 3])
    lengths = g.op("Squeeze", g.input("seq_len", np.int64, ["c", 1]), [1])
    path, _ = build.crf_decoding(g, x, TRANSITION, lengths=lengths)
    feed = {"x": TABLE[:12].reshape(2, 6, 3), "seq_len": np.array([[6], [4]])}
    assert "problem" not in report(g.model(path=path), feed)


def test_input_that_holds_positions():
    g = build.Graph()
    x = g.input("x", np.float32, ["batch", "steps", 3])
    starts = g.op("Unsqueeze", g.input("starts", np.int64, ["batch", "words"]), [2])
    feed = {"x": TABLE[:12].reshape(2, 6, 3), "starts": np.array([[0, 5], [1, 3]])}
    assert "problem" not in report(g.model(logits=g.op("GatherND", x, starts, batch_dims=1)), feed)


@pytest.mark.parametrize("uses_offsets", [True, False])
@pytest.mark.parametrize("name", ["offsets", "lod"])
def test_packed_input(uses_offsets, name):
    g = build.Graph()
    x = g.input("x", np.float32, ["tokens", 3])
    offsets = g.input(name, np.int64, ["bounds"])
    emission = x if uses_offsets else g.op("CumSum", x, np.int64(0))
    path, score = build.crf_decoding(g, emission, TRANSITION, offsets=offsets)
    feed = {"x": TABLE[:9], name: np.array([0, 4, 4, 9])}
    assert ("problem" not in report(g.model(path=path, score=score), feed)) == uses_offsets
