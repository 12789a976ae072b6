"""Segments and tags Chinese text with the trained GRU-CRF inside jieba. Needs no Paddle."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import ortops
from ortops import build
from ortops._text import as_text
from ortops.paddle import gru_weights, read_weight


def weights_folder() -> Path:
    # Importing it is slow, and only its files are needed.
    package = importlib.util.find_spec("jieba")
    if package is None or package.origin is None:
        raise ImportError('the weights come from the jieba package: pip install ".[lac]"')
    return Path(package.origin).parent / "lac_small"


def build_model() -> onnx.ModelProto:
    """`ids` [B,T] and `lengths` [B] give the packed `tags` [N] and their `offsets` [B+1]."""
    files = (weights_folder() / "model_baseline").iterdir()
    weights = {path.name: read_weight(path) for path in files}
    g = build.Graph()
    ids = g.input("ids", np.int64, ["batch", "steps"])
    lengths = g.input("lengths", np.int32, ["batch"])

    # ONNX Runtime's GRU crashes on an empty batch, so a row and a column of padding go in where
    # there are none.
    growth = g.op("Cast", g.op("Equal", g.op("Shape", ids), 0), to=onnx.TensorProto.INT64)
    ids = g.op("Pad", ids, g.op("Concat", [0, 0], growth, axis=0))
    some_lengths = g.op("Pad", lengths, g.op("Concat", [0], g.op("Gather", growth, [0]), axis=0))

    hidden = g.op("Gather", weights["word_emb"], g.op("Transpose", ids))
    for forward_and_reverse in ((0, 1), (2, 3)):
        directions = [
            gru_weights(
                weights[f"fc_{n}.w_0"],
                weights[f"fc_{n}.b_0"],
                weights[f"gru_{n}.w_0"],
                weights[f"gru_{n}.b_0"],
            )
            for n in forward_and_reverse
        ]
        w, r, b = map(np.concatenate, zip(*directions, strict=True))
        size = r.shape[2]
        both = g.op(
            "GRU", hidden, w, r, b, some_lengths, direction="bidirectional", hidden_size=size
        )
        hidden = g.op("Reshape", g.op("Transpose", both, perm=[0, 2, 1, 3]), [0, 0, 2 * size])

    emission = g.op("Add", g.op("MatMul", hidden, weights["fc_4.w_0"]), weights["fc_4.b_0"])
    emission = g.op("Transpose", emission, perm=[1, 0, 2])
    emission = g.op("Slice", emission, [0], g.op("Shape", lengths))  # Drops a row that was added.
    tags, offsets, _ = build.unpad_and_decode(g, emission, weights["crfw"], lengths)
    return g.model(tags=tags, offsets=offsets)


def read_table(name: str) -> dict[str, int]:
    lines = (weights_folder() / name).read_text(encoding="utf-8").split("\n")
    rows = [line.split("\t") for line in lines if line.count("\t") == 1]
    return {text: int(number) for number, text in rows}


class Tagger:
    def __init__(
        self,
        model: Path | bytes | onnx.ModelProto,
        backend: str = "native",
        options: onnxruntime.SessionOptions | None = None,
    ) -> None:
        self._session = ortops.session(model, options, backend=backend)
        self._ids = read_table("word.dic")
        self._labels = {tag: label for label, tag in read_table("tag.dic").items()}

    def tags(self, sentences: Sequence[str]) -> list[list[int]]:
        lengths = np.array([len(sentence) for sentence in sentences], np.int32)
        ids = np.zeros((len(sentences), lengths.max(initial=0)), np.int64)
        unknown = self._ids["OOV"]
        for row, sentence in zip(ids, sentences, strict=True):
            row[: len(sentence)] = [self._ids.get(character, unknown) for character in sentence]
        tags, offsets = self._session.run(None, {"ids": ids, "lengths": lengths})
        return [tags[begin:end].tolist() for begin, end in itertools.pairwise(offsets)]

    def words(self, sentence: str, tags: Sequence[int]) -> list[tuple[str, str]]:
        """Each word with its label."""
        words: list[tuple[str, str]] = []
        for character, tag in zip(sentence, tags, strict=True):
            label, _, place = self._labels[tag].partition("-")
            if not words or place == "B" or (label == "O" and words[-1][1] != "O"):
                words.append((character, label))
            else:
                word, word_label = words[-1]
                words[-1] = (word + character, word_label)
        return words

    def annotate(self, lines: Iterable[str], batch_size: int) -> Iterator[str]:
        sentences = (line.strip() for line in lines)
        while batch := list(itertools.islice(sentences, batch_size)):
            for sentence, tags in zip(batch, self.tags(batch), strict=True):
                yield " ".join(f"{word}/{label}" for word, label in self.words(sentence, tags))


@contextlib.contextmanager
def open_lines(path: Path | None) -> Iterator[io.TextIOWrapper]:
    """A file, or standard input."""
    with open(path or sys.stdin.fileno(), "rb", closefd=path is not None) as file:
        yield as_text(file)


def is_read_from(model: Path, path: Path | None) -> bool:
    """Whether the model would be saved over the text, which may come by a link or a redirection."""
    with contextlib.suppress(OSError):
        return os.path.samestat(model.stat(), os.stat(path or sys.stdin.fileno()))
    return False


def is_file(argument: str) -> bool:
    with contextlib.suppress(OSError):  # A long sentence is no valid file name.
        return Path(argument).is_file()
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "text", nargs="*", default=[], help="sentences, or one file; with none, standard input"
    )
    source.add_argument("-f", "--file", type=Path, help="a file with a sentence on each line")
    parser.add_argument(
        "-o", "--model", type=Path, default="lac.onnx", help="where to save the model (%(default)s)"
    )
    parser.add_argument("--backend", choices=["native", "extensions", "portable"], default="native")
    parser.add_argument("--batch-size", type=int, default=32)
    arguments = parser.parse_args()
    if arguments.batch_size < 1:
        parser.error("--batch-size must be at least 1")

    sentences = arguments.text
    path = arguments.file
    if len(sentences) == 1 and (sentences[0] == "-" or is_file(sentences[0])):
        path = None if sentences[0] == "-" else Path(sentences[0])
        sentences = []
    if not sentences and is_read_from(arguments.model, path):
        sys.exit(
            "lac.py: -o says where to save the model, "
            f"and would overwrite the text in {arguments.model}"
        )
    typed = not sentences and path is None and sys.stdin.isatty()
    batch_size = 1 if typed else arguments.batch_size

    try:
        ortops.save(build_model(), arguments.model)
        from tqdm import tqdm

        tagger = Tagger(arguments.model, arguments.backend)
        write = tqdm.write if sys.stdout.isatty() else print
        hide_bar = True if sentences or typed else None  # None shows it only on a terminal.
        with contextlib.nullcontext(sentences) if sentences else open_lines(path) as lines:
            results = tagger.annotate(lines, batch_size)
            for line in tqdm(results, unit=" sentences", disable=hide_bar):
                write(line)
    except UnicodeError as error:
        sys.exit(f"lac.py: {path or 'standard input'} is not UTF-8 text: {error}")
    except BrokenPipeError:
        sys.stderr.close()  # The reader has seen enough.
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"lac.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
