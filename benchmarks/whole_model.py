"""Times the converted LAC model beside Paddle's predictor, on one thread."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from peers import Paddle, options
from timing import microseconds

import ortops
import ortops.paddle


def sentences_per_second(data: Path, paddle: Paddle | None, rounds: int) -> Iterator[tuple[int, float, float | None]]:
    """For each batch size, our rate and Paddle's. Sentences come in the file's order, not sorted by length."""
    folder = data / "paddle_programs" / "lac"
    sentences = [json.loads(line) for line in (data / "lac_sentences.jsonl").read_text(encoding="utf-8").splitlines()]
    ids, tags = (np.concatenate([sentence[key] for sentence in sentences])[:, None] for key in ("ids", "tags"))
    offsets = np.cumsum([0, *(len(sentence["ids"]) for sentence in sentences)])
    session = ortops.session(ortops.paddle.convert(folder), options())
    for size in (1, 32):
        cuts = [offsets[at : at + size + 1] for at in range(0, len(sentences), size)]
        feeds = [{"words": ids[cut[0] : cut[-1]], "words.offsets": cut - cut[0]} for cut in cuts]

        def run(feeds: list[dict[str, np.ndarray]] = feeds) -> list[np.ndarray]:
            return [session.run(None, feed)[0] for feed in feeds]

        np.testing.assert_array_equal(np.concatenate(run()), tags)
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(microseconds(run))
            if paddle:
                elapsed, result = paddle.time(model=str(folder), ids=ids, offsets=offsets, batch=size)
                np.testing.assert_array_equal(result, tags.ravel())
                theirs.append(elapsed)
        yield size, len(sentences) * 1e6 / min(ours), len(sentences) * 1e6 / min(theirs) if theirs else None
