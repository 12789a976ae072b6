"""Brings a model to where each of our nodes stands in a graph, is checked, and has its types."""

from __future__ import annotations

import onnx_ir as ir
import onnx_ir.passes.common

from ortops._graph.walk import roots_of
from ortops._ops import OPS, our_nodes, version_for
from ortops._ops.spec import DOMAIN, VARIANT
from ortops._passes.check import check_versions, infer_and_check
from ortops._passes.opset import settle_our_version


def prepare(model: ir.Model) -> bool:
    """Returns whether functions were inlined.

    If not, the model as it was given runs just as well.
    """
    settle_our_version(model)
    check_versions(model)
    _drop_fallbacks(model)
    has_inlined = _inline_functions(model)
    if our_nodes(model.graph):
        model.graph.sort()
        infer_and_check(model)
    return has_inlined


def import_our_domain(model: ir.Model, version: int) -> None:
    """At least that version. A later one holds the earlier ones' ops unchanged."""
    model.opset_imports[DOMAIN] = max(version, model.opset_imports.get(DOMAIN, 1))


def data_input(node: ir.Node) -> ir.Value | None:
    """The input of one of our nodes that gives it its type T. None if the op has no such type."""
    pairs = zip(OPS[node.op_type].inputs, node.inputs, strict=False)
    return next((value for port, value in pairs if port.type == "T"), None)


def data_inputs(model: ir.Model) -> list[ir.Value]:
    return [value for node in our_nodes(model.graph) if (value := data_input(node)) is not None]


def _drop_fallbacks(model: ir.Model) -> None:
    for key, function in list(model.functions.items()):
        if function.domain == DOMAIN and function.name in OPS:
            del model.functions[key]
    for node in our_nodes(*roots_of(model)):
        node.overload = ""
        node.attributes.pop(VARIANT, None)


def _functions_with_our_nodes(model: ir.Model) -> set[ir.OperatorIdentifier]:
    """Directly, or through the functions that they call."""
    holders: set[ir.OperatorIdentifier] = set()
    while True:
        found = {
            key
            for key, function in model.functions.items()
            for node in function.all_nodes()
            if node.domain == DOMAIN or node.op_identifier() in holders
        }
        if found == holders:
            return holders
        holders = found


def _inline_functions(model: ir.Model) -> bool:
    """A node in a function has no types, and perhaps no attributes, until it is called."""
    holders = _functions_with_our_nodes(model)
    if not holders:
        return False
    # The inliner wants a function and its caller to import the same version.
    import_our_domain(model, version_for(our_nodes(*roots_of(model))))
    for key in holders:
        model.functions[key].opset_imports[DOMAIN] = model.opset_imports[DOMAIN]
    onnx_ir.passes.common.InlinePass(criteria=lambda function: function.identifier() in holders)(
        model
    )
    for key in holders:
        model.functions.pop(key, None)
    return True
