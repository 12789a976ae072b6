"""Opens a model in ONNX Runtime with the libraries that its nodes need."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime

from ortops._graph.save import fits_one_file, to_proto, write
from ortops._graph.walk import graphs_of
from ortops._graph.writer import DEFAULT_IR_VERSION, DEFAULT_OPSET
from ortops._ops.spec import DOMAIN
from ortops._runtime.extensions import kernels
from ortops._runtime.extensions.session import ExtensionsSession
from ortops._runtime.native import get_library_path

# As InferenceSession takes them: names, each perhaps with its options.
Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None


def open_session(
    model: ir.Model,
    options: onnxruntime.SessionOptions | None,
    providers: Providers,
    *,
    unchanged: str | bytes | None = None,
) -> onnxruntime.InferenceSession:
    """`unchanged` is the model's path or bytes, if ONNX Runtime can read those instead."""
    domains = {node.domain for graph in graphs_of(model) for node in graph}
    options = _with_libraries(options, domains)
    kind = ExtensionsSession if kernels.PRIVATE_DOMAIN in domains else onnxruntime.InferenceSession
    if providers is None:
        providers = ["CPUExecutionProvider"]

    if unchanged is not None:
        return kind(unchanged, options, providers)
    if fits_one_file(model):
        return kind(to_proto(model).SerializeToString(), options, providers)
    folder = tempfile.mkdtemp(prefix="ortops-")
    path = os.path.join(folder, "model.onnx")
    try:
        write(model, path)
        session = kind(path, options, providers)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(session, shutil.rmtree, folder, ignore_errors=True)
    return session


def _with_libraries(
    given: onnxruntime.SessionOptions | None, domains: set[str]
) -> onnxruntime.SessionOptions:
    options = given or onnxruntime.SessionOptions()
    if DOMAIN in domains:
        options.register_custom_ops_library(get_library_path())
    needs_our_kernels = kernels.PRIVATE_DOMAIN in domains
    if not needs_our_kernels and domains.isdisjoint(kernels.OWN_DOMAINS):
        return options

    package = kernels.load_package()
    # Registering this library twice spoils the options for good.
    is_registered = given is not None and _knows(options, kernels.OWN_DOMAINS[0], "StringUpper")
    if not is_registered:
        options.register_custom_ops_library(package.get_library_path())
    elif needs_our_kernels and not _knows(options, kernels.PRIVATE_DOMAIN, "Squeeze"):
        raise ValueError(
            "sess_options registered onnxruntime-extensions before it had the ortops kernels; "
            "leave the registration to ortops.session, or "
            "import onnxruntime_extensions before ortops"
        )
    return options


def _knows(options: onnxruntime.SessionOptions, domain: str, op_type: str) -> bool:
    """Options do not list their libraries.

    A node with no inputs never loads, but the error tells why.
    """
    node = onnx.helper.make_node(op_type, [], ["y"], domain=domain)
    graph = onnx.helper.make_graph(
        [node], "probe", [], [onnx.helper.make_empty_tensor_value_info("y")]
    )
    opsets = [onnx.helper.make_opsetid("", DEFAULT_OPSET), onnx.helper.make_opsetid(domain, 1)]
    probe = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=DEFAULT_IR_VERSION)
    try:
        onnxruntime.InferenceSession(probe.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        return "is not a registered" not in str(error)
    return True
