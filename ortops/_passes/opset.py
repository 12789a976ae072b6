"""Brings a model's opsets to those that the bodies and the builders are written for."""

from __future__ import annotations

import onnx
import onnx.version_converter
import onnx_ir as ir

from ortops._graph.maps import without_maps
from ortops._graph.optimized import ANY_VERSION, reveal_fused_ops
from ortops._graph.walk import named, roots_of, stored_behind
from ortops._graph.writer import DEFAULT_OPSET, OLDEST_OPSET
from ortops._ops import our_nodes, version_for
from ortops._ops.schemas import IS_ONNX_BEFORE_1_24
from ortops._ops.spec import DOMAIN
from ortops._passes.infer import HiddenWeights

_IR_VERSION_OF_OLDEST_OPSET = 7
_ERRORS = (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError)


def settle_our_version(model: ir.Model) -> None:
    """Replaces the version that ONNX Runtime writes for a custom domain by the one needed."""
    roots = roots_of(model)
    for root in roots:
        if root.opset_imports.get(DOMAIN) == ANY_VERSION:
            root.opset_imports[DOMAIN] = version_for(our_nodes(*roots))


def _converts_wrongly(node: ir.Node, version: int) -> bool:
    is_old_resize = node.op_type == "Resize" and version == 10
    if IS_ONNX_BEFORE_1_24:
        return is_old_resize or node.op_type in ("Upsample", "Hardmax")
    if not is_old_resize or node.attributes.get_string("mode", "nearest") != "nearest":
        return False
    scales = stored_behind(node.inputs[1])
    return scales is None or bool((scales.numpy() < 1).any())


def raise_opset(model: ir.Model) -> bool:
    """Returns whether the graph was replaced. Then its values need their types inferred again."""
    settle_our_version(model)
    version = model.opset_imports.setdefault("", DEFAULT_OPSET)
    if version >= OLDEST_OPSET:
        return False
    problem = (
        f"the model has opset {version}, but needs {OLDEST_OPSET} or newer, "
        "and onnx could not convert it"
    )
    if model.functions:
        raise ValueError(f"{problem}: it has functions")
    if changed := [node for node in model.graph.all_nodes() if _converts_wrongly(node, version)]:
        raise ValueError(
            f"{problem}: onnx {onnx.__version__} would change the results of {named(changed)}. "
            f"Export it again with opset {OLDEST_OPSET} or newer"
        )
    weights = HiddenWeights()
    try:
        converted = onnx.version_converter.convert_version(weights.hide(model), OLDEST_OPSET)
    except _ERRORS as error:
        raise ValueError(f"{problem}: {error}") from None
    model.graph = ir.serde.deserialize_model(without_maps(converted)).graph
    weights.restore(model)
    reveal_fused_ops(model)
    model.ir_version = max(model.ir_version, _IR_VERSION_OF_OLDEST_OPSET)
    return True
