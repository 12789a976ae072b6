"""Makes the legacy exporter import the version of our domain that the exported ops need.

It imports version 1 unless its caller passes `custom_opsets`, and an op's symbolic function has no
say. So this wraps the last step that the serialised model goes through. On a torch without that
step nothing changes, and `ortops.check` names the version that is needed.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping

import onnx
import onnx_ir as ir

from ortops._graph.walk import roots_of
from ortops._ops import OPS, our_nodes, version_for
from ortops._ops.spec import DOMAIN

_MODULE = "torch.onnx._internal.torchscript_exporter.onnx_proto_utils"
_LAST_STEP = "_add_onnxscript_fn"


def _with_our_version(serialised: bytes) -> bytes:
    later_ops = [op for op in OPS.values() if op.since_version > 1]
    if not any(op.name.encode() in serialised for op in later_ops):
        return serialised  # Most models need not even be parsed.
    proto = onnx.load_from_string(serialised)
    roots = roots_of(ir.from_proto(proto))
    version = version_for(node for root in roots for node in our_nodes(root))
    for imports in (proto.opset_import, *(function.opset_import for function in proto.functions)):
        for entry in imports:
            if entry.domain == DOMAIN:
                entry.version = version
    return proto.SerializeToString()


def teach_legacy_exporter_our_version() -> None:
    try:
        module = importlib.import_module(_MODULE)
        last_step = getattr(module, _LAST_STEP)
    except (ImportError, AttributeError):
        return

    @functools.wraps(last_step)
    def finish(serialised: bytes, custom_opsets: Mapping[str, int]) -> bytes:
        serialised = last_step(serialised, custom_opsets)
        return serialised if DOMAIN in custom_opsets else _with_our_version(serialised)

    setattr(module, _LAST_STEP, finish)
