"""Write one of transformers' token classifiers as one file, for `ortops tag`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from ortops._cli._batches import read_sample
from ortops._cli._common import (
    add_encoding_argument,
    add_output_arguments,
    announcer,
    print_report,
    write_output,
)
from ortops._graph.save import check_target
from ortops._labels.reading import labels_file
from ortops._signature.pieces import TOKENS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="A hub name, such as dslim/bert-base-NER, or a folder.")
    add_output_arguments(parser, fallback=True)
    parser.add_argument(
        "--int8", action="store_true", help="Quantise it, as `ortops quantize` does."
    )
    parser.add_argument("--revision", metavar="REV", help="A branch, tag or commit on the hub.")
    parser.add_argument(
        "--sample",
        type=Path,
        metavar="FILE",
        help="Texts of the model's own kind, one a line, on which it is tried.",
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
    add_encoding_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    check_target(arguments.output, _sources(arguments))
    sample = None if arguments.sample is None else read_sample(arguments.sample, arguments.encoding)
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
    announce = announcer()
    exported, report = export_with_report(arguments.source, choices, announce)
    print_report(report)
    announce(f"writing {arguments.output}")
    write_output(exported, arguments)


def _sources(arguments: argparse.Namespace) -> list[Path]:
    """An earlier export in the model's folder is not one."""
    folder = Path(arguments.source)
    files = [path for path in folder.glob("*") if path.suffix != ".onnx"]
    if arguments.labels is not None:
        files.append(labels_file(arguments.labels))
    return files
