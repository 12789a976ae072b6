"""Models that paddle.jit.save wrote, in Paddle 2 and 3. tests/record_paddle_models/ has them."""

import json
import sys
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest

import ortops
import ortops.paddle
from ortops._cli import main
from tests.paddle.recordings import RECORDED, cases, saved
from tests.processes import refusals_under_a_memory_cap
from tests.support import assert_same, stock_session, threads

FUNCTIONS = [title for title in RECORDED[3] if title.startswith("ops ")]
TAGGERS = [title for title in RECORDED[3] if title not in FUNCTIONS]
STAY_PADDED = {
    "bigru_sees_padding": "lets padding into its results, at GRU",
    "encoder_sees_padding": "no mask and no lengths",
    "cnn_gru_crf": "at Conv",
    "letters_and_words": "at GRU",
    "simple_tanh": "at RNN",
    "simple_relu": "at RNN",
}
# The output whose padding Paddle fills with numbers that only work on padding could give.
ZERO_IN_THE_PADDING = {"ernie_crf_mask": 2, "ernie_softmax": 0, "lstm_no_lengths": 2, "encoder": 0}

both_formats = pytest.mark.parametrize("major", [2, 3])


def real_steps(feed):
    if "lengths" in feed:
        return np.arange(feed["ids"].shape[1]) < feed["lengths"][:, None]
    is_token = feed["ids"] != 0
    if "mask" in feed:  # Its decoder takes as many steps from the front.
        return is_token | (np.arange(is_token.shape[1]) < is_token.sum(1, keepdims=True))
    return is_token


def edit_json(folder, change):
    path = folder / "inference.json"
    document = json.loads(path.read_bytes())
    change(document["program"]["regions"][0]["blocks"][0]["ops"])
    path.write_text(json.dumps(document))
    return folder


def first(ops, name):
    return next(op for op in ops if op["#"] == name)


def set_attribute(op, name, value):
    next(each for each in op["A"] if each["N"] == name)["AT"]["D"] = value


@pytest.mark.parametrize("title", ["bigru_crf", "ernie_crf", "wordtag"])
def test_recorded_paths_are_varied(title):
    """Or equal paths would show little."""
    paths = [outputs[0] for _, outputs in cases(RECORDED[3][title])]
    assert len(set(np.concatenate(paths, axis=None))) >= 3
    assert sum(np.count_nonzero(np.diff(path)) for path in paths) >= 20


@both_formats
@pytest.mark.parametrize("title", FUNCTIONS + TAGGERS)
def test_with_padding_equals_paddle_everywhere(major, title, tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, major, title), keep_padding=True)
    onnx.checker.check_model(model, full_check=True)
    session = ortops.session(model, threads(1))
    tolerance = 1e-7 if title == "ops in_double" else 1e-4
    for feed, expected in cases(RECORDED[major][title]):
        for got, wanted in zip(session.run(None, feed), expected, strict=True):
            assert_same([got], [wanted], tolerance if wanted.dtype.kind == "f" else 0)


@pytest.mark.parametrize("major", [pytest.param(2, marks=pytest.mark.slow), 3])
@pytest.mark.parametrize("title", [title for title in TAGGERS if title not in STAY_PADDED])
def test_without_padding_equals_paddle(major, title, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        model = ortops.paddle.convert(saved(tmp_path, major, title))
    kinds = Counter(node.op_type for node in model.graph.node)
    assert kinds["GRU"] == kinds["LSTM"] == kinds["Softmax"] == 0
    ranks = {x.name: len(x.type.tensor_type.shape.dim) for x in model.graph.value_info}
    assert {ranks[node.input[0]] for node in model.graph.node if node.op_type == "MatMul"} == {2}

    session = ortops.session(model, threads(1))
    for feed, expected in cases(RECORDED[major][title]):
        if title in ZERO_IN_THE_PADDING:
            at = ZERO_IN_THE_PADDING[title]
            expected[at] = expected[at] * real_steps(feed)[..., None]
        assert_same(session.run(None, feed), expected, 1e-4)


@pytest.mark.slow
@both_formats
@pytest.mark.parametrize(("title", "reason"), STAY_PADDED.items())
def test_padding_stays_where_it_must(major, title, reason, tmp_path):
    with pytest.warns(UserWarning, match=f"still works on padding.*{reason}"):
        session = ortops.session(ortops.paddle.convert(saved(tmp_path, major, title)))
    for feed, expected in cases(RECORDED[major][title]):
        assert_same(session.run(None, feed), expected, 1e-4)


@pytest.mark.filterwarnings("error::UserWarning")
def test_floor_of_a_last_softmax_leaves_attention_packed(tmp_path):
    def add_softmax(ops):
        fetch = first(ops, "1.fetch")
        softmax = json.loads(json.dumps(first(ops, "1.softmax")))
        softmax["I"] = fetch["I"]
        softmax["O"][0]["%"] = 9999
        fetch["I"] = [{"%": 9999}]
        ops.insert(ops.index(fetch), softmax)

    model = ortops.paddle.convert(edit_json(saved(tmp_path, 3, "ernie_softmax"), add_softmax))
    ranks = {x.name: len(x.type.tensor_type.shape.dim) for x in model.graph.value_info}
    assert [ranks[node.input[0]] for node in model.graph.node if node.op_type == "Softmax"] == [2]


def test_remove_padding_keeps_a_mask_that_disagrees_with_the_lengths(tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, 3, "ernie_crf"), keep_padding=True)
    feed, _ = cases(RECORDED[3]["ernie_crf"])[0]
    feed = feed | {"ids": feed["ids"] * (np.arange(feed["ids"].shape[1]) != 1)}
    both = (ortops.session(each).run(None, feed) for each in (ortops.remove_padding(model), model))
    assert_same(*both, 1e-4)


