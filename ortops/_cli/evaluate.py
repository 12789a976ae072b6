"""Score one or more taggers on labelled text."""

from __future__ import annotations

import argparse
import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ortops._cli._common import escaped, one_line
from ortops._cli._tagging import add_tagging_arguments, require_model, session_options
from ortops._corpus.labelled import LabelledReader
from ortops._evaluation import Evaluation, Exam, Scores
from ortops._labels.reading import read_labels
from ortops._tagger import Tagger

_SWEEP = (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0, 6.0, 8.0)
_SHARES = {"precision": "precision", "recall": "recall", "f1": "F1", "coverage": "covered"}
_CELL = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument(
        "--data", type=Path, required=True, metavar="FILE", help="CoNLL, or JSON Lines."
    )
    parser.add_argument(
        "--ignore",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
        metavar="TYPE",
        help="Leave this type out. Repeat the flag for each.",
    )
    parser.add_argument(
        "--rename",
        action="append",
        type=_renaming,
        default=[],
        metavar="OLD=NEW",
        help="Take one type for another, in the data and the models.",
    )
    parser.add_argument("--labels", metavar="FILE", help="The names of the data's numbered tags.")
    parser.add_argument("--column", type=int, metavar="N", help="Of CoNLL's labels, from 1.")
    parser.add_argument("--sweep", action="store_true", help="Try several values of --recall-bias.")
    parser.add_argument("--mistakes", action="store_true", help="List them, in their context.")
    parser.add_argument(
        "--json", action="store_true", help="Print a list, with each model's scores."
    )
    add_tagging_arguments(parser)


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old or not new:
        raise argparse.ArgumentTypeError(f"{text!r} must be like PERSON=PER")
    return old, new


def run(arguments: argparse.Namespace) -> None:
    for path in arguments.models:
        require_model(path)
    labels = None if arguments.labels is None else read_labels(arguments.labels)
    reader = LabelledReader(arguments.field, labels, arguments.column, arguments.encoding)
    exam = Exam(reader.read(arguments.data), arguments.ignore, dict(arguments.rename))
    sweep = _SWEEP if arguments.sweep else ()
    results = []
    for path in arguments.models:
        options = session_options(arguments)
        tagger = Tagger(path, options, window=arguments.window, backend=arguments.backend)
        result = exam.sit(tagger, arguments.min_confidence, arguments.recall_bias, sweep)
        results.append(result if arguments.mistakes else dataclasses.replace(result, mistakes=[]))
        del tagger  # Before the next is opened.

    names = list(map(str, arguments.models))
    if arguments.json:
        objects = [
            {"model": x} | dataclasses.asdict(y) for x, y in zip(names, results, strict=True)
        ]
        print(json.dumps(objects, indent=2))
    else:
        _print_tables(names, results)


def _print_tables(names: Sequence[str], results: Sequence[Evaluation]) -> None:
    _print_table("type", names, [{**each.types, "all": each} for each in results])
    _print_table("--min-confidence", names, [_by_text(each.by_confidence) for each in results])
    if results[0].by_recall_bias:
        _print_table("--recall-bias", names, [_by_text(each.by_recall_bias) for each in results])
    for name, result in zip(names, results, strict=True):
        speed = (
            f"{result.texts_per_second:,.1f} texts, {result.characters_per_second:,.0f} characters"
        )
        print(one_line(f"{name}: {speed} a second"))
        for side, types in {"model": result.only_in_model, "data": result.only_in_data}.items():
            if types:
                print(
                    one_line(
                        f"{name}: only the {side} has {', '.join(types)}; see --ignore and --rename"
                    )
                )
        for each in result.mistakes:
            print(one_line(f"{name}: {each.place}: {each.kind} {each.type}: {each.context}"))


def _by_text(scores: Mapping[float, Scores]) -> dict[str, Scores]:
    return {f"{setting:g}": each for setting, each in scores.items()}


def _print_table(title: str, names: Sequence[str], columns: Sequence[Mapping[str, Scores]]) -> None:
    """In percent, with the models side by side."""
    keys = sorted({key: None for own in columns for key in own}, key=lambda key: key == "all")
    first_width = max(map(len, [title, *keys]))

    def line(first: str, cells: Iterable[object]) -> None:
        print(escaped(first.ljust(first_width) + "".join(f"{x:>{_CELL}}" for x in cells)).rstrip())

    line("", ["", *(name.rjust(_CELL * len(_SHARES)) for name in names)])
    line(title, ["labelled", *list(_SHARES.values()) * len(names)])
    for key in keys:
        found = [own.get(key) for own in columns]
        shares = [f"{getattr(x, name):.1%}" if x else "-" for x in found for name in _SHARES]
        line(key, [max(each.labelled for each in found if each), *shares])
    print()
