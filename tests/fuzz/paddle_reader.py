"""Fuzzes the Paddle reader with atheris. Any input must convert or get a clear error.

python tests/fuzz/paddle_reader.py -seed=1 -runs=20000
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["ortops.paddle"]):
    import ortops.paddle
    from ortops.paddle._json_ops import SPELLINGS
    from ortops.paddle._messages import FLOAT32, ProgramMessage, TensorMessage
    from ortops.paddle._translation import TRANSLATORS

DATA = Path(__file__).parent.parent / "data"
# One of each kind of encoder. Their padding is removed, which takes far longer than the rest.
ENCODERS = ("gru", "bilstm_ids_only", "encoder")
JSON_VALUES = [None, True, 0.5, 1e300, 2**70, "", "x", "\ud800", [], [[]], {}, [0] * 20]
NUMBERS = [0, 1, 2, 3, 4, 5, -1, -2, 9, 2**20, 2**31 - 1, -(2**31)]


def seeds():
    """Each is a program and its weights in one file, by the files' suffixes."""
    for name in ("padded_crf", "bilstm_crf"):
        folder = DATA / "paddle_programs" / name
        yield {
            suffix: (folder / f"inference.{suffix}").read_bytes()
            for suffix in ("pdmodel", "pdiparams")
        }
    with np.load(DATA / "paddle_ops.npz") as arrays:
        titles = [key.removesuffix("/program") for key in arrays if key.endswith("/program")]
        for title in titles:
            keys = sorted(key for key in arrays if key.startswith(f"{title}/weight/"))
            yield {
                "pdmodel": arrays[f"{title}/program"].tobytes(),
                "pdiparams": b"".join(weight_bytes(arrays[key]) for key in keys),
            }
    for major, suffix in ((2, "pdmodel"), (3, "json")):
        with np.load(DATA / f"paddle{major}_models.npz") as arrays:
            titles = [key.removesuffix("/program") for key in arrays if key.endswith("/program")]
            for title in titles:
                if title.startswith("ops ") or title in ENCODERS:
                    files = {
                        suffix: arrays[f"{title}/program"].tobytes(),
                        "pdiparams": arrays.get(f"{title}/weights", np.zeros(0)).tobytes(),
                    }
                    yield from [files] * major  # They are few, beside the programs of one op.


def weight_bytes(array):
    description = TensorMessage(data_type=FLOAT32, dims=array.shape).SerializeToString()
    no_versions_or_lod = bytes(16)
    size = len(description).to_bytes(4, "little")
    return no_versions_or_lod + size + description + array.tobytes()


SEEDS = list(seeds())
OP_TYPES = sorted(name.encode() for name in TRANSLATORS)


def pick(items, choices):
    return choices.PickValueInList(list(items))


def change_op_type(block, choices):
    pick(block.ops, choices).type = pick(OP_TYPES, choices)


def rewire_slot(block, choices):
    op = pick(block.ops, choices)
    slots = [*op.inputs, *op.outputs]
    if slots:
        name = pick(block.vars, choices).name
        pick(slots, choices).arguments[:] = [name] * choices.ConsumeIntInRange(0, 2)


def change_attribute_value(block, choices):
    """Sets every field, whichever its type reads. Returns the attribute, if the op has any."""
    op = pick(block.ops, choices)
    if not op.attrs:
        return None
    attribute = pick(op.attrs, choices)
    number = pick(NUMBERS, choices)
    numbers = [number, *attribute.ints, *attribute.longs]
    length = choices.ConsumeIntInRange(0, 5)
    attribute.i = attribute.l = attribute.f = number
    attribute.ints[:] = attribute.longs[:] = numbers[:length]
    attribute.b = not attribute.b
    attribute.s = choices.ConsumeBytes(3)
    return attribute


def change_attribute_type(block, choices):
    attribute = change_attribute_value(block, choices)
    if attribute is not None:
        attribute.type = choices.ConsumeIntInRange(0, 17)


def change_shape(block, choices):
    tensor = pick(block.vars, choices).type.dense.tensor
    kept = choices.ConsumeIntInRange(0, 3)
    dims = [*tensor.dims[:kept], pick(NUMBERS, choices)]
    if choices.ConsumeBool():
        del dims[0]
    tensor.dims[:] = dims


def change_element_type(block, choices):
    pick(block.vars, choices).type.dense.tensor.data_type = choices.ConsumeIntInRange(0, 23)


def change_lod_level(block, choices):
    pick(block.vars, choices).type.dense.lod_level = pick(NUMBERS, choices)


def toggle_weight(block, choices):
    variable = pick(block.vars, choices)
    variable.persistable = not variable.persistable


EDITS = [
    change_op_type,
    rewire_slot,
    change_attribute_value,
    change_attribute_type,
    change_shape,
    change_element_type,
    change_lod_level,
    toggle_weight,
]


def edit_fields(data, choices):
    """Random bytes seldom parse, so most changes are made to the parsed program."""
    program = ProgramMessage.FromString(data)
    edit = pick(EDITS, choices)
    edit(program.blocks[0], choices)
    return program.SerializeToString()


def edit_json(data, choices):
    """Renames an op, or changes or drops one value anywhere inside it."""
    document = json.loads(data)
    holder = document["program"]["regions"][0]["blocks"][0]["ops"]
    key = choices.ConsumeIntInRange(0, len(holder) - 1)
    if choices.ConsumeIntInRange(0, 3) == 3 and isinstance(holder[key], dict):
        holder[key]["#"] = f"1.{pick(SPELLINGS, choices)}"
        return json.dumps(document).encode()
    while (
        isinstance(inner := holder[key], dict | list) and inner and choices.ConsumeIntInRange(0, 15)
    ):
        holder = inner
        key = pick(inner if isinstance(inner, dict) else range(len(inner)), choices)
    if choices.ConsumeIntInRange(0, 7) == 7:
        del holder[key]
    else:
        holder[key] = pick([*NUMBERS, *range(6, 30), *JSON_VALUES], choices)
    return json.dumps(document).encode()


def edit_bytes(data, choices):
    """Overwrites a few, or cuts the file short."""
    at = choices.ConsumeIntInRange(0, len(data))
    patch = choices.ConsumeBytes(choices.ConsumeIntInRange(0, 8))
    if not patch:
        return data[:at]
    return data[:at] + patch + data[at + len(patch) :]


def convert_one(data):
    choices = atheris.FuzzedDataProvider(data)
    files = dict(pick(SEEDS, choices))
    program, edit = ("json", edit_json) if "json" in files else ("pdmodel", edit_fields)
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        files[program] = edit(files[program], choices)
    if choices.ConsumeIntInRange(0, 3) == 3:  # One time in four.
        suffix = pick(files, choices)
        files[suffix] = edit_bytes(files[suffix], choices)

    with tempfile.TemporaryDirectory() as folder:
        for suffix, contents in files.items():
            Path(folder, f"model.{suffix}").write_bytes(contents)
        try:
            ortops.paddle.convert(folder)
        except ValueError as error:
            if type(error) is not ValueError:  # One that the converter did not word.
                raise


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "the model still works on padding")
    atheris.Setup(sys.argv, convert_one)
    atheris.Fuzz()
