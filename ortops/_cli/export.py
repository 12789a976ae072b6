"""Write one of transformers' token classifiers as one file, for `ortops tag`."""

from __future__ import annotations

import argparse
import itertools
import os
import sys
import time
from pathlib import Path

from ortops._cli._common import add_output_arguments, one_line, print_report, write_output
from ortops._cli._texts import TextReader
from ortops._graph.save import check_target
from ortops._labels.reading import labels_file
from ortops._signature.pieces import TOKENS

_MOST_LINES_READ = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="A hub name, such as dslim/bert-base-NER, or a folder.")
    add_output_arguments(parser, fallback=True)
    parser.add_argument(
        "--int8", action="store_true", help="Quantise the weights: smaller, faster, less exact."
    )
    parser.add_argument("--revision", metavar="REV", help="A branch, tag or commit on the hub.")
    parser.add_argument(
        "--sample",
        type=Path,
        metavar="FILE",
        help="Texts of the model's own kind, one a line, on which to find out how it labels.",
    )
    parser.add_argument(
        "--tokens", choices=TOKENS, help="The pieces of each word that it labels. Left out, found."
    )
    parser.add_argument(
        "--window", type=int, metavar="N", help="The pieces that it sees at once. Left out, found."
    )
    parser.add_argument("--labels", metavar="FILE", help="The labels, in place of the config's.")
    parser.add_argument(
        "--scheme", metavar="NAME", help="BIO, IOB1, BIOES, BILOU or BMES. Left out, found."
    )
    parser.add_argument(
        "--outside",
        action="append",
        default=[],
        metavar="LABEL",
        help="A label that is in no entity, besides O. Repeat the flag for each.",
    )


def run(arguments: argparse.Namespace) -> None:
    check_target(arguments.output, _sources(arguments))
    sample = None if arguments.sample is None else _read_sample(arguments.sample)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        from ortops.torch._pretrained import Choices, export_with_report
    except ImportError as error:
        missing = getattr(error.__cause__, "name", "torch")
        raise ImportError(f'export needs {missing}; install ortops with its "ner" extra') from None

    choices = Choices(
        int8=arguments.int8,
        labels=arguments.labels,
        scheme=arguments.scheme,
        outside=arguments.outside,
        tokens=arguments.tokens,
        window=arguments.window,
        sample=sample,
        revision=arguments.revision,
    )
    began = time.monotonic()

    def announce(stage: str) -> None:
        print(f"[{time.monotonic() - began:3.0f} s] {one_line(stage)}", file=sys.stderr, flush=True)

    exported, report = export_with_report(arguments.source, choices, announce)
    print_report(report)
    announce(f"writing {arguments.output}")
    write_output(exported, arguments)


def _read_sample(path: Path) -> list[str]:
    """Its first lines are enough."""
    lines = itertools.chain.from_iterable(TextReader(False, None).batches(path))
    return list(itertools.islice(filter(str.strip, lines), _MOST_LINES_READ))


def _sources(arguments: argparse.Namespace) -> list[Path]:
    """An earlier export in the model's folder is not one."""
    folder = Path(arguments.source)
    files = [path for path in folder.glob("*") if path.suffix != ".onnx"]
    if arguments.labels is not None:
        files.append(labels_file(arguments.labels))
    return files
