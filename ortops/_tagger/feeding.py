"""Fills a model's inputs from pieces of text, as its signature says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ortops._signature.inputs import Role, Signature
from ortops._signature.metadata import TextSettings
from ortops._tagger.pieces import Pieces, Splitter


class Row(NamedTuple):
    """One window, with its special tokens."""

    ids: np.ndarray
    types: np.ndarray
    is_first: np.ndarray


def row_of(splitter: Splitter, ids: np.ndarray, is_first: np.ndarray) -> Row:
    frame = splitter.frame
    counts = frame.repeats(len(ids))
    inside = slice(frame.before, frame.before + len(ids))
    framed = frame.ids.repeat(counts)
    framed[inside] = ids
    flags = np.zeros(len(framed), bool)
    flags[inside] = is_first
    return Row(framed, frame.types.repeat(counts), flags)


def feed_of_rows(signature: Signature, rows: Sequence[Row], pad_id: int) -> dict[str, np.ndarray]:
    """Without the inputs that a text cannot fill."""
    lengths = np.array([len(row.ids) for row in rows])
    kept = np.arange(lengths.max()) < lengths[:, None]

    def padded(parts: list[np.ndarray], filler: int) -> np.ndarray:
        grid = np.full(kept.shape, filler)
        grid[kept] = np.concatenate(parts)
        return grid

    feed = {}
    for each in signature:
        if each.role in (Role.MASK, Role.LENGTHS, Role.POSITIONS):
            feed[each.name] = each.marking(kept)
        elif each.role is Role.FIRST_PIECES:
            feed[each.name] = each.marking(padded([row.is_first for row in rows], 0) != 0)
        elif each.role is Role.TOKEN_TYPES:
            types = padded([row.types for row in rows], 0)
            feed[each.name] = np.ascontiguousarray(each.laid_out(types), each.dtype)
        elif each.role is Role.IDS:
            ids = padded([row.ids for row in rows], pad_id if each.pad_id is None else each.pad_id)
            feed[each.name] = np.ascontiguousarray(each.laid_out(ids), each.dtype)
    return feed


def feed_of_texts(
    signature: Signature, settings: TextSettings, texts: Sequence[str], most_pieces: int = 24
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A small sample, and its rows' lengths."""
    splitter = Splitter(settings.tokenizer)
    most = min(most_pieces, settings.max_pieces or most_pieces)
    taken = slice(most - splitter.frame.size)
    starts = [next(splitter.split(text), Pieces.of([], [])) for text in texts]
    rows = [row_of(splitter, each.ids[taken], each.is_first[taken]) for each in starts]
    return feed_of_rows(signature, rows, splitter.pad_id), np.array([len(row.ids) for row in rows])
