"""What several commands read, write and print."""

from __future__ import annotations

import argparse
import zipfile
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops._api.models import embed_fallback_in_place
from ortops._graph.save import write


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
    except (ValueError, EOFError, zipfile.BadZipFile):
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


def write_output(model: ir.Model, arguments: argparse.Namespace) -> None:
    if arguments.fallback:
        embed_fallback_in_place(model)
    write(model, arguments.output)
    outputs = ", ".join(value.name or "" for value in model.graph.outputs)
    print(f"wrote {arguments.output}, with outputs {outputs}")
