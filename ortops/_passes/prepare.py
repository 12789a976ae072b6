"""Brings a model to where each of our nodes stands in a graph, is checked, and knows its inputs' types."""

from __future__ import annotations

from collections.abc import Iterable

import onnx_ir as ir
import onnx_ir.passes.common
import onnxruntime

from ortops._backends.hosting import open_session
from ortops._ops import OPS
from ortops._ops.spec import DOMAIN, OPSET_VERSION, VARIANT
from ortops._passes.infer import check_opset, infer, our_nodes


def _drop_fallbacks(model: ir.Model) -> None:
    for key in [key for key in model.functions if key[0] == DOMAIN and key[1] in OPS]:
        del model.functions[key]
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        for node in our_nodes(root):
            node.overload = ""
            node.attributes.pop(VARIANT, None)


def _inline_functions(model: ir.Model) -> None:
    """A node in a function has no types and perhaps no attributes until the function is called."""
    holders: set[ir.OperatorIdentifier] = set()
    while found := {
        key
        for key, function in model.functions.items()
        if key not in holders and any(n.domain == DOMAIN or n.op_identifier() in holders for n in function.all_nodes())
    }:
        holders |= found
    if holders:
        onnx_ir.passes.common.InlinePass(criteria=lambda function: function.identifier() in holders)(model)
        for key in holders:
            model.functions.pop(key, None)
        model.opset_imports.setdefault(DOMAIN, OPSET_VERSION)


def prepare(model: ir.Model) -> list[ir.Node]:
    """Returns our nodes."""
    check_opset(model)
    _drop_fallbacks(model)
    _inline_functions(model)
    if nodes := our_nodes(model.graph):
        model.graph.sort()
        infer(model)
    return nodes


def find_missing_types(model: ir.Model, needed: Iterable[ir.Value | None]) -> None:
    """onnx cannot see through ops of other domains, such as com.microsoft. ONNX Runtime can, so ask it."""
    if all(value is None or value.type for value in needed):
        return
    outputs = model.graph.outputs
    count = len(outputs)
    unknown = [value for node in model.graph for value in node.outputs if value.name and value.type is None]
    outputs.extend(value for value in unknown if not value.is_graph_output())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    try:
        types = {output.name: output.type for output in open_session(model, options, None).get_outputs()}
    except Exception:
        return  # The ops may need a library of the user's. Whoever needs a type that is still missing says so.
    finally:
        while len(outputs) > count:
            outputs.pop()
    for value in unknown:
        name = types[value.name].removeprefix("tensor(").removesuffix(")").upper()
        if name in ir.DataType.__members__:
            value.type = ir.TensorType(ir.DataType[name])
    infer(model)
