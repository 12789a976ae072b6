"""Writes the decoder and its outputs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike

from ortops._graph.idioms import cast
from ortops._graph.shapes import Dim, declared_dims, listed, shape_of
from ortops._graph.walk import describe
from ortops._graph.writer import as_value
from ortops._labels.reading import read_labels
from ortops._labels.schemes import Tagging, parse_labels
from ortops._ops.building import as_flags
from ortops._ops.common.bounds import Bounds
from ortops._ops.crf._inputs import only_allowed
from ortops._ops.crf.decoding import crf_decoding
from ortops._ops.crf.marginals import crf_marginals
from ortops._ops.crf.n_best import crf_n_best
from ortops._ops.crf.tag_spans import tag_spans
from ortops._passes.attach import axes, encoder, tag_count
from ortops._passes.attach.options import AttachOptions
from ortops._passes.attach.padding_leaks import pass_lengths, warn_of_leaks
from ortops._passes.attach.text import store_tokenizer
from ortops._passes.extend import Graph, add_outputs, store_names
from ortops._weights.arrays import as_transition
from ortops._weights.packing import constrain

ALL_STEPS = "there is no mask and no lengths, so padding will be decoded too"


class Attachment:
    """Creating one finds the `emission`, whose type a caller may then fill in.

    `finish` does the rest.
    """

    def __init__(
        self, model: ir.Model, transition: ArrayLike | None, options: AttachOptions
    ) -> None:
        self._model = model
        self._options = options
        self._choices: dict[str, str] = {}
        self._labels = None if options.labels is None else read_labels(options.labels)
        if options.spans and self._labels is None:
            raise ValueError("spans need labels")
        if options.tokenizer is not None and self._labels is None:
            raise ValueError("a tokenizer needs labels")
        self._g = Graph(model)
        self._transition = self._full_transition(self._fitted(transition))
        if options.spans or options.constrain or transition is None:
            self._choices["scheme"] = self._tagging().describe()
        elif (options.scheme or options.outside) and options.tokenizer is None:
            warnings.warn(
                "scheme and outside have no effect without constrain or spans", stacklevel=2
            )
        self._tags = self._transition.shape[1]
        self.emission = self._find_emission()

    def finish(self) -> dict[str, str]:
        """Returns what was chosen, by topic."""
        g = self._g
        shape = shape_of(self.emission) or (None, None, None)
        if len(shape) != 3:
            raise ValueError(
                f"the emission must be [B,T,{self._tags}] or [T,B,{self._tags}], "
                f"but is {listed([self.emission])}"
            )
        if encoder.width_of(self.emission) not in (None, self._tags):
            self._refuse_width()
        self._choices["emission"] = listed([self.emission])
        own_inputs = list(self._model.graph.inputs)
        found = self._find_bounds(shape[:2])
        self._check_polarity(found.mask)
        time_major = self._choose_axis_order(found)
        bounds = self._batch_first(found, time_major)
        self._choices["steps"] = _describe_steps(found, own_inputs)
        if self._options.invert_mask:
            self._choices["steps"] += ", which is 0 at the steps to keep"
        self._keep_padding_out(found, own_inputs, time_major)

        scores = _as_scores(g, self.emission)
        if self._options.allowed is not None:
            allowed = self._named_input(
                "allowed", self._options.allowed, bool, (*shape[:2], self._tags)
            )
            scores = only_allowed(g, scores, allowed)
        if time_major:
            scores = g.op("Transpose", scores, perm=[1, 0, 2])
        self._add_outputs(self._decode(scores, bounds))
        if self._options.tokenizer is not None:
            self._choices["text"] = store_tokenizer(self._model, self._options)
        return self._choices

    def _refuse_width(self) -> None:
        if self._labels is not None:
            tag_count.check_label_count(self._labels, [self.emission])
        raise ValueError(
            f"the transition has {self._tags} tags, but the emission has "
            f"{encoder.width_of(self.emission)}: {listed([self.emission])}. "
            "Check that both come from one model, and the layout of the weights"
        )

    def _check_polarity(self, mask: ir.Value | None) -> None:
        invert = self._options.invert_mask
        if mask is None:
            if invert:
                raise ValueError("invert_mask needs a mask; name one with mask= (--mask)")
        elif invert is None and encoder.is_like_padding_mask(mask):
            warnings.warn(
                f"{mask.name!r} is assumed to be true at the steps to keep. If it is true at the "
                "padding, as in PyTorch, pass invert_mask=True (--invert-mask); "
                "invert_mask=False (--no-invert-mask) confirms it as it is",
                stacklevel=5,
            )

    def _choose_axis_order(self, bounds: Bounds[ir.Value]) -> bool:
        """Returns whether the emission is time-major."""
        time_major = self._options.time_major
        reason = "as asked"
        if time_major is None:
            time_major = axes.is_time_major(self.emission, bounds)
            reason = "by their names"
        if time_major is None:
            reason = "assumed, since their names do not say; --time-major says otherwise"
        order = "time first, [T,B,K]" if time_major else "batch first, [B,T,K]"
        self._choices["axes"] = f"{order}, {reason}"
        return bool(time_major)

    def _keep_padding_out(
        self, found: Bounds[ir.Value], own_inputs: list[ir.Value], time_major: bool
    ) -> None:
        if len(found.given) != 1:
            return
        (bound,) = found.given
        is_added_lengths = (
            bound is found.lengths and bound.is_graph_input() and bound not in own_inputs
        )
        if is_added_lengths:
            nodes = pass_lengths(self._g, self._model, self.emission, bound, time_major)
            if nodes:
                self._choices["lengths"] = f"also passed to {', '.join(map(describe, nodes))}"
        warn_of_leaks(self._model, self.emission, bound, is_added_lengths=is_added_lengths)

    def _fitted(self, transition: ArrayLike | None) -> np.ndarray | None:
        """With the emission's tags. The labels are cut to them too."""
        emissions = encoder.possible_emissions(self._model.graph)
        if self._options.emission is not None:
            emissions = [self._named_emission(self._options.emission)]
        packed = None
        if transition is not None:
            packed, self._labels = tag_count.without_end_tags(
                as_transition(transition), self._labels, emissions
            )
            if packed.shape[1] in map(encoder.width_of, emissions):
                return packed
        if self._labels is not None:
            tag_count.check_label_count(self._labels, emissions)
        return packed

    def _full_transition(self, transition: ArrayLike | None) -> np.ndarray:
        """With the scheme's constraints, where they are wanted."""
        if transition is not None and not self._options.constrain:
            return as_transition(transition, self._labels)
        if self._labels is not None:
            return constrain(
                transition, self._labels, scheme=self._options.scheme, outside=self._options.outside
            )
        if self._options.constrain:
            raise ValueError("constraints need labels")
        raise ValueError("give a transition, or labels to make one from")

    def _tagging(self) -> Tagging:
        assert self._labels is not None
        return parse_labels(self._labels, self._options.scheme, self._options.outside)

    def _find_emission(self) -> ir.Value:
        name = self._options.emission
        if name is None:
            return encoder.find_emission(self._model.graph, self._tags)
        return self._named_emission(name)

    def _named_emission(self, name: str) -> ir.Value:
        try:
            return self._g[name]
        except KeyError:
            outputs = listed(self._model.graph.outputs)
            raise _no_such_tensor("emission", name, f"Outputs: {outputs}") from None

    def _named_input(
        self, role: str, name: str, dtype: DTypeLike, shape: Sequence[Dim]
    ) -> ir.Value:
        """The type and the shape are for an input that is added."""
        try:
            return self._g[name]
        except KeyError:
            if self._options.add_inputs:
                return self._g.input(name, dtype, declared_dims(tuple(shape)))
            raise _no_such_tensor(
                role, name, f"Inputs: {listed(self._model.graph.inputs)}"
            ) from None

    def _find_bounds(self, steps: Sequence[Dim]) -> Bounds[ir.Value]:
        options = self._options
        if options.mask is None and options.lengths is None:
            knows_polarity = options.invert_mask is not None
            return encoder.find_bounds(self._model.graph, knows_polarity=knows_polarity)
        mask = self._named_input("mask", options.mask, bool, steps) if options.mask else None
        lengths = (
            self._named_input("lengths", options.lengths, np.int64, [None])
            if options.lengths
            else None
        )
        return Bounds(lengths=lengths, mask=mask)

    def _batch_first(self, bounds: Bounds[ir.Value], time_major: bool) -> Bounds[ir.Value]:
        """As the ops take them."""
        g = self._g
        mask = bounds.mask
        if mask is not None and axes.is_mask_time_major(mask, self.emission, time_major):
            mask = g.op("Transpose", mask, perm=[1, 0])
        if mask is not None and self._options.invert_mask:
            mask = g.op("Not", cast(g, mask, ir.DataType.BOOL))
            mask.dtype = ir.DataType.BOOL
        lengths = bounds.lengths
        if lengths is not None and len(shape_of(lengths) or ()) == 2:
            lengths = g.op("Squeeze", lengths, [1])
        return Bounds(lengths=lengths, mask=as_flags(g, mask, "mask"))

    def _decode(self, scores: ir.Value, bounds: Bounds[ir.Value]) -> dict[str, ir.Value]:
        g = self._g
        options = self._options
        mask = bounds.mask
        lengths = bounds.lengths
        transition = as_value(g, self._transition, scores.dtype)

        path, score = crf_decoding(
            g, scores, transition, mask=mask, lengths=lengths, pad_value=options.pad_value
        )
        outputs = {"path": path, "score": score}
        if options.marginals:
            marginals, log_partition = crf_marginals(
                g, scores, transition, mask=mask, lengths=lengths
            )
            outputs["marginals"] = marginals
            outputs["log_partition"] = log_partition
            outputs["confidence"] = self._confidence(marginals, path)
        if options.n_best is not None:
            outputs["n_best_paths"], outputs["n_best_scores"] = crf_n_best(
                g,
                scores,
                transition,
                options.n_best,
                mask=mask,
                lengths=lengths,
                pad_value=options.pad_value,
            )
        if self._labels is not None:
            store_names(self._model, "labels", self._labels)
            if options.spans:
                outputs["spans"] = tag_spans(
                    g,
                    path,
                    self._labels,
                    scheme=options.scheme,
                    outside=options.outside,
                    mask=mask,
                    lengths=lengths,
                )
                store_names(self._model, "entity_types", self._tagging().entity_types)
        return outputs

    def _confidence(self, marginals: ir.Value, path: ir.Value) -> ir.Value:
        """The marginal of each decoded tag. In padding, any tag's is 0."""
        g = self._g
        pad_value = self._options.pad_value
        if not 0 <= pad_value < self._tags:
            path = g.op("Where", g.op("Equal", path, pad_value), 0, path)
        picked = g.op("GatherElements", marginals, g.op("Unsqueeze", path, [2]), axis=2)
        return g.op("Squeeze", picked, [2])

    def _add_outputs(self, outputs: dict[str, ir.Value]) -> None:
        graph = self._model.graph
        if not self._options.keep_outputs:
            graph.outputs.clear()
        taken = {value.name for value in (*graph.inputs, *graph.outputs)}
        renamed = {}
        for name, value in outputs.items():
            free = name
            while free in taken:
                free = f"crf_{free}"
            if free != name:
                warnings.warn(
                    f"the model already has {name!r}, so the new output is named {free!r}",
                    stacklevel=5,
                )
            renamed[free] = value
        add_outputs(self._model, renamed)


def _describe_steps(bounds: Bounds[ir.Value], own_inputs: list[ir.Value]) -> str:
    if not bounds.given:
        return ALL_STEPS
    bound = bounds.given[0]
    role = "mask" if bound is bounds.mask else "lengths"
    is_added = bound.is_graph_input() and bound not in own_inputs
    return f"by the {role} {listed([bound])}{', a new input' if is_added else ''}"


def _no_such_tensor(role: str, name: str, choices: str) -> ValueError:
    return ValueError(f"{role} is {name!r}, but the model has no such tensor. {choices}")


def _as_scores(g: Graph, emission: ir.Value) -> ir.Value:
    """In float or double.

    A float16 encoder is widened, so that the transition keeps its precision.
    """
    if quantizer := encoder.quantizer_of(emission):
        axis = quantizer.attributes.get_int("axis")
        emission = g.op("DequantizeLinear", emission, *quantizer.inputs[1:], axis=axis)
    if emission.dtype is not None and not emission.dtype.is_floating_point():
        raise ValueError(f"the emission must hold floats, but is {listed([emission])}")
    if emission.dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
        return emission
    widened = cast(g, emission, ir.DataType.FLOAT)
    widened.dtype = ir.DataType.FLOAT
    return widened
