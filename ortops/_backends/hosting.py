"""Opens a model in ONNX Runtime with the libraries that its nodes need."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime

from ortops import _files
from ortops._backends import extensions
from ortops._backends.extensions_session import ExtensionsSession
from ortops._backends.native import get_library_path
from ortops._emitter import graphs_of
from ortops._ops.spec import DOMAIN


def _knows(options: onnxruntime.SessionOptions, domain: str, op_type: str) -> bool:
    """Options do not list their libraries. A node with no inputs never loads, but the error tells why."""
    node = onnx.helper.make_node(op_type, [], ["y"], domain=domain)
    graph = onnx.helper.make_graph([node], "probe", [], [onnx.helper.make_empty_tensor_value_info("y")])
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid(domain, 1)]
    try:
        probe = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        onnxruntime.InferenceSession(probe, options, ["CPUExecutionProvider"])
    except Exception as error:
        return "is not a registered" not in str(error)
    return True


def _register_extensions(options: onnxruntime.SessionOptions, *, is_users: bool, needs_our_kernels: bool) -> None:
    package = extensions.load_package()
    # Registering a library twice spoils the options for good.
    if not is_users or not _knows(options, extensions.OWN_DOMAINS[0], "StringUpper"):
        options.register_custom_ops_library(package.get_library_path())
    elif needs_our_kernels and not _knows(options, extensions.PRIVATE_DOMAIN, "Squeeze"):
        raise ValueError(
            "sess_options registered onnxruntime-extensions before it had the ortops kernels; leave the registration "
            "to ortops.session, or import onnxruntime_extensions before ortops"
        )


def open_session(
    model: ir.Model,
    options: onnxruntime.SessionOptions | None,
    providers: Any,
    *,
    unchanged: str | os.PathLike | bytes | None = None,
) -> onnxruntime.InferenceSession:
    """`unchanged` is the model's file or bytes, if ONNX Runtime can read those instead."""
    domains = {node.domain for graph in graphs_of(model) for node in graph}
    is_users, options = options is not None, options or onnxruntime.SessionOptions()
    in_python = extensions.PRIVATE_DOMAIN in domains
    if DOMAIN in domains:
        options.register_custom_ops_library(get_library_path())
    if in_python or domains.intersection(extensions.OWN_DOMAINS):
        _register_extensions(options, is_users=is_users, needs_our_kernels=in_python)
    kind = ExtensionsSession if in_python else onnxruntime.InferenceSession
    providers = ["CPUExecutionProvider"] if providers is None else providers

    if unchanged is not None:
        return kind(unchanged if isinstance(unchanged, bytes) else os.fspath(unchanged), options, providers)
    if _files.fits_one_file(model):
        return kind(_files.to_proto(model).SerializeToString(), options, providers)
    folder = tempfile.mkdtemp(prefix="ortops-")
    try:
        _files.write(model, path := os.path.join(folder, "model.onnx"))
        session = kind(path, options, providers)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(session, shutil.rmtree, folder, ignore_errors=True)
    return session
