"""Times int8 files beside their bare matrix products and other runtimes, and checks their answers.

Needs ORTOPS_DATA, and downloads the models. The Tagger goes from text to entities. A peer just gets
the same windows, given as ids and sorted by length, in batches of the size that suits it.
"""

from __future__ import annotations

import argparse
import collections
import itertools
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import architectures
import english
import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import padding
import tokenizers
from huggingface_hub import hf_hub_download
from padding import Row, Texts, batches, seconds, session_options

import ortops
from ortops._cli import main as command
from ortops._signature.metadata import stored_text_settings
from ortops._tagger.windows import windows_of

NER = "dslim/bert-base-NER"
PARTS = ("tagger", "minilm", "threads", "profile", "entities", "cosines")
BARE_ROWS = 256
BATCH_SIZES = (1, 4, 8, 16, 32)
TURNS = 4
WINDOW = 128

Runner = Callable[[Any], Any]
Work = tuple[Runner, Sequence[Any]]


def bare_products(path: Path) -> Runner:
    """The file's MatMulInteger nodes alone. A batch is a number of rows."""
    g = ortops.build.Graph()
    inputs: dict[int, ir.Value] = {}
    corners = []
    for node in ir.load(path).graph.all_nodes():
        if node.op_type == "MatMulInteger":
            matrix = node.inputs[1].const_value.numpy()  # type: ignore[union-attr]
            width = len(matrix)
            inputs[width] = inputs.get(width) or g.input(f"x{width}", np.uint8, ["rows", width])
            # Only a corner is an output, so that all the products can share one buffer.
            corners.append(g.op("Slice", g.op("MatMulInteger", inputs[width], matrix), [0], [1]))
    model = g.model({f"y{at}": corner for at, corner in enumerate(corners)})
    session = ortops.session(model, session_options())
    random = np.random.default_rng(0)
    rows = {f"x{width}": random.integers(0, 256, (BARE_ROWS, width), np.uint8) for width in inputs}
    return lambda count: session.run(None, {name: x[:count] for name, x in rows.items()})


def export_plainly(source: str, path: Path) -> None:
    """The encoder for the peers, with one additive mask and nothing else around it."""
    import torch
    import transformers

    body = transformers.AutoModel.from_pretrained(source, attn_implementation="eager")

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body = body

        def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> Any:
            hidden = (1.0 - mask[:, None, None, :].float()) * -10000.0
            return self.body.encoder(self.body.embeddings(ids, types), attention_mask=hidden)[0]

    sample = padding.feed([[5, 6, 7, 8, 9], [5, 6]])
    axes = {name: {0: "batch", 1: "steps"} for name in sample}
    arguments = tuple(map(torch.tensor, sample.values()))
    options: dict[str, Any] = {"input_names": list(sample), "dynamic_axes": axes}
    torch.onnx.export(Encoder().eval(), arguments, path, dynamo=False, opset_version=14, **options)


def peers(source: str, original: Path, folder: Path) -> dict[str, Runner]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It reports each import.
    import ctranslate2
    import openvino
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    converter = ctranslate2.converters.TransformersConverter(source)
    converted = converter.convert(str(folder / "ct2"), quantization="int8", force=True)
    encoder = ctranslate2.Encoder(converted, compute_type="int8", intra_threads=1)

    settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(original, "CPU", settings).create_infer_request()

    fused = optimize_model(str(original), opt_level=1)
    fused.save_model_to_file(str(folder / "fused.onnx"))
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(folder / "fused.onnx", folder / "dynamic.onnx", extra_options=types)
    return {
        "CTranslate2": lambda texts: encoder.forward_batch(list(texts)),
        "OpenVINO": lambda texts: request.infer(padding.feed(texts), share_outputs=True),
        "ONNX Runtime": padding.in_onnxruntime(folder / "dynamic.onnx"),
    }


def at_best_size(run: Runner, windows: Texts) -> tuple[int, Work]:
    """The size is chosen on every eighth of the longest batches."""
    by_length = sorted(windows, key=len)
    trial = list(itertools.chain(*batches(by_length, BATCH_SIZES[-1])[4::8])) or by_length
    spent = seconds({str(size): (run, batches(trial, size)) for size in BATCH_SIZES}, 1, 1)
    size = int(min(spent, key=spent.__getitem__))
    return size, (run, batches(by_length, size))


