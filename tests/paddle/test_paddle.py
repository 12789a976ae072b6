import shutil
import struct
from collections import Counter

import numpy as np
import onnx
import pytest

import ortops
import ortops.paddle
from ortops.paddle._json_program import read_json
from ortops.paddle._messages import ProgramMessage, TensorMessage
from ortops.paddle._protobuf_program import read_protobuf
from ortops.paddle._translation import TRANSLATORS
from tests.support import DATA, ROOT, assert_same, i64, json_lines, recorded, threads

PROGRAMS = DATA / "paddle_programs"
OPS = recorded("paddle_ops.npz")


def part(case, prefix):
    return {
        key.removeprefix(prefix): array for key, array in case.items() if key.startswith(prefix)
    }


def weight_bytes(array, dims=None):
    description = TensorMessage(data_type=5, dims=dims or array.shape).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def saved(folder, name):
    (folder / "__model__").write_bytes(OPS[name]["program"].tobytes())
    for weight, array in part(OPS[name], "weight/").items():
        (folder / weight).write_bytes(weight_bytes(array))
    return folder


def copied(tmp_path, name):
    return shutil.copytree(PROGRAMS / name, tmp_path / name)


def edit_program(path, change):
    program = ProgramMessage.FromString(path.read_bytes())
    change(program.blocks[0])
    path.write_bytes(program.SerializeToString())


def first_op(block, kind):
    return next(op for op in block.ops if op.type == kind)


@pytest.mark.parametrize("name", ["padded_crf", "unpad_gru_crf", "bilstm_crf"])
def test_recorded_program(name, backend):
    model = ortops.paddle.convert(PROGRAMS / name)
    onnx.checker.check_model(model, full_check=True)
    session = ortops.session(model, backend=backend)
    for case in recorded(f"paddle_programs/{name}.npz").values():
        expected = list(part(case, "out/").values())
        assert_same(session.run(None, part(case, "in/"))[: len(expected)], expected, 1e-5)


@pytest.mark.parametrize("name", OPS)
def test_op_matches_paddle(name, tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, name))
    onnx.checker.check_model(model, full_check=True)
    expected = part(OPS[name], "out/")
    in_order = [expected[key] for key in sorted(expected, key=lambda key: key.endswith("offsets"))]
    if name in (
        "pow",
        "matmul_v2 with a LoD",
    ):  # Paddle 2.6.2 loses the LoD in abs and in matmul_v2.
        in_order.append(OPS[name]["in/x0.offsets"])
    if (
        name == 'reshape2 with a LoD {"shape": [-1, 3]}'
    ):  # Paddle keeps a LoD that no longer ends at the last row.
        assert in_order.pop()[-1] != len(in_order[0])
    assert_same(ortops.session(model).run(None, part(OPS[name], "in/")), in_order, 2e-5)


def test_every_op_is_recorded_and_documented():
    programs = [ProgramMessage.FromString(case["program"].tobytes()) for case in OPS.values()]
    seen = {op.type.decode() for program in programs for op in program.blocks[0].ops}
    for major, read in ((2, read_protobuf), (3, read_json)):
        for case in recorded(f"paddle{major}_models.npz").values():
            seen |= {op.type for op in read(case["program"].tobytes()).operations}
    assert set(TRANSLATORS) <= seen
    manual = (ROOT / "docs" / "paddle.md").read_text(encoding="utf-8")
    assert [name for name in TRANSLATORS if f"`{name}`" not in manual] == []


def test_names_and_order():
    graph = ortops.paddle.convert(PROGRAMS / "bilstm_crf" / "inference").graph
    assert [value.name for value in graph.input] == ["words", "words.offsets"]
    fetched = [f"save_infer_model/scale_{index}.tmp_0" for index in range(2)]
    assert [value.name for value in graph.output] == fetched + [
        f"{name}.offsets" for name in fetched
    ]
    assert [value.name for value in ortops.paddle.convert(PROGRAMS / "padded_crf").graph.input] == [
        "x",
        "length",
    ]


def test_layers_stay_packed(tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, "stacked layers"))
    kinds = Counter(node.op_type for node in model.graph.node if node.domain == ortops.DOMAIN)
    assert kinds == {"PackedGru": 2, "PackedLstm": 1}


