"""The feeds on which a model is tried: the user's own, or built-in ones."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops._signature.inputs import BATCH, STEPS, Role, Signature
from ortops._signature.metadata import TextSettings, stored_text_settings
from ortops._signature.reading import Arrays, signature_of
from ortops._signature.tokenizer import parse_tokenizer, read_tokenizer
from ortops._tagger.feeding import feed_of_texts
from ortops._tagger.sample_text import SAMPLE_TEXT
from ortops._verify.batch import Batch, made_up, of_sample
from ortops._verify.compare import TOLERANCE
from ortops._verify.files import checked_feed
from ortops._verify.traits import traits_of

Samples = Iterable[Arrays] | Iterable[str]

_STEPS_IN_A_FEED = 256  # The search for harmful weights runs one many times.
_MOST_PIECES = 128  # Of one text.
_MOST_TEXTS = 128
_MOST_SPARE_ROWS = 512  # Tables are often rounded up.
_MADE_UP_LENGTHS = np.geomspace(6, 32, 40).astype(int)  # A table of positions may be short.


def tokenizer_beside(path: Path, model: ir.Model) -> TextSettings | None:
    """In its folder or the one above, as on the hub, if its size is that of the model's table."""
    rows = [each.table_rows for each in signature_of(model).having(Role.IDS)]
    if stored_text_settings(model) or len(rows) != 1 or not rows[0]:
        return None
    for folder in path.absolute().parents[:2]:
        try:
            settings = read_tokenizer(folder / "tokenizer.json")
        except (OSError, ValueError):
            continue
        size = parse_tokenizer(settings.tokenizer, "it").get_vocab_size()
        if 0 <= rows[0] - size <= _MOST_SPARE_ROWS:
            return settings
    return None


def feeds_for(
    model: ir.Model, samples: Samples | None, settings: TextSettings | None
) -> tuple[list[Arrays], str]:
    """And what they are, in words. `settings` stand in for a tokenizer that the model lacks."""
    signature = signature_of(model)
    settings = settings or stored_text_settings(model)
    if settings and settings.max_pieces is None:
        settings = dataclasses.replace(settings, max_pieces=_most_steps(model))
    if samples is None and settings is None:
        feeds, words = _made_up(signature), "made-up inputs"
    elif samples is None:
        feeds = _of_texts(signature, settings, [*SAMPLE_TEXT, " ".join(SAMPLE_TEXT[::-1])])
        words = "built-in text"
    else:
        given = [samples] if isinstance(samples, Mapping | str) else list(samples)
        feeds, words = _checked(model, given, settings), "the samples"
    return [part for feed in feeds for part in _in_parts(model, feed)], words


def _most_steps(model: ir.Model) -> int | None:
    """By its tables of positions, of which RoBERTa's start at 2. Tiny sizes are of other axes."""
    sizes = traits_of(model, TOLERANCE).position_tables
    return min((size - 2 for size in sizes if size > 8), default=None)


def _checked(model: ir.Model, given: list, settings: TextSettings | None) -> list[Arrays]:
    if all(isinstance(each, str) for each in given):
        texts = list(itertools.islice(filter(str.strip, given), _MOST_TEXTS))
        if not texts:
            raise ValueError("there are no samples in what was given")
        return _of_texts(signature_of(model), settings, texts)
    feeds = []
    for number, feed in enumerate(given):
        if not isinstance(feed, Mapping):
            raise TypeError(
                f"samples[{number}] has type {type(feed).__name__}, but must be a feed: a dict "
                "with an array for each input"
            )
        arrays = {name: np.asarray(array) for name, array in feed.items()}
        feeds.append(checked_feed(model, arrays, f"samples[{number}]"))
    return feeds


def _fixed_sizes(signature: Signature) -> list[int | None]:
    """Of the batch and the steps."""
    rows, steps = (
        next((dim for dim in signature.dims(axis) if isinstance(dim, int)), None)
        for axis in (BATCH, STEPS)
    )
    has_batch = signature.main is not None and BATCH in signature.main.axes
    return [rows if has_batch else 1, steps]


def _of_texts(
    signature: Signature, settings: TextSettings | None, texts: Sequence[str]
) -> list[Arrays]:
    if settings is None:
        raise ValueError(
            "the model holds no tokenizer, so it cannot take texts. Give feeds of arrays, or give "
            "the command --tokenizer"
        )
    rows, steps = _fixed_sizes(signature)
    rows = rows or len(texts)
    feeds: list[Arrays] = []
    for first in range(0, len(texts), rows):
        chosen = [texts[at % len(texts)] for at in range(first, first + rows)]
        feed, lengths = feed_of_texts(signature, settings, chosen, steps or _MOST_PIECES)
        others = made_up(signature, np.arange(steps or lengths.max()) < lengths[:, None]).feed()
        own = Signature(tuple(each for each in signature if each.name in feed))
        feeds.append(others | (Batch(own, feed).resized(lengths, steps).feed() if steps else feed))
    return feeds


def _made_up(signature: Signature) -> list[Arrays]:
    rows, steps = _fixed_sizes(signature)
    lengths = _MADE_UP_LENGTHS.clip(max=steps or _MADE_UP_LENGTHS[-1])
    rows = rows or len(lengths)
    batches = np.resize(lengths, (-(-len(lengths) // rows), rows))
    return [made_up(signature, np.arange(steps or x.max()) < x[:, None]).feed() for x in batches]


def _in_parts(model: ir.Model, feed: Arrays) -> Iterator[Arrays]:
    """A few rows in each, if it is plain how to take them."""
    signature = signature_of(model, feed)
    batches = of_sample(signature, feed)
    if len(batches) != 1 or _fixed_sizes(signature)[0] or len(batches[0].sizes(STEPS)) > 1:
        yield feed
        return
    (batch,) = batches
    count = min(batch.rows, -(-int(batch.lengths.sum()) // _STEPS_IN_A_FEED)) or 1
    for rows in np.array_split(np.arange(batch.rows), count):
        yield batch.take(BATCH, rows).feed()