def contest(
    title: str, ours: Work, bare: Runner, others: dict[str, Runner], windows: Texts, rounds: int
) -> Iterator[Row]:
    """If ours takes one text at a time, so does everyone."""
    tokens = sum(map(len, windows))
    work: dict[str, Any] = {"ours": ours}
    if len(ours[1]) == len(windows):
        work["the bare products"] = bare, [min(len(ids), BARE_ROWS) for ids in windows]
        work |= {name: (run, batches(windows, 1)) for name, run in others.items()}
    else:
        work["the bare products"] = bare, list(map(len, batches(range(tokens), BARE_ROWS)))  # type: ignore[arg-type]
        for name, run in others.items():
            size, own = at_best_size(run, windows)
            work[f"{name}, in batches of {size}"] = own
    spent = seconds(work, TURNS, rounds)
    own_time = spent.pop("ours")
    yield f"{title}: tokens a second", f"{tokens / own_time:,.0f}"
    for name, other_time in spent.items():
        yield f"{title}: against {name}", f"{other_time / own_time:.2f}x"


class Benchmark:
    """Each of the public methods is a part of the table."""

    def __init__(self, folder: Path, first: int | None, rounds: int) -> None:
        self._folder = folder
        self._rounds = rounds
        self._first = first
        self._corpus = {name: [x.text for x in group] for name, group in english.read().items()}
        self._float = folder / "ner.onnx"
        self._small = folder / "ner8.onnx"
        if not self._small.exists():
            command(["export", NER, "-o", str(self._float)])
            command(["quantize", str(self._float), "-o", str(self._small)])
        settings = stored_text_settings(ir.load(self._small))
        assert settings is not None
        self._tokenizer = tokenizers.Tokenizer.from_str(settings.tokenizer)
        self._tokenizer.no_padding()

    def _timed_texts(self, kind: str) -> list[str]:
        """`--first` counts sentences, and takes that share of the documents."""
        texts = self._corpus[kind]
        return texts[: self._first and self._first * len(texts) // len(self._corpus["sentences"])]

    def _windows(self, texts: list[str]) -> Texts:
        windows = []
        for first, *ids, last in (each.ids for each in self._tokenizer.encode_batch(texts)):
            cuts = windows_of(0, len(ids), WINDOW - 2)
            windows += [[first, *ids[cut.start : cut.stop], last] for cut in cuts]
        return windows

    def _tagger(self, threads: int = 1) -> Runner:
        return ortops.Tagger(self._small, session_options(threads), window=WINDOW).tag

    def tagger(self) -> Iterator[Row]:
        yield "size against float", f"{self._small.stat().st_size / self._float.stat().st_size:.1%}"
        export_plainly(NER, self._folder / "plain.onnx")
        others = peers(NER, self._folder / "plain.onnx", self._folder)
        bare = bare_products(self._small)
        tag = self._tagger()
        for kind in self._corpus:
            texts = self._timed_texts(kind)
            ours = tag, [texts[turn::TURNS] for turn in range(TURNS)]
            yield from contest(kind, ours, bare, others, self._windows(texts), self._rounds)
        texts = self._corpus["sentences"][:128]
        ours = tag, [[text] for text in texts]
        yield from contest("one sentence", ours, bare, others, self._windows(texts), self._rounds)

    def minilm(self) -> Iterator[Row]:
        """Ours has unsorted batches of 32."""
        original = Path(hf_hub_download(padding.ONNX_FILES, padding.KINDS["float"]))
        small = self._folder / "minilm8.onnx"
        ortops.save(ortops.quantize(original.read_bytes()), small)
        others = peers(padding.WEIGHTS, original, self._folder)
        bare = bare_products(small)
        for kind, texts in padding.read_texts().items():
            ours = padding.in_onnxruntime(small), batches(texts, padding.BATCH)
            yield from contest(f"MiniLM, {kind}", ours, bare, others, texts, self._rounds)

    def threads(self) -> Iterator[Row]:
        texts = self._timed_texts("sentences")
        turns: Any = [texts[turn::TURNS] for turn in range(TURNS)]
        spent = seconds({str(n): (self._tagger(n), turns) for n in (1, 2)}, TURNS, self._rounds)
        yield "sentences: two threads against one", f"{spent['1'] / spent['2']:.2f}x"

    def profile(self) -> Iterator[Row]:
        options = session_options()
        options.enable_profiling = True
        options.profile_file_prefix = str(self._folder / "profile")
        tagger = ortops.Tagger(self._small, options, window=WINDOW)
        texts = self._corpus["sentences"][:512]
        start = time.perf_counter()
        tagger.tag(texts)
        total = (time.perf_counter() - start) * 1e6
        del tagger  # Its sessions then write their profiles.
        by_op: collections.Counter[str] = collections.Counter()
        for path in self._folder.glob("profile*.json"):
            for event in json.loads(path.read_text()):
                if event["name"].endswith("kernel_time"):
                    by_op[event["args"]["op_name"]] += event["dur"]
            path.unlink()
        shares = dict(by_op.most_common(6))
        shares["all else"] = int(total) - sum(shares.values())
        tokens = sum(map(len, self._windows(texts)))
        yield "µs a token", ", ".join(f"{op} {x / tokens:.0f}" for op, x in shares.items())

    def entities(self) -> Iterator[Row]:
        taggers = [ortops.Tagger(path) for path in (self._small, self._float)]
        for kind, texts in self._corpus.items():
            ours, theirs = (
                {
                    (at, x.type, x.begin, x.end)
                    for at, found in enumerate(tagger.tag(texts))
                    for x in found
                }
                for tagger in taggers
            )
            f1 = 200 * len(ours & theirs) / (len(ours) + len(theirs))
            yield f"{kind}: F1 against the float file's {len(theirs):,} entities", f"{f1:.1f}"
        texts = self._corpus["sentences"][:400]
        together = zip(texts, taggers[0].tag(texts), strict=True)
        moved = sum(taggers[0].tag([text]) != [found] for text, found in together)
        yield "sentences, of 400, whose entities or confidences differ when sent alone", str(moved)

    def cosines(self) -> Iterator[Row]:
        modernbert = self._folder / "modernbert.onnx"
        architectures.export(architectures.MODERNBERT, modernbert)
        minilm = hf_hub_download(padding.ONNX_FILES, padding.KINDS["float"])
        for name, path, feed in (
            (padding.ONNX_FILES, minilm, padding.feed),
            (architectures.MODERNBERT, modernbert, architectures.feed),
        ):
            file = hf_hub_download(name, "tokenizer.json")
            tokenizer = tokenizers.Tokenizer.from_file(file)
            tokenizer.no_padding()
            ids = [x.ids for x in tokenizer.encode_batch(self._timed_texts("sentences"))]
            feeds = list(map(feed, batches(ids, padding.BATCH)))
            expected = _states(ortops.remove_padding(path), feeds)
            small = self._folder / "small.onnx"
            alone = shutil.copy(path, self._folder / "alone.onnx")  # With no tokenizer beside it.
            for samples, flags in {
                "made-up inputs": [],
                "built-in text": ["--tokenizer", file],
            }.items():
                command(["quantize", str(alone), "-o", str(small), *flags])
                pairs = list(zip(_states(small, feeds), expected, strict=True))
                of_means = np.mean([_cosines(a.mean(0), b.mean(0)) for a, b in pairs])
                of_tokens = np.concatenate([_cosines(a, b) for a, b in pairs]).mean()
                yield f"{name}, from {samples}: cosine", f"{of_means:.4f}, by token {of_tokens:.4f}"


def _states(model: Any, feeds: list[dict[str, np.ndarray]]) -> list[np.ndarray]:
    session: onnxruntime.InferenceSession = ortops.session(model)
    return [
        states[mask == 1]
        for feed in feeds
        for states, mask in zip(session.run(None, feed)[0], feed["attention_mask"], strict=True)
    ]


def _cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--first", type=int, help="time only so many sentences")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--folder", type=Path, help="keeps the files for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        benchmark = Benchmark(
            arguments.folder or Path(temporary), arguments.first, arguments.rounds
        )
        print("| What | Result |\n|---|---|")
        for part in arguments.parts:
            for what, result in getattr(benchmark, part)():
                print(f"| {what} | {result} |", flush=True)


if __name__ == "__main__":
    main()