@pytest.mark.parametrize("name", ["stacked layers", "gru origin_mode", "lstm without peepholes"])
def test_empty_sequences(name, backend, tmp_path):
    model = ortops.paddle.convert(saved(tmp_path, name))
    session = ortops.session(model, backend=backend)
    rows, expected = OPS[name]["in/x0"], OPS[name]["out/0"]
    for offsets in ([0, 0, 3, 3, 4, 9, 9], [0, 0], [0, 0, 0], [0]):
        outputs = session.run(None, {"x0": rows[: offsets[-1]], "x0.offsets": i64(offsets)})
        assert_same(outputs, [expected[: offsets[-1]], i64(offsets)], 2e-5)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("lookup_table rank 3", {"x0": -np.ones((1, 4, 1), np.int64)}, "ids must not be negative"),
        ("lookup_table rank 3", {"x0": np.full((1, 4, 1), 5)}, "out of data bounds"),
        ("lod_reset tensor", {"x1": np.int32([0, 8])}, "offsets must run from 0"),
        ("lod_reset tensor", {"x1": np.int32([0, 10, 9])}, "offsets must run from 0"),
        ("integer div", {"x1": i64([1, 0])}, "must not be divided by 0"),
        ("gru origin_mode", {"x0.offsets": i64([0, 10])}, r"offsets\[1\] is 10"),
    ],
)
def test_bad_input_fails(name, changes, message, tmp_path):
    session = ortops.session(ortops.paddle.convert(saved(tmp_path, name)))
    with pytest.raises(Exception, match=message):
        session.run(None, part(OPS[name], "in/") | changes)


def test_lac_gives_every_tag(shared_data, backend):
    session = ortops.session(
        ortops.paddle.convert(shared_data / "paddle_programs" / "lac"), threads(1), backend=backend
    )
    sentences, tags = json_lines(shared_data / "lac_sentences.jsonl"), []
    for at in range(0, len(sentences), 50):
        ids = [sentence["ids"] for sentence in sentences[at : at + 50]]
        feed = {
            "words": np.concatenate(ids)[:, None],
            "words.offsets": np.cumsum([0, *map(len, ids)]),
        }
        tags += session.run(None, feed)[0].ravel().tolist()
    assert len(tags) == 28106
    assert tags == [tag for sentence in sentences for tag in sentence["tags"]]


def test_everything_unsupported_is_listed_at_once(tmp_path):
    def spoil(block):
        first_op(block, b"dropout").type = b"sequence_conv"
        first_op(block, b"softmax").type = b"beam_search"
        lstm = first_op(block, b"lstm")
        next(a for a in lstm.attrs if a.name == b"cell_activation").s = b"swish"
        first_op(block, b"sum").inputs[0].arguments[0] = next(
            s for s in lstm.outputs if s.parameter == b"Cell"
        ).arguments[0]
        next(v for v in block.vars if v.name == b"words").type.dense.lod_level = 2

    folder = copied(tmp_path, "bilstm_crf")
    edit_program(folder / "inference.pdmodel", spoil)
    with pytest.raises(ValueError, match="not supported") as caught:
        ortops.paddle.convert(folder)
    for problem in (
        "op sequence_conv",
        "op beam_search",
        "cell_activation='swish'",
        "output Cell",
        "2 levels",
    ):
        assert problem in str(caught.value)


def test_what_only_translating_shows_is_listed_after_an_unknown_op(tmp_path):
    def spoil(block):
        first_op(block, b"lookup_table").type = b"other_table"
        first_op(block, b"elementwise_add").type = b"elementwise_floordiv"

    folder = copied(tmp_path, "bilstm_crf")
    edit_program(folder / "inference.pdmodel", spoil)
    listed = "not supported: op other_table; elementwise_floordiv with type float32$"
    with pytest.raises(ValueError, match=listed):
        ortops.paddle.convert(folder)


def swish_saved_by(release, folder):
    path = saved(folder, 'swish with a LoD {"beta": 2.0}') / "__model__"
    program = ProgramMessage.FromString(path.read_bytes())
    program.version.number = release
    path.write_bytes(program.SerializeToString())
    return ortops.paddle.convert(folder)