def test_fixed_shape_keeps_its_padding(tmp_path):
    def fix(ops):
        for op in ops:
            if op["#"] == "1.data":
                op["O"][0]["TT"]["D"][1][0] = 4

    with pytest.warns(UserWarning, match="still works on padding: .*ids.* has a fixed size"):
        model = ortops.paddle.convert(edit_json(saved(tmp_path, 3, "ernie_crf"), fix))
    feed, expected = cases(RECORDED[3]["ernie_crf"])[0]
    assert_same(ortops.session(model).run(None, feed), expected)


@both_formats
@pytest.mark.parametrize("network", ["gru", "transformer"])
@pytest.mark.filterwarnings("ignore:the model still works on padding")
def test_reference_programs(major, network, shared_data):
    folder = shared_data / "paddle_programs" / f"paddle{major}_{network}"
    session = ortops.session(ortops.paddle.convert(folder))
    for feed, expected in cases(np.load(folder.with_suffix(".npz"))):
        assert_same(session.run(None, feed), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("title", ["bigru_crf", "wordtag"])
def test_every_back_end_and_host(title, backend, tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, 3, title))
    feed, expected = cases(RECORDED[3][title])[0]
    assert_same(ortops.session(model, backend=backend).run(None, feed), expected, 1e-4)
    assert_same(stock_session(ortops.embed_fallback(model)).run(None, feed), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("title", ["wordtag", "ernie_bilstm_crf", "ernie_crf_pad_1", "bilstm"])
def test_any_input_gives_what_the_padded_model_gives(title, tmp_path):
    folder = saved(tmp_path, 3, title)
    packed, padded = (
        ortops.session(ortops.paddle.convert(folder, keep_padding=keep), threads(1))
        for keep in (False, True)
    )
    random = np.random.default_rng(1)
    for _ in range(40):
        shape = random.integers(1, 5), random.integers(2, 20)
        arrays = {
            "ids": random.integers(0, random.choice([1, 2, 3, 30]), shape),
            "types": random.integers(0, 2, shape),
            "lengths": random.integers(0, shape[1] + 1, shape[0]),
        }
        feed = {each.name: arrays[each.name] for each in packed.get_inputs()}
        assert_same(packed.run(None, feed), padded.run(None, feed), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("keep_padding", [False, True])
@pytest.mark.parametrize("shape", [(0, 4), (2, 0), (0, 0), (2, 3)])
@pytest.mark.parametrize("title", ["bilstm", "ernie_crf_mask"])
def test_empty_batches_and_sequences(title, shape, keep_padding, tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, 3, title), keep_padding=keep_padding)
    session = ortops.session(model, threads(1))
    zeros = np.zeros(shape, np.int64)
    arrays = {"ids": zeros, "mask": zeros, "lengths": zeros.sum(1)}
    scores, path, emission, *_ = session.run(
        None, {each.name: arrays[each.name] for each in session.get_inputs()}
    )
    assert scores.tolist() == [0] * shape[0]
    assert path.shape == (shape[0], 0)
    assert emission.shape == (*shape, 7)


@pytest.mark.parametrize("title", ["bigru_crf", "ernie_crf"])
@pytest.mark.parametrize(("bad", "message"), [(-1, "must not be negative"), (30, "out of data")])
def test_bad_id_fails_as_in_paddle(title, bad, message, tmp_path):
    session = ortops.session(ortops.paddle.convert(saved(tmp_path, 3, title)))
    feed, _ = cases(RECORDED[3][title])[0]
    with pytest.raises(Exception, match=message):
        session.run(None, feed | {"ids": np.full_like(feed["ids"], bad)})


@pytest.mark.parametrize("name", ["", "inference", "inference.json", "inference.pdiparams"])
def test_command_finds_the_program(name, tmp_path, capsys):
    (saved(tmp_path, 3, "gru") / "config.json").write_text("{}")
    output = tmp_path / "out.onnx"
    assert main(["convert", str(tmp_path / name), "-o", str(output), "--keep-padding"]) == 0
    assert [value.name for value in onnx.load(output).graph.input] == ["ids", "lengths"]
    assert "fetch_name_0" in capsys.readouterr().out


def test_everything_unsupported_is_listed_at_once(tmp_path):
    def spoil(ops):
        set_attribute(first(ops, "1.rnn"), "mode", "CLOCKWORK")
        first(ops, "1.embedding")["#"] = "1.other_embedding"
        set_attribute(first(ops, "1.rnn"), "is_test", False)
        first(ops, "1.matmul")["#"] = "1.conv3d"
        first(ops, "1.add")["#"] = "1.while"
        first(ops, "1.viterbi_decode")["I"].append({"%": 2})

    with pytest.raises(ValueError, match="not supported") as caught:
        ortops.paddle.convert(edit_json(saved(tmp_path, 3, "bilstm"), spoil))
    for problem in (
        "is_test=False",
        "mode='CLOCKWORK'",
        "pd_op.conv3d",
        "pd_op.while",
        "decode with input 3",
    ):
        assert problem in str(caught.value)


def test_what_only_translating_shows_is_listed_after_an_unknown_op(tmp_path):
    def spoil(ops):
        first(ops, "1.embedding")["#"] = "1.other_embedding"
        first(ops, "1.transpose")["#"] = "1.other_transpose"
        first(ops, "1.add")["#"] = "1.floor_divide"

    with pytest.raises(ValueError, match="not supported") as caught:
        ortops.paddle.convert(edit_json(saved(tmp_path, 3, "bilstm"), spoil))
    assert str(caught.value).partition("not supported: ")[2].split("; ") == [
        "op pd_op.other_embedding",
        "op pd_op.other_transpose",
        "elementwise_floordiv with type float32",
    ]


def test_layers_in_training_are_refused(tmp_path):
    def spoil(ops):
        set_attribute(first(ops, "1.rnn"), "is_test", False)

    with pytest.raises(ValueError, match=r"rnn with is_test=False.*call eval\(\)"):
        ortops.paddle.convert(edit_json(saved(tmp_path, 3, "bilstm"), spoil))


def test_double_gelu_runs_or_is_refused(tmp_path):
    def spoil(ops):
        set_attribute(first(ops, "1.gelu"), "approximate", False)

    try:
        model = ortops.paddle.convert(edit_json(saved(tmp_path, 3, "ops in_double"), spoil))
    except ValueError as error:
        refusal = str(error)
    else:
        assert ortops.session(model).get_outputs()
        return
    assert "gelu with type float64, for which ONNX Runtime has no Erf" in refusal


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: b"[" * 100_000, "not a Paddle program"),
        (lambda data: b'{"id2label": {}}', "not a Paddle program"),
        (lambda data: data.replace(b'"version":4', b'"version":9'), "version 9 of Paddle's JSON"),
        (lambda data: data.replace(b'"I":[{"%":', b'"I":[{"%":999', 1), r"op \d+ is malformed"),
        (lambda data: data.replace(b"[30,6]", b"[31,6]"), "does not match the program"),
    ],
)
def test_damaged_program_is_named(contents, message, tmp_path):
    path = saved(tmp_path, 3, "gru") / "inference.json"
    path.write_bytes(contents(path.read_bytes()))
    with pytest.raises(ValueError, match=f"inference.*{message}"):
        ortops.paddle.convert(tmp_path)


