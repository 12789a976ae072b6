"""Keeps our nodes, and adds their portable bodies as model-local functions of the same names.

A host with the library runs the kernels, and any other the functions. The model has been prepared,
in opset 13 or newer.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable

import onnx_ir as ir

from ortops._graph.idioms import differs, join
from ortops._graph.walk import describe
from ortops._graph.writer import Fragment, Names
from ortops._ops import OPS, our_nodes
from ortops._ops.attribute import node_attributes
from ortops._ops.body import Body
from ortops._ops.spec import DOMAIN, VARIANT
from ortops._passes.lower import data_type, write_body

_IR_WITH_FUNCTIONS = 8
_IR_WITH_OVERLOADS = 10


def embed_fallback(model: ir.Model) -> None:
    names = Names(model)
    variants: dict[str, dict[Hashable, list[ir.Node]]] = collections.defaultdict(dict)
    for node in our_nodes(model.graph):
        _spell_out(node, names)
        variants[node.op_type].setdefault(_what_a_body_suits(node), []).append(node)

    for groups in variants.values():
        needs_overloads = len(groups) > 1
        for number, callers in enumerate(groups.values()):
            if needs_overloads:
                for node in callers:
                    node.overload = f"variant{number}"
                    node.attributes.add(ir.AttrInt64(VARIANT, number))
            function = _function(callers[0], Fragment(names, model.opset_imports[""]))
            model.functions[function.identifier()] = function
        needed = _IR_WITH_OVERLOADS if needs_overloads else _IR_WITH_FUNCTIONS
        model.ir_version = max(model.ir_version, needed)


def check_fallback(model: ir.Model) -> None:
    """Refuses bodies that no longer suit their nodes. A host with the library would not notice."""
    has_body = {name for domain, name, _ in model.functions if domain == DOMAIN and name in OPS}
    for node in our_nodes(model.graph):
        if node.op_type in has_body and (damage := _damage(model, node)):
            raise ValueError(
                f"{describe(node)}: {damage}, so it would fail without the library. A tool such as "
                "onnxslim has rewritten the file; run ortops.embed_fallback on it again"
            )


def _damage(model: ir.Model, node: ir.Node) -> str | None:
    function = model.functions.get(node.op_identifier())
    if function is None:
        return "its fallback body is missing"
    if VARIANT in node.attributes and not node.overload:
        return "it has lost the overload that names its fallback body"
    if len(function.inputs) < len(node.inputs):
        return f"it has {len(node.inputs)} inputs, but its fallback body {len(function.inputs)}"
    return None


def _what_a_body_suits(node: ir.Node) -> Hashable:
    """One type, one set of inputs and one set of attributes."""
    left_out = tuple(value is None for value in node.inputs)
    attributes = OPS[node.op_type].all_attributes(node_attributes(node))
    return data_type(node), left_out, tuple(attributes.items())


def _spell_out(node: ir.Node, names: Names) -> None:
    """A function call fills in no defaults, and must bind every output."""
    op = OPS[node.op_type]
    attributes = op.ir_attributes(node_attributes(node))
    node.attributes.clear()
    node.attributes.update(attributes)
    node.resize_outputs(len(op.outputs))
    for port, output in zip(op.outputs, node.outputs, strict=True):
        if not output.name:
            output.name = names.fresh(f"unused_{port.name}")


def _function(caller: ir.Node, g: Fragment) -> ir.Function:
    op = OPS[caller.op_type]
    body = Body(g, op.name, data_type(caller))
    parameters = [g.parameter(port.name) for port in op.inputs[: len(caller.inputs)]]
    if VARIANT in caller.attributes:
        _refuse_other_callers(body, caller, parameters[0])
    inputs: list[ir.Value | None] = []
    for parameter, actual in zip(parameters, caller.inputs, strict=True):
        if actual is None:
            _keep_in_use(body, parameter)
        inputs.append(None if actual is None else parameter)
    outputs = write_body(body, caller, inputs)
    graph = ir.Graph(parameters, outputs, nodes=g.nodes, opset_imports={"": g.opset})
    declared = [
        ir.Attr(name, attribute.type, None) for name, attribute in caller.attributes.items()
    ]
    return ir.Function(DOMAIN, op.name, caller.overload, graph=graph, attributes=declared)


def _keep_in_use(body: Body, left_out: ir.Value) -> None:
    """onnxslim deletes a function's unused parameters, and so shifts its callers' arguments.

    As Clip's optional bound, one that is left out changes nothing, and a runtime folds it away.
    """
    body.refuse_scalar(body.g.op("Clip", 0, left_out), "an input is left out")


def _refuse_other_callers(body: Body, caller: ir.Node, any_input: ir.Value) -> None:
    """Older ONNX Runtimes run one body for all overloads, so each body checks who calls it."""
    g = body.g
    given = g.op("Constant", value_int=ir.RefAttr("value_int", VARIANT, ir.AttributeType.INT))
    is_other = differs(g, given, caller.attributes[VARIANT].as_int())
    # True, but not constant: a check that fails while constants are folded loses its message.
    at_run_time = g.op("Greater", join(g, g.op("Shape", any_input), 0), -1)
    advice = (
        "this runtime ignores function overloads; load the library, upgrade, or use ortops.lower. "
        "If a tool such as onnxslim dropped them, run ortops.embed_fallback again"
    )
    body.refuse(g.op("And", is_other, at_run_time), advice)
