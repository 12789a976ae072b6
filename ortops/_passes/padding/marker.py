"""Finds, or adds, the tensor that marks the padding, and the inputs' axes that it speaks of."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.idioms import differs, guarded, join
from ortops._graph.shapes import Dim, listed, shape_of
from ortops._graph.walk import dependents, fed_inputs
from ortops._passes.extend import Graph
from ortops._passes.markers import named_marker
from ortops._passes.padding.grid import Grid
from ortops._passes.padding.shapes import Shapes
from ortops._passes.padding.sizes import B, Product, Size, T
from ortops._signature.inputs import BATCH, FLAGS, STEPS, Input, Role, Signature
from ortops._signature.names import USUAL_MASK, is_chosen

_SIZES: dict[str | None, Size] = {BATCH: B, STEPS: T}
_ACCOMPANY = (*FLAGS, Role.LENGTHS, Role.TOKEN_TYPES, Role.POSITIONS)


def padded_input(graph: ir.Graph, signature: Signature) -> Input:
    """One with a batch and a length, both dynamic."""
    main = signature.main
    if main is None or BATCH not in main.axes:
        raise ValueError(f"no input has a batch and a length: {listed(fed_inputs(graph))}")
    if any(isinstance(dim, int) for dim in signature.dims(BATCH) | signature.dims(STEPS)):
        raise ValueError(
            f"one of {listed(fed_inputs(graph))} has a fixed size; "
            "export the model with a dynamic batch and length"
        )
    return main


def find_marker(
    g: Graph,
    graph: ir.Graph,
    signature: Signature,
    mask: str | None,
    lengths: str | None,
    add_inputs: bool,
) -> Input:
    if mask is False or (mask and lengths):
        raise ValueError("name either the mask or the lengths, which say where the padding is")
    main = padded_input(graph, signature)
    if name := mask or lengths:
        role = Role.MASK if mask else Role.LENGTHS
        marker = named_marker(g, graph, signature, name, role, main, add_inputs).but(role=role)
        if lengths and marker.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"lengths must have one number for each sequence, but are {listed([g[name]])}; "
                "name a mask with mask= (--mask)"
            )
        return marker
    return _own_marker(g, signature, main)


def _own_marker(g: Graph, signature: Signature, main: Input) -> Input:
    candidates = signature.having(Role.MASK, Role.LENGTHS)
    # Beside that one, any other mask is a decoder's, which keeps some of its steps.
    candidates = [each for each in candidates if each.name == USUAL_MASK] or candidates
    if len(candidates) > 1:
        raise ValueError(
            "cannot tell which input marks the padding; name the mask or the lengths. "
            f"Candidates: {listed(g[each.name] for each in candidates)}"
        )
    if candidates or main.pad_id is not None:
        return next(iter(candidates), main)
    for each in signature.having(Role.FIRST_PIECES):
        raise ValueError(
            f"{each.name!r} may mark each word's first piece rather than all that is not padding. "
            f"Add a mask for that with mask={USUAL_MASK!r}, add_inputs=True "
            f"(--mask {USUAL_MASK} --add-inputs), or confirm mask={each.name!r}"
        )
    raise ValueError(
        "the model has no input that marks the padding; name a mask or lengths, "
        "with add_inputs=True (--add-inputs) to add it"
    )


def marked_input(g: Graph, graph: ir.Graph, signature: Signature, marker: Input) -> Input:
    """The input whose steps the marker speaks of. A model may take a second sequence."""
    stepped = [each for each in signature if {BATCH, STEPS} <= set(each.axes)]
    stepped += filter(None, map(_as_second_sequence, signature))
    stepped = [each for each in stepped if each.role not in _ACCOMPANY] or stepped
    if marker in stepped or len({_steps_of(each) or each.name for each in stepped}) == 1:
        return marker if marker in stepped else stepped[0]
    for each in stepped if STEPS in marker.axes else ():
        if _steps_of(marker) and _steps_of(each) == _steps_of(marker):
            return each
    marked = dependents(graph, [g[marker.name]])
    reach = [dependents(graph, [g[each.name]], by_shape_too=True) for each in stepped]
    for node in graph:
        for each, reached in zip(stepped, reach, strict=True):
            if any(value in marked and value in reached for value in node.outputs):
                return each
    if STEPS not in marker.axes and sum(map(is_chosen, set(map(_steps_of, stepped)))) > 1:
        raise ValueError(
            f"cannot tell of whose steps {marker.name!r} speaks; name a mask with the axes of one "
            f"of {listed(g[each.name] for each in stepped)}"
        )
    return stepped[0]


def _as_second_sequence(each: Input) -> Input | None:
    """The signature gives the name STEPS to only one sequence's axis."""
    first_two = each.axes[:2]
    if STEPS in each.axes or BATCH not in first_two or len(set(first_two) - {None}) < 2:
        return None
    return each.but(axes=(*(x if x == BATCH else STEPS for x in first_two), *each.axes[2:]))


