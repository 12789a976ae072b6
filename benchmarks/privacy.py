"""Measures openai/privacy-filter in float and int8 beside transformers, on one thread.

Needs ORTOPS_DATA, 8 GB of disk and 16 GB of memory, and downloads 2.8 GB. The reference is
transformers' logits for each whole text, decoded under the BIOES constraints.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import english
import numpy as np
from english import Span
from padding import Row, seconds, session_options

import ortops
from ortops._passes import word_decoder

SOURCE = "openai/privacy-filter"
PARTS = ("entities", "speed", "memory")
CHUNK_SIZES = (256, 512, 1024, 2048)
TOKENS_AT_ONCE = 4096  # In transformers' batches.
LONG_CHARACTERS = 28_000  # More than a window, and what transformers' attention has memory for.

FIRST_NAMES = "Ilse Tobias Marisol Kwame Yuna Dmitri Priya Callum Noor Mateo".split()
LAST_NAMES = "Varga Okafor Lindqvist Tanaka Moreau Haddad Pereira Novak Brennan Rao".split()
SENTENCES = (
    "Please forward this to {first} {last}.",
    "You can write to {mail} about it.",
    "Call {first} on {phone} after lunch.",
    "The refund goes to account {account}.",
    "{first} {last} ({mail}, {phone}) signed it.",
)


def with_personal_data(document: str, dice: random.Random) -> str:
    """A made-up sentence follows the first, and about every fifth after it."""
    parts = []
    for number, sentence in enumerate(document.replace(". ", ".\0").split("\0")):
        parts.append(sentence)
        if number == 0 or dice.random() < 0.2:
            first, last = dice.choice(FIRST_NAMES), dice.choice(LAST_NAMES)
            fields = {
                "mail": f"{first}.{last}@example.org".lower(),
                "phone": f"{dice.randrange(200, 999)}-555-{dice.randrange(100, 200):04}",
                "account": dice.randrange(10**9, 10**10),
            }
            parts.append(dice.choice(SENTENCES).format(first=first, last=last, **fields))
    return " ".join(parts)


def best_labels(logits: np.ndarray, labels: Sequence[str]) -> list[str]:
    """Viterbi, where just an I or an E of the same type may follow a B or an I."""
    is_open = np.array([label[0] in "BI" for label in labels])
    goes_on = np.array([label[0] in "IE" for label in labels])
    types = np.array([label[2:] for label in labels])
    allowed = np.where(is_open[:, None], goes_on & (types[:, None] == types), ~goes_on)
    scores = np.where(goes_on, -np.inf, logits[0].astype(np.float64))
    pointers = []
    for row in logits[1:]:
        moves = np.where(allowed, scores[:, None], -np.inf)
        pointers.append(moves.argmax(0))
        scores = moves.max(0) + row
    path = [int(np.where(is_open, -np.inf, scores).argmax())]
    for back in reversed(pointers):
        path.append(back[path[-1]])
    return [labels[tag] for tag in reversed(path)]


class Reference:
    def __init__(self) -> None:
        import torch
        import transformers

        torch.set_grad_enabled(False)
        self.torch = torch
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(SOURCE)
        kind = transformers.AutoModelForTokenClassification
        self.model = kind.from_pretrained(SOURCE, dtype=torch.float32).eval()

    def logits(self, rows: Sequence[Sequence[int]]) -> np.ndarray:
        return self.model(**self.tokenizer.pad({"input_ids": rows}, return_tensors="pt"))[0].numpy()

    def batches(self, rows: Sequence[Sequence[int]], tokens: int) -> list[list[Sequence[int]]]:
        """Sorted, with about so many tokens in each."""
        made: list[list[Sequence[int]]] = []
        for row in sorted(rows, key=len, reverse=True):
            if not made or (len(made[-1]) + 1) * len(made[-1][0]) > tokens:
                made.append([])
            made[-1].append(row)
        return made

    def entities(self, texts: list[str]) -> list[set[Span]]:
        encoded = self.tokenizer(texts, return_offsets_mapping=True)
        labels = list(self.model.config.id2label.values())
        decoded = {}
        for batch in self.batches(encoded["input_ids"], TOKENS_AT_ONCE // 2):
            for ids, logits in zip(batch, self.logits(batch), strict=True):
                decoded[tuple(ids)] = best_labels(logits[: len(ids)], labels)
        paths = [decoded[tuple(ids)] for ids in encoded["input_ids"]]
        return list(map(_spans, texts, paths, encoded["offset_mapping"]))


def _spans(text: str, path: list[str], offsets: list[tuple[int, int]]) -> set[Span]:
    """Without the white space that their first and last tokens hold."""
    spans = set()
    begin = 0
    for label, (start, end) in zip(path, offsets, strict=True):
        begin = start if label[0] in "BS" else begin
        if label[0] in "ES" and (words := text[begin:end].strip()):
            begin = text.index(words, begin)
            spans.add((begin, begin + len(words), label[2:]))
    return spans


def found_by(path: Path, texts: list[str], *, restores: bool) -> list[set[Span]]:
    with mock.patch.object(word_decoder, "LIKELY", word_decoder.LIKELY if restores else 2.0):
        tagger = ortops.Tagger(path)
    return [{(x.begin, x.end, x.type) for x in found} for found in tagger.tag(texts)]


def f1(found: list[set[Span]], expected: list[set[Span]]) -> float:
    right = sum(len(ours & theirs) for ours, theirs in zip(found, expected, strict=True))
    return 200 * right / sum(map(len, [*found, *expected]))


def _served(path: Path, text: str) -> tuple[float, int]:
    tagger = ortops.Tagger(path, session_options())
    start = time.perf_counter()
    tagger.tag([text])
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return time.perf_counter() - start, peak // 1024


class Benchmark:
    """Each of the public methods is a part of the table."""

    def __init__(self, folder: Path) -> None:
        self.files = {"float": folder / "pii.onnx", "int8": folder / "pii8.onnx"}
        dice = random.Random(0)
        self.documents = [with_personal_data(x.text, dice) for x in english.read()["documents"]]
        self.whole = " ".join(self.documents)

    @functools.cached_property
    def reference(self) -> Reference:
        return Reference()

    def export(self) -> Iterator[Row]:
        for kind, path in self.files.items():
            if not path.exists():
                start = time.perf_counter()
                line = [sys.executable, "-m", "ortops", "export", SOURCE, "-o", str(path)]
                child = subprocess.Popen(line + ["--int8"] * (kind == "int8"), stdout=sys.stderr)
                peak = os.wait4(child.pid, 0)[2].ru_maxrss // 1024
                yield f"{kind}: export", f"{time.perf_counter() - start:.0f} s, {peak:,} MB"

    def entities(self) -> Iterator[Row]:
        starts = (0, LONG_CHARACTERS)
        groups = {
            "documents": self.documents,
            "long texts": [self.whole[at : at + LONG_CHARACTERS] for at in starts],
        }
        texts = [text for group in groups.values() for text in group]
        expected = self.reference.entities(texts)
        cut = len(self.documents)
        for kind, path in self.files.items():
            for restores in (False, True):
                found = found_by(path, texts, restores=restores)
                for title, own in zip(groups, (slice(cut), slice(cut, None)), strict=True):
                    count = sum(map(len, expected[own]))
                    what = f"{kind}, {title}{', with restored words' * restores}"
                    yield f"{what}: F1 on {count:,}", f"{f1(found[own], expected[own]):.1f}"

    def speed(self) -> Iterator[Row]:
        """transformers has no overlap between its chunks, and does not decode."""
        reference = self.reference
        reference.torch.set_num_threads(1)
        taggers = {kind: ortops.Tagger(x, session_options()) for kind, x in self.files.items()}
        for tagger in taggers.values():
            tagger.tag(self.documents[-32:])
        groups = {"documents": self.documents[:64], "a long text": [self.whole[:64_000]]}
        for title, texts in groups.items():
            rows = reference.tokenizer(texts)["input_ids"]
            work: dict[str, Any] = {kind: (tagger.tag, [texts]) for kind, tagger in taggers.items()}
            trials = {}
            for size in CHUNK_SIZES:
                chunks = [row[at : at + size] for row in rows for at in range(0, len(row), size)]
                for tokens in {size, TOKENS_AT_ONCE // 2}:
                    own = reference.batches(chunks, tokens)
                    trial = own[len(own) // 3]
                    spent = seconds({"": (reference.logits, [trial])}, 1, 1)[""]
                    name = f"transformers, in chunks of {size}, {tokens} tokens at once"
                    trials[spent / sum(map(len, trial))] = {name: (reference.logits, own)}
            spent_by = seconds(work | trials[min(trials)], 1, 1)
            *_, theirs = spent_by.values()
            for name, time_taken in spent_by.items():
                rate = sum(map(len, rows)) / time_taken
                yield f"{title}, {name}", f"{rate:,.0f} tokens a second, {theirs / time_taken:.2f}x"

    def memory(self) -> Iterator[Row]:
        for size in (100_000, 400_000):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                spent, peak = pool.apply(_served, (self.files["int8"], (self.whole * 4)[:size]))
            yield f"int8, one text of {size:,} characters", f"{spent:.0f} s, {peak:,} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--folder", type=Path, help="keeps the files for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        benchmark = Benchmark(arguments.folder or Path(temporary))
        print("| What | Result |\n|---|---|")
        for part in ("export", *arguments.parts):
            for what, result in getattr(benchmark, part)():
                print(f"| {what} | {result} |", flush=True)


if __name__ == "__main__":
    main()
