"""What several commands read, write and print."""

from __future__ import annotations

import argparse
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops._api.models import embed_fallback_in_place
from ortops._graph.load import data_files, load
from ortops._graph.save import check_target, write


def one_line(message: object) -> str:
    return " ".join(str(message).split())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The one array of a .npy file is named ""."""
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        if "Object arrays" in str(error):
            raise ValueError(
                f"{path} holds Python objects, such as lists of different lengths; pad them to "
                "one array, as the model does (a path with 0, unless pad_value was given)"
            ) from None
        raise ValueError(
            f"{path} is not a NumPy .npy or .npz file of plain arrays, or is truncated"
        ) from None


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, help="The ONNX file to write.")
    parser.add_argument(
        "--fallback",
        action="store_true",
        help="Keep our ops, with standard ONNX bodies beside them.",
    )


def check_output(arguments: argparse.Namespace) -> None:
    """Of the files that a command names, only the model may be its output too."""
    if getattr(arguments, "output", None) is None:
        return
    named = []
    for name, value in vars(arguments).items():
        if name not in ("model", "output"):
            named += value if isinstance(value, list) else [value]
    check_target(arguments.output, [path for path in named if isinstance(path, Path)])


def load_to_rewrite(arguments: argparse.Namespace) -> ir.Model:
    """Refuses, before any long work, an output that holds the model's weights."""
    model = load(arguments.model)
    check_target(arguments.output, data_files(model))
    return model


def write_output(
    model: ir.Model, arguments: argparse.Namespace, also_read: Iterable[Path | None] = ()
) -> None:
    """Never over the model's data files, nor over those in `also_read`."""
    check_target(arguments.output, [*data_files(model), *filter(None, also_read)])
    if arguments.fallback:
        embed_fallback_in_place(model)
    write(model, arguments.output)
    outputs = ", ".join(value.name or "" for value in model.graph.outputs)
    print(f"wrote {arguments.output}, with outputs {outputs}")
