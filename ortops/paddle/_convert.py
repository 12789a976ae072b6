"""Translates a program op by op."""

from __future__ import annotations

import os

import numpy as np
import onnx
import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.save import to_proto
from ortops._passes.extend import Graph, add_outputs, new_model
from ortops.paddle import _translators  # noqa: F401  It fills TRANSLATORS.
from ortops.paddle._program import Operation, Program, locate, read_program
from ortops.paddle._step import Step
from ortops.paddle._translation import TRANSLATORS, obstacles
from ortops.paddle._variable import Lod, UnsupportedError, Variable
from ortops.paddle._weights import read_weights

# What a translator may raise, since a program may give any attribute any type, and any input any
# shape.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
DOMAIN_VERSIONS = (1, 2)


def convert(path: str | os.PathLike, *, domain_version: int = 2) -> onnx.ModelProto:
    """Converts a saved inference model.

    `path` is its folder, its `__model__` or `.pdmodel` file, or the prefix of that file.

    A LoD feed `words` becomes the inputs `words` and `words.offsets`. The outputs are the fetched
    tensors in order, then the offsets of those that have a LoD. Raises ValueError with a list of
    everything that is not supported.

    With `domain_version=1` the model runs on a library that has only that version. Its recurrent
    layers then work on a padded batch.
    """
    if domain_version not in DOMAIN_VERSIONS:
        raise ValueError(f"domain_version is {domain_version!r}, but must be 1 or 2")
    program_path, combined_weights = locate(path)
    program = read_program(program_path)
    fetched = program.fetched()
    if not fetched:
        raise ValueError(f"{program_path} fetches nothing, so it is not an inference model")
    weights = read_weights(program, program_path.parent, combined_weights)

    converter = _Converter(program, stays_packed=domain_version > 1)
    for name in program.fed():
        converter.feed(name)
    for name, array in weights.items():
        converter.store(name, array)
    for operation in program.operations:
        if operation.type not in ("feed", "fetch"):
            converter.translate(operation)
    if converter.problems:
        distinct = dict.fromkeys(converter.problems)
        raise ValueError(f"{program_path} uses what is not supported: {'; '.join(distinct)}")
    return to_proto(converter.finish(fetched))


class _Converter:
    """Goes on past what is unsupported, so that all of it can be reported at once."""

    def __init__(self, program: Program, stays_packed: bool) -> None:
        self.problems: list[str] = []
        self._program = program
        self._stays_packed = stays_packed
        self._in_use = {name for operation in program.operations for name in operation.reads}
        self._model = new_model()
        self._g = Graph(self._model)
        # None stands for the output of something unsupported.
        self._variables: dict[str, Variable | None] = {}

    def feed(self, name: str) -> None:
        self._variables[name] = None
        declared = self._program.variables.get(name)
        if declared is not None and declared.lod_level > 1:
            self.problems.append(f"feed {name!r} with a LoD of {declared.lod_level} levels")
            return
        if declared is None or declared.dtype is None:
            self.problems.append(f"feed {name!r} with its type")
            return

        shape = [
            size if size >= 0 else f"{name}.size{axis}" for axis, size in enumerate(declared.shape)
        ]
        variable = Variable(self._g.input(name, declared.dtype, shape))
        if declared.lod_level == 1:
            offsets = self._g.input(f"{name}.offsets", np.int64, [f"{name}.offsets.size0"])
            variable.lod = Lod(offsets)
        self._variables[name] = variable

    def store(self, name: str, weight: np.ndarray) -> None:
        self._variables[name] = Variable(self._g.constant(weight))

    def translate(self, operation: Operation) -> None:
        results = self._results(operation)
        for slot, names in operation.outputs.items():
            for name in names:
                self._variables[name] = results.get(slot)

    def finish(self, fetched: list[str]) -> ir.Model:
        taken = {value.name for value in self._model.graph.inputs}
        tensors: dict[str, ir.Value] = {}
        offsets: dict[str, ir.Value] = {}
        for name in fetched:
            variable = self._read(name)
            if variable is None:
                raise ValueError(f"{name!r} is fetched, but its op gives it no value")
            while taken & {name, f"{name}.offsets"}:  # Fed too, or fetched twice.
                name += "_"
            taken |= {name, f"{name}.offsets"}
            tensors[name] = variable.value
            if variable.lod is not None:
                offsets[f"{name}.offsets"] = variable.lod.offsets
        add_outputs(self._model, tensors | offsets)
        onnx_ir.passes.common.RemoveUnusedNodesPass()(self._model)
        return self._model

    def _results(self, operation: Operation) -> dict[str, Variable]:
        """The variable for each output slot. None at all, if the op cannot be translated."""
        found = list(obstacles(operation, self._in_use))
        if found:
            self.problems += found
            return {}
        lacks_an_input = any(self._variables.get(name) is None for name in operation.reads)
        if lacks_an_input and self.problems:
            return {}  # It comes after a problem that is already listed.

        try:
            inputs = {slot: self._read_all(names) for slot, names in operation.inputs.items()}
            step = Step(self._g, inputs, operation.attributes, self._stays_packed)
            return TRANSLATORS[operation.type].run(step)
        except UnsupportedError as error:
            self.problems.append(f"{operation.type} with {error}")
            return {}
        except _MALFORMED as error:
            made = ", ".join(operation.writes)
            raise ValueError(
                f"the {operation.type} op that makes {made} is malformed: {error}"
            ) from None

    def _read(self, name: str) -> Variable | None:
        if name not in self._variables:
            raise ValueError(f"{name!r} is used, but nothing feeds, stores or computes it")
        return self._variables[name]

    def _read_all(self, names: list[str]) -> list[Variable]:
        return [variable for variable in map(self._read, names) if variable is not None]
