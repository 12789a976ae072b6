"""Fuzzes the CRFsuite reader with atheris. Any input must give a model that runs, or a clear error.

python tests/fuzz/crfsuite_reader.py -seed=1 -runs=20000
"""

import struct
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ortops.crfsuite"]):
    import ortops.crfsuite
    from ortops.crfsuite._model_file import read_model

SEED = (Path(__file__).parent.parent / "data" / "places.crfsuite").read_bytes()
# Most of the file is empty hash tables, in which a change shows nothing.
LIVE_PLACES = [at for at in range(len(SEED) - 4) if any(SEED[at : at + 4])]
NUMBERS = [0, 1, 2, 3, 4, 12, 48, 4096, len(SEED) - 4, len(SEED), 2**31 - 1, 2**31, 2**32 - 1]


def damaged(choices):
    data = bytearray(SEED)
    for _ in range(choices.ConsumeIntInRange(1, 4)):
        at = choices.PickValueInList(LIVE_PLACES)
        kind = choices.ConsumeIntInRange(0, 2)
        if kind == 0:
            data[at] = choices.ConsumeIntInRange(0, 255)
        elif kind == 1:
            struct.pack_into("<I", data, at, choices.PickValueInList(NUMBERS))
        else:
            source = choices.PickValueInList(LIVE_PLACES)
            data[at : at + 4] = SEED[source : source + 4]
    if choices.ConsumeIntInRange(0, 7) == 7:  # Cut short, with a header that agrees.
        del data[choices.ConsumeIntInRange(8, len(data)) :]
        struct.pack_into("<I", data, 4, len(data))
    return data


def convert_one(data):
    choices = atheris.FuzzedDataProvider(data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.crfsuite")
        path.write_bytes(damaged(choices))
        try:
            file = read_model(path)
        except ValueError as error:
            if str(path) not in str(error):  # One that the reader did not word.
                raise
            return
        model = ortops.crfsuite.convert(path, marginals=False)
    if abs(file.states.weights).max(initial=0) < 1e300:  # Or their sum overflows, and is refused.
        (tags,) = ortops.session(model).run(None, ortops.crfsuite.feed([[file.attributes]]))
        assert 0 <= tags.item() < len(file.labels)


if __name__ == "__main__":
    atheris.Setup(sys.argv, convert_one)
    atheris.Fuzz()
