"""Measures the Tagger with bert-base-NER beside transformers' pipeline, on one thread.

Needs ORTOPS_DATA, and downloads the model. F1 is over exact spans and types, ignoring MISC.
"""

from __future__ import annotations

import argparse
import collections
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import english
import onnxruntime
import torch
import transformers
from english import Labelled, Span

import ortops
import ortops.torch
from ortops._corpus.labelled import Example
from ortops._evaluation import Exam

SOURCE = "dslim/bert-base-NER"
AGGREGATIONS = ("simple", "first", "average", "max")
BATCH_SIZES = (1, 2, 4, 8, 16, 32)
STRIDE = 128
WINDOWS = (64, 128, 256, 512)
CHUNK = 256  # The runners take turns at so many sentences.
PARTS = ("sentences", "documents", "windows")

Row = tuple[str, str]
Found = list[set[Span]]
Runner = Callable[[list[str]], Found]


def f1(found: Found, texts: Sequence[Labelled]) -> str:
    examples = [Example("", each.text, frozenset(each.entities)) for each in texts]
    return f"{100 * Exam(examples, ignored=['MISC']).scores(found).f1:.1f}"


def with_ortops(model: bytes, window: int | None = None) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    tagger = ortops.Tagger(model, options, window=window)
    return lambda texts: [{(e.begin, e.end, e.type) for e in found} for found in tagger.tag(texts)]


class Pipeline:
    """It notes the model's outputs, so that each further aggregation need not run the model."""

    def __init__(self) -> None:
        self._pipeline: Any = transformers.pipeline("token-classification", SOURCE, device="cpu")
        self._forward = self._pipeline.model.forward
        self._pipeline.model.forward = self._noted_forward
        self._notes: dict[bytes, Any] = {}
        self._may_reuse = False

    def _noted_forward(self, input_ids: torch.Tensor, **inputs: Any) -> Any:
        key = input_ids.numpy().tobytes()
        if not self._may_reuse:
            self._notes[key] = self._forward(input_ids=input_ids, **inputs)
        return self._notes[key]

    def run(self, texts: list[str], aggregation: str = AGGREGATIONS[0], **options: int) -> Found:
        self._may_reuse = aggregation != AGGREGATIONS[0]
        results = self._pipeline(texts, aggregation_strategy=aggregation, **options)
        return [{(e["start"], e["end"], e["entity_group"]) for e in found} for found in results]

    def best_batch_size(self, texts: list[str]) -> int:
        """On every eighth stretch of the largest size."""
        largest = BATCH_SIZES[-1]
        stretches = chunks(texts, largest)[::8]
        runners = {size: functools.partial(self.run, batch_size=size) for size in BATCH_SIZES}
        _, seconds = take_turns(runners, stretches)
        return min(seconds, key=seconds.__getitem__)


def chunks(texts: list[str], size: int) -> list[list[str]]:
    return [texts[at : at + size] for at in range(0, len(texts), size)]


def take_turns(
    runners: Mapping[Any, Runner], turns: list[list[str]]
) -> tuple[dict[Any, Found], dict[Any, float]]:
    found: dict[Any, Found] = collections.defaultdict(list)
    seconds: dict[Any, float] = collections.defaultdict(float)
    for texts in turns:
        for name, run in runners.items():
            start = time.perf_counter()
            found[name] += run(texts)
            seconds[name] += time.perf_counter() - start
    return found, seconds


def beside_pipeline(
    title: str, labelled: list[Labelled], models: Mapping[str, bytes]
) -> Iterator[Row]:
    texts = [each.text for each in labelled]
    pipeline = Pipeline()
    options = {"stride": STRIDE}
    if title == "sentences":
        options = {"batch_size": pipeline.best_batch_size(texts)}
    runners = {kind: with_ortops(model) for kind, model in models.items()}
    runners["pipeline"] = functools.partial(pipeline.run, **options)  # type: ignore[arg-type]
    turns = chunks(texts, CHUNK)
    found, seconds = take_turns(runners, turns)

    for kind in models:
        speed = f"{len(texts) / seconds[kind]:.1f} a second"
        ratio = f"{seconds['pipeline'] / seconds[kind]:.2f}x the pipeline"
        yield f"{title}, {kind}", f"F1 {f1(found[kind], labelled)}; {speed}, {ratio}"
    yield f"{title}, pipeline with {options}", f"{len(texts) / seconds['pipeline']:.1f} a second"
    for aggregation in AGGREGATIONS:
        theirs = found["pipeline"]
        if aggregation != AGGREGATIONS[0]:
            theirs = [each for turn in turns for each in pipeline.run(turn, aggregation, **options)]
        yield f"{title}, pipeline, {aggregation}", f"F1 {f1(theirs, labelled)}"


def by_window(documents: list[Labelled], model: bytes) -> Iterator[Row]:
    for window in WINDOWS:
        found = with_ortops(model, window)([each.text for each in documents])
        yield f"documents, window of {window}", f"F1 {f1(found, documents)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--first", type=int, help="use only so many texts of each kind")
    parser.add_argument(
        "--models", nargs=2, type=argparse.FileType("rb"), help="a float and an int8 export to use"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    corpus = {name: texts[: arguments.first] for name, texts in english.read().items()}
    if arguments.models:
        files = [file.read() for file in arguments.models]
    else:
        exports = (ortops.torch.export_pretrained(SOURCE, int8=int8) for int8 in (False, True))
        files = [model.SerializeToString() for model in exports]
    models = dict(zip(("float", "int8"), files, strict=True))

    print("| What | Result |\n|---|---|")
    for part in arguments.parts:
        if part == "windows":
            rows = by_window(corpus["documents"], models["float"])
        else:
            rows = beside_pipeline(part, corpus[part], models)
        for what, result in rows:
            print(f"| {what} | {result} |", flush=True)


if __name__ == "__main__":
    main()