@pytest.mark.parametrize(("release", "beta"), [(1008005, 2), (2004002, 2), (2006002, 1)])
def test_retired_attribute_follows_the_release(release, beta, tmp_path):
    x = np.float32([[-1, 0.5, 2]])
    session = ortops.session(swish_saved_by(release, tmp_path))
    got, _ = session.run(None, {"x0": x, "x0.offsets": i64([0, 1])})
    np.testing.assert_allclose(got, x / (1 + np.exp(-beta * x)), atol=1e-6)


@pytest.mark.parametrize("release", [0, 2005002])
def test_retired_attribute_of_an_unclear_release(release, tmp_path):
    with pytest.raises(ValueError, match=r"swish with beta=2\.0, which the Paddle that saved"):
        swish_saved_by(release, tmp_path)


@pytest.mark.parametrize("how", ["left out", "false"])
def test_dropout_in_training_is_refused(how, tmp_path):
    def spoil(block):
        attribute = next(a for a in first_op(block, b"dropout").attrs if a.name == b"is_test")
        attribute.b = False
        if how == "left out":
            attribute.name = b"other"

    edit_program(saved(tmp_path, "stacked layers") / "__model__", spoil)
    with pytest.raises(ValueError, match=r"dropout with is_test=False \(call eval"):
        ortops.paddle.convert(tmp_path)


def test_program_one_folder_down(tmp_path):
    shutil.copytree(PROGRAMS / "unpad_gru_crf", tmp_path / "model")
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "args.json").write_text("{}")
    assert ortops.paddle.convert(tmp_path) == ortops.paddle.convert(tmp_path / "model")
    shutil.copytree(PROGRAMS / "padded_crf", tmp_path / "static")
    with pytest.raises(
        ValueError, match=r"several models; name one of model.__model__, static.inf"
    ):
        ortops.paddle.convert(tmp_path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data + b"\0", "1 bytes are left"),
        (lambda data: b"<html>" * 9, "not a Paddle weight file"),
        (lambda data: weight_bytes(np.zeros((7, 9), "f")), r"\[7,9\], but must be float32 \[9,7\]"),
        (lambda data: weight_bytes(np.zeros(1, "f"), [2**40, 2**20]), f"needs {2**62} bytes"),
        (lambda data: struct.pack("<IQIi", 0, 0, 0, 2**31 - 1), "truncated"),
        (lambda data: struct.pack("<IQQ", 0, 2**60, 2**60), "truncated"),
        (lambda data: struct.pack("<IQ", 0, 2**60) + bytes(800), "not a Paddle weight file"),
    ],
)
def test_damaged_weight_is_named(contents, message, tmp_path):
    folder = copied(tmp_path, "unpad_gru_crf")
    (folder / "crfw").write_bytes(contents((folder / "crfw").read_bytes()))
    with pytest.raises(ValueError, match=f"crfw.*{message}"):
        ortops.paddle.convert(folder)


def test_missing_and_swapped_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="no Paddle inference model"):
        ortops.paddle.convert(tmp_path)
    folder = copied(tmp_path, "padded_crf")
    shutil.copy(PROGRAMS / "bilstm_crf" / "inference.pdiparams", folder)
    with pytest.raises(ValueError, match=r"inference\.pdiparams does not match"):
        ortops.paddle.convert(folder)
    (folder / "inference.pdiparams").unlink()
    with pytest.raises(FileNotFoundError, match=r"inference\.pdiparams is missing"):
        ortops.paddle.convert(folder)
    (folder / "inference.pdmodel").write_bytes((folder / "inference.pdmodel").read_bytes()[:900])
    with pytest.raises(ValueError, match="truncated"):
        ortops.paddle.convert(folder)


@pytest.mark.parametrize("name", ["../outside", "{folder}/outside", "link"])
def test_weight_name_stays_in_the_folder(name, tmp_path):
    def rename(block):
        next(variable for variable in block.vars if variable.name == b"crfw").name = name.format(
            folder=tmp_path
        ).encode()

    folder = copied(tmp_path, "unpad_gru_crf")
    shutil.move(folder / "crfw", tmp_path / "outside")
    (folder / "link").symlink_to(tmp_path / "outside")
    edit_program(folder / "__model__", rename)
    with pytest.raises(ValueError, match="does not name a file inside"):
        ortops.paddle.convert(folder)
