"""All the checks of `ortops verify`, on a file and its samples."""

from __future__ import annotations

import dataclasses
import gc
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ortops._graph.load import load
from ortops._graph.shapes import fits, show
from ortops._ops.int8.quantize_rows import is_int8
from ortops._runtime import sessions
from ortops._signature.inputs import BATCH, FLAGS, STEPS, Role, Signature
from ortops._signature.metadata import stored_text_settings
from ortops._signature.reading import Arrays, declared, signature_of
from ortops._tagger.feeding import feed_of_texts
from ortops._verify import frozen
from ortops._verify.batch import made_up
from ortops._verify.compare import Precision, first_difference, precision_of, showing_scores
from ortops._verify.laws import check_laws, differences
from ortops._verify.traits import traits_of
from ortops._verify.trials import Finding, has_problem, run

_TEXTS = (
    "Maria Kowalska left the University of Warsaw in May, and now works in Nairobi.",
    "Call Kenji at noon.",
    "李明去年在上海学习 at 9:30!",
)
_LARGE_BYTES = 2**20
_MADE_UP_LENGTHS = (6, 9, 4)


@dataclasses.dataclass(frozen=True)
class _Case:
    source: str
    feed: Arrays
    signature: Signature
    references: dict[str, Arrays]  # The outputs to compare with, by where they come from.
    is_guessed: bool = False  # Then the model need not take it.


@dataclasses.dataclass
class Verification:
    path: Path
    tolerance: float
    allow_fixed_axes: bool
    has_run: bool = False  # Whether any batch has gone through the model.
    # Standard ops round a few bytes the other way than our kernels, and that grows in later layers.
    _of_int8: Precision | None = None

    def findings(self, inputs: Sequence[Path], expected: Sequence[Path]) -> Iterator[Finding]:
        """One graph or session at a time is in memory."""
        cases, problems = self._inspect(inputs, expected)
        yield from (Finding("problem", text) for text in problems)

        def free_graphs() -> None:
            """Their cycles keep what they hold in memory. With torch loaded, this takes seconds."""
            if self.path.stat().st_size > _LARGE_BYTES:
                gc.collect()

        for backend in sessions.BACKENDS:
            free_graphs()
            yield from self._on_backend(backend, cases)
        free_graphs()
        if cases:
            yield from self._laws(cases)
        else:
            yield Finding("not tested", "results, other sizes, rows and neighbours; give --inputs")
        if cases and not expected:
            yield Finding("not tested", "agreement with the original model; give --expected")

    def _inspect(
        self, inputs: Sequence[Path], expected: Sequence[Path]
    ) -> tuple[list[_Case], list[str]]:
        model = load(self.path, to_rewrite=False)
        signature = signature_of(model)
        if is_int8(model):
            self._of_int8 = precision_of(model, self.tolerance)
        problems = [*frozen.constant_outputs(model), *frozen.training_dropouts(model)]
        if not self.allow_fixed_axes:
            problems += [*frozen.fixed_axes(signature), *frozen.constant_lengths(model)]
        cases = []
        for path in inputs:
            sample = read_feed(model, path)
            cases.append(_Case(str(path), sample, signature_of(model, sample), {}))
        for case, path in zip(cases, expected, strict=False):
            case.references[str(path)] = _read_expected(model, path)
        return cases or _own_cases(model, signature), problems

    def _on_backend(self, backend: str, cases: list[_Case]) -> Iterator[Finding]:
        """Drops a guessed case that the model does not take."""
        try:
            session = sessions.session(self.path, backend=backend)
        except ImportError as error:
            yield Finding("not tested", f"the {backend} back end, since {error}")
            return
        for case in list(cases):
            try:
                outputs = run(session, case.feed)
            except Exception as error:  # ONNX Runtime's errors have no narrower base class.
                if not case.is_guessed or case.references:
                    raise ValueError(f"{backend} fails on {case.source}: {error}") from None
                yield Finding("not tested", f"{case.source}, on which it fails: {error}")
                cases.remove(case)
                continue
            self.has_run = True
            for source, reference in case.references.items():
                for words in self._differences(outputs, reference, backend):
                    text = f"{backend} against {source}, on {case.source}: {words}"
                    yield Finding("problem", text)
            case.references.setdefault("native", outputs)  # That back end runs first.
        sources = ", ".join(case.source for case in cases)
        yield Finding("tested", f"{backend} runs {sources}" if cases else f"{backend} opens it")

    def _differences(self, outputs: Arrays, reference: Arrays, backend: str) -> Iterable[str]:
        if backend != "portable" or self._of_int8 is None:
            return differences(outputs, reference, self.tolerance)
        return filter(None, [first_difference(outputs, reference, self._of_int8)])

    def _laws(self, cases: list[_Case]) -> list[Finding]:
        model = load(self.path, to_rewrite=False)
        model.graph.sort()
        with showing_scores(model) as has_more_outputs:
            traits = traits_of(model, self.tolerance)
            source = None if has_more_outputs else self.path
            session = sessions.open_loaded(model, None, None, "native", source=source)
        found: list[Finding] = []
        for case in cases:
            found += check_laws(
                session, case.signature, traits, case.feed, allow_fixed_axes=self.allow_fixed_axes
            )
            if has_problem(found):
                break  # The other samples would say the same in other numbers.
        return list(dict.fromkeys(found))