def test_missing_weights_are_named(tmp_path):
    (saved(tmp_path, 3, "gru") / "inference.pdiparams").unlink()
    with pytest.raises(FileNotFoundError, match=r"inference\.pdiparams is missing"):
        ortops.paddle.convert(tmp_path)


def test_program_may_not_multiply_its_weights(tmp_path, monkeypatch):
    def repeat(ops):
        at = ops.index(first(ops, "1.rnn"))
        ops[at:at] = [ops[at]] * 100

    monkeypatch.setattr("ortops.paddle._converter._BYTES_BESIDE_WEIGHTS", 0)
    with pytest.raises(ValueError, match="grows far larger than its files"):
        ortops.paddle.convert(edit_json(saved(tmp_path, 3, "bilstm"), repeat))


def test_huge_tensor_is_not_computed(tmp_path):
    def spoil(ops):
        ops[-1:-1] = [json.loads(json.dumps(first(ops, "1.full")))]
        ops[-2]["O"][0]["%"] = ops[-1]["I"][0]["%"] = 9999
        set_attribute(ops[-2], "shape", [2**20, 2**20])

    model = ortops.paddle.convert(edit_json(saved(tmp_path, 3, "gru"), spoil))
    assert model.ByteSize() < 2**20


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_oversized_files_under_a_memory_cap(tmp_path):
    folders = [tmp_path / name for name in "abcd"]
    for folder in folders:
        folder.mkdir()
        saved(folder, 3, "gru")
    for file in (folders[0] / "inference.json", folders[1] / "inference.pdiparams"):
        with file.open("r+b") as opened:
            opened.truncate(2**34)  # Sparse, so it takes no room.
    edit_json(folders[2], lambda ops: ops.extend([{}] * 1_000_000))
    (folders[3] / "inference.json").write_bytes(b"[" + b"[[]]," * 3_000_000 + b"[]]")
    program, weights, many_ops, lists = refusals_under_a_memory_cap("ortops.paddle", *folders)
    assert "too large for a Paddle program" in program
    assert "bytes are left after the last weight" in weights
    assert "at most 20000 are converted" in many_ops
    assert "not a Paddle program" in lists or "too large for the memory" in lists
