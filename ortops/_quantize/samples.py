"""The feeds on which a model is tried: the user's own, or built-in ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from ortops._signature.inputs import BATCH, STEPS, Signature
from ortops._signature.metadata import TextSettings, stored_text_settings
from ortops._signature.reading import Arrays, signature_of
from ortops._tagger.feeding import feed_of_texts
from ortops._tagger.sample_text import SAMPLE_TEXT
from ortops._verify.batch import made_up, of_sample

Samples = Iterable[Arrays] | Iterable[str]

_STEPS_IN_A_FEED = 256  # The search for harmful weights runs one many times.
_MOST_PIECES = 128  # Of one text.
_MOST_TEXTS = 128
_MADE_UP_LENGTHS = np.geomspace(6, 32, 40).astype(int)  # A table of positions may be short.


def feeds_for(
    model: ir.Model, samples: Samples | None, settings: TextSettings | None
) -> tuple[list[Arrays], str]:
    """And what they are, in words. `settings` stand in for a tokenizer that the model lacks."""
    signature = signature_of(model)
    settings = settings or stored_text_settings(model)
    is_fixed = any(isinstance(dim, int) for x in (BATCH, STEPS) for dim in signature.dims(x))
    if samples is None and (settings is None or is_fixed):
        feeds, words = _made_up(signature), "made-up inputs"
    elif samples is None:
        feeds = _of_texts(signature, settings, [*SAMPLE_TEXT, " ".join(SAMPLE_TEXT[::-1])])
        words = "built-in text"
    else:
        given = [samples] if isinstance(samples, Mapping | str) else list(samples)
        feeds, words = _checked(given, signature, settings), "the samples"
    return [part for feed in feeds for part in _in_parts(model, feed)], words


def _checked(given: list, signature: Signature, settings: TextSettings | None) -> list[Arrays]:
    if given and all(isinstance(each, str) for each in given):
        texts = list(itertools.islice(filter(str.strip, given), _MOST_TEXTS))
        given = _of_texts(signature, settings, texts)
    if not given:
        raise ValueError("there are no samples in what was given")
    for number, feed in enumerate(given):
        if not isinstance(feed, Mapping):
            raise TypeError(
                f"samples[{number}] has type {type(feed).__name__}, but must be a feed: a dict "
                "with an array for each input"
            )
        if missing := [each.name for each in signature if each.name not in feed]:
            raise ValueError(f"samples[{number}] lacks the input {missing[0]!r}")
    return [{name: np.asarray(array) for name, array in feed.items()} for feed in given]


def _of_texts(
    signature: Signature, settings: TextSettings | None, texts: Sequence[str]
) -> list[Arrays]:
    if settings is None:
        raise ValueError(
            "the model holds no tokenizer, so it cannot take texts; give feeds, or --tokenizer"
        )
    if not texts:
        return []
    feed, lengths = feed_of_texts(signature, settings, texts, _MOST_PIECES)
    return [{**made_up(signature, np.arange(lengths.max()) < lengths[:, None]).feed(), **feed}]


def _made_up(signature: Signature) -> list[Arrays]:
    rows, steps = (
        next((dim for dim in signature.dims(axis) if isinstance(dim, int)), None)
        for axis in (BATCH, STEPS)
    )
    if signature.main is None or BATCH not in signature.main.axes:
        rows = rows or 1
    lengths = _MADE_UP_LENGTHS.clip(max=steps or _MADE_UP_LENGTHS[-1])
    rows = rows or len(lengths)
    batches = np.resize(lengths, (-(-len(lengths) // rows), rows))
    return [made_up(signature, np.arange(steps or x.max()) < x[:, None]).feed() for x in batches]


def _in_parts(model: ir.Model, feed: Arrays) -> Iterator[Arrays]:
    """A few rows in each, if it is plain how to take them."""
    signature = signature_of(model, feed)
    batches = of_sample(signature, feed)
    if len(batches) != 1 or any(isinstance(dim, int) for dim in signature.dims(BATCH)):
        yield feed
        return
    (batch,) = batches
    count = min(batch.rows, -(-int(batch.lengths.sum()) // _STEPS_IN_A_FEED)) or 1
    for rows in np.array_split(np.arange(batch.rows), count):
        yield batch.take(BATCH, rows).feed()
