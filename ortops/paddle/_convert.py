"""Translates a program op by op."""

from __future__ import annotations

import os
from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir.passes.common

from ortops import _files, build
from ortops.paddle import _math_ops, _recurrent, _sequence_ops, _shape_ops  # noqa: F401  They register translators.
from ortops.paddle._program import Operation, Program, locate, read_program
from ortops.paddle._translation import TRANSLATORS, Lod, Step, UnsupportedError, Variable
from ortops.paddle._weights import read_weights


def _edges(program: Program, kind: str) -> list[str]:
    """The variables that are fed or fetched, in order."""
    found = []
    for operation in program.operations:
        if operation.type == kind:
            names = operation.outputs.get("Out") if kind == "feed" else operation.inputs.get("X")
            if not names or not isinstance(column := operation.attributes.get("col", 0), int):
                raise ValueError(f"a {kind} op of the program is malformed")
            found.append((column, names[0]))
    return [name for _, name in sorted(found)]


def _obstacles(operation: Operation, in_use: set[str]) -> Iterator[str]:
    """What can be seen to be unsupported without translating anything."""
    if (translator := TRANSLATORS.get(operation.type)) is None:
        yield f"op {operation.type}"
        return
    details = [f"input {slot}" for slot in operation.inputs if slot not in translator.inputs]
    details += [f"{name} as a tensor" for name in operation.tensor_attributes]
    for slot, names in operation.outputs.items():
        if slot not in translator.outputs and in_use.intersection(names):
            details.append(f"its output {slot} in use")
    for name, accepted in translator.accepts.items():
        value = operation.attributes.get(name)
        if value is not None and (not isinstance(value, int | str) or not _holds(accepted, value)):
            details.append(f"{name}={value!r}")
    yield from (f"{operation.type} with {detail}" for detail in details)


def _holds(accepted: object, value: int | str) -> bool:
    # A range would compare a string with each of its numbers.
    return not (isinstance(accepted, range) and isinstance(value, str)) and value in accepted  # type: ignore[operator]


class _Converter:
    def __init__(self, program: Program, weights: dict[str, np.ndarray]) -> None:
        self.g, self.problems = build.Graph(), list[str]()
        # None stands for the output of something unsupported.
        self.variables: dict[str, Variable | None] = {}
        for name in _edges(program, "feed"):
            self._feed(program, name)
        self.variables |= {name: Variable(self.g.constant(array)) for name, array in weights.items()}

    def _feed(self, program: Program, name: str) -> None:
        if (declared := program.variables.get(name)) is None or declared.dtype is None or declared.lod_level > 1:
            what = f"a LoD of {declared.lod_level} levels" if declared and declared.lod_level > 1 else "its type"
            self.problems.append(f"feed {name!r} with {what}")
            self.variables[name] = None
            return
        shape = [size if size >= 0 else f"{name}.size{axis}" for axis, size in enumerate(declared.shape)]
        self.variables[name] = variable = Variable(self.g.input(name, declared.dtype, shape))
        if declared.lod_level == 1:
            variable.lod = Lod(self.g.input(f"{name}.offsets", np.int64, [f"{name}.offsets.size0"]))

    def read(self, name: str) -> Variable | None:
        if name not in self.variables:
            raise ValueError(f"{name!r} is used, but nothing feeds, stores or computes it")
        return self.variables[name]

    def translate(self, operation: Operation, in_use: set[str]) -> None:
        results: dict[str, Variable] = {}
        if obstacles := list(_obstacles(operation, in_use)):
            self.problems += obstacles
        elif not self.problems or all(self.variables.get(x) for names in operation.inputs.values() for x in names):
            translator = TRANSLATORS[operation.type]
            try:
                inputs = {
                    slot: [x for name in names if (x := self.read(name))] for slot, names in operation.inputs.items()
                }
                made = translator.function(Step(self.g, inputs, operation.attributes))
                results = dict(zip(translator.outputs, [made] if isinstance(made, Variable) else made, strict=True))
            except UnsupportedError as error:
                self.problems.append(f"{operation.type} with {error}")
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
                # A program may give any attribute any type, and any input any shape.
                made_names = ", ".join(name for names in operation.outputs.values() for name in names)
                raise ValueError(f"the {operation.type} op that makes {made_names} is malformed: {error}") from None
        for slot, names in operation.outputs.items():
            self.variables |= dict.fromkeys(names, results.get(slot))


def convert(path: str | os.PathLike) -> onnx.ModelProto:
    """Converts a saved inference model: a folder, its `__model__` or `.pdmodel` file, or the prefix of that file.

    A LoD feed `words` becomes the inputs `words` and `words.offsets`. The outputs are the fetched tensors in order,
    then the offsets of those that have a LoD. Raises ValueError with a list of everything that is not supported.
    """
    program_path, combined = locate(path)
    program = read_program(program_path)
    if not (fetched := _edges(program, "fetch")):
        raise ValueError(f"{program_path} fetches nothing, so it is not an inference model")
    converter = _Converter(program, read_weights(program, program_path.parent, combined))
    in_use = {name for operation in program.operations for names in operation.inputs.values() for name in names}
    for operation in program.operations:
        if operation.type not in ("feed", "fetch"):
            converter.translate(operation, in_use)
    if converter.problems:
        raise ValueError(f"{program_path} uses what is not supported: {'; '.join(dict.fromkeys(converter.problems))}")

    model = converter.g._model
    taken, outputs, offsets = {value.name for value in model.graph.inputs}, {}, {}
    for name in fetched:
        if (variable := converter.read(name)) is None:
            raise ValueError(f"{name!r} is fetched, but its op gives it no value")
        while taken & {name, f"{name}.offsets"}:  # Fed too, or fetched twice.
            name += "_"
        taken |= {name, f"{name}.offsets"}
        outputs[name] = variable.value
        if variable.lod:
            offsets[f"{name}.offsets"] = variable.lod.offsets
    converter.g._finish(outputs | offsets)
    onnx_ir.passes.common.RemoveUnusedNodesPass()(model)
    return _files.to_proto(model)
