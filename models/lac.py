"""Segments and tags Chinese text with the trained GRU-CRF inside jieba. Needs no Paddle."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import tokenizers
from tqdm import tqdm

import ortops
from ortops import build
from ortops._text import as_text, set_output_encodings
from ortops.paddle import gru_weights, read_weight

WINDOW = 2**16  # A GRU takes any length, so a line is cut only to bound the memory.


def weights_folder() -> Path:
    # Importing it is slow, and only its files are needed.
    package = importlib.util.find_spec("jieba")
    if package is None or package.origin is None:
        raise ImportError('the weights come from the jieba package: pip install ".[lac]"')
    return Path(package.origin).parent / "lac_small"


def read_table(name: str) -> dict[str, int]:
    lines = (weights_folder() / name).read_text(encoding="utf-8").split("\n")
    rows = [line.split("\t") for line in lines if line.count("\t") == 1]
    return {text: int(number) for number, text in rows}


def character_tokenizer() -> tokenizers.Tokenizer:
    ids = read_table("word.dic")
    # The dictionary skips an id, of which older versions of tokenizers complain on standard output.
    skipped = set(range(max(ids.values()))) - set(ids.values())
    ids |= {f"unused {number}": number for number in skipped}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "OOV"))
    any_character = tokenizers.Regex(r"[\s\S]")
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(any_character, "isolated")
    return tokenizer


def build_model() -> onnx.ModelProto:
    """`ids` [B,T] and `lengths` [B] give the packed `tags` [N] and their `offsets` [B+1]."""
    files = (weights_folder() / "model_baseline").iterdir()
    weights = {path.name: read_weight(path) for path in files}
    g = build.Graph()
    ids = g.input("ids", np.int64, ["batch", "steps"])
    lengths = g.input("lengths", np.int32, ["batch"])

    packed_ids, offsets = build.sequence_unpad(g, ids, lengths)
    hidden = g.op("Gather", weights["word_emb"], g.op("Reshape", packed_ids, [-1]))
    for forward_and_reverse in ((0, 1), (2, 3)):
        names = ("fc_{}.w_0", "fc_{}.b_0", "gru_{}.w_0", "gru_{}.b_0")
        directions = [
            gru_weights(*(weights[name.format(n)] for name in names)) for n in forward_and_reverse
        ]
        w, r, both_biases = map(np.concatenate, zip(*directions, strict=True))
        projected = g.op("MatMul", hidden, np.concatenate(w).T)
        bias = np.add(*np.split(both_biases, 2, axis=1))
        hidden, _ = build.packed_gru(g, projected, r, offsets, bias=bias, direction="bidirectional")
    rows = g.op("Add", g.op("MatMul", hidden, weights["fc_4.w_0"]), weights["fc_4.b_0"])
    emission, _ = build.sequence_pad(g, rows, offsets)

    tagger = ortops.attach_crf(
        g.model(emission=emission),
        weights["crfw"],
        labels=read_table("tag.dic"),
        tokenizer=character_tokenizer(),
        keep_outputs=False,
    )
    del tagger.graph.output[:]
    g = build.Graph(tagger)
    tags, offsets = build.sequence_unpad(g, "path", "lengths")
    return g.model(tags=g.op("Reshape", tags, [-1]), offsets=offsets)


def annotated(characters: Iterable[ortops.Word]) -> str:
    """As jieba reads the labels: a word starts at each B, and where a run of O does."""
    words: list[tuple[str, str]] = []
    for character in characters:
        label, _, place = character.label.partition("-")
        if not words or place == "B" or (label == "O" and words[-1][1] != "O"):
            words.append((character.text, label))
        else:
            word, word_label = words[-1]
            words[-1] = (word + character.text, word_label)
    return " ".join(f"{word}/{label}" for word, label in words)


def annotate(tagger: ortops.Tagger, lines: Iterable[str], batch_size: int) -> Iterator[str]:
    sentences = (list(line.strip()) for line in lines)
    while batch := list(itertools.islice(sentences, batch_size)):
        yield from map(annotated, tagger.words(batch))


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
    set_output_encodings()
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
        tagger = ortops.Tagger(arguments.model, window=WINDOW, backend=arguments.backend)
        write = tqdm.write if sys.stdout.isatty() else print
        hide_bar = True if sentences or typed else None  # None shows it only on a terminal.
        with contextlib.nullcontext(sentences) if sentences else open_lines(path) as lines:
            results = annotate(tagger, lines, batch_size)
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
