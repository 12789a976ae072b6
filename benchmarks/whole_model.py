"""Times the converted LAC model beside Paddle's predictor, on one thread."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers import Paddle, options
from timing import microseconds

import ortops
import ortops.paddle

Feed = dict[str, np.ndarray]


class Rates(NamedTuple):
    batch: int
    ours: float
    paddle: float | None


def sentences_per_second(data: Path, paddle: Paddle | None, rounds: int) -> Iterator[Rates]:
    """Sentences come in the file's order, not sorted by length."""
    folder = data / "paddle_programs" / "lac"
    lines = (data / "lac_sentences.jsonl").read_text(encoding="utf-8").splitlines()
    sentences = [json.loads(line) for line in lines]
    ids = np.concatenate([sentence["ids"] for sentence in sentences])[:, None]
    tags = np.concatenate([sentence["tags"] for sentence in sentences])[:, None]
    offsets = np.cumsum([0, *(len(sentence["ids"]) for sentence in sentences)])
    session = ortops.session(ortops.paddle.convert(folder), options())

    def tag(feeds: list[Feed]) -> list[np.ndarray]:
        return [session.run(None, feed)[0] for feed in feeds]

    def best_rate(times: list[float]) -> float:
        return len(sentences) * 1e6 / min(times)

    for batch in (1, 32):
        run = functools.partial(tag, _feeds(ids, offsets, batch))
        np.testing.assert_array_equal(np.concatenate(run()), tags)
        our_times = []
        paddle_times = []
        for _ in range(rounds):
            our_times.append(microseconds(run))
            if paddle:
                result = paddle.time(model=str(folder), ids=ids, offsets=offsets, batch=batch)
                np.testing.assert_array_equal(result.output, tags.ravel())
                paddle_times.append(result.microseconds)
        yield Rates(batch, best_rate(our_times), best_rate(paddle_times) if paddle else None)


def _feeds(ids: np.ndarray, offsets: np.ndarray, batch: int) -> list[Feed]:
    feeds = []
    for first in range(0, len(offsets) - 1, batch):
        cut = offsets[first : first + batch + 1]
        feeds.append({"words": ids[cut[0] : cut[-1]], "words.offsets": cut - cut[0]})
    return feeds
