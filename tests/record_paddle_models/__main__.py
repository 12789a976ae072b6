"""Records models as `paddle.jit.save` writes them, with what the saved program computes.

Run it once with each Paddle, to write tests/data/paddle2_models.npz and paddle3_models.npz:

    pip install paddlepaddle==2.6.2 "numpy<2" setuptools     # or paddlepaddle==3.3.1
    pip install --no-deps paddlenlp==2.8.1                   # or paddlenlp==3.0.0b4
    pip install colorlog colorama tqdm safetensors jinja2 regex requests filelock tokenizers
    python tests/record_paddle_models
"""

import inspect
import tempfile
import zlib
from pathlib import Path

import numpy as np
import paddle
from bare_paddlenlp import import_paddlenlp
from functions import OPS
from paddle.static import InputSpec
from taggers import TAGGERS, Calls, batches

MAJOR = int(paddle.__version__.split(".")[0])
DATA = Path(__file__).parent.parent / "data"


def without_paths(program):
    """Paddle 2 keeps the Python stack of each op."""
    if MAJOR > 2:
        return program
    parsed = paddle.framework.core.ProgramDesc(program)
    for index in range(parsed.block(0).op_size()):
        parsed.block(0).op(index).remove_attr("op_callstack")
    return parsed.serialize_to_string()


def run_saved(prefix, feeds):
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, _, fetched = paddle.static.load_inference_model(prefix, executor)
        results = [executor.run(program, feed=feed, fetch_list=fetched) for feed in feeds]
    paddle.disable_static()
    return results


def random_weight(parameter, random):
    """Of sizes at which the tags differ from word to word."""
    noise = random.normal(size=parameter.shape)
    if parameter.name.startswith("batch_norm"):
        return abs(noise) + 0.5  # One is a variance.
    if noise.ndim == 1:
        return noise / 10 + (parameter.name.startswith("layer_norm") and ".w_" in parameter.name)
    if parameter.name.startswith("embedding"):
        return noise
    if parameter.name.startswith("linear_chain_crf"):
        return noise / 4 - np.eye(len(noise))
    return noise * 1.2 / np.sqrt(len(noise))


def record(model, specs, feeds, random):
    for parameter in model.parameters():
        parameter.set_value(random_weight(parameter, random).astype(np.float32))
    model.eval()
    with tempfile.TemporaryDirectory() as folder:
        prefix = f"{folder}/inference"
        paddle.jit.save(paddle.jit.to_static(model, specs, full_graph=True), prefix)
        program = Path(f"{prefix}.json" if MAJOR > 2 else f"{prefix}.pdmodel").read_bytes()
        arrays = {"program": np.frombuffer(without_paths(program), np.uint8)}
        if Path(f"{prefix}.pdiparams").exists():
            arrays["weights"] = np.fromfile(f"{prefix}.pdiparams", np.uint8)
        for case, (feed, results) in enumerate(zip(feeds, run_saved(prefix, feeds), strict=True)):
            arrays |= {f"c{case}/in/{name}": array for name, array in feed.items()}
            arrays |= {f"c{case}/out/{at}": result for at, result in enumerate(results)}
    return arrays


def recordings():
    """Each has its own seed, so that a new one changes no other."""
    for title, (inputs, make) in TAGGERS.items():
        random = np.random.default_rng(zlib.crc32(title.encode()))
        feeds = list(batches(title, inputs.split(), random))
        specs = [InputSpec([None] * x.ndim, "int64", name) for name, x in feeds[0].items()]
        with paddle.utils.unique_name.guard():
            yield title, record(make(), specs, feeds, random)
    for function in OPS:
        random = np.random.default_rng(zlib.crc32(function.__name__.encode()))
        names = inspect.signature(function).parameters
        feeds = [
            {name: random.normal(size=shape).astype(np.float32) for name in names}
            for shape in ((2, 3, 4), (3, 6, 4))
        ]
        specs = [InputSpec([None, None, 4], "float32", name) for name in names]
        yield f"ops {function.__name__}", record(Calls(function), specs, feeds, random)


if __name__ == "__main__":
    import_paddlenlp()
    everything = {
        f"{title}/{key}": array for title, arrays in recordings() for key, array in arrays.items()
    }
    np.savez_compressed(DATA / f"paddle{MAJOR}_models.npz", **everything)
