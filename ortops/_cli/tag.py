"""Find the entities in text, with a model that holds its tokenizer."""

from __future__ import annotations

import argparse
import errno
import glob
import itertools
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import onnxruntime
from tqdm import tqdm

from ortops._cli._formats import FORMATS
from ortops._cli._texts import STANDARD_INPUT, TextReader
from ortops._runtime.sessions import BACKENDS
from ortops._tagger.pipeline import Pipeline

_SECONDS_BEFORE_BAR = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "files",
        type=Path,
        nargs="*",
        default=[],
        metavar="FILE",
        help="With a text on each line. With none, or -, standard input.",
    )
    parser.add_argument("--whole", action="store_true", help="Each file is one text.")
    parser.add_argument(
        "--words",
        action="store_true",
        help="The text is already split into words, by spaces. Offsets then count words.",
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=FORMATS,
        help="Left out, highlight in a terminal, and jsonl elsewhere.",
    )
    parser.add_argument("--encoding", type=_encoding, help="Of files that are not Unicode.")
    parser.add_argument(
        "--window",
        type=int,
        metavar="N",
        help="The most pieces that the model sees at once. Left out, the file says.",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="Left out, one for each core.")
    parser.add_argument("--backend", choices=BACKENDS, default="native")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name


def run(arguments: argparse.Namespace) -> None:
    try:
        _tag_files(arguments)
    except BrokenPipeError:
        # The reader has seen enough. Python would complain when it flushes the rest at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tag_files(arguments: argparse.Namespace) -> None:
    if not arguments.model.exists():
        advice = "no such file; `ortops export` writes one from a hub name or a folder"
        raise FileNotFoundError(errno.ENOENT, advice, str(arguments.model))
    files = [path for given in arguments.files for path in _expanded(given)] or [STANDARD_INPUT]
    for path in files:
        _check_readable(path)
    pipeline = Pipeline(arguments.model, _options(arguments), arguments.window, arguments.backend)

    in_terminal = sys.stdout.isatty()
    render = FORMATS[arguments.format or ("highlight" if in_terminal else "jsonl")]
    if arguments.format != "conll":
        pipeline.require_entities()
    reader = TextReader(arguments.whole, arguments.encoding)
    with _progress_bar(files) as bar:
        for batch in itertools.chain.from_iterable(map(reader.batches, files)):
            texts = [text.split() for text in batch] if arguments.words else batch
            results = pipeline.run(texts, bar.update, all_words=arguments.format == "conll")
            _write([render(tagged, pipeline.entity_types) for tagged in results], bar)


def _options(arguments: argparse.Namespace) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    if arguments.threads is not None:
        if arguments.threads < 1:
            raise ValueError(f"--threads is {arguments.threads}, but must be at least 1")
        options.intra_op_num_threads = arguments.threads
    return options


def _expanded(path: Path) -> list[Path]:
    """Windows' shells pass on a wildcard as it is."""
    if os.path.exists(path):
        return [path]
    return [Path(match) for match in sorted(glob.glob(str(path)))] or [path]


def _check_readable(path: Path) -> None:
    """Before the model is opened, and before any file is tagged."""
    if path == STANDARD_INPUT:
        return
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "is a folder; name the files in it", str(path))
    if not os.path.exists(path):
        advice = "no such file; to tag a sentence, give it on standard input"
        raise FileNotFoundError(errno.ENOENT, advice, str(path))
    if path.is_file() and sys.stdout is sys.__stdout__ and _is_output(path):
        raise ValueError(f"{path} is also the output; write to another file")


def _is_output(path: Path) -> bool:
    return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))


def _progress_bar(files: list[Path]) -> tqdm:
    """In characters. The files' sizes stand in for their number."""
    is_typed = STANDARD_INPUT in files and sys.stdin.isatty()
    has_sizes = all(path != STANDARD_INPUT and path.is_file() for path in files)
    return tqdm(
        total=sum(path.stat().st_size for path in files) if has_sizes else None,
        unit=" characters",
        unit_scale=True,
        delay=_SECONDS_BEFORE_BAR,
        leave=False,
        disable=is_typed or not sys.stderr.isatty(),
    )


def _write(results: Iterable[str], bar: tqdm) -> None:
    if sys.stdout.isatty():
        bar.clear()  # Its next update draws it again.
    try:
        sys.stdout.writelines(f"{result}\n" for result in results)
        sys.stdout.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # Windows' error for a pipe that is closed.
            raise BrokenPipeError from None
        raise
