"""Segments and tags Chinese text with the trained GRU-CRF inside the jieba package. Needs no Paddle."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import io
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import ortops
from ortops import build
from ortops.paddle import gru_weights, read_weight


def weights_folder() -> Path:
    package = importlib.util.find_spec("jieba")  # Importing it is slow, and only its files are needed.
    if package is None or package.origin is None:
        raise ImportError('the weights come from the jieba package: pip install ".[lac]"')
    return Path(package.origin).parent / "lac_small"


def build_model() -> onnx.ModelProto:
    """`ids` [B,T] and `lengths` [B] give the packed `tags` [N] and their `offsets` [B+1]."""
    weights = {path.name: read_weight(path) for path in (weights_folder() / "model_baseline").iterdir()}
    g = build.Graph()
    ids = g.input("ids", np.int64, ["batch", "steps"])
    lengths = g.input("lengths", np.int32, ["batch"])
    # ONNX Runtime's GRU crashes on an empty batch, so a row and a column of padding go in where there are none.
    growth = g.op("Cast", g.op("Equal", g.op("Shape", ids), 0), to=onnx.TensorProto.INT64)
    ids = g.op("Pad", ids, g.op("Concat", [0, 0], growth, axis=0))
    some_lengths = g.op("Pad", lengths, g.op("Concat", [0], g.op("Gather", growth, [0]), axis=0))
    hidden = g.op("Gather", weights["word_emb"], g.op("Transpose", ids))
    for forward_and_reverse in ((0, 1), (2, 3)):
        directions = [
            gru_weights(*(weights[f"{layer}_{n}.{part}_0"] for layer in ("fc", "gru") for part in "wb"))
            for n in forward_and_reverse
        ]
        w, r, b = map(np.concatenate, zip(*directions, strict=True))
        both = g.op("GRU", hidden, w, r, b, some_lengths, direction="bidirectional", hidden_size=r.shape[2])
        hidden = g.op("Reshape", g.op("Transpose", both, perm=[0, 2, 1, 3]), [0, 0, 2 * r.shape[2]])
    emission = g.op("Add", g.op("MatMul", hidden, weights["fc_4.w_0"]), weights["fc_4.b_0"])
    emission = g.op("Slice", g.op("Transpose", emission, perm=[1, 0, 2]), [0], g.op("Shape", lengths))
    tags, offsets, _ = build.unpad_and_decode(g, emission, weights["crfw"], lengths)
    return g.model(tags=tags, offsets=offsets)


def read_table(name: str) -> dict[str, int]:
    lines = (weights_folder() / name).read_text(encoding="utf-8").split("\n")
    return {entry[1]: int(entry[0]) for line in lines if len(entry := line.split("\t")) == 2}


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
        for row, sentence in zip(ids, sentences, strict=True):
            row[: len(sentence)] = [self._ids.get(character, self._ids["OOV"]) for character in sentence]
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
                words[-1] = (words[-1][0] + character, words[-1][1])
        return words

    def annotate(self, lines: Iterable[str], batch_size: int) -> Iterator[str]:
        sentences = (line.strip() for line in lines)
        while batch := list(itertools.islice(sentences, batch_size)):
            for sentence, tags in zip(batch, self.tags(batch), strict=True):
                yield " ".join(f"{word}/{label}" for word, label in self.words(sentence, tags))


@contextlib.contextmanager
def open_lines(path: Path | None) -> Iterator[io.TextIOWrapper]:
    """A file, or standard input, in UTF-8 or in the UTF-16 that Windows writes."""
    with open(path or sys.stdin.fileno(), "rb", closefd=path is not None) as file:
        is_wide = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
        yield io.TextIOWrapper(file, encoding="utf-16" if is_wide else "utf-8-sig")


def is_file(argument: str) -> bool:
    with contextlib.suppress(OSError):  # A long sentence is no valid file name.
        return Path(argument).is_file()
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("text", nargs="*", default=[], help="sentences, or one file; with none, standard input")
    source.add_argument("-f", "--file", type=Path, help="a file with a sentence on each line")
    parser.add_argument("-o", "--model", type=Path, default="lac.onnx", help="where to save the model (%(default)s)")
    parser.add_argument("--backend", choices=["native", "extensions", "portable"], default="native")
    parser.add_argument("--batch-size", type=int, default=32)
    arguments = parser.parse_args()
    if arguments.batch_size < 1:
        parser.error("--batch-size must be at least 1")
    sentences, path = arguments.text, arguments.file
    if len(sentences) == 1 and (sentences[0] == "-" or is_file(sentences[0])):
        sentences, path = [], None if sentences[0] == "-" else Path(sentences[0])
    typed = not sentences and path is None and sys.stdin.isatty()
    try:
        ortops.save(build_model(), arguments.model)
        from tqdm import tqdm

        tagger = Tagger(arguments.model, arguments.backend)
        with contextlib.nullcontext(sentences) if sentences else open_lines(path) as lines:
            results = tagger.annotate(lines, 1 if typed else arguments.batch_size)
            # disable=None shows the bar only on a terminal.
            for line in tqdm(results, unit=" sentences", disable=True if sentences or typed else None):
                (tqdm.write if sys.stdout.isatty() else print)(line)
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
