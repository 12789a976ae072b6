"""Translates a program op by op."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir
import onnx_ir.passes.common
from numpy.typing import ArrayLike

from ortops._passes.extend import Graph, add_outputs, new_model
from ortops.paddle import _translators  # noqa: F401  It fills TRANSLATORS.
from ortops.paddle._kernels import type_without_kernel
from ortops.paddle._messages import MAX_RANK
from ortops.paddle._program import MOST_TENSORS, Operation, Program
from ortops.paddle._step import Settings, Step
from ortops.paddle._translation import TRANSLATORS, obstacles
from ortops.paddle._uses import Use, uses
from ortops.paddle._variable import UnsupportedError, Variable

# What a translator may raise, since a program may give any attribute any type, and any input any
# shape.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
# Far above real use. They stop a small file from growing into a huge model.
_MOST_NODES = 200_000
_MOST_COPIES_OF_WEIGHTS = 16
_BYTES_BESIDE_WEIGHTS = 2**28
_LOD_IS_CERTAIN = re.compile("sequence_.*|lod_reset|shape|fill_constant.*")
_LOD_IS_LOST_IN_SOME_RELEASES = re.compile("abs|matmul_v2|bmm|p_norm|logsumexp|reduce_.*")


def translate(program: Program, weights: Mapping[str, np.ndarray], settings: Settings) -> ir.Model:
    """Raises UnsupportedError with a list of everything that is not supported."""
    converter = _Converter(program, settings)
    for name in program.fed():
        converter.feed(name)
    for name, array in weights.items():
        converter.store(name, array)
    for operation in program.operations:
        if operation.type not in ("feed", "fetch"):
            converter.translate(operation)
    if converter.problems:
        raise UnsupportedError("; ".join(dict.fromkeys(converter.problems)))
    return converter.finish(program.fetched())


class _CountingGraph(Graph):
    constant_bytes = 0

    def constant(self, data: ArrayLike) -> ir.Value:
        self.constant_bytes += np.asarray(data).nbytes
        return super().constant(data)


class _Converter:
    """Goes on past what is unsupported, so that all of it can be reported at once.

    The outputs of such an op are then stand-ins: inputs of the types that the program declares.
    """

    def __init__(self, program: Program, settings: Settings) -> None:
        self.problems: list[str] = []
        self._program = program
        self._settings = settings
        self._in_use = {name for operation in program.operations for name in operation.reads}
        self._uses = uses(program.operations)
        self._model = new_model()
        self._g = _CountingGraph(self._model)
        # None for a tensor that is neither translated nor has a stand-in.
        self._variables: dict[str, Variable | None] = {}
        self._most_bytes = _BYTES_BESIDE_WEIGHTS

    def feed(self, name: str) -> None:
        self._variables[name] = None
        declared = self._program.variables.get(name)
        if declared is not None and declared.lod_level > 1:
            self.problems.append(f"feed {name!r} with a LoD of {declared.lod_level} levels")
            return
        if declared is None or declared.dtype is None:
            self.problems.append(f"feed {name!r} with its type")
            return
        if len(declared.shape) > MAX_RANK:
            raise ValueError(f"the feed {name!r} is malformed: it has {len(declared.shape)} axes")
        has_lod = declared.lod_level == 1
        self._variables[name] = self._input(name, declared.dtype, declared.shape, has_lod)

    def _input(self, name: str, dtype: np.dtype, sizes: Sequence[int], has_lod: bool) -> Variable:
        shape = [size if size >= 0 else f"{name}.size{axis}" for axis, size in enumerate(sizes)]
        variable = Variable(self._g.input(name, dtype, shape))
        if has_lod:
            variable.lod = self._g.input(f"{name}.offsets", np.int64, [f"{name}.offsets.size0"])
        return variable

    def store(self, name: str, weight: np.ndarray) -> None:
        self._variables[name] = Variable(self._g.constant(weight))
        self._most_bytes += _MOST_COPIES_OF_WEIGHTS * weight.nbytes

    def translate(self, operation: Operation) -> None:
        results = self._results(operation)
        if len(self._model.graph) > _MOST_NODES or self._g.constant_bytes > self._most_bytes:
            raise _malformed(operation, "with it, the model grows far larger than its files")
        if results is None:
            self._stand_in_for(operation)
            return
        for slot, names in operation.outputs.items():
            made = results.get(slot)
            if made is not None and len(made) != len(names):
                raise _malformed(operation, f"it has {len(made)} results for {slot}")
            for name, variable in itertools.zip_longest(names, made or []):
                self._variables[name] = variable and self._as_declared(name, variable)

    def _stand_in_for(self, operation: Operation) -> None:
        # Older programs do not always declare a LoD that an op passes on.
        inputs = [self._variables.get(name) for name in operation.reads]
        may_get_lod = any(x is None or x.lod is not None for x in inputs)
        for name in self._in_use.intersection(operation.writes):
            self._variables[name] = None
            declared = self._program.output_types.get(name)
            if declared is None or declared.dtype is None or len(declared.shape) > MAX_RANK:
                continue
            fresh_name = f"stand-in {len(self._model.graph.inputs)}"
            has_lod = may_get_lod or declared.lod_level > 0
            self._variables[name] = self._input(fresh_name, declared.dtype, declared.shape, has_lod)

    def _as_declared(self, name: str, variable: Variable) -> Variable:
        """Before 2.6, most ops gave the shape [1] where they now give a scalar."""
        declared = self._program.variables.get(name)
        is_scalar = variable.value.shape is not None and variable.rank == 0
        if is_scalar and declared is not None and declared.shape == (1,):
            return Variable(self._g.op("Reshape", variable.value, [1]))
        return variable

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
                offsets[f"{name}.offsets"] = variable.lod
        add_outputs(self._model, tensors | offsets)
        onnx_ir.passes.common.RemoveUnusedNodesPass()(self._model)
        return self._model

    def _results(self, operation: Operation) -> dict[str, list[Variable]] | None:
        """The variables for each output slot. None if the op cannot be translated."""
        found = list(obstacles(operation, self._in_use))
        if found:
            self.problems += found
            return None
        lacks_an_input = any(self._variables.get(name) is None for name in operation.reads)
        if lacks_an_input and self.problems:
            return None  # It comes after a problem that is already listed.

        try:
            return self._run(operation)
        except UnsupportedError as error:
            self.problems.append(f"{operation.type} with {error}")
            return None
        except _MALFORMED as error:
            if self.problems:  # The fault may be a stand-in's.
                return None
            raise _malformed(operation, error) from None

    def _run(self, operation: Operation) -> dict[str, list[Variable]]:
        graph = self._model.graph
        nodes_before = len(graph)
        inputs = self._read_slots(operation.inputs)
        tensor_attributes = self._read_slots(operation.tensor_attributes)
        use = max(self._uses.get(name, Use.WEIGHTS) for name in operation.writes)
        step = Step(self._g, self._settings, operation, inputs, tensor_attributes, use)
        results = TRANSLATORS[operation.type].run(step)
        for node in itertools.islice(reversed(graph), len(graph) - nodes_before):
            if (dtype := type_without_kernel(node)) is not None:
                raise UnsupportedError(
                    f"type {dtype.numpy()}, for which ONNX Runtime has no {node.op_type}"
                )
        sources = list(itertools.chain(*inputs.values()))
        for result in itertools.chain(*results.values()):
            result.is_lod_in_doubt |= _casts_doubt(operation.type, sources, result)
        return results

    def _read(self, name: str) -> Variable | None:
        if name not in self._variables:
            raise ValueError(f"{name!r} is used, but nothing feeds, stores or computes it")
        return self._variables[name]

    def _read_slots(self, slots: Mapping[str, list[str]]) -> dict[str, list[Variable]]:
        if any(len(names) > MOST_TENSORS for names in slots.values()):
            raise ValueError(f"it has more than {MOST_TENSORS} inputs")
        return {slot: list(filter(None, map(self._read, names))) for slot, names in slots.items()}


def _casts_doubt(op_type: str, sources: Sequence[Variable], result: Variable) -> bool:
    """Paddle passes a LoD through some ops that it no longer fits, and loses it in others."""
    if _LOD_IS_CERTAIN.fullmatch(op_type) or result in sources:
        return False
    if any(x.is_lod_in_doubt for x in sources):
        return True
    if result.lod is None:
        return any(x.lod is not None for x in sources)
    return _LOD_IS_LOST_IN_SOME_RELEASES.fullmatch(op_type) is not None


def _malformed(operation: Operation, cause: object) -> ValueError:
    made = ", ".join(operation.writes[:3])
    return ValueError(f"the {operation.type} op that makes {made} is malformed: {cause}")
