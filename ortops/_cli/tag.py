"""Find the entities in text, with a model that holds its tokenizer."""

from __future__ import annotations

import argparse
import collections
import errno
import glob
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from ortops import _corpus
from ortops._cli._batches import batches
from ortops._cli._common import escaped, print_warning
from ortops._cli._formats import FORMATS, Answer
from ortops._cli._tagging import add_tagging_arguments, require_model, session_options
from ortops._corpus.lines import STANDARD_INPUT
from ortops._graph.save import check_target
from ortops._process import scratch_folder
from ortops._tagger.pipeline import Pipeline, check_settings

_SECONDS_BEFORE_BAR = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "files",
        type=Path,
        nargs="*",
        default=[],
        metavar="FILE",
        help="Lines of text, JSON Lines, CSV, TSV or CoNLL. With none, or -, standard input.",
    )
    parser.add_argument(
        "--input-format",
        type=str.lower,
        choices=_corpus.FORMATS,
        help="Left out, each file's extension says.",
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
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="Write each file's results to a file there."
    )
    add_tagging_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        _tag_files(arguments)
    except BrokenPipeError:
        # The reader has seen enough. Python would complain when it flushes the rest at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tag_files(arguments: argparse.Namespace) -> None:
    require_model(arguments.model)
    check_settings(arguments.min_confidence, [arguments.recall_bias])
    files = [path for given in arguments.files for path in _expanded(given)] or [STANDARD_INPUT]
    for path in files:
        _check_readable(path)
    if arguments.whole and arguments.input_format not in (None, "text"):
        raise ValueError(f"--whole is for plain text, not for {arguments.input_format}")
    in_terminal = sys.stdout.isatty() and not arguments.output_dir
    arguments.format = arguments.format or ("highlight" if in_terminal else "jsonl")
    targets = _targets(files, arguments) if arguments.output_dir else None
    options = session_options(arguments)
    pipeline = Pipeline(arguments.model, options, arguments.window, arguments.backend)
    if arguments.format != "conll":
        pipeline.require_entities()
    if arguments.format == "redact" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # Or Windows would change the line ends.

    with _progress_bar(files) as bar:
        for number, path in enumerate(files):
            results = _results(pipeline, path, len(files) > 1 and not targets, arguments, bar)
            if targets:
                _write_file(results, targets[number], path)
                continue
            last = "\n"
            for batch in filter(None, results):
                is_raw = in_terminal and arguments.format == "redact"
                _write(escaped(batch, keep="\t\r\n") if is_raw else batch, bar)
                last = batch[-1]
            if last not in "\r\n" and number < len(files) - 1:
                _write("\n", bar)  # Or it would run into the next file.


def _results(
    pipeline: Pipeline,
    path: Path,
    is_one_of_several: bool,
    arguments: argparse.Namespace,
    bar: tqdm,
) -> Iterator[str]:
    """The output for one batch after another."""
    reader = _corpus.Reader(
        arguments.input_format, arguments.field, arguments.encoding, arguments.whole, print_warning
    )
    render = FORMATS[arguments.format]
    for records in batches(reader, path):
        texts = [record.text for record in records]
        if arguments.words:
            texts = [text.split() if isinstance(text, str) else text for text in texts]
        results = pipeline.run(
            texts,
            bar.update,
            all_words=arguments.format == "conll",
            recall_bias=arguments.recall_bias,
        )
        yield "".join(
            render(
                Answer(
                    record, tagged.confident(arguments.min_confidence), str(path), is_one_of_several
                )
            )
            for record, tagged in zip(records, results, strict=True)
            if not record.is_aside or arguments.format == "redact"
        )


def _targets(files: list[Path], arguments: argparse.Namespace) -> list[Path]:
    """A redacted file keeps its name."""
    if STANDARD_INPUT in files:
        raise ValueError("--output-dir is for files, but the input is standard input")
    suffix = {"redact": "", "highlight": ".txt"}.get(arguments.format, f".{arguments.format}")
    targets = [arguments.output_dir / f"{path.name}{suffix}" for path in files]
    for target, count in collections.Counter(targets).items():
        if count > 1:
            raise ValueError(f"{count} files would be written to {target}; tag each folder apart")
    arguments.output_dir.mkdir(parents=True, exist_ok=True)
    for target in targets:
        check_target(target, [arguments.model, *files])
    return targets


def _write_file(results: Iterable[str], target: Path, source: Path) -> None:
    """Atomically, and for no more eyes than its source."""
    with scratch_folder(target.parent) as drafts:
        draft = drafts / target.name
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(results)
        draft.chmod(draft.stat().st_mode & (source.stat().st_mode | stat.S_IRWXU))
        draft.replace(target)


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


def _write(results: str, bar: tqdm) -> None:
    if sys.stdout.isatty():
        bar.clear()  # Its next update draws it again.
    try:
        sys.stdout.write(results)
        sys.stdout.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # Windows' error for a pipe that is closed.
            raise BrokenPipeError from None
        raise
