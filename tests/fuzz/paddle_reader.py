"""Coverage-guided fuzzing of the Paddle reader, with atheris. Any input must convert or get a clear error.

python tests/fuzz/paddle_reader.py -seed=1 -runs=20000
"""

import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["ortops.paddle"]):
    import ortops.paddle
    from ortops.paddle._messages import ProgramMessage, TensorMessage

DATA = Path(__file__).parent.parent / "data"
NUMBERS = [0, 1, 2, 3, 4, 5, -1, -2, 9, 2**20, 2**31 - 1, -(2**31)]


def seeds():
    """Each is a program and its weights in one file."""
    for name in ("padded_crf", "bilstm_crf"):
        yield [
            (DATA / "paddle_programs" / name / f"inference.{kind}").read_bytes() for kind in ("pdmodel", "pdiparams")
        ]
    with np.load(DATA / "paddle_ops.npz") as arrays:
        for title in [key.removesuffix("/program") for key in arrays if key.endswith("/program")]:
            weights = b""
            for key in sorted(key for key in arrays if key.startswith(f"{title}/weight/")):
                description = TensorMessage(data_type=5, dims=arrays[key].shape).SerializeToString()
                weights += bytes(16) + len(description).to_bytes(4, "little") + description + arrays[key].tobytes()
            yield [arrays[f"{title}/program"].tobytes(), weights]


SEEDS = list(seeds())
OP_TYPES = sorted({op.type for program, _ in SEEDS for op in ProgramMessage.FromString(program).blocks[0].ops})


def edit_fields(data, choices):
    """Random bytes seldom parse, so most changes are made to the parsed program."""
    program = ProgramMessage.FromString(data)
    block, number = program.blocks[0], choices.PickValueInList(NUMBERS)
    op, variable = (choices.PickValueInList(list(items)) for items in (block.ops, block.vars))
    slots, dense, how = [*op.inputs, *op.outputs], variable.type.dense, choices.ConsumeIntInRange(0, 7)
    if how == 0:
        op.type = choices.PickValueInList(OP_TYPES)
    elif how == 1 and slots:
        choices.PickValueInList(slots).arguments[:] = [variable.name] * choices.ConsumeIntInRange(0, 2)
    elif how in (2, 3) and op.attrs:
        attribute = choices.PickValueInList(list(op.attrs))
        attribute.i = attribute.l = attribute.f = number
        attribute.ints[:] = attribute.longs[:] = [number, *attribute.ints, *attribute.longs][
            : choices.ConsumeIntInRange(0, 5)
        ]
        attribute.b, attribute.s = not attribute.b, choices.ConsumeBytes(3)
        attribute.type = choices.ConsumeIntInRange(0, 17) if how == 3 else attribute.type
    elif how == 4:
        dense.tensor.dims[:] = [*dense.tensor.dims[: choices.ConsumeIntInRange(0, 3)], number][choices.ConsumeBool() :]
    elif how == 5:
        dense.tensor.data_type = choices.ConsumeIntInRange(0, 23)
    elif how == 6:
        dense.lod_level = number
    else:
        variable.persistable = not variable.persistable
    return program.SerializeToString()


def convert_one(data):
    choices = atheris.FuzzedDataProvider(data)
    files = list(choices.PickValueInList(SEEDS))
    for _ in range(choices.ConsumeIntInRange(0, 3)):
        files[0] = edit_fields(files[0], choices)
    if choices.ConsumeIntInRange(0, 3) == 3:
        which = choices.ConsumeIntInRange(0, 1)
        at = choices.ConsumeIntInRange(0, len(files[which]))
        patch = choices.ConsumeBytes(choices.ConsumeIntInRange(0, 8))
        files[which] = files[which][:at] + (patch and patch + files[which][at + len(patch) :])
    with tempfile.TemporaryDirectory() as folder:
        for kind, contents in zip(("pdmodel", "pdiparams"), files, strict=True):
            Path(folder, f"model.{kind}").write_bytes(contents)
        try:
            ortops.paddle.convert(folder)
        except ValueError as error:
            if type(error) is not ValueError:  # One that the converter did not word.
                raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, convert_one)
    atheris.Fuzz()
