"""Reads a CRFsuite model file. Every size and offset is checked against the file before its use.

All numbers are little-endian. The header gives the places of five chunks, each of which starts with
its name and its size:

    FEAT        a count, and for each feature its kind, source, label and weight
    CQDB, CQDB  the names of the labels, and those of the attributes
    LFRF, AFRF  for each label, and for each attribute, the features of which it is the source

The source of a transition feature is the label before it, and that of a state feature an attribute.
"""

from __future__ import annotations

import dataclasses
import io
import os
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAGIC = b"lCRF"
MOST_LABELS = 4096  # Their transition matrix is dense.
LARGEST_FILE = 2**30

_HEADER = struct.Struct("<4sI4s9I")
_CHUNK_HEADER = struct.Struct("<4sII")  # Its name, its size, and in most a count.
_NAMES_HEADER = struct.Struct("<4s5I")
_NAME_HEADER = struct.Struct("<II")  # Its number, and its length with a final zero.
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_WORD = np.dtype("<u4")
_FIRST_ORDER = b"FOMC"
_VERSION = 100
_STATE, _TRANSITION = 0, 1


class _Header(NamedTuple):
    magic: bytes
    size: int
    kind: bytes
    version: int
    feature_count: int  # CRFsuite leaves it at 0.
    label_count: int
    attribute_count: int
    features_at: int
    labels_at: int
    attributes_at: int
    label_lists_at: int
    attribute_lists_at: int


class SparseRows(NamedTuple):
    """A sparse matrix with a column for each label. The rows' entries lie end to end."""

    counts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


@dataclasses.dataclass(frozen=True)
class ModelFile:
    labels: list[bytes]
    attributes: list[bytes]
    moves: SparseRows  # A row for each label.
    states: SparseRows  # A row for each attribute.


def read_model(path: Path) -> ModelFile:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a file; name the CRFsuite model itself")
    with path.open("rb") as file:
        reader = _ChunkReader(file, path)
        header = reader.header
        features = reader.features()
        labels = reader.names(header.labels_at, header.label_count, "labels")
        attributes = reader.names(header.attributes_at, header.attribute_count, "attributes")
        moves = reader.rows(b"LFRF", header.label_lists_at, len(labels), features, _TRANSITION)
        states = reader.rows(b"AFRF", header.attribute_lists_at, len(attributes), features, _STATE)
    if len(moves.columns) + len(states.columns) != len(features):
        raise reader.damaged("some features belong to no label and no attribute")
    return ModelFile(labels, attributes, moves, states)


def _name_at(chunk: bytes, place: int, number: int) -> bytes | None:
    """None unless the record has that number, and its length is that of its text."""
    begin = place + _NAME_HEADER.size
    end = chunk.find(0, begin)
    if end < 0 or _NAME_HEADER.unpack_from(chunk, place) != (number, end - begin + 1):
        return None
    return chunk[begin:end]


