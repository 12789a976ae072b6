"""Write one of transformers' token classifiers as one file, for `ortops tag`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from ortops._cli._common import add_output_arguments, print_report, write_output
from ortops._graph.load import load
from ortops._graph.save import check_target
from ortops._labels.reading import labels_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="A hub name, such as dslim/bert-base-NER, or a folder.")
    add_output_arguments(parser, fallback=True)
    parser.add_argument(
        "--int8", action="store_true", help="Quantise the weights: smaller, faster, less exact."
    )
    parser.add_argument("--labels", metavar="FILE", help="The labels, in place of the config's.")
    parser.add_argument(
        "--scheme", metavar="NAME", help="BIO, IOB1, BIOES, BILOU or BMES. Left out, inferred."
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
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        from ortops.torch._pretrained import export_pretrained_with_report
    except ImportError as error:
        missing = getattr(error.__cause__, "name", "torch")
        raise ImportError(f'export needs {missing}; install ortops with its "ner" extra') from None

    exported, report = export_pretrained_with_report(
        arguments.source, arguments.int8, arguments.labels, arguments.scheme, arguments.outside
    )
    print_report(report)
    write_output(load(exported), arguments)


def _sources(arguments: argparse.Namespace) -> list[Path]:
    """An earlier export in the model's folder is not one."""
    folder = Path(arguments.source)
    files = [path for path in folder.glob("*") if path.suffix != ".onnx"]
    if arguments.labels is not None:
        files.append(labels_file(arguments.labels))
    return files
