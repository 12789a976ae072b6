"""Times all-MiniLM-L6-v2 with and without its work on padding, and beside other runtimes.

Needs ORTOPS_DATA, and downloads the model. The runners take turns at each stretch of the texts, and
each keeps its best time for that stretch.
"""

from __future__ import annotations

import argparse
import collections
import importlib.util
import itertools
import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import english
import numpy as np
import onnxruntime
import tokenizers
from huggingface_hub import hf_hub_download

import ortops

ONNX_FILES = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"
KINDS = {"float": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
PARTS = ("batched", "unpadded", "memory", "threads")
STOCK = "float in a stock session"
BATCH = 32
LONGEST = 256
SORTED_BATCHES = (1, 2, 4, 8, 16, 32, 64)
CHUNK = 128  # Texts that are timed together.

Texts = Sequence[Sequence[int]]
Row = tuple[str, str]
Runner = Callable[[Texts], np.ndarray]  # One batch, to its padded states.


def read_texts() -> dict[str, Texts]:
    texts = {name: [each.text for each in group] for name, group in english.read().items()}
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(ONNX_FILES, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    return {
        name: [each.ids for each in tokenizer.encode_batch(group)] for name, group in texts.items()
    }


def feed(texts: Texts) -> dict[str, np.ndarray]:
    lengths = np.array([len(ids) for ids in texts])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = list(itertools.chain(*texts))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


def batches(texts: Texts, size: int) -> list[Texts]:
    return [texts[at : at + size] for at in range(0, len(texts), size)]


def session_options(threads: int = 1) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return options


def in_onnxruntime(path: str | Path, threads: int = 1) -> Runner:
    session = ortops.session(path, session_options(threads))
    return lambda texts: session.run(None, feed(texts))[0]


def in_ctranslate2(folder: Path) -> Runner:
    import ctranslate2

    converted = ctranslate2.converters.TransformersConverter(WEIGHTS).convert(str(folder / "ct2"))
    encoder = ctranslate2.Encoder(converted, compute_type="float32", intra_threads=1)
    return lambda texts: np.array(encoder.forward_batch(list(texts)).last_hidden_state)


def in_openvino(path: str) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It reports each import.
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda texts: request.infer(feed(texts), share_outputs=True)[0]


def seconds(
    work: Mapping[str, tuple[Runner, Sequence[Texts]]], turns: int, rounds: int
) -> dict[str, float]:
    """Each runner's time for its own batches, which are dealt out over the turns."""
    best: dict[tuple[str, int], float] = collections.defaultdict(lambda: np.inf)
    for _, turn, (name, (run, own_batches)) in itertools.product(
        range(rounds), range(turns), work.items()
    ):
        start = time.perf_counter()
        for batch in own_batches[turn::turns]:
            run(batch)
        best[name, turn] = min(best[name, turn], time.perf_counter() - start)
    return {name: sum(best[name, turn] for turn in range(turns)) for name in work}


def largest_error(run: Runner, exact: Runner, texts: Texts) -> tuple[float, float]:
    """And the root mean square of the errors."""
    kept = feed(texts)["attention_mask"] == 1
    error = run(texts)[kept] - exact(texts)[kept]
    return float(np.abs(error).max()), float(np.sqrt(np.square(error).mean()))


def time_shares(path: Path, texts: Texts, folder: Path) -> str:
    options = session_options()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = ortops.session(path, options)
    for batch in batches(texts[:CHUNK], BATCH):
        session.run(None, feed(batch))
    by_op: collections.Counter[str] = collections.Counter()
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["name"].endswith("kernel_time"):
            op = event["args"]["op_name"]
            by_op["MatMul" if "MatMul" in op or "Gemm" in op else op] += event["dur"]
    del by_op["Loop"]  # Its nodes are counted too.
    return ", ".join(f"{op} {spent / by_op.total():.0%}" for op, spent in by_op.most_common(4))


def _peak_in_this_process(path: str | Path, texts: Texts) -> int:
    in_onnxruntime(path)(texts)
    # Unlike getrusage's, this figure does not start at the parent's.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0])


def peak_memory(path: str | Path, texts: Texts) -> int:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_peak_in_this_process, (path, texts))


class Contest:
    """Each of the public methods is a part of the table."""

    def __init__(self, corpus: Mapping[str, Texts], folder: Path, rounds: int) -> None:
        self._corpus = corpus
        self._folder = folder
        self._rounds = rounds
        self._files = {kind: hf_hub_download(ONNX_FILES, name) for kind, name in KINDS.items()}
        self._runners = {}
        for kind, path in self._files.items():
            ortops.save(ortops.remove_padding(path), folder / kind)
            self._runners[kind] = in_onnxruntime(folder / kind)
            self._runners[f"{kind} original"] = in_onnxruntime(path)
        ortops.save(ortops.embed_fallback(folder / "float"), folder / "fallback")
        stock = onnxruntime.InferenceSession(folder / "fallback", session_options())
        self._runners[STOCK] = lambda texts: stock.run(None, feed(texts))[0]

    def batched(self) -> Iterator[Row]:
        runners = self._runners | self._other_runtimes()
        exact = runners["float original"]
        for name, run in runners.items():
            largest, typical = largest_error(run, exact, self._corpus["sentences"][:CHUNK])
            errors = f"{largest:.1e} at most, {typical:.1e} rms"
            yield f"{name}: error against the float original", errors

        for title, texts in self._corpus.items():
            work = {name: (run, batches(texts, BATCH)) for name, run in runners.items()}
            by_length = sorted(texts, key=len)
            work |= {
                f"sorted, {size}": (exact, batches(by_length, size)) for size in SORTED_BATCHES
            }
            spent = seconds(work, len(batches(texts, CHUNK)), self._rounds)
            tokens = sum(map(len, texts))
            for kind in KINDS:
                yield f"{title}, {kind}: tokens a second", f"{tokens / spent[kind]:,.0f}"
                yield _against(title, kind, f"{kind} original", spent)
                yield (
                    f"{title}, {kind}: time",
                    time_shares(self._folder / kind, texts, self._folder),
                )
            yield _against(title, STOCK, "float original", spent)
            sortings = [name for name in spent if name.startswith("sorted")]
            for name in (min(sortings, key=spent.__getitem__), "CTranslate2", "OpenVINO"):
                if name in spent:
                    yield _against(title, "float", name, spent)

    def unpadded(self) -> Iterator[Row]:
        steps = 16
        even = [ids[:steps] for ids in self._corpus["documents"] if len(ids) >= steps][:BATCH]
        turns = 8
        cases: dict[str, Sequence[Texts]] = {
            "one sentence": batches(self._corpus["sentences"][:CHUNK], 1),
            "no padding": [even] * turns,
        }
        for (title, own_batches), kind in itertools.product(cases.items(), KINDS):
            original = f"{kind} original"
            work = {name: (self._runners[name], own_batches) for name in (kind, original)}
            yield _against(title, kind, original, seconds(work, turns, 3 * self._rounds))

    def memory(self) -> Iterator[Row]:
        documents = self._corpus["documents"][:BATCH]
        for kind, path in self._files.items():
            share = peak_memory(self._folder / kind, documents) / peak_memory(path, documents)
            yield f"documents, {kind}: peak memory against the original", f"{share:.2f}x"

    def threads(self) -> Iterator[Row]:
        runners = {
            "two threads": in_onnxruntime(self._folder / "float", threads=2),
            "one": self._runners["float"],
        }
        for title, texts in self._corpus.items():
            work = {name: (run, batches(texts, BATCH)) for name, run in runners.items()}
            spent = seconds(work, len(batches(texts, CHUNK)), self._rounds)
            yield _against(title, "two threads", "one", spent)

    def _other_runtimes(self) -> dict[str, Runner]:
        runners = {}
        if importlib.util.find_spec("ctranslate2"):
            runners["CTranslate2"] = in_ctranslate2(self._folder)
        if importlib.util.find_spec("openvino"):
            runners["OpenVINO"] = in_openvino(self._files["float"])
        return runners


def _against(title: str, ours: str, other: str, spent: Mapping[str, float]) -> Row:
    return f"{title}, {ours}: against {other}", f"{spent[other] / spent[ours]:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--first", type=int, help="use only so many texts of each kind")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    corpus = {name: texts[: arguments.first] for name, texts in read_texts().items()}
    print("| What | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(corpus, Path(folder), arguments.rounds)
        for part in arguments.parts:
            for what, result in getattr(contest, part)():
                print(f"| {what} | {result} |", flush=True)


if __name__ == "__main__":
    main()