class _ChunkReader:
    def __init__(self, file: io.BufferedReader, path: Path) -> None:
        self._file = file
        self._path = path
        self._size = os.fstat(file.fileno()).st_size
        self.header = self._read_header()

    def damaged(self, cause: str) -> ValueError:
        return ValueError(f"{self._path} is a damaged CRFsuite model: {cause}")

    def _read_header(self) -> _Header:
        path = self._path
        start = self._file.read(_HEADER.size)
        if not start.startswith(MAGIC):
            raise ValueError(
                f"{path} is not a CRFsuite model, which starts with {MAGIC.decode()}. Unpack one "
                "that is compressed. That of a pickled sklearn_crfsuite.CRF is the file "
                "crf.modelfile.name, while it is loaded"
            )
        if len(start) < _HEADER.size:
            raise ValueError(f"{path} is truncated: it has only {len(start)} bytes")
        header = _Header(*_HEADER.unpack(start))
        if (header.kind, header.version) != (_FIRST_ORDER, _VERSION):
            raise ValueError(
                f"{path} is of kind {header.kind!r} and version {header.version}, but only "
                f"CRFsuite's first-order models are known: {_FIRST_ORDER!r} and {_VERSION}"
            )
        if self._size > LARGEST_FILE:
            raise ValueError(
                f"{path} is too large: it has {self._size} bytes, and the limit is {LARGEST_FILE}"
            )
        if self._size != header.size:
            fault = "is truncated" if self._size < header.size else "goes on past its end"
            raise ValueError(
                f"{path} {fault}: it has {self._size} bytes, but its header says {header.size}"
            )
        if header.label_count == 0:
            raise ValueError(f"{path} has no labels; it was trained on no data")
        if header.label_count > MOST_LABELS:
            raise ValueError(f"{path} has {header.label_count} labels; the limit is {MOST_LABELS}")
        return header

    def _chunk(self, name: bytes, at: int, least_size: int) -> bytes:
        """With its header."""
        self._file.seek(at)
        start = self._file.read(_CHUNK_HEADER.size)
        if len(start) < _CHUNK_HEADER.size or not start.startswith(name):
            raise self.damaged(f"there is no {name.decode()} chunk at byte {at}")
        _, size, _ = _CHUNK_HEADER.unpack(start)
        if not least_size <= size <= self._size - at:
            raise self.damaged(f"the {name.decode()} chunk at byte {at} cannot have {size} bytes")
        self._file.seek(at)
        return self._file.read(size)

    def features(self) -> np.ndarray:
        chunk = self._chunk(b"FEAT", self.header.features_at, _CHUNK_HEADER.size)
        _, size, count = _CHUNK_HEADER.unpack_from(chunk)
        if size != _CHUNK_HEADER.size + count * _FEATURE.itemsize:
            raise self.damaged(f"{count} features do not take {size} bytes")
        features = np.frombuffer(chunk, _FEATURE, offset=_CHUNK_HEADER.size)
        is_bad = (features["label"] >= self.header.label_count) | ~np.isfinite(features["weight"])
        if is_bad.any():
            index = int(is_bad.argmax())
            _, _, label, weight = features[index]
            raise self.damaged(f"feature {index} has the label {label} and the weight {weight}")
        return features

    def names(self, at: int, count: int, what: str) -> list[bytes]:
        """By their numbers. The chunk's hash tables, which go the other way, are not needed."""
        chunk = self._chunk(b"CQDB", at, _NAMES_HEADER.size)
        *_, listed, list_at = _NAMES_HEADER.unpack_from(chunk)
        if listed != count or list_at + count * _WORD.itemsize > len(chunk):
            raise self.damaged(
                f"it should name {count} {what}, but lists {listed} at byte {list_at}"
            )

        names = []
        room = len(chunk)  # Names that overlap could add up to far more than the file.
        for number, place in enumerate(map(int, np.frombuffer(chunk, _WORD, count, list_at))):
            name = _name_at(chunk, place, number)
            if name is None or len(name) > room:
                raise self.damaged(f"name {number} of the {what} makes no sense")
            room -= len(name)
            names.append(name)
        if len(set(names)) != count:
            raise self.damaged(f"two {what} have the same name")
        return names

    def rows(self, name: bytes, at: int, count: int, features: np.ndarray, kind: int) -> SparseRows:
        """The chunk has each list's place in the file. A list is a count, and feature numbers."""
        fault = self.damaged(f"the lists of its {name.decode()} chunk do not match its features")
        first_word = _CHUNK_HEADER.size // _WORD.itemsize
        chunk = self._chunk(name, at, _CHUNK_HEADER.size + count * _WORD.itemsize)
        words = np.frombuffer(chunk, _WORD, len(chunk) // _WORD.itemsize)
        places = words[first_word : first_word + count].astype(np.int64) - at
        lists, misalignment = np.divmod(places, _WORD.itemsize)
        if misalignment.any() or (lists < 0).any() or (lists >= len(words)).any():
            raise fault
        counts = words[lists].astype(np.int64)
        if (lists + counts >= len(words)).any() or counts.sum() > len(features):
            raise fault

        sources = np.repeat(np.arange(count), counts)
        index_in_list = np.arange(len(sources)) - (counts.cumsum() - counts)[sources]
        numbers = words[lists[sources] + 1 + index_in_list]
        if (numbers >= len(features)).any() or np.bincount(numbers).max(initial=0) > 1:
            raise fault
        listed = features[numbers]
        if (listed["kind"] != kind).any() or (listed["source"] != sources).any():
            raise fault
        return SparseRows(counts, listed["label"].astype(np.int64), listed["weight"].copy())
