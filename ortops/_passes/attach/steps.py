"""Chooses the tensor that says which steps to decode. Where it would have to guess, it refuses."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.shapes import listed
from ortops._passes.attach.options import AttachOptions
from ortops._passes.extend import Graph
from ortops._passes.markers import named_marker, with_polarity
from ortops._signature.hiding import pad_ids
from ortops._signature.inputs import FLAGS, Input, Role, Signature

_NAME_ONE = (
    "name the mask or the lengths with mask= or lengths= (--mask, --lengths), "
    "or pass mask=False (--no-mask) to decode every step"
)


def choose_marker(
    g: Graph, graph: ir.Graph, signature: Signature, emission: Input, options: AttachOptions
) -> Input | None:
    """None decodes every step."""
    if options.mask and options.lengths:
        raise ValueError("name either the mask or the lengths, not both")
    marker = None
    if name := options.mask or options.lengths:
        role = Role.MASK if options.mask else Role.LENGTHS
        marker = named_marker(g, graph, signature, name, role, emission, options.add_inputs)
    elif options.mask is None:
        marker = _own_marker(g, graph, signature, options.allowed)

    if marker is None and options.invert_mask:
        raise ValueError("invert_mask needs a mask; name one with mask= (--mask)")
    return marker and with_polarity(marker, options.invert_mask)


def _own_marker(
    g: Graph, graph: ir.Graph, signature: Signature, allowed: str | None
) -> Input | None:
    candidates = [x for x in signature.having(*FLAGS, Role.LENGTHS) if x.name != allowed]
    candidates = [each for each in candidates if len(each.shape) <= 2] or candidates
    if len(candidates) == 1:
        return candidates[0]
    # Any of these could be a mask under a name that says nothing.
    candidates = candidates or [x for x in signature.having(Role.OTHER) if len(x.shape) in (1, 2)]
    if candidates:
        raise ValueError(
            f"cannot tell which input marks the steps to keep; {_NAME_ONE}. "
            f"Candidates: {listed(g[each.name] for each in candidates)}"
        )

    data = signature.main
    if data is None or data.pad_id is not None:
        return data
    if numbers := pad_ids(graph, g[data.name]):
        raise ValueError(
            f"the model looks for {' and '.join(map(str, numbers))} in {data.name!r}, perhaps to "
            f"make a mask of its own; {_NAME_ONE}. An inner tensor will do, and so will a new "
            "input, with add_inputs=True (--add-inputs)"
        )
    return None