def _steps_of(each: Input) -> Dim:
    return each.shape[each.axes_of(STEPS)[-1]]


def record_inputs(shapes: Shapes, graph: ir.Graph, signature: Signature, tied: list[Input]) -> None:
    """B and T are the axes of those in `tied`, and any others that the file names the same."""
    by_name = shapes.named
    for each in tied:
        pairs = zip(each.shape, each.axes, strict=False)
        by_name |= {dim: _SIZES[axis] for dim, axis in pairs if dim and axis in _SIZES}
    for value in graph.inputs:
        known = signature.get(value.name)
        axes = known.axes if known and known.name in [each.name for each in tied] else ()
        shape = shape_of(value)
        sizes: list[Size] = []
        for at, dim in enumerate(shape or ()):
            if at < len(axes) and axes[at] in _SIZES:
                sizes.append(_SIZES[axes[at]])
            elif isinstance(dim, int):
                sizes.append(dim)
            elif is_chosen(dim) and not (known and known.role in _ACCOMPANY):
                sizes.append(by_name.setdefault(dim, Product(1, (f"named {dim}",))))
            else:
                sizes.append(
                    by_name.setdefault(dim or f"{value.name}[{at}]", shapes.unknown(value))
                )
        shapes.record(value, None if shape is None else sizes)


def require_same_steps(signature: Signature, main: Input, marker: Input) -> None:
    """A decoder's mask covers the steps in its cache too."""
    if STEPS not in marker.axes or _steps_of(marker) == _steps_of(main):
        return
    named = {dim for each in signature for dim in each.shape if is_chosen(dim)}
    if is_chosen(_steps_of(marker)) and named - {*main.shape, *marker.shape}:
        raise ValueError(
            f"{marker.name!r} has {_steps_of(marker)!r} steps, but {main.name!r} has "
            f"{_steps_of(main)!r}; export the model without a cache of earlier steps"
        )


def once_sizes_agree(g: Grid, shapes: Shapes, graph: ir.Graph, value: ir.Value) -> ir.Value:
    """ONNX Runtime does not check that axes of one name have one size."""
    found: list = []
    expected: list[Size] = []
    for each in fed_inputs(graph):
        sizes = {at: size for at, size in enumerate(shapes(each) or ()) if size in (B, T)}
        if not sizes:
            continue
        # ONNX Runtime 1.18 merges the Shapes of tensors declared alike, so vary their ranks.
        extra = len(found)
        unlike = g.op("Unsqueeze", each, list(range(extra))) if extra else each
        found.append(g.op("Gather", g.op("Shape", unlike), [at + extra for at in sizes]))
        expected += sizes.values()
    message = "ortops: the inputs differ in their numbers of sequences or of steps"
    return guarded(g, value, differs(g, join(g, *found), g.sizes(expected)), message)
