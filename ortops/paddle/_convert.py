"""From a saved model's files to an ONNX model."""

from __future__ import annotations

import os

import onnx
import onnx_ir as ir

from ortops._graph.save import to_proto
from ortops._passes.padding import remove_own_padding
from ortops._passes.recurrences import guard_recurrences
from ortops._passes.report import Report
from ortops.paddle._converter import translate
from ortops.paddle._files import locate, read_program
from ortops.paddle._program import Program
from ortops.paddle._step import Settings
from ortops.paddle._variable import UnsupportedError
from ortops.paddle._weights import read_weights


def convert(path: str | os.PathLike, *, keep_padding: bool = False) -> onnx.ModelProto:
    """Converts a saved inference model of Paddle 1, 2 or 3.

    `path` is its folder, its `__model__`, `.pdmodel` or `.json` file, or the prefix of that file.

    A LoD feed `words` becomes the inputs `words` and `words.offsets`. The outputs are the fetched
    tensors in order, then the offsets of those that have a LoD. Raises ValueError with a list of
    everything that is not supported.

    An encoder that takes a padded batch works on the real tokens only, unless `keep_padding` is
    set. A per-token output may then hold 0 in the padding. If any other result would change, the
    model keeps its padding, with a warning.
    """
    converted, report = convert_with_report(path, keep_padding)
    report.log()
    return converted


def convert_with_report(
    path: str | os.PathLike, keep_padding: bool = False
) -> tuple[onnx.ModelProto, Report]:
    try:
        model, report = _convert(path, keep_padding)
        return to_proto(model), report
    except MemoryError:
        raise ValueError(f"the model at {path} is too large for the memory that is free") from None


def _convert(path: str | os.PathLike, keep_padding: bool) -> tuple[ir.Model, Report]:
    program_path, combined_weights = locate(path)
    program = read_program(program_path)
    if not program.fetched():
        raise ValueError(f"{program_path} fetches nothing, so it is not an inference model")
    weights = read_weights(program, program_path.parent, combined_weights)

    loses_padding = not keep_padding and _has_padded_encoder(program)
    settings = Settings(program.release, loses_padding)
    try:
        model = translate(program, weights, settings)
    except UnsupportedError as error:
        raise ValueError(f"{program_path} uses what is not supported: {error}") from None
    if not loses_padding:
        return model, Report()

    try:
        removal = remove_own_padding(model)
    except Exception as error:  # Whatever stops the rewrite, the translation itself is right.
        model = translate(program, weights, Settings(program.release, will_lose_padding=False))
        return model, Report(warnings=[f"the model still works on padding: {error}"])

    guard_recurrences(model)
    if kinds := ", ".join(dict.fromkeys(node.op_type for node in removal.costly)):
        removal.report.warnings.append(f"the model still works on padding at {kinds}")
    return model, removal.report


def _has_padded_encoder(program: Program) -> bool:
    """A recurrent or a transformer layer, in a model with no LoD."""
    if any(
        program.variables[name].lod_level for name in program.fed() if name in program.variables
    ):
        return False
    types = {operation.type for operation in program.operations}
    return "rnn" in types or {"softmax", "layer_norm"} <= types