def _own_cases(model: ir.Model, signature: Signature) -> list[_Case]:
    """For a file that comes with no sample."""
    if signature.main is None or signature.having(Role.OFFSETS):
        return []
    fixed = {
        axis: dim for axis in (BATCH, STEPS) for dim in signature.dims(axis) if isinstance(dim, int)
    }
    lengths = np.resize(_MADE_UP_LENGTHS, fixed.get(BATCH, len(_MADE_UP_LENGTHS)))
    from_text: Arrays = {}
    if not fixed and (settings := stored_text_settings(model)):
        from_text, lengths = feed_of_texts(signature, settings, _TEXTS)
    elif BATCH not in signature.main.axes:
        lengths = lengths[:1]
    kept = np.arange(fixed.get(STEPS, lengths.max())) < lengths[:, None]
    try:
        feed = {**made_up(signature, kept).feed(), **from_text}
    except ValueError:
        return []
    if from_text:
        return [_Case("built-in text", feed, signature, {})]
    if any(each.polarity is None for each in signature.having(*FLAGS)):
        return []
    has_own_axes = any(set(each.axes) - {BATCH, STEPS, None} for each in signature)
    is_guessed = has_own_axes or signature.is_order_assumed or bool(signature.having(Role.OTHER))
    return [_Case("a made-up batch", feed, signature, {}, is_guessed)]


def _read_arrays(path: Path, names: list[str | None]) -> Arrays:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            arrays = {"": loaded}
        else:
            with loaded:
                arrays = dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(
            f"{path} is truncated, or is no NumPy .npz file of plain arrays. If it holds lists of "
            "different lengths, pad them to one array, as the model does"
        ) from None
    if (arrays.keys() & {"", "arr_0"}) - set(names):
        raise ValueError(
            f"{path} does not name its arrays; save each under its name in the model "
            f"({', '.join(map(str, names))}), as in numpy.savez(file, name=array)"
        )
    return arrays


def read_feed(model: ir.Model, path: Path) -> Arrays:
    return checked_feed(model, _read_arrays(path, [x.name for x in model.graph.inputs]), path)


def checked_feed(model: ir.Model, sample: Arrays, path: Path | str) -> Arrays:
    """`path` names it in errors."""
    inputs = {value.name or "": value for value in model.graph.inputs}
    if unknown := sample.keys() - inputs.keys():
        raise ValueError(
            f"{path} has {min(unknown)!r}, but the model's inputs are {', '.join(inputs)}. "
            "An export drops an input that only Python read, and freezes the sample's values"
        )
    for name, value in inputs.items():
        if name not in sample:
            if value.is_initializer():
                continue
            raise ValueError(f"{path} lacks the input {name!r}")
        array = sample[name]
        wanted = declared(value, array.shape)
        if wanted.dtype is not None and array.dtype != wanted.dtype:
            raise ValueError(
                f"{path}: {name!r} is {array.dtype}, but the model takes {wanted.dtype}"
            )
        if not fits(array.shape, wanted.shape):
            raise ValueError(
                f"{path}: {name!r} has shape {show(array.shape)}, "
                f"but the model takes {show(wanted.shape)}"
            )
    return sample


def _read_expected(model: ir.Model, path: Path) -> Arrays:
    outputs = [value.name for value in model.graph.outputs]
    expected = _read_arrays(path, outputs)
    if not expected or expected.keys() - set(outputs):
        raise ValueError(
            f"{path} has {list(expected)}, but the model's outputs are "
            f"{', '.join(map(str, outputs))}"
        )
    return expected
