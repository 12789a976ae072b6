"""Convert a saved Paddle inference model, or a CRFsuite model."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from ortops import crfsuite
from ortops._cli._common import add_output_arguments, print_report, write_output
from ortops._graph.load import load
from ortops._graph.save import check_target
from ortops._passes.report import Report
from ortops._signature.metadata import stored_labels
from ortops.crfsuite._model_file import MAGIC
from ortops.paddle._convert import convert_with_report
from ortops.paddle._files import locate, read_program

# For each format, the options of its `convert`, and the flag that sets each.
_OPTIONS = {
    "Paddle": {"keep_padding": "--keep-padding"},
    "CRFsuite": {
        "marginals": "--no-marginals",
        "constrain": "--constrain",
        "n_best": "--n-best",
        "spans": "--spans",
        "scheme": "--scheme",
        "outside": "--outside",
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, help="A Paddle model's folder, program or prefix, or a CRFsuite file."
    )
    add_output_arguments(parser)
    for_paddle = parser.add_argument_group("for Paddle", argument_default=argparse.SUPPRESS)
    for_paddle.add_argument(
        "--keep-padding",
        action="store_true",
        help="Work on the padding as Paddle does, so that the outputs equal Paddle's there too.",
    )
    for_crfsuite = parser.add_argument_group("for CRFsuite", argument_default=argparse.SUPPRESS)
    add = for_crfsuite.add_argument
    add("--no-marginals", dest="marginals", action="store_false", help="Leave out the marginals.")
    add("--constrain", action="store_true", help="Forbid what the labels' scheme forbids.")
    add("--n-best", type=int, metavar="N", help="Add the N best paths, and their scores.")
    add("--spans", action="store_true", help="Add the entities, as spans [M,4].")
    add("--scheme", metavar="NAME", help="Of the labels, such as BIO. Left out, it is inferred.")
    add("--outside", action="append", metavar="LABEL", help="A label that is in no entity.")


def run(arguments: argparse.Namespace) -> None:
    path = arguments.model
    is_crfsuite = _is_crfsuite(path)
    sources = [path] if is_crfsuite else _paddle_files(path)
    check_target(arguments.output, sources)
    if is_crfsuite:
        model = load(crfsuite.convert(path, **_options_for("CRFsuite", arguments)))
        report = Report()
        report.add("labels", json.dumps(stored_labels(model), ensure_ascii=False))
    else:
        converted, report = convert_with_report(path, **_options_for("Paddle", arguments))
        model = load(converted)
    print_report(report)
    write_output(model, arguments, also_read=sources)


def _is_crfsuite(path: Path) -> bool:
    if {suffix.lower() for suffix in path.suffixes} & {".crfsuite", ".pkl", ".pickle", ".joblib"}:
        return not path.is_dir()  # Whatever it holds, that reader's error says the most.
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _options_for(kind: str, arguments: argparse.Namespace) -> dict:
    """Those that were given."""
    for other, flags in _OPTIONS.items():
        misplaced = [flag for name, flag in flags.items() if name in arguments]
        if other != kind and misplaced:
            raise ValueError(f"{misplaced[0]} is for {other} models, but this is a {kind} model")
    return {name: getattr(arguments, name) for name in _OPTIONS[kind] if name in arguments}


def _paddle_files(model: Path) -> list[Path]:
    try:
        program, combined_weights = locate(model)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error}. For CRFsuite, name the model's own file") from None
    if combined_weights is not None:
        return [program, combined_weights]
    return [program, *(program.parent / name for name in read_program(program).weights())]
