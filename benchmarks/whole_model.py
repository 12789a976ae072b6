"""Times the converted LAC model beside Paddle's predictor."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from peers import Paddle, options
from timing import microseconds

import ortops
import ortops.paddle

Feed = dict[str, np.ndarray]


class Rates(NamedTuple):
    batch: int
    ours: float
    two_threads: float
    paddle: float | None


def sentences_per_second(data: Path, paddle: Paddle | None, rounds: int) -> Iterator[Rates]:
    """Sentences come in the file's order, not sorted by length."""
    folder = data / "paddle_programs" / "lac"
    lines = (data / "lac_sentences.jsonl").read_text(encoding="utf-8").splitlines()
    sentences = [json.loads(line) for line in lines]
    ids = np.concatenate([sentence["ids"] for sentence in sentences])[:, None]
    tags = np.concatenate([sentence["tags"] for sentence in sentences])[:, None]
    offsets = np.cumsum([0, *(len(sentence["ids"]) for sentence in sentences)])
    model = ortops.paddle.convert(folder)
    sessions = [ortops.session(model, options(threads)) for threads in (1, 2)]

    def tag(session: onnxruntime.InferenceSession, feeds: list[Feed]) -> list[np.ndarray]:
        return [session.run(None, feed)[0] for feed in feeds]

    def best_rate(times: list[float]) -> float:
        return len(sentences) * 1e6 / min(times)

    for batch in (1, 32):
        feeds = _feeds(ids, offsets, batch)
        runs = [functools.partial(tag, session, feeds) for session in sessions]
        for run in runs:
            np.testing.assert_array_equal(np.concatenate(run()), tags)
        our_times: list[list[float]] = [[] for _ in runs]
        paddle_times = []
        for _ in range(rounds):
            for run, times in zip(runs, our_times, strict=True):
                times.append(microseconds(run))
            if paddle:
                result = paddle.time(model=str(folder), ids=ids, offsets=offsets, batch=batch)
                np.testing.assert_array_equal(result.output, tags.ravel())
                paddle_times.append(result.microseconds)
        ours, two_threads = map(best_rate, our_times)
        yield Rates(batch, ours, two_threads, best_rate(paddle_times) if paddle else None)


def _feeds(ids: np.ndarray, offsets: np.ndarray, batch: int) -> list[Feed]:
    feeds = []
    for first in range(0, len(offsets) - 1, batch):
        cut = offsets[first : first + batch + 1]
        feeds.append({"words": ids[cut[0] : cut[-1]], "words.offsets": cut - cut[0]})
    return feeds
